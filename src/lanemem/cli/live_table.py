"""A run's lanes as a table that updates in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from lanemem.text import dollars, printable

if TYPE_CHECKING:
    from lanemem.lanes.run_context import Progress

_COLOURS = {"merged": "green", "running": "cyan", "pending": "dim"}


def live_table(progress: Callable[[], Progress]) -> Live:
    return Live(
        get_renderable=lambda: _table(progress()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _table(progress: Progress) -> Table:
    table = Table("Lane", "Status", "Pass", "Tokens", "Cost", "Now", title=f"Run {progress.run}", box=None)
    for lane, doing in progress.lanes:
        tokens = cost = ""
        if lane["tokens"]:
            tokens = f"{lane['tokens']:,}"
        if lane["cost"] != 0:
            cost = dollars(lane["cost"])
        table.add_row(
            Text(lane["name"]),
            Text(lane["status"], _COLOURS.get(lane["status"], "yellow")),
            f"{lane['passing']}/{lane['total']}",
            tokens,
            cost,
            Text(printable(doing), no_wrap=True, overflow="ellipsis"),
        )
    return table
