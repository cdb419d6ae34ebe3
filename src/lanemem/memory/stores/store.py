"""One agent's store: opening it, and applying events so that effect, receipt and link commit together."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from lanemem import sqlite, times
from lanemem.memory.stores import chain, migrations
from lanemem.memory.stores.effects import EFFECTS, MADE_BY, Event, Refusal
from lanemem.sqlite import Row

APPLIED = "applied"

# Nobody wrote these, so nobody expects them counted.
_UNCOUNTED = ("use", "capture", "fate")


class Outcome:
    """What became of a batch. `conflicts` are the positions of events whose id another has taken."""

    def __init__(self) -> None:
        self.applied = 0
        self.duplicates = 0
        self.refused = 0
        self.conflicts: list[int] = []


@contextmanager
def open_store(path: str) -> Iterator[sqlite3.Connection]:
    """Open a store for the holder of the drain lock, making or migrating it if need be."""
    with sqlite.errors_of(path):
        # A log whose store was moved away is discarded by SQLite when it makes the new one.
        if os.path.exists(f"{path}-wal") and os.path.exists(path):
            # Closing a writer would move that log into the file, so the version is read without one.
            with closing(sqlite.open_reader(path)) as reader:
                migrations.check_version(reader, path)
        with closing(sqlite.open_writer(path)) as connection:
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
    with sqlite.transaction(connection):
        outcome = _Batch(connection).apply(events)
        connection.execute("DELETE FROM captures WHERE expires < ?", (times.now(),))
        return outcome


class _Batch:
    """Rows are gathered and inserted in bulk. Whatever reads the store flushes them first."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._seq, self._link = head(connection)
        self._now = times.now()
        self._layout = chain.Layout(sqlite.version(connection))
        self._events: list[Row] = []
        self._rows: dict[str, list[Row]] = {table: [] for table in self._layout.tables}

    def apply(self, events: Sequence[Event]) -> Outcome:
        outcome = Outcome()
        taken = self._taken_ids(events)
        salts = os.urandom(chain.SALT_BYTES * len(events))
        for position, event in enumerate(events):
            if event.id not in taken:
                taken.add(event.id)
                start = position * chain.SALT_BYTES
                if self._record(event, salts[start : start + chain.SALT_BYTES]) != APPLIED:
                    outcome.refused += 1
                elif event.op not in _UNCOUNTED:
                    outcome.applied += 1
            elif self._is_resend(event):
                outcome.duplicates += 1
            else:
                outcome.conflicts.append(position)
        self.flushed()
        return outcome

    def one(self, sql: str, *parameters: object) -> Row | None:
        row: Row | None = self.flushed().execute(sql, parameters).fetchone()
        return row

    def flushed(self) -> sqlite3.Connection:
        if self._events:
            sqlite.insert(self._connection, f"events ({chain.EVENT_COLUMNS})", self._events)
            self._events.clear()
        for table, rows in self._rows.items():
            if rows:
                sqlite.insert(
                    self._connection, self._layout.with_columns(table), self._layout.padded(table, rows)
                )
                rows.clear()
        return self._connection

    def _taken_ids(self, events: Sequence[Event]) -> set[str]:
        sql = "SELECT events.id FROM json_each(?) AS given CROSS JOIN events ON events.id = given.value"
        ids = json.dumps([event.id for event in events])
        return {event_id for (event_id,) in self._connection.execute(sql, (ids,))}

    def _record(self, event: Event, salt: bytes) -> str:
        seq = self._seq = self._seq + 1
        try:
            effect = EFFECTS[event.op](self, seq, event)
            outcome = APPLIED
        except Refusal as refusal:
            effect = []
            outcome = str(refusal)
        for table, row in effect:
            self._rows[table].append(row)
        digest = self._layout.digest(salt, effect)
        self._link = chain.link(self._link, seq, event.id, event.op, outcome, self._now, digest)
        self._events.append((seq, event.id, event.op, outcome, self._now, salt, digest, self._link))
        return outcome

    def _is_resend(self, event: Event) -> bool:
        (op,) = self.one("SELECT op FROM events WHERE id = ?", event.id) or ()
        if op != event.op and (op, event.op) != ("process", "add"):  # An export gives the one as the other.
            return False
        if self.one("SELECT 1 FROM erasures WHERE target = (SELECT seq FROM events WHERE id = ?)", event.id):
            return True  # As a dead letter, the text would be back.
        if event.op == "add":
            # Taking a stricter resend for a duplicate would leave the memory more visible than was asked.
            stored = self.one(f"SELECT text, visibility, user, app FROM memories WHERE {MADE_BY}", event.id)
            return stored == (event.body["text"], event.body["visibility"], *event.scope[2:])
        if event.op == "message":
            sql = "SELECT iif(count > 1, ?, title), body FROM messages WHERE id = ?"
            return self.one(sql, event.body["title"], event.id) == (event.body["title"], event.body["text"])
        return True
