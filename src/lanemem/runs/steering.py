"""What each of a person's commands does to a run's records. A refusal changes nothing."""

from __future__ import annotations

import os
from collections.abc import Container
from dataclasses import dataclass, field, replace

from lanemem import children, limits
from lanemem.errors import LanememError, UsageError
from lanemem.identity import Identity, fold_name
from lanemem.runs import additions, corrections, model, states
from lanemem.runs.corrections import Correction, NewLane
from lanemem.runs.model import Answer, Fields, LaneRecord, built
from lanemem.runs.plans import plan
from lanemem.runs.records import Records
from lanemem.runs.store import Run
from lanemem.text import refuse_placeholder

UNBLOCK, ADD_FEATURE, ADD_LANE, REOPEN = "unblock", "add_feature", "add_lane", "reopen"
STOP, RESUME, CORRECT, DROP, DONE = "stop", "resume", "correct", "drop", "done"
# These run git and checks, which only a supervisor does.
WITH_CHECKS = (DROP, DONE)
EVENTS = {
    UNBLOCK: "lane_unblocked",
    ADD_FEATURE: "feature_added",
    ADD_LANE: "lane_added",
    REOPEN: "lane_reopened",
    STOP: "lane_stopped",
    RESUME: "lane_resumed",
    CORRECT: "run_corrected",
}
_ADVICE = {
    model.RUNNING: "`lanemem lane tell` sends it a message, and `lanemem stop --lane` stops it.",
    model.BLOCKED: "`lanemem lane unblock` gives it new attempts.",
    model.CONFLICT: "`lanemem lane unblock` gives it new attempts.",
    model.MERGED: "`lanemem lane reopen` sends it back.",
    model.DROPPED: "`lanemem lane add` starts the work anew.",
}


@dataclass
class Command:
    kind: str
    lane: str | None = None
    # The ids of those that are meant.
    features: list[str] = field(default_factory=list)
    answer: Answer | None = None
    # An entry for the checklist.
    feature: dict[str, object] | None = None
    new_lane: NewLane | None = None
    correction: Correction | None = None
    is_forced: bool = False

    @classmethod
    def from_fields(cls, fields: Fields) -> Command:
        parts: dict[str, object] = {}
        if fields.get("answer"):
            parts["answer"] = built(Answer, fields["answer"])
        if fields.get("new_lane"):
            parts["new_lane"] = NewLane.from_fields(fields["new_lane"])
        if fields.get("correction"):
            parts["correction"] = Correction.from_fields(fields["correction"])
        return built(cls, {**fields, **parts})


@dataclass
class Reply:
    refusal: str | None = None
    # Whether a supervisor starts the agents that are now needed. Otherwise they wait for a `resume`.
    is_live: bool = False
    # Of `drop` and `done`: where the run's branch then is.
    commit: str | None = None
    # The lanes that come after a dropped one or changed its files, and the others that started with its work.
    built_on: list[str] = field(default_factory=list)
    started_from: list[str] = field(default_factory=list)


def refuse_own_agents(run: Run, identity: Identity) -> None:
    """Like scopes, this prevents accidents and stops no attacker."""
    is_its_process = children.supervisor_mark(os.environ).startswith(f"{run.id}/")
    if is_its_process or (identity.lane and run.id in (identity.run, os.environ.get("LANEMEM_RUN"))):
        raise LanememError(
            "a lane's agent cannot steer its own run. `lanemem lane ask` puts a question to the run's owner."
        )


def require(step: states.Step, name: str, found: Records) -> LaneRecord:
    found.record.lane(name)
    states.require(step, name, found.lanes, _ADVICE.get(found.lanes[name].status, ""))
    return found.lanes[name]


def to_unblock(found: Records, name: str, feature_id: str | None, text: str | None) -> list[str]:
    """The ids of what is to be unblocked: one feature, or all. An answer goes to the one that asked."""
    lane = found.lanes[name]
    if lane.status == model.DROPPED:
        require(states.GIVE_WORK, name, found)
    chosen = [lane.checklist.get(feature_id)] if feature_id else lane.checklist.features
    blocked = [feature.id for feature in chosen if feature.blocker]
    if text is not None:
        refuse_placeholder("your answer", text)
        limits.check_size("the answer", text, limits.QUERY)
        blocked = [one for one in blocked if lane.of(one).question] or blocked
        if not text.strip():
            raise UsageError("the answer is empty. `lanemem lane unblock` goes on without one.")
        if len(blocked) > 1:
            raise UsageError(f"several features wait: {', '.join(blocked)}. Name one with --feature.")
    if not blocked and (feature_id or text or lane.status != model.CONFLICT):
        raise LanememError(
            f"nothing is blocked in {feature_id or name}. `lanemem lane tell` sends a message."
        )
    return blocked


