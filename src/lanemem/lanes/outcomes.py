"""What a lane leaves in memory: its fate, which its memories share, and how each feature turned out."""

from __future__ import annotations

import time
from typing import Any

from lanemem import times
from lanemem.access.writer import Writer
from lanemem.memory.entries import tasks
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
    is_working = record.status in _WILL_GO_ON
    is_merged = record.status == model.MERGED or any(state.is_merged for state in record.features.values())
    lost = {
        feature.id
        for feature in record.checklist.features
        if (feature.blocker and not record.of(feature.id).question)
        or not (is_working or record.of(feature.id).is_merged)
    }
    spans = [
        [_iso(attempt.started), _iso(attempt.ended or time.time())]
        for attempt in record.attempts
        if attempt.feature in lost and attempt.task == model.FEATURE
    ]
    state = "working" if is_working else "merged" if is_merged else "abandoned"
    return writer.envelope("fate", lane=lane, state=state, abandoned=spans[-_MOST_SPANS:])


def outcomes(writer: Writer, run_id: str, plan: LanePlan, record: LaneRecord) -> list[Envelope]:
    envelopes = []
    for feature in record.checklist.features:
        attempts = [a for a in record.attempts if a.feature == feature.id and a.task == model.FEATURE]
        if attempts and (feature.passes or (feature.blocker and not record.of(feature.id).question)):
            # So named, it is stored once however often the lane ends.
            name = "o" + fingerprint(f"{run_id} {plan.name} {feature.id} {len(attempts)} {feature.passes}")
            fields = _outcome(feature, plan.traits | record.checklist.details(feature.id), attempts)
            envelopes.append(writer.envelope("outcome", id=name, lane=plan.name, **fields))
    return envelopes


def _outcome(feature: Feature, traits: dict[str, Any], attempts: list[AttemptRecord]) -> dict[str, Any]:
    counted = [a for a in attempts if a.outcome in (model.PASSED, model.FAILED)]
    return tasks.outcome(
        feature.description,
        "blocked" if feature.blocker else "success" if len(counted) <= 1 else "rework",
        traits,
        attempts=len(counted) + sum(a.outcome == model.BLOCKED for a in attempts),
        seconds=round(sum((a.ended or a.started) - a.started for a in attempts), 1),
        feature=feature.id,
        error=next((attempt.error for attempt in attempts if attempt.error), None),
    )


def _iso(seconds: float) -> str:
    return times.to_iso(round(seconds * times.SECOND))
