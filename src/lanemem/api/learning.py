"""Wraps, dreams, lessons and skills."""

from lanemem.api.part import Part


class Learning(Part):
    pass