def to_reopen(found: Records, name: str, feature_id: str | None) -> str:
    """By default the feature that was sent back already, or else the one that passed last."""
    lane = require(states.REOPEN, name, found)
    sent_back = [one.id for one in lane.checklist.features if lane.of(one.id).is_sent_back]
    passed = [one.id for one in lane.passed_features]
    passes = lane.passes()
    passed.sort(key=lambda one: [attempt.number for attempt in passes[one].attempts][-1:])
    choices = passed + sent_back
    if not choices:
        others = [other for other, record in found.lanes.items() if record.passed_features]
        raise LanememError(
            f"nothing of the lane {name} has passed, so there is nothing to send back. Lanes with passes: "
            f"{', '.join(others) or 'none'}. `lanemem lane answer` gives a blocked feature a hint."
        )
    if feature_id is not None and feature_id not in choices:
        raise LanememError(f"{feature_id!r} is no passed feature of {name}. These are: {', '.join(choices)}.")
    return feature_id or choices[-1]


def apply(found: Records, command: Command, at_work: Container[str]) -> list[str]:
    """Return the lanes whose checklists may have changed. Those at work see the change by themselves."""
    if command.correction:
        changed = corrections.apply(found, command.correction, at_work)
    elif command.new_lane:
        changed = [_add_lane(found, command.new_lane)]
    else:
        assert command.lane is not None
        found.record.lane(command.lane)
        changed = [command.lane]
        _apply_to_lane(found, command.lane, command, command.lane in at_work)
    if command.kind != STOP:
        states.revive_skipped(found.record, found.lanes)
    return changed


def _apply_to_lane(found: Records, name: str, command: Command, is_at_work: bool) -> None:
    lane = found.lanes[name]
    if command.kind == STOP:
        states.take(states.STOP, require(states.STOP, name, found))
        lane.is_stopped_alone = True
        return
    if command.kind == RESUME:
        states.take(states.RESUME, require(states.RESUME, name, found))
        lane.is_stopped_alone, lane.problem = False, None
        return
    if not is_at_work:
        require(states.GIVE_WORK, name, found)
    if command.kind == REOPEN:
        _reopen(lane, to_reopen(found, name, command.features[0]), command.answer)
    elif command.feature:
        lane.checklist = lane.checklist.added(command.feature)
    else:
        _unblock(lane, command.features, command.answer)
    if not is_at_work:
        additions.give_work(lane)


def _unblock(lane: LaneRecord, feature_ids: list[str], answer: Answer | None) -> None:
    features = [lane.checklist.get(feature_id) for feature_id in feature_ids]
    for feature in features:
        state = lane.of(feature.id)
        if feature.blocker:
            lane.checklist = lane.checklist.unblocked(feature.id)
            state.tries, state.was_broken = 0, False
        if answer and answer not in state.answers:
            state.answers.append(answer)


def _reopen(lane: LaneRecord, feature_id: str, feedback: Answer | None) -> None:
    assert feedback is not None
    lane.checklist = lane.checklist.reopened(feature_id).unblocked(feature_id)
    state = lane.of(feature_id)
    state.evidence, state.failure, state.is_merged = None, None, False
    state.tries, state.was_broken, state.is_sent_back = 0, False, True
    state.answers.append(feedback)
    lane.is_stopped_alone = False


def _add_lane(found: Records, new: NewLane) -> str:
    """It gets the run's agent, and the protection that all the other lanes have."""
    record, name = found.record, new.plan.name
    for other in record.lanes:
        if fold_name(name) == fold_name(other.name):
            raise LanememError(
                f"the run has a lane {other.name!r} already. "
                f"Choose a name that is none of: {', '.join(found.lanes)}."
            )
    waits = {other.name: other.after for other in record.lanes}
    plan.check_order(waits | {name: new.plan.after}, "lane")
    first = record.lanes[0]
    launch = record.launch if record.launch.client or record.launch.command else first.launch
    protect = [path for path in first.protect if all(path in other.protect for other in record.lanes)]
    found.lanes[name] = LaneRecord(new.read_checklist(found.run))
    record.lanes.append(replace(new.plan, launch=launch, protect=protect))
    return name
