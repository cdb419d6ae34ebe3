"""Opening the project for a command. It needs no typer, so the fast route can use it too."""

from lanemem.api.project import Project
from lanemem.cli import output

Who = dict[str, str | None]


def project(who: Who, **settings: str | None) -> Project:
    """Every command begins by sending again what Redis has lost."""
    opened = project_as_it_is(who, **settings)
    opened.maintenance.resend()
    return opened


def project_as_it_is(who: Who, **settings: str | None) -> Project:
    return Project(on_notice=output.notice, **who, **settings)
