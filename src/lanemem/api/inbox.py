"""Messages, which stay until they are acknowledged."""

from lanemem.api.part import Part


class Inbox(Part):
    pass
