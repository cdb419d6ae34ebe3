"""The reads of one agent's store that the inbox needs."""

import json

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import Record
from lanemem.sqlite import Row, Steps

_FIELDS = ("id", "at", "source", "title", "body", "sender", "run", "lane", "user", "app")
COLUMNS = f"{', '.join(_FIELDS)}, count, needs_person, significant, id IN (SELECT message FROM acks)"
# A message is as visible as a team memory of its recipient.
SOURCE = "(SELECT *, :owner AS agent, 'team' AS visibility FROM messages)"


def record(row: Row) -> Record:
    fields = dict(zip(_FIELDS, row, strict=False))
    flags = dict(zip(("needs_person", "significant", "acknowledged"), map(bool, row[-3:]), strict=True))
    return {**fields, "at": times.to_iso(row[1]), "count": row[-4], **flags}


def unacknowledged(viewer: Identity) -> Steps[list[Record]]:
    return (yield from _select(viewer, "id NOT IN (SELECT message FROM acks)", []))


def by_id(viewer: Identity, ids: list[str]) -> Steps[list[Record]]:
    return (yield from _select(viewer, "id IN (SELECT value FROM json_each(:ids))", ids))


def _select(viewer: Identity, condition: str, ids: list[str]) -> Steps[list[Record]]:
    rows = yield (
        f"SELECT {COLUMNS} FROM {SOURCE} WHERE {condition} AND {visibility.VISIBLE} ORDER BY seq",
        {**visibility.parameters(viewer), "owner": viewer.agent, "ids": json.dumps(ids)},
    )
    return [record(row) for row in rows]


def receipts(viewer: Identity, ids: list[str]) -> Steps[dict[str, str]]:
    """The outcome of each of these events that the viewer's store has seen."""
    sql = "SELECT id, outcome FROM events WHERE id IN (SELECT value FROM json_each(?))"
    return dict((yield sql, (json.dumps(ids),)))
