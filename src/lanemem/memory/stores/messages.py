"""The reads of one agent's store that the inbox needs."""

import json
from typing import TypedDict

from lanemem import authority, times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.sqlite import Row, Steps

COLUMNS = """id, at, source, title, body, sender, run, lane, user, app,
    count, needs_person, significant, id IN (SELECT message FROM acks)"""
# A message is as visible as a team memory of its recipient.
SOURCE = """(
    SELECT seq, id, at, source, title, body, sender, run, lane, user, app, count, needs_person, significant,
        :owner AS agent, 'team' AS visibility
    FROM messages)"""


class Message(TypedDict):
    """A message in an agent's inbox."""

    id: str
    at: str
    source: str
    title: str
    body: str
    sender: str
    # agent, or person for what the owner has told a lane.
    origin: str
    run: str | None
    lane: str | None
    user: str | None
    app: str | None
    # How many messages of the same matter it stands for.
    count: int
    needs_person: bool
    significant: bool
    acknowledged: bool


def from_row(row: Row) -> Message:
    message_id, at, source, title, body, sender, run, lane, user, app = row[:10]
    count, needs_person, significant, acknowledged = row[10:]
    return {
        "id": message_id,
        "at": times.to_iso(at),
        "source": source,
        "title": title,
        "body": body,
        "sender": sender,
        "origin": authority.origin_of_message(message_id),
        "run": run,
        "lane": lane,
        "user": user,
        "app": app,
        "count": count,
        "needs_person": bool(needs_person),
        "significant": bool(significant),
        "acknowledged": bool(acknowledged),
    }


def unacknowledged(viewer: Identity) -> Steps[list[Message]]:
    return _select(viewer, "id NOT IN (SELECT message FROM acks)", [])


def by_id(viewer: Identity, ids: list[str]) -> Steps[list[Message]]:
    return _select(viewer, "id IN (SELECT value FROM json_each(:ids))", ids)


def _select(viewer: Identity, condition: str, ids: list[str]) -> Steps[list[Message]]:
    rows = yield (
        f"SELECT {COLUMNS} FROM {SOURCE} WHERE {condition} AND {visibility.VISIBLE} ORDER BY seq",
        {**visibility.parameters(viewer), "owner": viewer.agent, "ids": json.dumps(ids)},
    )
    return [from_row(row) for row in rows]


def receipts(viewer: Identity, ids: list[str]) -> Steps[dict[str, str]]:
    """The outcome of each of these events that the viewer's store has seen."""
    sql = "SELECT id, outcome FROM events WHERE id IN (SELECT value FROM json_each(?))"
    return dict((yield sql, (json.dumps(ids),)))
