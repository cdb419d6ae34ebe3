"""What a run needs of a person, and the commands with which they can go on."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple, TypedDict

from lanemem.runs import model
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run
from lanemem.text import PLACEHOLDER, headline

# The kinds of a need that are no status of its run or lane.
QUESTION, NO_CHANGES, WAITING = "question", "no changes", "waiting"
# The ways on.
ANSWER, UNBLOCK, RESUME, RESUME_WITHOUT_LIMITS = "answer", "unblock", "resume", "resume without limits"
_URGENCY = {QUESTION: 0, model.CONFLICT: 1, model.FAILED: 2, model.BLOCKED: 3}


class ShellCommand(NamedTuple):
    line: str
    # Which of the ways on it is, if any.
    way_on: str | None = None

    def __str__(self) -> str:
        return f"$ {self.line}"


Lines = list[str | ShellCommand]


class NeedFields(TypedDict):
    """A need in a report. A line that begins with `$ ` is a command."""

    lane: str | None
    feature: str | None
    kind: str
    lines: list[str]


class Need(NamedTuple):
    """Something that a person should look at. With no lane, it is about the run as a whole."""

    kind: str
    lines: Lines
    lane: str | None = None
    feature: str | None = None

    def fields(self) -> NeedFields:
        lines = [str(line) for line in self.lines]
        return {"lane": self.lane, "feature": self.feature, "kind": self.kind, "lines": lines}


def of_run(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> list[Need]:
    """The run's own first, and then those of its lanes, by their urgency."""
    found = []
    for name, lane in lanes.items():
        found += of_lane(run, name, lane)
    found.sort(key=lambda need: _URGENCY.get(need.kind, len(_URGENCY)))
    if lines := _standstill(run, record, lanes):
        found.insert(0, Need(record.status, lines))
    return found


def of_lane(run: Run, lane: str, record: LaneRecord) -> list[Need]:
    if record.status == model.DROPPED:
        return []
    found = []
    waiting = []
    for feature in record.checklist.features:
        if feature.blocker:
            found.append(_of_blocked_feature(run, lane, record, feature))
        elif not (feature.passes or feature.left_out):
            waiting.append(feature.id)
    if waiting and record.status == model.BLOCKED:
        found.append(Need(WAITING, [f"Not tried, for want of another feature: {', '.join(waiting)}."], lane))
    if lines := _trouble(run, lane, record):
        found.append(Need(record.status, lines, lane))
    if record.changed_nothing:
        cause = "It made no changes: its goal was met already, or its checks cannot tell that it is not."
        found.append(Need(NO_CHANGES, [cause, _command(run, "logs", lane)], lane))
    return found


def blockage(run: Run, lane: str, record: LaneRecord, feature: Feature) -> Lines:
    """Why a feature is blocked, and last the way on."""
    state = record.of(feature.id)
    lines: Lines
    if state.question:
        lines = [f"{named(feature)} waits for an answer: {state.question}"]
        way_on = _command(run, "lane", "answer", lane, PLACEHOLDER, "--feature", feature.id, way_on=ANSWER)
    else:
        lines = [f"Feature {feature.id} is blocked ({headline(feature.description, 100)}). {feature.blocker}"]
        way_on = _command(run, "lane", "unblock", lane, "--feature", feature.id, way_on=UNBLOCK)
        if state.failure:
            lines.append(state.failure)
    if state.kept_on:
        lines.append(f"Its work is kept on the branch {state.kept_on}.")
    return [*lines, way_on]


def named(feature: Feature) -> str:
    return f"Feature {feature.id} ({headline(feature.description, 100)})"


def _of_blocked_feature(run: Run, lane: str, record: LaneRecord, feature: Feature) -> Need:
    lines = blockage(run, lane, record, feature)
    if record.of(feature.id).question:
        return Need(QUESTION, lines, lane, feature.id)
    has_worktree = record.worktree and Path(record.worktree).is_dir()  # `clean` removes it.
    if record.status == model.BLOCKED and has_worktree:
        lines.insert(-1, _by_hand(lane, record, feature))
    return Need(model.BLOCKED, lines, lane, feature.id)


def _by_hand(lane: str, record: LaneRecord, feature: Feature) -> str:
    """The worktree stands at the last pass, so what the agent tried is not there."""
    start = ", where `git merge` of that branch brings it back," if record.of(feature.id).kept_on else ""
    return f"Finish it in {record.worktree}{start} and say `lanemem lane done {lane}`, or try again:"


def _trouble(run: Run, lane: str, record: LaneRecord) -> Lines:
    """Of the lane as a whole, with the way on."""
    if record.problem and record.status == model.CONFLICT:
        return [
            record.problem.strip(),
            f"Its passed work is on {run.lane_branch(lane)}. Have the agent try again:",
            _command(run, "lane", "unblock", lane, way_on=UNBLOCK),
            f"Or run `git merge {run.branch}` in {record.worktree}, mend that, and say so:",
            _command(run, "lane", "done", lane),
        ]
    if record.status == model.STOPPED and record.is_stopped_alone:
        resume = shlex.join(["lanemem", "resume", run.id, "--lane", lane])
        return ["You stopped it. Its work in progress is kept.", ShellCommand(resume, RESUME)]
    if record.problem and record.status != model.RUNNING:
        return [record.problem.strip()]
    return []


def _standstill(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> Lines:
    """Why the run does not go on though it has work, with the way on."""
    resume = ShellCommand(f"lanemem resume {run.id}", RESUME)
    if record.reason and record.status != model.RUNNING and record.reason != model.LANE_WAS_STOPPED:
        if "budget" in record.reason or "--until" in record.reason:
            resume = ShellCommand(f"{resume.line} --budget none --until none", RESUME_WITHOUT_LIMITS)
        verb = "has" if record.status in (model.CRASHED, model.FAILED) else "is"
        return [f"The run {verb} {record.status}: {record.reason}", resume]
    has_ended = record.status in (model.FAILED, model.PASSED, model.STOPPED)
    if has_ended and any(lane.status == model.PENDING for lane in lanes.values()):
        return ["Since it ended, something has been unblocked, sent back or added.", resume]
    return []


def _command(run: Run, *words: str, way_on: str | None = None) -> ShellCommand:
    return ShellCommand(shlex.join(["lanemem", *words, "--run", run.id]), way_on)
