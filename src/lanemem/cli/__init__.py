"""The command line, which only parses and prints.

`main` gives the plain forms of the hot commands to `fast`, and the rest to typer. `table` lists every
command, and each `*_commands` module has those of one subject. `adding`, `recalling` and `importing` serve
both routes, so they do without typer.
"""
