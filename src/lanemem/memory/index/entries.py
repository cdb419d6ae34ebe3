"""Entries, the steps in the life of a lesson, a wrap, a loop or a post: their types, and their index.

`queue/entries.py` checks these same shapes. It drops a field that is None, so no read gives one.
"""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any, Generic, Literal, Required, TypedDict, TypeVar, Unpack, overload

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.index import repository
from lanemem.memory.language.words import searchable
from lanemem.sqlite import Row, Steps

Fields = TypeVar("Fields")

COLUMNS = "id, at, run, lane, user, app, visibility, agent, type, key, fields"
# What the index copies of a store's entries.
COPIED = f"seq, place, {COLUMNS}"


class CitationFields(TypedDict):
    ref: str
    why: str
    at: str
    # The same for memories that say the same in other words.
    print: str


class LessonFields(TypedDict, total=False):
    text: str
    topic: str | None
    domain: str | None
    complexity: str | None
    task_type: str | None
    wrap: str | None
    session: str | None
    line: str | None
    counts: bool
    timeless: bool | None
    procedure: bool | None
    external: bool | None
    withdrawn: bool | None
    helpful: bool
    evidence: list[CitationFields]
    supersedes: list[str]
    placement: str
    source: str
    level: int
    prior: float
    approved: str | None


class LinkFields(TypedDict, total=False):
    refs: Required[list[str]]
    gain: Required[float]
    affect: str | None


class Cursor(TypedDict):
    """Up to which event an agent's store has been wrapped."""

    agent: str
    seq: int
    id: str


class Affect(TypedDict):
    tag: str
    intensity: float


class WrapFields(TypedDict, total=False):
    state: Required[str]
    token: Required[str]
    cursors: list[Cursor]
    refs: list[str]
    shared: bool
    nonce: str
    problems: list[str]
    affect: Affect | None


class ContinuityFields(TypedDict, total=False):
    wrap: str
    state: str
    decisions: str
    context: str
    external: bool


class LoopFields(TypedDict, total=False):
    text: str | None
    kind: str | None
    priority: str | None
    due: str | None
    is_undated: bool | None
    status: str | None
    note: str | None
    became: str | None


class PostFields(TypedDict, total=False):
    platform: Required[str]
    status: Required[str]
    text: str | None
    url: str | None
    expires: str | None
    file: str | None


class TrialFields(TypedDict):
    """A fix was shown at a failure. Of the entries for one failure, the latest says what came of it."""

    failure: str
    result: str


class IntakeFields(TypedDict):
    """What has been taken in of a file, as fingerprints of its parts."""

    parts: list[str]


class HeldRef(TypedDict):
    ref: str
    # The digest of the file that holds it.
    version: str


class SharedFields(TypedDict):
    """How the repository's shared files have changed: what they now hold, and no longer do."""

    held: list[HeldRef]
    dropped: list[str]


class NewEntry(TypedDict):
    """An entry as an envelope carries it."""

    type: str
    key: str
    agent: str
    user: str | None
    app: str | None
    visibility: str
    fields: Mapping[str, object]


class StoredEntry(TypedDict, Generic[Fields]):
    """An entry as a read gives it. Its id and time are those of the event that stored it."""

    id: str
    at: str
    run: str | None
    lane: str | None
    user: str | None
    app: str | None
    visibility: str
    agent: str
    type: str
    key: str
    fields: Fields


LessonEntry = StoredEntry[LessonFields]
LinkEntry = StoredEntry[LinkFields]
WrapEntry = StoredEntry[WrapFields]
ContinuityEntry = StoredEntry[ContinuityFields]
LoopEntry = StoredEntry[LoopFields]
PostEntry = StoredEntry[PostFields]
TrialEntry = StoredEntry[TrialFields]
IntakeEntry = StoredEntry[IntakeFields]
# Of any type, as its JSON was parsed.
AnyEntry = StoredEntry[Any]


@overload
def entry(
    kind: Literal["lesson"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[LessonFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["link"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[LinkFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["wrap"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[WrapFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["continuity"],
    key: str,
    author: Identity,
    seen_by: str = ...,
    /,
    **fields: Unpack[ContinuityFields],
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["loop"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[LoopFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["post"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[PostFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["intake"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[IntakeFields]
) -> NewEntry: ...
@overload
def entry(
    kind: Literal["shared"], key: str, author: Identity, seen_by: str = ..., /, **fields: Unpack[SharedFields]
) -> NewEntry: ...
def entry(kind: str, key: str, author: Identity, seen_by: str = "team", /, **fields: object) -> NewEntry:
    """One entry for an envelope, in its author's owner scope."""
    return {
        "type": kind,
        "key": key,
        "agent": author.agent,
        "user": author.user,
        "app": author.app,
        "visibility": seen_by,
        "fields": fields,
    }


def from_row(row: Row) -> AnyEntry:
    event_id, at, run, lane, user, app, seen_by, agent, kind, key, fields = row
    return {
        "id": event_id,
        "at": times.to_iso(at),
        "run": run,
        "lane": lane,
        "user": user,
        "app": app,
        "visibility": seen_by,
        "agent": agent,
        "type": kind,
        "key": key,
        "fields": json.loads(fields),
    }


def read(viewer: Identity, kind: str, keys: list[str] | None = None) -> Steps[list[AnyEntry]]:
    """Those of one type that the viewer may see, in the order in which they were stored."""
    condition = f"type = :type AND {visibility.VISIBLE}"
    if keys is not None:
        condition += " AND key IN (SELECT value FROM json_each(:keys))"
    sql = f"SELECT {COLUMNS} FROM entries WHERE {condition} ORDER BY rowid"
    rows = yield sql, {**visibility.parameters(viewer), "type": kind, "keys": json.dumps(keys)}
    return [from_row(row) for row in rows]


def last_state(viewer: Identity) -> Steps[list[AnyEntry]]:
    """The viewer's newest entry of continuity that has a state, if there is one."""
    sql = f"""SELECT {COLUMNS} FROM entries WHERE type = 'continuity' AND key = :agent AND user IS :user
        AND app IS :app AND json_type(fields, '$.state') IS NOT NULL AND {visibility.VISIBLE}
        ORDER BY rowid DESC LIMIT 1"""
    rows = yield sql, visibility.parameters(viewer)
    return [from_row(row) for row in rows]


def add(connection: sqlite3.Connection, store: str, rows: list[Row]) -> None:
    sql = f"INSERT INTO entries (store, {COPIED}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    for row in rows:
        rowid = connection.execute(sql, (store, *row)).lastrowid
        kind, key, fields = row[-3:]
        if cue := _cue(kind, key, fields):
            connection.execute("INSERT INTO cues (rowid, body) VALUES (?, ?)", (rowid, cue))
        if kind == repository.SHARED_ENTRY:
            repository.note_holdings(connection, fields)
        if kind == "link":
            for ref in json.loads(fields)["refs"]:
                connection.execute("INSERT OR IGNORE INTO linked (ref, entry) VALUES (?, ?)", (ref, rowid))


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
    """The words by which a lesson is called to mind, if this entry gives it a text."""
    if kind != "lesson":
        return None
    lesson = json.loads(fields)
    if "text" not in lesson:
        return None
    return searchable(f"{key} {lesson.get('topic', '')} {lesson['text']}")
