"""Correcting a run's check, set-up or plan, with no pass and no work lost."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container
from dataclasses import dataclass, field, replace
from operator import attrgetter

from lanemem.clients.base import Launch
from lanemem.runs import additions, model, needs, states
from lanemem.runs.model import Fields, LaneRecord, RunRecord, built
from lanemem.runs.plans import plan
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan, Plan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.records import Records
from lanemem.runs.request import ResumeRequest
from lanemem.runs.store import Run


@dataclass
class NewLane:
    plan: LanePlan
    # Latin-1 carries any bytes, so the checklist keeps its encoding.
    checklist: str

    @classmethod
    def of(cls, plan: LanePlan, checklist: Checklist) -> NewLane:
        return cls(plan, checklist.data.decode("latin-1"))

    @classmethod
    def from_fields(cls, fields: Fields) -> NewLane:
        return cls(model.lane_plan(fields["plan"]), fields["checklist"])

    def read_checklist(self, run: Run) -> Checklist:
        return Checklist(self.checklist.encode("latin-1"), str(run.checklist(self.plan.name)))


@dataclass
class Correction:
    """What is None stays."""

    check: str | None = None
    setup: str | None = None
    teardown: str | None = None
    # Those of the three that options have given.
    overruled: list[str] = field(default_factory=list)
    lanes: list[NewLane] = field(default_factory=list)

    @classmethod
    def from_fields(cls, fields: Fields) -> Correction:
        return built(cls, {**fields, "lanes": [NewLane.from_fields(lane) for lane in fields["lanes"]]})


def of_request(record: RunRecord, asked: ResumeRequest, new: Plan | None) -> Correction:
    """What an option has overruled, now or when the run began, a corrected plan does not bring back."""
    correction = Correction(check=asked.check, setup=asked.setup)
    correction.overruled = [key for key in ("check", "setup") if getattr(asked, key)]
    if new is None:
        return correction
    for key in ("check", "setup", "teardown"):
        if key not in (*record.overruled, *correction.overruled):
            setattr(correction, key, getattr(new, key))
    flags = record.launch if "launch" in record.overruled else Launch()
    earlier = {lane.name: lane for lane in record.lanes}
    for lane in new.lanes:
        old = earlier.get(lane.name, record.lanes[0])
        lane.launch = plan.launch_of(lane.launch, new.launch, flags)
        if not (lane.launch.client or lane.launch.command):
            lane.launch = old.launch
        # Release 0.1.0 gave runs no number, and did not note what came from options.
        lane.protect = list(dict.fromkeys(lane.protect + (record.protect if record.number else old.protect)))
        if set(lane.protect) == set(old.protect):
            lane.protect = old.protect
        correction.lanes.append(NewLane.of(lane, new.checklists[lane.name]))
    return correction


def changed_lanes(found: Records, correction: Correction) -> list[str]:
    """Those of the run's lanes whose task is another now. None of them may be at work meanwhile."""
    changed = []
    for new in correction.lanes:
        name = new.plan.name
        if name not in found.lanes or found.lanes[name].status == model.DROPPED:
            continue
        if new.plan != found.record.lane(name) or _has_other_features(found, new):
            changed.append(name)
    return changed


def apply(found: Records, correction: Correction, at_work: Container[str]) -> list[str]:
    record, lanes = found.record, found.lanes
    waits = {lane.name: lane.after for lane in record.lanes}
    plan.check_order(waits | {new.plan.name: new.plan.after for new in correction.lanes}, "lane")
    has_new_check = correction.check not in (None, record.check)
    has_new_setup = correction.setup not in (None, record.setup)
    if changed_lanes(found, correction) or has_new_check or has_new_setup:
        record.is_tip_unchecked = True
    _correct_lanes(found, correction)
    record.check = correction.check or record.check
    record.setup = correction.setup or record.setup
    record.teardown = correction.teardown or record.teardown
    record.overruled = sorted({*record.overruled, *correction.overruled})
    record.setup_revision += has_new_setup
    if has_new_check or has_new_setup:
        for name, lane in lanes.items():
            _give_new_attempts(lane, name in at_work)
    return list(lanes)


