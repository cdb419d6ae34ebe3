"""What hooks saw happen, and how tasks turned out. Both have the shape of memories, but no rank."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Mapping

from lanemem import times
from lanemem.memory import hits
from lanemem.memory.hits import HitFields
from lanemem.sqlite import Row, Steps

KIND = "capture"
OUTCOME = "outcome"
COLUMNS = f"{hits.COLUMNS}, event, facts, expires"
# What the index copies of a store's captures.
COPIED = "seq, id, at, run, lane, user, app, expires, event, text, tags, facts"


def source(agent: str = "agent") -> str:
    """Captures with the columns of a memory and its partition. In a store, `agent` supplies that column."""
    return f"""(
        SELECT rowid, {COPIED}, {agent} AS agent,
            iif(expires IS NULL, '{OUTCOME}', '{KIND}') AS kind, '' AS title,
            'team' AS visibility, 'agent' AS origin, NULL AS details, NULL AS place_keys, NULL AS verified_at,
            0 AS verified_count, NULL AS verified_by, '{{}}' AS verified_marks, 0 AS uses
        FROM captures WHERE expires IS NULL OR expires >= {times.now()}
    ) AS d"""


def from_row(row: Row) -> HitFields:
    event, facts, expires = row[-3:]
    hit = hits.from_row(row, stale_cutoff=0)
    hit["capture"] = {"event": event, **json.loads(facts), "expires": expires and times.to_iso(expires)}
    return hit


def newest(condition: str, parameters: Mapping[str, object], limit: int) -> Steps[list[HitFields]]:
    sql = f"SELECT {COLUMNS} FROM {source()} WHERE {condition} ORDER BY at DESC, seq DESC LIMIT :limit"
    rows = yield sql, {**parameters, "limit": limit}
    return [from_row(row) for row in rows]


def by_rowid(rowids: list[int]) -> Steps[list[HitFields]]:
    sql = f"SELECT {COLUMNS} FROM json_each(?) AS given CROSS JOIN {source()} ON d.rowid = given.value"
    rows = yield sql, (json.dumps(rowids),)
    return [from_row(row) for row in rows]


def add(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    """Copy a store's rows into the index."""
    sql = f"INSERT INTO captures (agent, {COPIED}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    connection.executemany(sql, [(agent, *row) for row in rows])


def drop_expired(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM captures WHERE expires < ?", (times.now(),))
