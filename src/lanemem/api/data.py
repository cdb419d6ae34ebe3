"""All of the data: in, out and away."""

from lanemem.api.part import Part


class Data(Part):
    pass
