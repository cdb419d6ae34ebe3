"""A run's records as people and programs read them: for the inbox, the end of a run and `report`."""

from __future__ import annotations

import time
from collections.abc import Iterable
from datetime import timedelta
from typing import NotRequired, TypedDict

from lanemem import limits, times
from lanemem.runs import model, needs, states
from lanemem.runs.model import AttemptRecord, LaneRecord, RunRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.store import Run
from lanemem.text import one_line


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
    # Whether only an answer is missing: to a question of its own, or to one of a lane before it.
    waiting: bool
    # What a lane that is pending or running does now.
    doing: str
    # What its agents said of the work that passed.
    summary: str | None
    # The first of the files that its work changes, and how many there are.
    files: list[str]
    file_count: int
    # The end of the output that it last failed with, if that still stands.
    failure: str | None
    # The runners that its attempts ran on.
    runners: list[str]


class RunSummary(Spending):
    # A dry run has no id and no branch.
    run: str | None
    status: str
    # Whether it has ended only for want of answers. Its status is then `failed`.
    waiting: bool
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
        "waiting": record.status == model.FAILED and _only_waits(record, lanes),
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
        "lanes": [of_lane(run, record, lanes, plan) for plan in record.lanes],
    }


def of_lane(run: Run, whole: RunRecord, lanes: dict[str, LaneRecord], plan: LanePlan) -> LaneSummary:
    record = lanes[plan.name]
    files = _files(record)
    lines = notes(record)
    for need in needs.of_lane(run, plan.name, record):
        lines += map(str, need.lines)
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
        "waiting": waits_for_answer(whole, lanes, plan.name),
        "doing": _doing(whole, plan, record),
        "summary": _summary(record),
        "files": files[: limits.PATHS],
        "file_count": len(files) + record.file_count - len(record.files),
        "failure": _failure(record),
        "runners": runners_of(record.attempts),
    }


def runners_of(attempts: Iterable[AttemptRecord]) -> list[str]:
    return list(dict.fromkeys(attempt.runner for attempt in attempts if attempt.runner))


def shown_status(summary: RunSummary | LaneSummary) -> str:
    """For people. Programs rely on the statuses that there have always been."""
    if summary["waiting"]:
        return needs.WAITING
    return summary["status"]


def progress(run: RunSummary) -> tuple[int, int]:
    """How many features pass, and how many there are. Those of a dropped lane are no longer wanted."""
    passing = total = 0
    for lane in run["lanes"]:
        if lane["status"] != model.DROPPED:
            passing += lane["passing"]
            total += lane["total"]
    return passing, total


def waits_for_answer(record: RunRecord, lanes: dict[str, LaneRecord], name: str) -> bool:
    """Each lane before it is looked at once, since there may be very many ways back to one."""
    unseen, seen = [name], {name}
    while unseen:
        name = unseen.pop()
        if lanes[name].status == model.SKIPPED:
            awaited = {other for other in record.lane(name).after if lanes[other].status != model.MERGED}
            if not awaited:
                return False
            unseen += awaited - seen
            seen |= awaited
        elif not _has_only_questions(lanes[name]):
            return False
    return True


def _has_only_questions(lane: LaneRecord) -> bool:
    if lane.status != model.BLOCKED:
        return False
    blocked = [feature for feature in lane.checklist.features if feature.blocker]
    return bool(blocked) and all(lane.of(feature.id).question for feature in blocked)


def _only_waits(record: RunRecord, lanes: dict[str, LaneRecord]) -> bool:
    unsettled = [name for name, lane in lanes.items() if lane.status not in states.SETTLED]
    return bool(unsettled) and all(waits_for_answer(record, lanes, name) for name in unsettled)


def _summary(lane: LaneRecord) -> str | None:
    passes = lane.passes()
    said = [passes[feature.id].summary for feature in lane.checklist.features]
    return "\n".join(dict.fromkeys(filter(None, said))) or None


def _files(lane: LaneRecord) -> list[str]:
    """Those that were merged, and then those of work that was not."""
    files, passes = list(lane.files), lane.passes()
    for feature in lane.checklist.features:
        state = lane.of(feature.id)
        if feature.blocker:
            files += state.parked_paths
        elif not state.is_merged:
            files += passes[feature.id].paths
    return list(dict.fromkeys(files))


def _failure(lane: LaneRecord) -> str | None:
    if lane.status in states.SETTLED:
        return None
    if lane.problem and lane.status != model.SKIPPED:
        return lane.problem.strip()
    for attempt in reversed(lane.attempts):
        if failure := lane.of(attempt.feature).failure:
            return failure
    return None


def _doing(whole: RunRecord, plan: LanePlan, lane: LaneRecord) -> str:
    if lane.status == model.PENDING and plan.after:
        return f"after {', '.join(plan.after)}"
    if lane.status != model.RUNNING:
        return ""
    if lane.is_queued:
        return "in the merge queue"
    if lane.attempts and (attempt := lane.attempts[-1]).ended is None:
        if whole.remote and not attempt.runner:
            return "waiting for a runner"
        elapsed = timedelta(seconds=round(time.time() - attempt.started))
        where = f" on {attempt.runner}" if attempt.runner else ""
        return f"attempt {attempt.number}{where}, {elapsed}: {attempt.task} {one_line(attempt.feature, 40)}"
    reset = whole.resets.get(plan.launch.client or "", 0)
    if reset > time.time():
        return f"rate limit until {time.strftime('%H:%M:%S', time.localtime(reset))}"
    return "checking" if lane.attempts else "starting"


def remarks(lane: LaneSummary) -> str:
    """What follows the count of a lane's passes, each after a comma."""
    said = ""
    if lane["unverified"]:
        said += f", {lane['unverified']} unverified"
    if lane["left_out"]:
        said += f", {lane['left_out']} left out"
    if lane["no_changes"]:
        said += f", {needs.NO_CHANGES}"
    return said


def notes(record: LaneRecord) -> list[str]:
    lines = [note for note in record.notes if not _is_in_a_blockage(note, record)]
    if record.status == model.DROPPED:
        lines.append("It was dropped.")
        if record.kept_on:
            lines[-1] += f" Its work is kept on the branch {record.kept_on}."
    for feature in record.checklist.left_out:
        lines.append(f"{needs.named(feature)} was not built: {feature.left_out}.")
    return lines


def _is_in_a_blockage(note: str, record: LaneRecord) -> bool:
    """A blocked feature is shown with its last failure, which has that attempt's notes."""
    if record.status == model.DROPPED:
        return False
    for feature in record.checklist.features:
        state = record.of(feature.id)
        if feature.blocker and not state.question and note in (state.failure or ""):
            return True
    return False


def why_unread(run: Run, record: RunRecord, lane: str, state: LaneRecord) -> str | None:
    """Why a message to a lane will not be read, if that is so."""
    if record.status == model.RUNNING and state.status in (model.PENDING, model.RUNNING):
        return None
    if state.status == model.DROPPED:
        return f"the lane {lane} was dropped, so nobody will read this."
    if state.status == model.MERGED:
        return f"the lane {lane} has ended, so nobody will read this. `lanemem lane reopen` sends it back."
    way_on = f"lanemem resume {run.id}"
    if state.status in (model.BLOCKED, model.CONFLICT):
        way_on = f"lanemem lane unblock {lane}"
    return f"the lane {lane} has ended, so nobody will read this unless it goes on: {way_on}"
