"""What an agent is told, and what is captured of its work."""

from lanemem.api.part import Part


class Context(Part):
    pass
