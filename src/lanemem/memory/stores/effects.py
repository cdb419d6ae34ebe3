"""What each operation does to a store: the rows that it makes, or the rule by which it is refused.

A row has its values in the order of `migrations.HASHED_COLUMNS`.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from typing import Any, Protocol

from lanemem import times
from lanemem.identity import Scope
from lanemem.memory.hits import tags_json
from lanemem.memory.kinds import INBOX, LONG_TERM
from lanemem.memory.stores import erasing
from lanemem.memory.stores.chain import Effect
from lanemem.sqlite import Row

# Finds the row that the event with a given id made.
MADE_BY = "seq = (SELECT seq FROM events WHERE id = ?)"


class Event(Protocol):
    id: str
    op: str
    at: int
    scope: Scope
    body: dict[str, Any]


class Batch(Protocol):
    def one(self, sql: str, *parameters: object) -> Row | None: ...

    def flushed(self) -> sqlite3.Connection:
        """The store, with the rows of all earlier events in it."""


class Refusal(Exception):
    """A rule refuses the event. Its code goes into the receipt."""


def _add(batch: Batch, seq: int, event: Event) -> Effect:
    body = event.body
    content = (body["kind"], body["title"], body["text"], tags_json(body["tags"]), body["origin"])
    details = None
    if body["details"]:
        details = json.dumps(body["details"])
    row = (seq, event.id, event.at, *event.scope, body["visibility"], *content, details, body["extra"])
    return [("memories", row)]


def _stored_target(batch: Batch, event: Event) -> str:
    if not batch.one(f"SELECT 1 FROM memories WHERE {MADE_BY}", event.body["target"]):
        raise Refusal("unknown-memory")
    return str(event.body["target"])


def _verify(batch: Batch, seq: int, event: Event) -> Effect:
    marks = json.dumps(event.body["code_marks"])
    return [("verifications", (seq, _stored_target(batch, event), event.at, event.body["by"], marks))]


def _use(batch: Batch, seq: int, event: Event) -> Effect:
    return [("uses", (seq, _stored_target(batch, event), event.at))]


def _capture(batch: Batch, seq: int, event: Event) -> Effect:
    body = event.body
    expires = None  # An outcome never does.
    if "expires" in body:
        expires = times.parse(body["expires"])
    content = (body["event"], body["text"], tags_json(body["tags"]), json.dumps(body["facts"]))
    return [("captures", (seq, event.id, event.at, *event.scope, expires, *content))]


def _fate(batch: Batch, seq: int, event: Event) -> Effect:
    spans = [[times.parse(start), times.parse(end)] for start, end in event.body["abandoned"]]
    run, lane, _, _ = event.scope
    return [("fates", (seq, run, lane, event.body["state"], json.dumps(spans)))]


def _message(batch: Batch, seq: int, event: Event) -> Effect:
    """A message takes the place of an unread one with the same `fold`, and counts it."""
    body = event.body
    title = body["title"]
    count = body["count"] or 1
    acknowledgements: Effect = []
    sql = """SELECT id, count FROM messages WHERE fold = ? AND user IS ? AND app IS ?
        AND id NOT IN (SELECT message FROM acks) ORDER BY seq DESC"""
    _, _, user, app = event.scope
    if body["fold"] and (earlier := batch.one(sql, body["fold"], user, app)):
        earlier_id, earlier_count = earlier
        count = earlier_count + 1
        title += f" ({count} times)"
        acknowledgements.append(("acks", (seq, earlier_id, event.at)))
    flags = (int(body["significant"]), int(body["needs_person"]), body["fold"], count)
    row = (seq, event.id, event.at, *event.scope, body["sender"], body["source"], title, body["text"], *flags)
    return [("messages", row), *acknowledgements]


def _enter(batch: Batch, seq: int, event: Event) -> Effect:
    run, lane, _, _ = event.scope
    effect: Effect = []
    for place, entry in enumerate(event.body["entries"]):
        owner = (entry["user"], entry["app"], entry["visibility"], entry["agent"])
        content = (entry["type"], entry["key"], json.dumps(entry["fields"]))
        effect.append(("entries", (seq, place, event.id, event.at, run, lane, *owner, *content)))
    return effect


def _forget(batch: Batch, seq: int, event: Event) -> Effect:
    erased = erasing.from_store(batch.flushed(), event.body["targets"])
    return [("erasures", (seq, *row)) for row in erased]


def _ack(batch: Batch, seq: int, event: Event) -> Effect:
    target = event.body["target"]
    if not batch.one("SELECT 1 FROM messages WHERE id = ?", target):
        raise Refusal("unknown-message")
    if batch.one("SELECT 1 FROM acks WHERE message = ?", target):
        raise Refusal("already-acknowledged")
    return [("acks", (seq, target, event.at))]


def _process(batch: Batch, seq: int, event: Event) -> Effect:
    """Acknowledge a message and keep it as a memory, in one event, so that it happens exactly once."""
    acknowledgement = _ack(batch, seq, event)
    sql = "SELECT source, title, body, significant, at, run, lane, user, app FROM messages WHERE id = ?"
    source, title, body, significant, *time_and_scope = batch.one(sql, event.body["target"]) or ()
    tags = [INBOX, source]
    if significant:
        tags += ["significant", LONG_TERM]
    text = title
    if body:
        text += f"\n{body}"
    details = json.dumps({"made_of": f"message:{event.body['target']}"})
    content = ("episode", title, text, tags_json(tags), "agent", details, None)
    return [("memories", (seq, event.id, *time_and_scope, "team", *content)), *acknowledgement]


EFFECTS: dict[str, Callable[[Batch, int, Event], Effect]] = {
    "add": _add,
    "verify": _verify,
    "use": _use,
    "capture": _capture,
    "outcome": _capture,
    "fate": _fate,
    "message": _message,
    "ack": _ack,
    "process": _process,
    "enter": _enter,
    "forget": _forget,
}
