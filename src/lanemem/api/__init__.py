"""The application layer, which is also the public library. Every operation is here, once.

Start with `project`. Most other modules are one part of a `Project`, and `part` is what those share.
"""
