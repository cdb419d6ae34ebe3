"""A run's records as people and programs read them: for the inbox, the end of a run and `report`."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import NotRequired, TypedDict

from lanemem import times
from lanemem.runs import model
from lanemem.runs.model import AttemptRecord, LaneRecord, RunRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run
from lanemem.text import one_line

QUESTION, NO_CHANGES = "question", "no changes"


class Spending(TypedDict):
    # None where nothing is known of them, never 0.
    cost: float | None
    tokens: int | None
    unknown_cost_attempts: int


class LaneSummary(Spending):
    name: str
    status: str
    total: int
    passing: int
    unverified: int
    left_out: int
    no_changes: bool
    attempts: int
    agent: str
    client: str | None
    goal: str
    after: list[str]
    worktree: str | None
    notes: list[str]


class RunSummary(Spending):
    # A dry run has no id and no branch.
    run: str | None
    status: str
    reason: str | None
    branch: str | None
    base: str
    started: str
    ended: str | None
    unverified: int
    warnings: list[str]
    no_memory: bool
    lanes: list[LaneSummary]
    max_parallel: NotRequired[int]


class Need(TypedDict):
    """Something that a person should look at. A line that begins with `$ ` is a command."""

    lane: str | None
    feature: str | None
    kind: str
    lines: list[str]


def spending(attempts: Iterable[AttemptRecord]) -> Spending:
    attempts = list(attempts)
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    tokens = [attempt.tokens for attempt in attempts if attempt.tokens is not None]
    spent: Spending = {"cost": None, "tokens": None, "unknown_cost_attempts": len(attempts) - len(costs)}
    if costs or not attempts:
        spent["cost"] = round(sum(costs), 6)
    if tokens or not attempts:
        spent["tokens"] = sum(tokens)
    return spent


def of_run(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> RunSummary:
    ended, spent = None, spending(model.all_attempts(lanes))
    if record.ended:
        ended = times.iso_of_seconds(record.ended)
    return {
        "run": run.id,
        "status": record.status,
        "reason": record.reason,
        "branch": run.branch,
        "base": record.base,
        "started": times.iso_of_seconds(record.started),
        "ended": ended,
        "unverified": sum(lane.unverified for lane in lanes.values()),
        "cost": spent["cost"],
        "tokens": spent["tokens"],
        "unknown_cost_attempts": spent["unknown_cost_attempts"],
        "warnings": record.warnings,
        "no_memory": record.no_memory,
        "lanes": [of_lane(run, plan, lanes[plan.name]) for plan in record.lanes],
    }


def of_lane(run: Run, plan: LanePlan, record: LaneRecord) -> LaneSummary:
    lines = notes(record)
    for need in needs(run, plan.name, record):
        lines += need["lines"]
    return {
        "name": plan.name,
        "status": record.status,
        "total": len(record.checklist.features),
        "passing": record.checklist.passing,
        "unverified": record.unverified,
        "left_out": len(record.checklist.left_out),
        "no_changes": record.changed_nothing,
        "attempts": record.counted_attempts,
        **spending(record.attempts),
        "agent": plan.agent,
        "client": plan.launch.client,
        "goal": plan.goal,
        "after": plan.after,
        "worktree": record.worktree,
        "notes": lines,
    }


def remarks(lane: LaneSummary) -> str:
    """What follows the count of a lane's passes, each after a comma."""
    said = ""
    if lane["unverified"]:
        said += f", {lane['unverified']} unverified"
    if lane["left_out"]:
        said += f", {lane['left_out']} left out"
    if lane["no_changes"]:
        said += f", {NO_CHANGES}"
    return said


def notes(record: LaneRecord) -> list[str]:
    lines = list(record.notes)
    for feature in record.checklist.left_out:
        lines.append(f"{_named(feature)} was not built: {feature.left_out}.")
    return lines


def needs(run: Run, lane: str, record: LaneRecord) -> list[Need]:
    found: list[Need] = []

    def add(kind: str, lines: list[str], feature: str | None = None) -> None:
        found.append({"lane": lane, "feature": feature, "kind": kind, "lines": lines})

    waiting = []
    for feature in record.checklist.features:
        if feature.blocker and record.of(feature.id).question:
            add(QUESTION, blockage(run, lane, record, feature), feature.id)
        elif feature.blocker:
            add(model.BLOCKED, blockage(run, lane, record, feature), feature.id)
        elif not (feature.passes or feature.left_out):
            waiting.append(feature.id)
    if waiting and record.status == model.BLOCKED:
        add("waiting", [f"Not tried, for want of another feature: {', '.join(waiting)}."])
    if record.problem and record.status == model.CONFLICT:
        way_on = f"Its passed work is on {run.lane_branch(lane)}. "
        way_on += "Merge that yourself, or have the agent try again:"
        add(record.status, [record.problem.strip(), way_on, _command(run, "lane", "unblock", lane)])
    elif record.problem:
        add(record.status, [record.problem.strip()])
    if record.changed_nothing:
        cause = "It made no changes: its goal was met already, or its checks cannot tell that it is not."
        add(NO_CHANGES, [cause, _command(run, "logs", lane)])
    return found


def blockage(run: Run, lane: str, record: LaneRecord, feature: Feature) -> list[str]:
    state = record.of(feature.id)
    if state.question:
        lines = [f"{_named(feature)} waits for an answer: {state.question}"]
        way_on = _command(run, "lane", "answer", lane, "...", "--feature", feature.id)
    else:
        lines = [f"Feature {feature.id} is blocked ({one_line(feature.description, 100)}). {feature.blocker}"]
        way_on = _command(run, "lane", "unblock", lane, "--feature", feature.id)
        if state.failure:
            lines.append(state.failure)
    if state.kept_on:
        lines.append(f"Its work is kept on the branch {state.kept_on}.")
    return [*lines, way_on]


def why_unread(run: Run, record: RunRecord, lane: str, state: LaneRecord) -> str | None:
    """Why a message to a lane will not be read, if that is so."""
    if record.status == model.RUNNING and state.status in (model.PENDING, model.RUNNING):
        return None
    if state.status == model.MERGED:
        return f"the lane {lane} has ended, so nobody will read this."
    way_on = f"lanemem resume {run.id}"
    if state.status in (model.BLOCKED, model.CONFLICT):
        way_on = f"lanemem lane unblock {lane}"
    return f"the lane {lane} has ended, so nobody will read this unless it goes on: {way_on}"


def _named(feature: Feature) -> str:
    return f"Feature {feature.id} ({one_line(feature.description, 100)})"


def _command(run: Run, *words: str) -> str:
    return "$ " + shlex.join(["lanemem", *words, "--run", run.id])
