"""The main session's files, and its heartbeat."""

from lanemem.api.part import Part


class Workspace(Part):
    pass
