"""Tasks, questions and thoughts that must be closed."""

from lanemem.api.part import Part


class Loops(Part):
    pass
