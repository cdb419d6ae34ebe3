"""Entries in the index: copying them in, taking them out, and reading them."""

from __future__ import annotations

import json
import sqlite3
from typing import Any

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import Record
from lanemem.memory.language.words import searchable
from lanemem.sqlite import Row, Steps

_NAMES = ("id", "at", "run", "lane", "user", "app", "visibility", "agent", "type", "key")
COLUMNS = f"{', '.join(_NAMES)}, fields"


def entry(kind: str, key: str, author: Identity, seen_by: str = "team", /, **fields: Any) -> Record:
    """One row for an envelope, behind its author's walls."""
    walls = {"user": author.user, "app": author.app, "visibility": seen_by}
    return {"type": kind, "key": key, "agent": author.agent, **walls, "fields": fields}


def record(row: Row) -> Record:
    return {**dict(zip(_NAMES, row, strict=False)), "at": times.to_iso(row[1]), "fields": json.loads(row[-1])}


def read(viewer: Identity, kind: str, keys: list[str] | None = None) -> Steps[list[Record]]:
    """Those of one type that the viewer may see, in the order in which they were stored."""
    named = "" if keys is None else "AND key IN (SELECT value FROM json_each(:keys))"
    sql = f"SELECT {COLUMNS} FROM entries WHERE type = :type {named} AND {visibility.VISIBLE} ORDER BY rowid"
    rows = yield sql, {**visibility.parameters(viewer), "type": kind, "keys": json.dumps(keys)}
    return [record(row) for row in rows]


def add(connection: sqlite3.Connection, store: str, rows: list[Row]) -> None:
    for row in rows:
        rowid = connection.execute(f"INSERT INTO entries VALUES (NULL{', ?' * 14})", (store, *row)).lastrowid
        kind, key, fields = row[-3:]
        if cue := _cue(kind, key, fields):
            connection.execute("INSERT INTO cues (rowid, body) VALUES (?, ?)", (rowid, cue))
        for ref in json.loads(fields)["refs"] if kind == "link" else ():
            connection.execute("INSERT OR IGNORE INTO linked VALUES (?, ?)", (ref, rowid))


def remove(connection: sqlite3.Connection, store: str, seq: int, kept_places: list[int]) -> None:
    sql = "SELECT rowid, place, type, key, fields FROM entries WHERE store = ? AND seq = ?"
    for rowid, place, *content in connection.execute(sql, (store, seq)).fetchall():
        if place not in kept_places:
            connection.execute("DELETE FROM entries WHERE rowid = ?", (rowid,))
            connection.execute("DELETE FROM linked WHERE entry = ?", (rowid,))
            if cue := _cue(*content):
                connection.execute(
                    "INSERT INTO cues (cues, rowid, body) VALUES ('delete', ?, ?)", (rowid, cue)
                )


def _cue(kind: str, key: str, fields: str) -> str | None:
    lesson = json.loads(fields) if kind == "lesson" else {}
    return searchable(f"{key} {lesson.get('topic', '')} {lesson['text']}") if "text" in lesson else None