def _correct_lanes(found: Records, correction: Correction) -> None:
    record, changed = found.record, changed_lanes(found, correction)
    if left_out := found.lanes.keys() - {new.plan.name for new in correction.lanes}:
        kept = sorted(name for name in left_out if found.lanes[name].status != model.DROPPED)
        if correction.lanes and kept:
            record.warn(
                f"These lanes stay, though the plan lacks them: {', '.join(kept)}. "
                "`lanemem lane drop` takes one out."
            )
    for new in correction.lanes:
        name = new.plan.name
        if name not in found.lanes:
            found.lanes[name] = LaneRecord(new.read_checklist(found.run))
            record.lanes.append(new.plan)
        elif name in changed:
            lane, old = found.lanes[name], record.lane(name)
            if _has_other_features(found, new):
                _replace_checklist(lane, new.read_checklist(found.run))
            record.lanes[record.lanes.index(old)] = replace(new.plan)
            if new.plan.launch != old.launch:
                _give_new_attempts(lane, is_at_work=False)
            if lane.checklist.next or (lane.checklist.is_complete and lane.status == model.BLOCKED):
                additions.give_work(lane)


def _has_other_features(found: Records, new: NewLane) -> bool:
    lane, old = found.lanes[new.plan.name], found.record.lane(new.plan.name)
    if lane.is_planned and new.plan.is_bare and new.plan.goal == old.goal:
        return False
    return _tasks(new.read_checklist(found.run)) != _tasks(lane.checklist)


def _tasks(checklist: Checklist) -> list[Feature]:
    return [feature._replace(passes=False, blocker=None, path=()) for feature in checklist.features]


def _replace_checklist(lane: LaneRecord, checklist: Checklist) -> None:
    """A pass stays while its description does. If its check is new, that runs on the run's branch."""
    earlier = _earlier_features(lane.checklist, checklist)
    new_ids = {old.id: feature_id for feature_id, old in earlier.items()}
    for lacking in lane.checklist.features:  # Such as one that was added by hand.
        if lacking.id not in new_ids and not lacking.left_out:
            lane.note(f"{needs.named(lacking)} was taken off the checklist, since the plan lacks it.")
    old_states, lane.features = lane.features, {}
    for attempt in lane.attempts:
        attempt.feature = new_ids.get(attempt.feature, attempt.feature)
    for feature in checklist.features:
        old = earlier.get(feature.id)
        if old is None:
            continue
        state = lane.features[feature.id] = old_states.get(old.id, model.FeatureRecord())
        is_same_task = old.description == feature.description
        if old.passes and is_same_task:
            checklist = checklist.passed(feature.id)
        elif old.blocker and is_same_task and (old.check == feature.check or state.question):
            checklist = checklist.blocked(feature.id, old.blocker)
        else:
            state.evidence, state.is_merged, state.question = None, False, None
            _start_afresh(state)
    lane.checklist = checklist


def _earlier_features(old: Checklist, new: Checklist) -> dict[str, Feature]:
    """By the new ids. A description tells more than an id, which may only be a position."""
    unmatched = {feature.id: feature for feature in old.features}
    earlier = {}
    for key_of in (attrgetter("description", "id"), attrgetter("description"), attrgetter("id")):
        candidates: dict[object, deque[str]] = defaultdict(deque)
        for candidate in unmatched.values():
            candidates[key_of(candidate)].append(candidate.id)
        for feature in new.features:
            alike = candidates[key_of(feature)]
            if alike and feature.id not in earlier:
                earlier[feature.id] = unmatched.pop(alike.popleft())
    return earlier


def _give_new_attempts(lane: LaneRecord, is_at_work: bool) -> None:
    """A question still waits for its answer, and what was blocked before the run began stays so."""
    if lane.status == model.DROPPED:
        return
    has_work = lane.status in (model.CONFLICT, model.FAILED)
    for feature in lane.checklist.features:
        state = lane.of(feature.id)
        if feature.blocker and not state.question and lane.attempts_at(feature.id):
            lane.checklist = lane.checklist.unblocked(feature.id)
            _start_afresh(state)
            has_work = True
        state.tries = 0
    if has_work and not is_at_work and lane.status in states.GIVE_WORK.sources:
        additions.give_work(lane)


def _start_afresh(state: model.FeatureRecord) -> None:
    state.tries, state.failure, state.was_broken = 0, None, False
    state.takes_up_parked = state.kept_on is not None
