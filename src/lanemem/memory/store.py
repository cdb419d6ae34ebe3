"""One agent's store: opening it, and applying events so that effect, receipt and link commit together."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from lanemem import times
from lanemem.identity import Scope
from lanemem.memory import chain, database, migrations
from lanemem.memory.chain import Effect
from lanemem.memory.database import Row
from lanemem.memory.hits import tags_json

APPLIED = "applied"

# Nobody wrote these, so nobody expects them counted.
_UNCOUNTED = ("use", "capture", "fate")

# Finds the row that the event with a given id made.
_MADE_BY = "seq = (SELECT seq FROM events WHERE id = ?)"


class Event(Protocol):
    id: str
    op: str
    at: int
    scope: Scope
    body: dict[str, Any]


class Outcome:
    def __init__(self) -> None:
        self.applied = 0
        self.duplicates = 0
        self.refused = 0
        self.conflicts: list[int] = []


class Refusal(Exception):
    """A rule refuses the event. Its code goes into the receipt."""


@contextmanager
def open_store(path: str) -> Iterator[sqlite3.Connection]:
    """Open a store for the holder of the drain lock, making or migrating it if need be."""
    with database.errors_of(path):
        # A log whose store was moved away is discarded by SQLite when it makes the new one.
        if os.path.exists(f"{path}-wal") and os.path.exists(path):
            # Closing a writer would move that log into the file, so the version is read without one.
            with closing(database.open_reader(path)) as reader:
                migrations.check_version(reader, path)
        with closing(database.open_writer(path)) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            migrations.migrate(connection, path)
            yield connection


def head(connection: sqlite3.Connection) -> tuple[int, bytes]:
    row = connection.execute("SELECT seq, link FROM events ORDER BY seq DESC LIMIT 1").fetchone()
    return row or (0, chain.GENESIS)


def has_link(connection: sqlite3.Connection, seq: int, link: bytes) -> bool:
    """Whether the store's history still goes through a point noted earlier."""
    found = connection.execute("SELECT link FROM events WHERE seq = ?", (seq,)).fetchone()
    return seq == 0 or found == (link,)


def apply(connection: sqlite3.Connection, events: Sequence[Event]) -> Outcome:
    with database.transaction(connection):
        outcome = _Batch(connection).apply(events)
        connection.execute("DELETE FROM captures WHERE expires < ?", (times.now(),))
        return outcome


