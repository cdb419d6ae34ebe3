"""A run's lanes as a table that updates in place."""

from __future__ import annotations

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from lanemem.api.project import Project
from lanemem.api.run import Run, shown_status
from lanemem.text import dollars, printable

_COLOURS = {"merged": "green", "running": "cyan", "pending": "dim"}


def live_table(project: Project, run_id: str) -> Live:
    run = project.run(run_id)
    return Live(
        get_renderable=lambda: _table(run),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    )


def _table(run: Run) -> Table:
    table = Table("Lane", "Status", "Pass", "Tokens", "Cost", "Now", title=f"Run {run.id}", box=None)
    for lane in run.summary()["lanes"]:
        tokens = cost = ""
        if lane["tokens"]:
            tokens = f"{lane['tokens']:,}"
        if lane["cost"] != 0:
            cost = dollars(lane["cost"])
        table.add_row(
            Text(lane["name"]),
            Text(shown_status(lane), _COLOURS.get(lane["status"], "yellow")),
            f"{lane['passing']}/{lane['total']}",
            tokens,
            cost,
            Text(printable(lane["doing"]), no_wrap=True, overflow="ellipsis"),
        )
    return table
