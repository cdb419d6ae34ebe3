"""Reading whole stores, for `export` and `status`."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from lanemem import sqlite, times
from lanemem.home import Home
from lanemem.identity import Identity
from lanemem.memory import hits, visibility
from lanemem.memory.hits import Record
from lanemem.memory.index import captures, entries
from lanemem.memory.stores import messages, migrations

_MEMORIES = """(
    SELECT memories.*, :owner AS agent, verified_at, coalesce(checks, 0) AS verified_count, verified_by,
        verified_marks, coalesce(used, 0) AS uses
    FROM memories LEFT JOIN (
        SELECT memory, max(at) AS verified_at, count(*) AS checks, verifier AS verified_by,
            code_marks AS verified_marks
        FROM verifications GROUP BY memory
    ) AS v ON v.memory = id
    LEFT JOIN (SELECT memory, count(*) AS used FROM uses GROUP BY memory) AS u ON u.memory = id
) AS d"""


@contextmanager
def snapshot(path: str) -> Iterator[sqlite3.Connection | None]:
    """Read a store as it is at one moment. None stands for one that has no tables yet."""
    with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
        connection.execute("BEGIN")
        yield connection if migrations.check_version(connection, path) else None


def counts(home: Home, agent: str) -> dict[str, int]:
    sql = """SELECT (SELECT count(*) FROM memories),
        (SELECT count(*) FROM messages WHERE id NOT IN (SELECT message FROM acks))"""
    with snapshot(home.store(agent)) as connection:
        memories, unread = connection.execute(sql).fetchone() if connection else (0, 0)
    return {"memories": memories, "messages": unread}


def rows(home: Home, agent: str, viewer: Identity, stale_days: float) -> Iterator[tuple[bool, Record]]:
    """Every row of one store, each with whether the viewer may see it."""
    parameters = {**visibility.parameters(viewer), "owner": agent}
    cutoff = hits.stale_before(stale_days)
    with snapshot(home.store(agent)) as connection:
        if connection is None:
            return
        sql = f"SELECT {visibility.VISIBLE}, extra, {hits.COLUMNS} FROM {_MEMORIES} ORDER BY seq"
        for row in connection.execute(sql, parameters):
            extra = {"extra": json.loads(row[1])} if row[1] else {}
            yield row[0], {"type": "memory", **hits.record(row[2:], cutoff), **extra}
        source = captures.source(agent=":owner AS agent,")
        sql = f"SELECT {visibility.VISIBLE}, {captures.COLUMNS} FROM {source} ORDER BY seq"
        for row in connection.execute(sql, parameters):
            record = captures.record(row[1:])
            yield row[0], {"type": record["kind"], **record}
        sql = f"SELECT {visibility.VISIBLE}, {messages.COLUMNS} FROM {messages.SOURCE} ORDER BY seq"
        for row in connection.execute(sql, parameters):
            yield row[0], {"type": "message", "agent": agent, **messages.record(row[1:])}
        sql = f"SELECT {visibility.VISIBLE}, {entries.COLUMNS} FROM entries ORDER BY seq, place"
        for row in connection.execute(sql, parameters):
            yield row[0], entries.record(row[1:])
        sql = "SELECT id, run, lane, state, abandoned FROM fates JOIN events USING (seq) ORDER BY seq"
        for event_id, run, lane, state, abandoned in connection.execute(sql):
            spans = [list(map(times.to_iso, span)) for span in json.loads(abandoned)]
            fate = {
                "id": event_id,
                "agent": agent,
                "run": run,
                "lane": lane,
                "state": state,
                "abandoned": spans,
            }
            yield True, {"type": "fate", **fate}


def lasting_cursor(home: Home, agent: str, event_id: str, seq: int) -> Record:
    """A wrap's cursor, moved to the last memory at or before it, since only ids survive an import."""
    sql = """SELECT id FROM memories WHERE seq <= coalesce((SELECT seq FROM events WHERE id = ?), ?)
        ORDER BY seq DESC LIMIT 1"""
    found = None
    if agent in home.agents():
        with snapshot(home.store(agent)) as connection:
            found = connection and connection.execute(sql, (event_id, seq)).fetchone()
    return {"agent": agent, "seq": 0, "id": found[0] if found else ""}


def copy(path: str, destination: str) -> None:
    """A whole store in one file, without the free space that may hold deleted text."""
    with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
        connection.execute("VACUUM INTO ?", (destination,))
