"""A person's word on what is blocked, or one more feature.

It waits in a file, since only the supervisor changes a lane's record.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import asdict

from lanemem import files, limits, times
from lanemem.errors import LanememError, UsageError
from lanemem.runs import model
from lanemem.runs.model import Answer, LaneRecord, RunRecord
from lanemem.runs.store import Run


def waiting(record: LaneRecord, lane: str, feature_id: str | None, text: str | None) -> list[str]:
    """The ids of what is to be unblocked: one feature, or all. An answer goes to the one that asked."""
    chosen = [record.checklist.get(feature_id)] if feature_id else record.checklist.features
    blocked = [feature.id for feature in chosen if feature.blocker]
    if text is not None:
        limits.check_size("the answer", text, limits.QUERY)
        blocked = [name for name in blocked if record.of(name).question] or blocked
        if not text.strip():
            raise UsageError("the answer is empty. `lanemem lane unblock` goes on without one.")
        if len(blocked) > 1:
            raise UsageError(f"several features wait: {', '.join(blocked)}. Name one with --feature.")
    if not blocked and (feature_id or text or record.status != model.CONFLICT):
        raise LanememError(
            f"nothing is blocked in {feature_id or lane}. `lanemem lane tell` sends a message."
        )
    return blocked


def unblock(run: Run, lane: str, feature_ids: list[str], answer: Answer | None) -> None:
    """Give these features, and a failed merge, new attempts."""
    said = asdict(answer) if answer else {"text": None}
    _leave(run, {"lane": lane, "features": feature_ids, **said})


def add_feature(run: Run, lane: str, feature: dict[str, object]) -> None:
    LaneRecord.read(run, lane).checklist.added(feature)  # So that it is refused now, if at all.
    _leave(run, {"lane": lane, "features": [], "text": None, "added": feature})


def _leave(run: Run, answer: dict[str, object]) -> None:
    files.write_state(run.answers / f"{times.new_id()}.json", answer, durable=True)
    lock = run.lock()
    if lock.acquire():
        try:
            take_in(run, RunRecord.read(run).read_lanes(run))
        finally:
            lock.release()


def take_in(run: Run, lanes: dict[str, LaneRecord], at_work: Container[str] = ()) -> None:
    """For the holder of the run's lock. A lane that is at work gets its answers when it has ended."""
    for name in files.names_in(run.answers):
        answer = files.read_state(run.answers / name)
        record = lanes.get(answer.get("lane", ""))
        if answer.get("lane") in at_work:
            continue
        if record is not None:
            said = None
            if answer["text"]:
                said = Answer(answer["text"], answer.get("agent"), answer.get("ref"))
            _apply(record, answer["features"], said)
            if "added" in answer:
                record.checklist = record.checklist.added(answer["added"])
            record.checklist.write(run.checklist(answer["lane"]))
            for lane, other in lanes.items():
                if other is record or other.status == model.SKIPPED:
                    other.status, other.problem = model.PENDING, None
                    other.write(run, lane)
        files.remove(run.answers / name)


def _apply(record: LaneRecord, feature_ids: list[str], answer: Answer | None) -> None:
    record.merge_tries = 0
    for feature_id in feature_ids:
        state = record.of(feature_id)
        if record.checklist.get(feature_id).blocker:
            record.checklist = record.checklist.unblocked(feature_id)
            state.tries, state.was_broken = 0, False
        if answer and answer not in state.answers:
            state.answers.append(answer)
