"""A run's calls for a person. Each goes away when its cause does."""

from __future__ import annotations

from contextlib import suppress

from lanemem import times
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.inbox import messages
from lanemem.memory.stores.messages import Message
from lanemem.runs import model
from lanemem.runs.model import LaneRecord
from lanemem.runs.records import Records


def title_of_feature(lane: str, feature_id: str, is_question: bool) -> str:
    return f"Lane {lane} {'asks about' if is_question else 'blocked'} {feature_id}"


def title_of_lane(lane: str, status: str, progress: str = "") -> str:
    return f"Lane {lane} {status}: {progress}"


def title_of_run(run_id: str, status: str) -> str:
    return f"Run {run_id} {status}"


def settle(session: Session, records: Records) -> None:
    """Acknowledge those that are out of date. The run goes on, whatever the inbox does."""
    run, record, _ = records
    settings = session.settings.replaced(agent=MAIN, run=None, lane=None, user=record.user, app=record.app)
    with suppress(LanememError), Session(settings) as main:
        outdated = []
        for message in messages.unread(main).value:
            if message["needs_person"] and message["run"] == run.id and _is_outdated(message, records):
                outdated.append(message["id"])
        if outdated:
            messages.acknowledge(main, outdated)


def _is_outdated(message: Message, records: Records) -> bool:
    run, _, lanes = records
    title, name = message["title"], message["lane"] or ""
    if title.startswith(title_of_run(run.id, "")):
        return _has_got_past(message, records)
    if name not in lanes or not title.startswith(f"Lane {name} "):
        return False
    return lanes[name].status == model.DROPPED or not _still_holds(title, name, lanes[name])


def _has_got_past(message: Message, records: Records) -> bool:
    """A run that was resumed may meet the same cause again, until one of its attempts has counted."""
    run, record, lanes = records
    if record.status == model.RUNNING:
        posted = times.parse(message["at"]) / times.SECOND
        return any(attempt.counts and attempt.started > posted for attempt in model.all_attempts(lanes))
    is_same_status = message["title"] == title_of_run(run.id, record.status)
    return not (is_same_status and record.reason and record.reason[:200] in (message["body"] or ""))


def _still_holds(title: str, name: str, lane: LaneRecord) -> bool:
    if title.startswith(title_of_lane(name, lane.status)):
        return lane.status != model.MERGED or lane.changed_nothing
    for feature in lane.checklist.features:
        is_question = bool(lane.of(feature.id).question)
        if feature.blocker and title == title_of_feature(name, feature.id, is_question):
            return True
    return False
