"""Reading whole stores, for `export` and `status`."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import lru_cache, partial
from typing import Literal, TypedDict

from lanemem import sqlite, times
from lanemem.home import Home
from lanemem.identity import Identity
from lanemem.memory import hits, visibility
from lanemem.memory.hits import HitFields
from lanemem.memory.index import captures, entries, paths
from lanemem.memory.index.entries import AnyEntry, Cursor
from lanemem.memory.stores import messages, migrations
from lanemem.memory.stores.messages import Message

_MEMORIES = """(
    SELECT seq, id, at, run, lane, user, app, visibility, kind, title, text, tags, origin, details, extra,
        :owner AS agent, verified_at, coalesce(checks, 0) AS verified_count, verified_by,
        verified_marks, coalesce(used, 0) AS uses
    FROM memories LEFT JOIN (
        SELECT memory, max(at) AS verified_at, count(*) AS checks, verifier AS verified_by,
            code_marks AS verified_marks
        FROM verifications GROUP BY memory
    ) AS v ON v.memory = id
    LEFT JOIN (SELECT memory, count(*) AS used FROM uses GROUP BY memory) AS u ON u.memory = id
) AS d"""


class ExportedMemory(HitFields):
    type: Literal["memory", "capture", "outcome"]


class ExtendedMemory(ExportedMemory):
    # The fields of its envelope that lanemem does not know.
    extra: dict[str, object]


class ExportedMessage(Message):
    type: Literal["message"]
    agent: str


class ExportedFate(TypedDict):
    """What became of a lane's work. `abandoned` lists the spans of time whose work was given up."""

    type: Literal["fate"]
    id: str
    agent: str
    run: str | None
    lane: str | None
    state: str
    abandoned: list[list[str]]


# One line of an export.
ExportedRow = ExportedMemory | ExportedMessage | ExportedFate | AnyEntry


class Counts(TypedDict):
    memories: int
    # Those that are not acknowledged.
    messages: int


@contextmanager
def snapshot(path: str) -> Iterator[sqlite3.Connection | None]:
    """Read a store as it is at one moment. None stands for one that has no tables yet."""
    with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
        connection.execute("BEGIN")
        if migrations.check_version(connection, path):
            yield connection
        else:
            yield None


def counts(home: Home, agent: str) -> Counts:
    sql = """SELECT (SELECT count(*) FROM memories),
        (SELECT count(*) FROM messages WHERE id NOT IN (SELECT message FROM acks))"""
    with snapshot(home.store(agent)) as connection:
        if connection is None:
            return {"memories": 0, "messages": 0}
        memories, unread = connection.execute(sql).fetchone()
    return {"memories": memories, "messages": unread}


def rows(home: Home, agent: str, viewer: Identity, stale_days: float) -> Iterator[tuple[bool, ExportedRow]]:
    """Every row of one store, each with whether the viewer may see it."""
    parameters = {**visibility.parameters(viewer), "owner": agent}
    with snapshot(home.store(agent)) as connection:
        if connection is None:
            return
        yield from _memories(connection, parameters, hits.stale_before(stale_days))
        yield from _captures(connection, parameters)
        yield from _messages(connection, parameters, agent)
        yield from _entries(connection, parameters, home)
        for fate in _fates(connection, agent):
            yield True, fate


def texts(home: Home, agent: str) -> Iterator[str]:
    """Those of a store's memories, in the order in which they were stored."""
    with snapshot(home.store(agent)) as connection:
        if connection is None:
            return
        for (text,) in connection.execute("SELECT text FROM memories ORDER BY seq"):
            yield text


def _memories(
    connection: sqlite3.Connection, parameters: Mapping[str, object], stale_cutoff: int
) -> Iterator[tuple[bool, ExportedMemory]]:
    sql = f"SELECT {visibility.VISIBLE}, extra, details, {hits.COLUMNS} FROM {_MEMORIES} ORDER BY seq"
    for is_visible, extra, details, *columns in connection.execute(sql, parameters):
        memory: ExportedMemory = {"type": "memory", **hits.from_row(tuple(columns), stale_cutoff)}
        memory["paths"], _ = paths.of_memory(memory["title"], memory["text"], details, extra)
        if extra:
            yield is_visible, ExtendedMemory(**memory, extra=json.loads(extra))
        else:
            yield is_visible, memory


def _captures(
    connection: sqlite3.Connection, parameters: Mapping[str, object]
) -> Iterator[tuple[bool, ExportedMemory]]:
    source = captures.source(agent=":owner")
    sql = f"SELECT {visibility.VISIBLE}, kind, {captures.COLUMNS} FROM {source} ORDER BY seq"
    for is_visible, kind, *columns in connection.execute(sql, parameters):
        yield is_visible, {"type": kind, **captures.from_row(tuple(columns))}


def _messages(
    connection: sqlite3.Connection, parameters: Mapping[str, object], agent: str
) -> Iterator[tuple[bool, ExportedMessage]]:
    sql = f"SELECT {visibility.VISIBLE}, {messages.COLUMNS} FROM {messages.SOURCE} ORDER BY seq"
    for is_visible, *columns in connection.execute(sql, parameters):
        yield is_visible, {"type": "message", "agent": agent, **messages.from_row(tuple(columns))}


def _entries(
    connection: sqlite3.Connection, parameters: Mapping[str, object], home: Home
) -> Iterator[tuple[bool, AnyEntry]]:
    lasting_cursor = lru_cache(maxsize=4096)(partial(_lasting_cursor, home))
    sql = f"SELECT {visibility.VISIBLE}, {entries.COLUMNS} FROM entries ORDER BY seq, place"
    for is_visible, *columns in connection.execute(sql, parameters):
        entry = entries.from_row(tuple(columns))
        fields = entry["fields"]
        if entry["type"] == "wrap" and "cursors" in fields:
            fields["cursors"] = [lasting_cursor(c["agent"], c["id"], c["seq"]) for c in fields["cursors"]]
        yield is_visible, entry


def _fates(connection: sqlite3.Connection, agent: str) -> Iterator[ExportedFate]:
    sql = "SELECT id, run, lane, state, abandoned FROM fates JOIN events USING (seq) ORDER BY seq"
    for event_id, run, lane, state, abandoned in connection.execute(sql):
        spans = [[times.to_iso(start), times.to_iso(end)] for start, end in json.loads(abandoned)]
        yield ExportedFate(
            type="fate", id=event_id, agent=agent, run=run, lane=lane, state=state, abandoned=spans
        )


def _lasting_cursor(home: Home, agent: str, event_id: str, seq: int) -> Cursor:
    """A wrap's cursor, moved to the last memory at or before it, since only ids survive an import."""
    sql = """SELECT id FROM memories WHERE seq <= coalesce((SELECT seq FROM events WHERE id = ?), ?)
        ORDER BY seq DESC LIMIT 1"""
    cursor = Cursor(agent=agent, seq=0, id="")
    if agent in home.agents():
        with snapshot(home.store(agent)) as connection:
            if connection and (found := connection.execute(sql, (event_id, seq)).fetchone()):
                cursor["id"] = found[0]
    return cursor


def copy(path: str, destination: str) -> None:
    """A whole store in one file, without the free space that may hold deleted text."""
    with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
        connection.execute("VACUUM INTO ?", (destination,))