class _Batch:
    """Rows are gathered and inserted in bulk. Whatever reads the store flushes them first."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._seq, self._link = head(connection)
        self._now = times.now()
        self._rows: dict[str, list[Row]] = {table: [] for table in ("events", *chain.TABLES)}

    def apply(self, events: Sequence[Event]) -> Outcome:
        outcome = Outcome()
        taken = self._taken_ids(events)
        salts = os.urandom(chain.SALT_BYTES * len(events))
        for position, event in enumerate(events):
            if event.id not in taken:
                taken.add(event.id)
                start = position * chain.SALT_BYTES
                if self._record(event, salts[start : start + chain.SALT_BYTES]) == APPLIED:
                    outcome.applied += event.op not in _UNCOUNTED
                else:
                    outcome.refused += 1
            elif self._is_resend(event):
                outcome.duplicates += 1
            else:
                outcome.conflicts.append(position)
        self._flush()
        return outcome

    def one(self, sql: str, *parameters: object) -> Row | None:
        self._flush()
        row: Row | None = self._connection.execute(sql, parameters).fetchone()
        return row

    def _taken_ids(self, events: Sequence[Event]) -> set[str]:
        sql = "SELECT events.id FROM json_each(?) AS given CROSS JOIN events ON events.id = given.value"
        return {row[0] for row in self._connection.execute(sql, (json.dumps([e.id for e in events]),))}

    def _record(self, event: Event, salt: bytes) -> str:
        seq = self._seq = self._seq + 1
        try:
            effect, outcome = _EFFECTS[event.op](self, seq, event), APPLIED
        except Refusal as refusal:
            effect, outcome = [], str(refusal)
        for table, row in effect:
            self._rows[table].append(row)
        digest = chain.digest(salt, effect)
        self._link = chain.link(self._link, seq, event.id, event.op, outcome, self._now, digest)
        self._rows["events"].append((seq, event.id, event.op, outcome, self._now, salt, digest, self._link))
        return outcome

    def _is_resend(self, event: Event) -> bool:
        if self.one("SELECT op FROM events WHERE id = ?", event.id) != (event.op,):
            return False
        if event.op == "add":
            # Taking a stricter resend for a duplicate would leave the memory more visible than was asked.
            stored = self.one(f"SELECT text, visibility, user, app FROM memories WHERE {_MADE_BY}", event.id)
            return stored == (event.body["text"], event.body["visibility"], *event.scope[2:])
        if event.op == "post":
            stored = self.one("SELECT title, body FROM messages WHERE id = ?", event.id)
            return stored == (event.body["title"], event.body["text"])
        return True

    def _flush(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                marks = ",".join("?" * len(rows[0]))
                self._connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
                rows.clear()


def _add(batch: _Batch, seq: int, event: Event) -> Effect:
    body = event.body
    content = (body["kind"], body["title"], body["text"], tags_json(body["tags"]), body["origin"])
    rarer = (json.dumps(body["details"]) if body["details"] else None, body["extra"])
    return [("memories", (seq, event.id, event.at, *event.scope, body["visibility"], *content, *rarer))]


def _stored_target(batch: _Batch, event: Event) -> str:
    if not batch.one(f"SELECT 1 FROM memories WHERE {_MADE_BY}", event.body["target"]):
        raise Refusal("unknown-memory")
    return str(event.body["target"])


def _verify(batch: _Batch, seq: int, event: Event) -> Effect:
    marks = json.dumps(event.body["code_marks"])
    return [("verifications", (seq, _stored_target(batch, event), event.at, event.body["by"], marks))]


def _use(batch: _Batch, seq: int, event: Event) -> Effect:
    return [("uses", (seq, _stored_target(batch, event), event.at))]


def _capture(batch: _Batch, seq: int, event: Event) -> Effect:
    body = event.body
    expires = times.parse(body["expires"]) if "expires" in body else None
    content = (body["event"], body["text"], tags_json(body["tags"]), json.dumps(body["facts"]))
    return [("captures", (seq, event.id, event.at, *event.scope, expires, *content))]


def _fate(batch: _Batch, seq: int, event: Event) -> Effect:
    spans = [list(map(times.parse, span)) for span in event.body["abandoned"]]
    return [("fates", (seq, *event.scope[:2], event.body["state"], json.dumps(spans)))]


def _post(batch: _Batch, seq: int, event: Event) -> Effect:
    body = event.body
    content = (body["sender"], body["source"], body["title"], body["text"], int(body["significant"]))
    return [("messages", (seq, event.id, event.at, *event.scope, *content))]


def _ack(batch: _Batch, seq: int, event: Event) -> Effect:
    target = event.body["target"]
    if not batch.one("SELECT 1 FROM messages WHERE id = ?", target):
        raise Refusal("unknown-message")
    if batch.one("SELECT 1 FROM acks WHERE message = ?", target):
        raise Refusal("already-acknowledged")
    return [("acks", (seq, target, event.at))]


def _process(batch: _Batch, seq: int, event: Event) -> Effect:
    """Acknowledge a message and keep it as a memory, in one event, so that it happens exactly once."""
    acknowledgement = _ack(batch, seq, event)
    sql = "SELECT source, title, body, significant, at, run, lane, user, app FROM messages WHERE id = ?"
    source, title, body, significant, *time_and_scope = batch.one(sql, event.body["target"]) or ()
    tags = tags_json(["inbox", source, *(["significant"] if significant else [])])
    content = ("episode", title, f"{title}\n{body}" if body else title, tags, "agent", None, None)
    return [("memories", (seq, event.id, *time_and_scope, "team", *content)), *acknowledgement]


_EFFECTS: dict[str, Callable[[_Batch, int, Event], Effect]] = {
    "add": _add,
    "verify": _verify,
    "use": _use,
    "capture": _capture,
    "outcome": _capture,
    "fate": _fate,
    "post": _post,
    "ack": _ack,
    "process": _process,
}
