"""`lanemem connect`: writing lanemem into a project's client settings, and taking it out again.

`client_files` plans and makes the changes, and `parts` knows how to edit each kind of file.
"""
