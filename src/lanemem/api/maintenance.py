"""The queue, the stores and their health."""

from lanemem.api.part import Part


class Maintenance(Part):
    pass
