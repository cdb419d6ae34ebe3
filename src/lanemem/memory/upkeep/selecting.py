"""Finding the rows of a store that are to be forgotten."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lanemem.memory.index import entries
from lanemem.memory.index.index import IS_KEPT

MEMORY = "memory"
CAPTURE = "capture"
MESSAGE = "message"
# A row with no text of its own: a verification, or what became of a lane.
NOTE = "note"

_GIVEN = "IN (SELECT value FROM json_each(:ids))"
_BY_ID = f"seq IN (SELECT seq FROM events WHERE id {_GIVEN})"
_SOURCES = {
    MEMORY: "SELECT id, title, text, json_extract(details, '$.made_of'), at, user, app FROM memories",
    CAPTURE: "SELECT id, '', text, NULL, at, user, app FROM captures",
    MESSAGE: "SELECT id, title, body, NULL, at, user, app FROM messages",
}
_IS_OLD = {
    MEMORY: f"""NOT {IS_KEPT} AND origin != 'person'
        AND id NOT IN (SELECT memory FROM verifications WHERE at >= :before)""",
    CAPTURE: "1",
    MESSAGE: "id IN (SELECT message FROM acks)",
}


class Found(NamedTuple):
    what: str
    agent: str
    id: str
    title: str = ""
    text: str = ""
    made_of: str | None = None
    at: int = 0
    user: str | None = None
    app: str | None = None

    @property
    def ref(self) -> str:
        return f"{self.agent}#{self.id}"


class PlacedEntry(entries.StoredEntry[Any]):
    """An entry, with the store that holds it and its place among those of its event."""

    store: str
    place: int


def matching(
    store: sqlite3.Connection, agent: str, scope: Mapping[str, str], ids: list[str] | None, before: int | None
) -> Iterator[Found]:
    """The rows with exactly these values of run, lane, user and app, among these ids, and older than that."""
    conditions = ["1"]
    for key in scope:
        conditions.append(f"{key} = :{key}")
    if ids is not None:
        conditions.append(_BY_ID)
    where = " AND ".join(conditions)
    parameters = {**scope, "ids": json.dumps(ids), "before": before}
    for what, source in _SOURCES.items():
        sql = f"{source} WHERE {where}"
        if before is not None:
            sql += f" AND at < :before AND {_IS_OLD[what]}"
        for row in store.execute(sql, parameters):
            yield Found(what, agent, *row)
    if ids is None and before is None and scope.keys() <= {"run", "lane"}:
        sql = f"SELECT id FROM fates JOIN events USING (seq) WHERE {where}"
        for (event_id,) in store.execute(sql, parameters):
            yield Found(NOTE, agent, event_id)


def made_of(store: sqlite3.Connection, agent: str, sources: list[str]) -> Iterator[Found]:
    sql = f"{_SOURCES[MEMORY]} WHERE details IS NOT NULL AND json_extract(details, '$.made_of') {_GIVEN}"
    for row in store.execute(sql, {"ids": json.dumps(sources)}):
        yield Found(MEMORY, agent, *row)


def replacing(store: sqlite3.Connection) -> Iterator[tuple[str, list[str]]]:
    """The ids of memories that replace others, with the refs of those."""
    sql = (
        "SELECT id, json_extract(details, '$.replaces') AS refs FROM "
        "memories WHERE details IS NOT NULL AND refs IS NOT NULL"
    )
    for memory_id, refs in store.execute(sql):
        yield memory_id, json.loads(refs)


def verifications(store: sqlite3.Connection, agent: str, memory_ids: list[str]) -> Iterator[Found]:
    """Their marks name the files and symbols of the text."""
    sql = f"SELECT id FROM verifications JOIN events USING (seq) WHERE memory {_GIVEN}"
    for (event_id,) in store.execute(sql, {"ids": json.dumps(memory_ids)}):
        yield Found(NOTE, agent, event_id)


def all_entries(store: sqlite3.Connection, agent: str) -> list[PlacedEntry]:
    placed: list[PlacedEntry] = []
    for place, *columns in store.execute(f"SELECT place, {entries.COLUMNS} FROM entries ORDER BY seq, place"):
        placed.append({**entries.from_row(tuple(columns)), "store": agent, "place": place})
    return placed
