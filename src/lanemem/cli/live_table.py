"""A run's lanes as a table that updates in place."""

import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from lanemem.lanes.run_context import RunContext
from lanemem.runs import model, summaries
from lanemem.runs.plans.plan import LanePlan
from lanemem.text import dollars, one_line, printable

_COLOURS = {model.MERGED: "green", model.RUNNING: "cyan", model.PENDING: "dim"}


def live_table(context: RunContext) -> Live:
    return Live(
        get_renderable=lambda: _table(context),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


def _table(context: RunContext) -> Table:
    table = Table("Lane", "Status", "Pass", "Tokens", "Cost", "Now", title=f"Run {context.run.id}", box=None)
    for plan in context.record.lanes:
        lane = context.lanes[plan.name]
        spent = summaries.spending(lane.attempts)
        table.add_row(
            Text(plan.name),
            Text(lane.status, _COLOURS.get(lane.status, "yellow")),
            f"{lane.checklist.passing}/{len(lane.checklist.features)}",
            f"{spent['tokens']:,}" if spent["tokens"] else "",
            dollars(spent["cost"]) if lane.attempts else "",
            Text(printable(_doing(context, plan)), no_wrap=True, overflow="ellipsis"),
        )
    return table


def _doing(context: RunContext, plan: LanePlan) -> str:
    lane, gate = context.lanes[plan.name], context.gates.get(plan.launch.client or "")
    if lane.status != model.RUNNING:
        return f"after {', '.join(plan.after)}" if lane.status == model.PENDING and plan.after else ""
    attempt = lane.attempts[-1] if lane.attempts else None
    if attempt and attempt.ended is None:
        elapsed = timedelta(seconds=round(time.time() - attempt.started))
        return f"attempt {attempt.number}, {elapsed}: {attempt.task} {one_line(attempt.feature, 40)}"
    if gate and gate.is_closed:
        return f"rate limit until {time.strftime('%H:%M:%S', time.localtime(gate.opens_at))}"
    return "checking or merging" if attempt else "starting"
