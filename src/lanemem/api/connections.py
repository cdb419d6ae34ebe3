"""The clients' settings files in this project."""

from lanemem.api.part import Part


class Connections(Part):
    pass
