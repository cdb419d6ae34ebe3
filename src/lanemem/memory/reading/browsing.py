"""The reads that go by time: the timeline, other lanes' news, and the daily logs."""

import json
from typing import TypedDict

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import HitFields, Record
from lanemem.memory.index import captures
from lanemem.memory.index.filters import DOCS, Filter, is_current
from lanemem.memory.index.index import IN_THREAD, IS_KEPT, IS_LOGGED, THREAD_BITS
from lanemem.memory.reading.recall import records_of
from lanemem.sqlite import Steps

_BY_THREAD = "threads AS t CROSS JOIN docs AS d"
# Of a long thread, only the end is looked at for the latest days.
_LAST_OF_THREAD = f"(t.id << {THREAD_BITS}) + size - 2000"


class News(TypedDict):
    hits: list[HitFields]
    total: int
    # For each store, the event up to which it has now been seen.
    cursors: dict[str, int]


class JournalMemory(TypedDict):
    """What a workspace's files show of a memory. `at` is in microseconds."""

    ref: str
    at: int
    kind: str
    title: str
    text: str
    tags: list[str]
    visibility: str
    origin: str
    made_of: str | None


def timeline(viewer: Identity, narrowing: Filter, limit: int) -> Steps[list[Record]]:
    """The newest memories first, with replaced ones and captures among them."""
    rows = yield (
        f"""SELECT d.rowid, {is_current("d.rowid")} FROM {DOCS} WHERE {narrowing.of_both()}
        ORDER BY at DESC, seq DESC LIMIT :limit""",
        narrowing.parameters(viewer) | {"limit": limit},
    )
    records = yield from records_of(viewer, [row[0] for row in rows], narrowing.stale_days)
    records = [record | {"current": bool(row[1])} for record, row in zip(records, rows, strict=True)]
    records += yield from captures.newest(narrowing.of_both(), narrowing.parameters(viewer), limit)
    return sorted(records, key=lambda record: -times.parse(record["at"]))[:limit]


def news(
    viewer: Identity, narrowing: Filter, cursors: dict[str, int], limit: int, laneless: bool
) -> Steps[Record]:
    """What other lanes have stored since the cursors, newest first, with a total and new cursors.

    `laneless` adds what other agents wrote outside any lane.
    Cursors count a store's events, since a memory can arrive long after the time that it bears.
    """
    parameters = narrowing.parameters(viewer) | {
        "cursors": json.dumps(cursors),
        "own": viewer.lane,
        "limit": limit,
        "laneless": laneless,
    }
    rows = yield (
        f"""WITH seen AS MATERIALIZED (SELECT key AS store, value AS up_to FROM json_each(:cursors))
        SELECT d.rowid, count(*) OVER ()
        FROM threads AS t LEFT JOIN seen ON store = agent CROSS JOIN docs AS d
        WHERE last_seq > coalesce(up_to, 0)
            AND coalesce(lane != coalesce(:own, ''), :laneless AND agent != :agent)
            AND {IN_THREAD}
            AND seq > coalesce(up_to, 0) AND {narrowing.of_both()} AND {is_current("d.rowid")}
            AND NOT (kind = 'episode' AND tags LIKE '["inbox"%')
        ORDER BY at DESC, seq DESC LIMIT :limit""",
        parameters,
    )
    records = yield from records_of(viewer, [row[0] for row in rows], narrowing.stale_days)
    latest: dict[str, int] = dict((yield "SELECT agent, seq FROM cursors", ()))
    return {"hits": records, "total": rows[0][1] if rows else 0, "cursors": latest}


def kept(viewer: Identity, narrowing: Filter, limit: int, with_personal: bool) -> Steps[list[Record]]:
    """Long-term memory, the newest first. In a workspace, MEMORY.md also holds what is personal."""
    found = yield from _newest(viewer, narrowing, limit, DOCS, IS_KEPT)
    personal = f"visibility != 'team' AND visibility = 'personal' AND {IN_THREAD} AND NOT {IS_KEPT}"
    return found + (
        (yield from _newest(viewer, narrowing, limit, _BY_THREAD, personal)) if with_personal else []
    )


def days(viewer: Identity, narrowing: Filter, limit: int, everything: bool) -> Steps[list[Record]]:
    """The latest of the daily logs. With `everything`, any memory counts as part of them."""
    if not everything:
        return (yield from _newest(viewer, narrowing, limit, DOCS, IS_LOGGED))
    recent = f"last_at >= :since AND {IN_THREAD} AND d.rowid >= {_LAST_OF_THREAD}"
    return (yield from _newest(viewer, narrowing, limit, _BY_THREAD, recent))


def _newest(
    viewer: Identity, narrowing: Filter, limit: int, source: str, condition: str
) -> Steps[list[Record]]:
    rows = yield (
        f"""SELECT d.rowid FROM {source} WHERE {condition} AND {narrowing.of_both()}
            AND {is_current("d.rowid")} ORDER BY at DESC, seq DESC LIMIT :limit""",
        narrowing.parameters(viewer) | {"limit": limit},
    )
    return (yield from records_of(viewer, [row[0] for row in rows], narrowing.stale_days))


def journal(viewer: Identity, since: int | None) -> Steps[list[Record]]:
    """Long-term memory and all since a moment, oldest first, with only the fields that files show."""
    names = ("ref", "at", "kind", "title", "text", "tags", "visibility", "origin", "made_of")
    rows = yield (
        f"""SELECT agent || '#' || d.id, at, kind, title, text, tags, visibility, origin,
            json_extract(details, '$.made_of')
        FROM {DOCS} WHERE (:since IS NULL OR at >= :since OR {IS_KEPT} OR visibility = 'personal')
            AND {visibility.VISIBLE} AND {is_current("d.rowid")} ORDER BY at, seq""",
        visibility.parameters(viewer) | {"since": since},
    )
    return [dict(zip(names, row, strict=True)) | {"tags": json.loads(row[5])} for row in rows]
