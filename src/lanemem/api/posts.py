"""Posts on other platforms, so that none is made twice."""

from lanemem.api.part import Part


class Posts(Part):
    pass
