"""The tool `run`, with which the main session's agent starts, reads and steers runs."""

from __future__ import annotations

from typing import NamedTuple

from lanemem.api.project import Project
from lanemem.api.run import Run
from lanemem.errors import LanememError, UsageError
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.views import runs, steering

_REPORT_BYTES = 40_000


class Arguments(NamedTuple):
    id: str | None
    lane: str | None
    text: str
    goals: list[str] | None
    plan: str | None
    client: str | None
    command: str | None
    check: str | None
    setup: str | None
    after: list[str] | None
    budget: str | None
    force: bool


def call(project: Project, action: str, asked: Arguments) -> str:
    """The model does not see the server's log, so it is told of such things as uncommitted changes here."""
    notices: list[str] = []
    said = _carry_out(project.with_notices(notices.append), action, asked)
    return "\n".join([said, *notices])


def _carry_out(project: Project, action: str, asked: Arguments) -> str:
    if action == "report":
        run = project.run(asked.id)
        return _as_data(run, runs.report(run.report()))
    if project.runs.is_in_lane:
        raise LanememError(
            "a lane's agent cannot start or steer runs. The tool `feature` asks the run's owner."
        )
    if action == "start":
        run = project.start(
            goals=asked.goals,
            plan=asked.plan,
            client=asked.client,
            command=asked.command,
            check=asked.check,
            setup=asked.setup,
            budget=asked.budget,
        )
        return f"Started the run {run.id}. The inbox tells of its lanes, and the action report of all of it."
    if action == "resume":
        if asked.client or asked.command:
            raise UsageError("resume keeps the run's agents, so it takes no client or command.")
        run = project.resume(
            asked.id,
            lane=asked.lane,
            check=asked.check,
            setup=asked.setup,
            plan=asked.plan,
            budget=asked.budget,
        )
        return _as_data(run, runs.run_summary(run.summary()))
    if asked.lane is not None:
        return _steer_lane(project, action, asked.lane, asked)
    if action != "stop":
        raise UsageError(f"{action} needs a lane.")
    run = project.runs.current(asked.id)
    return _as_data(run, runs.run_summary(run.stop()))


def _steer_lane(project: Project, action: str, lane: str, asked: Arguments) -> str:
    if action == "add":
        if not asked.text.strip():
            raise UsageError("add needs the lane's goal as text.")
        added = project.run(asked.id).add_lane(lane, asked.text, check=asked.check, after=asked.after)
        return f"Added the lane {lane}. {steering.way_on(added)}"
    run = project.runs.of_lane(lane, asked.id)
    if action == "reopen":
        sent = run.reopen(lane, asked.text, as_agent=True)
        return f"Sent {sent['feature']} back, as the agent {sent['agent']}. {steering.way_on(sent)}"
    if action == "drop":
        return steering.dropped(run.drop(lane, force=asked.force))
    if action == "done":
        return steering.finished(run.done(lane))
    run.stop(lane)
    return f"Stopped the lane {lane}. Its work in progress is kept."


def _as_data(run: Run, text: str) -> str:
    """Agents and checks wrote much of it."""
    return block.build([Entry("Run", run.id, run.id, "", text)], _REPORT_BYTES, asked_for=True).text
