"""Captures: what hooks saw happen. They are given in the shape of memories, but expire and are not ranked."""

from __future__ import annotations

import json
import sqlite3
from typing import Any

from lanemem import times
from lanemem.memory import hits
from lanemem.memory.database import Row, Steps
from lanemem.memory.hits import Record

KIND = "capture"
COLUMNS = f"{hits.COLUMNS}, event, d.path, area, impact, expires"


def source(agent: str = "") -> str:
    """Captures with the columns of a memory and its thread. In a store, `agent` supplies that column."""
    return f"""(
        SELECT rowid, *, {agent} '{KIND}' AS kind, '' AS title, 'team' AS visibility, 'agent' AS origin,
            iif(area IS NULL, json_array(event), json_array(event, area)) AS tags, NULL AS details,
            NULL AS place_keys, NULL AS verified_at, 0 AS verified_count, NULL AS verified_by,
            '{{}}' AS verified_marks, 0 AS uses
        FROM captures WHERE expires >= {times.now()}
    ) AS d"""


def record(row: Row) -> Record:
    event, path, area, impact, expires = row[-5:]
    facts = {"event": event, "path": path, "area": area, "impact": impact, "expires": times.to_iso(expires)}
    return hits.record(row, stale_cutoff=0) | {"capture": facts}


def newest(condition: str, parameters: dict[str, Any], limit: int) -> Steps[list[Record]]:
    sql = f"SELECT {COLUMNS} FROM {source()} WHERE {condition} ORDER BY at DESC, seq DESC LIMIT :limit"
    return [record(row) for row in (yield sql, parameters | {"limit": limit})]


def records_of(rowids: list[int]) -> Steps[list[Record]]:
    sql = f"SELECT {COLUMNS} FROM json_each(?) AS given CROSS JOIN {source()} ON d.rowid = given.value"
    return [record(row) for row in (yield sql, (json.dumps(rowids),))]


def add(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    """Copy a store's rows into the index, and drop those that have expired."""
    connection.executemany(f"INSERT INTO captures VALUES (?{', ?' * 13})", [(agent, *row) for row in rows])
    connection.execute("DELETE FROM captures WHERE expires < ?", (times.now(),))
