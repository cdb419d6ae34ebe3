"""What a lane leaves in memory: its fate, which its memories share, and how each feature turned out."""

from __future__ import annotations

import time
from collections.abc import Mapping

from lanemem import times
from lanemem.access.writer import Writer
from lanemem.memory.entries import task_outcomes
from lanemem.queue.envelope import Envelope
from lanemem.runs import model
from lanemem.runs.model import AttemptRecord, LaneRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.text import fingerprint

_MOST_SPANS = 5000
_WILL_GO_ON = (model.PENDING, model.RUNNING, model.PAUSED, model.INTERRUPTED)


def fate(writer: Writer, lane: str, record: LaneRecord) -> Envelope:
    """Work on a feature that was given up is abandoned, even in a lane whose other work is merged."""
    lost = _lost_features(record)
    spans = []
    for attempt in record.attempts:
        if attempt.task == model.FEATURE and attempt.feature in lost:
            spans.append([_iso(attempt.started), _iso(attempt.ended or time.time())])
    return writer.envelope("fate", lane=lane, state=_state(record), abandoned=spans[-_MOST_SPANS:])


def _state(record: LaneRecord) -> str:
    if record.status in _WILL_GO_ON:
        return "working"
    if record.status == model.MERGED or any(state.is_merged for state in record.features.values()):
        return "merged"
    return "abandoned"


def _lost_features(record: LaneRecord) -> set[str]:
    has_ended = record.status not in _WILL_GO_ON
    lost = set()
    for feature in record.checklist.features:
        if _is_given_up(record, feature) or (has_ended and not record.of(feature.id).is_merged):
            lost.add(feature.id)
    return lost


def _is_given_up(record: LaneRecord, feature: Feature) -> bool:
    """One that waits for an answer is blocked too, but will go on."""
    return bool(feature.blocker) and not record.of(feature.id).question


def outcomes(writer: Writer, run_id: str, plan: LanePlan, record: LaneRecord) -> list[Envelope]:
    envelopes = []
    for feature in record.checklist.features:
        attempts = record.attempts_at(feature.id)
        if not attempts or not (feature.passes or _is_given_up(record, feature)):
            continue
        # So named, it is stored once however often the lane ends.
        name = "o" + fingerprint(f"{run_id} {plan.name} {feature.id} {len(attempts)} {feature.passes}")
        traits = plan.traits | record.checklist.details(feature.id)
        outcome = _outcome(feature, traits, attempts)
        envelopes.append(writer.envelope("outcome", id=name, lane=plan.name, **outcome))
    return envelopes


def _outcome(
    feature: Feature, traits: Mapping[str, object], attempts: list[AttemptRecord]
) -> task_outcomes.Outcome:
    seconds = 0.0
    first_error = None
    for attempt in attempts:
        if attempt.ended:
            seconds += attempt.ended - attempt.started
        first_error = first_error or attempt.error
    return task_outcomes.outcome(
        feature.description,
        _result(feature, attempts),
        traits,
        attempts=sum(attempt.counts for attempt in attempts),
        seconds=round(seconds, 1),
        feature=feature.id,
        error=first_error,
    )


def _result(feature: Feature, attempts: list[AttemptRecord]) -> str:
    if feature.blocker:
        return "blocked"
    # An attempt that only asked a question is no rework.
    judged = [attempt for attempt in attempts if attempt.outcome in (model.PASSED, model.FAILED)]
    if len(judged) > 1:
        return "rework"
    return "success"


def _iso(seconds: float) -> str:
    return times.to_iso(round(seconds * times.SECOND))
