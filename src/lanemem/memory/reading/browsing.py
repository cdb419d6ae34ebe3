"""The reads that go by time: the timeline, other lanes' news, and the daily logs."""

import json
from typing import TypedDict

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import HitFields
from lanemem.memory.index import captures
from lanemem.memory.index.filters import DOCS, IS_KNOWLEDGE, Filter, is_current
from lanemem.memory.index.index import IN_PARTITION, IS_KEPT, IS_LOGGED, PARTITION_BITS
from lanemem.memory.index.repository import HAPPENED_HERE
from lanemem.memory.reading.records import records_of
from lanemem.sqlite import Steps

_BY_PARTITION = "partitions AS t CROSS JOIN docs AS d"
# The rows of DOCS, such that a partition which the filters rule out is never looked into.
_IN_PARTITIONS = f"{_BY_PARTITION} ON {IN_PARTITION}"
# Of a long partition, only the end is looked at for the latest days.
_LAST_OF_PARTITION = f"(t.id << {PARTITION_BITS}) + size - 2000"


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


def timeline(viewer: Identity, filters: Filter, limit: int) -> Steps[list[HitFields]]:
    """The newest memories first, with replaced ones and captures among them."""
    rows = yield (
        f"""SELECT d.rowid, {is_current("d.rowid")} FROM {_IN_PARTITIONS} WHERE {filters.of_both()}
        ORDER BY at DESC, seq DESC LIMIT :limit""",
        filters.parameters(viewer) | {"limit": limit},
    )
    found = yield from records_of(viewer, [rowid for rowid, _ in rows], filters.stale_days)
    for hit, (_, current) in zip(found, rows, strict=True):
        hit["current"] = bool(current)
    found += yield from captures.newest(filters.of_both(), filters.parameters(viewer), limit)
    return sorted(found, key=lambda hit: -times.parse(hit["at"]))[:limit]


def count(viewer: Identity, filters: Filter) -> Steps[int]:
    """The length of the timeline."""
    total = 0
    for source in (_IN_PARTITIONS, captures.source()):
        [(rows,)] = yield (
            f"SELECT count(*) FROM {source} WHERE {filters.of_both()}",
            filters.parameters(viewer),
        )
        total += rows
    return total


def news(
    viewer: Identity, filters: Filter, cursors: dict[str, int], limit: int, laneless: bool
) -> Steps[News]:
    """What other lanes have stored since the cursors, newest first, with a total and new cursors.

    `laneless` adds what other agents wrote outside any lane.
    Cursors count a store's events, since a memory can arrive long after the time that it bears.
    """
    parameters = filters.parameters(viewer) | {
        "cursors": json.dumps(cursors),
        "own": viewer.lane,
        "limit": limit,
        "laneless": laneless,
    }
    rows = yield (
        f"""WITH seen AS MATERIALIZED (SELECT key AS store, value AS up_to FROM json_each(:cursors))
        SELECT d.rowid, count(*) OVER ()
        FROM partitions AS t LEFT JOIN seen ON store = agent CROSS JOIN docs AS d
        WHERE last_seq > coalesce(up_to, 0) AND {HAPPENED_HERE}
            AND coalesce(lane != coalesce(:own, ''), :laneless AND agent != :agent)
            AND {IN_PARTITION}
            AND seq > coalesce(up_to, 0) AND {filters.of_both()} AND {is_current("d.rowid")}
            AND {IS_KNOWLEDGE} AND NOT (kind = 'episode' AND tags LIKE '["inbox"%')
        ORDER BY at DESC, seq DESC LIMIT :limit""",
        parameters,
    )
    records = yield from records_of(viewer, [row[0] for row in rows], filters.stale_days)
    latest: dict[str, int] = dict((yield "SELECT agent, seq FROM cursors", ()))
    return {"hits": records, "total": rows[0][1] if rows else 0, "cursors": latest}


def kept(viewer: Identity, filters: Filter, limit: int, with_personal: bool) -> Steps[list[HitFields]]:
    """Long-term memory, the newest first. In a workspace, MEMORY.md also holds what is personal."""
    found = yield from _newest(viewer, filters, limit, DOCS, IS_KEPT)
    personal = f"visibility != 'team' AND visibility = 'personal' AND {IN_PARTITION} AND NOT {IS_KEPT}"
    if with_personal:
        found += yield from _newest(viewer, filters, limit, _BY_PARTITION, personal)
    return found


def days(viewer: Identity, filters: Filter, limit: int, everything: bool) -> Steps[list[HitFields]]:
    """The latest of the daily logs. With `everything`, any memory counts as part of them."""
    if not everything:
        return (yield from _newest(viewer, filters, limit, DOCS, IS_LOGGED))
    recent = f"last_at >= :since AND {HAPPENED_HERE} AND {IN_PARTITION} AND d.rowid >= {_LAST_OF_PARTITION}"
    return (yield from _newest(viewer, filters, limit, _BY_PARTITION, recent))


def _newest(
    viewer: Identity, filters: Filter, limit: int, source: str, condition: str
) -> Steps[list[HitFields]]:
    rows = yield (
        f"""SELECT d.rowid FROM {source} WHERE {condition} AND {filters.of_both()} AND {IS_KNOWLEDGE}
            AND {is_current("d.rowid")} ORDER BY at DESC, seq DESC LIMIT :limit""",
        filters.parameters(viewer) | {"limit": limit},
    )
    return (yield from records_of(viewer, [row[0] for row in rows], filters.stale_days))


def journal(viewer: Identity, since: int | None) -> Steps[list[JournalMemory]]:
    """Long-term memory and all since a moment, oldest first, with only the fields that files show."""
    rows = yield (
        f"""SELECT agent || '#' || d.id, at, kind, title, text, tags, visibility, origin,
            json_extract(details, '$.made_of')
        FROM {DOCS} WHERE (:since IS NULL OR at >= :since OR {IS_KEPT} OR visibility = 'personal')
            AND {HAPPENED_HERE} AND {visibility.VISIBLE} AND {is_current("d.rowid")} ORDER BY at, seq""",
        visibility.parameters(viewer) | {"since": since},
    )
    memories = []
    for ref, at, kind, title, text, tags, seen_by, origin, made_of in rows:
        memory = JournalMemory(
            ref=ref,
            at=at,
            kind=kind,
            title=title,
            text=text,
            tags=json.loads(tags),
            visibility=seen_by,
            origin=origin,
            made_of=made_of,
        )
        memories.append(memory)
    return memories
