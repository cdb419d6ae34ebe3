"""Scheduled jobs, whose results go to the inbox."""

from lanemem.api.part import Part


class Cron(Part):
    pass
