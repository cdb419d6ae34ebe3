"""The reads that wraps and dreams need. A cursor says up to which event a store has been wrapped."""

import json
from typing import NotRequired, TypedDict, cast

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import HitFields
from lanemem.memory.index import captures
from lanemem.memory.index.entries import Cursor
from lanemem.memory.index.filters import DOCS, LANE_STATE, NAMED_BY_VALUE, Filter, is_current
from lanemem.memory.index.index import IN_PARTITION
from lanemem.memory.index.repository import HAPPENED_HERE
from lanemem.memory.kinds import LEARNED_FIX
from lanemem.memory.reading.records import records_of
from lanemem.sqlite import Row, Steps

# By the memory's id where it can be, since an export and import gives events other numbers.
_WRAPPED = f"""wrapped AS MATERIALIZED (
    SELECT json_extract(value, '$.agent') AS store, max(coalesce((
        SELECT seq FROM {DOCS}
        WHERE d.id = json_extract(value, '$.id') AND agent = json_extract(value, '$.agent')
    ), json_extract(value, '$.seq'))) AS up_to FROM json_each(:cursors) GROUP BY 1)"""
_UP_TO = "coalesce((SELECT up_to FROM wrapped WHERE store = agent), 0)"
_SOURCE_COLUMNS = f"""agent || '#' || d.id, at, kind, title, text, run, lane, agent, user, app, visibility,
    origin, seq > {_UP_TO}"""


class UnwrappedHit(HitFields):
    # Its event in its store, and how many memories wait in all. A wrap shows the hit without them.
    seq: NotRequired[int]
    total: NotRequired[int]


class Source(TypedDict):
    """A memory or an outcome that a lesson can rest on."""

    ref: str
    at: str
    kind: str
    title: str
    text: str
    run: str | None
    lane: str | None
    agent: str
    user: str | None
    app: str | None
    visibility: str
    origin: str
    # Whether it lies beyond the cursors.
    fresh: bool


class CitedSource(Source):
    abandoned: bool
    # The ref or the bare id by which it was asked for.
    named: str
    current: bool


class PagedSource(Source):
    # Of a fix whose error lanemem has seen: that error, and whether nobody wrote the fix down.
    key_line: str | None
    is_learned: bool
    # Where the next page begins.
    place: int


def unwrapped(
    viewer: Identity, filters: Filter, cursors: list[Cursor], limit: int
) -> Steps[list[UnwrappedHit]]:
    """The next page, oldest first within each store. Each has its `seq`, and the `total` that waits."""
    rows = yield (
        f"""WITH {_WRAPPED} SELECT d.rowid, seq, count(*) OVER ()
        FROM partitions AS t LEFT JOIN wrapped ON store = agent CROSS JOIN docs AS d
        WHERE last_seq > coalesce(up_to, 0) AND {IN_PARTITION} AND seq > coalesce(up_to, 0)
            AND {HAPPENED_HERE} AND {filters.of_partition()} AND {is_current("d.rowid")}
        ORDER BY seq, d.rowid LIMIT :limit""",
        filters.parameters(viewer) | {"cursors": json.dumps(cursors), "limit": limit},
    )
    records = yield from records_of(viewer, [row[0] for row in rows], filters.stale_days)
    found = cast(list[UnwrappedHit], records)
    for hit, (_, seq, total) in zip(found, rows, strict=True):
        hit["seq"] = seq
        hit["total"] = total
    return found


def sources(viewer: Identity, refs: list[str], cursors: list[Cursor]) -> Steps[list[CitedSource]]:
    """The memories and outcomes that refs name. Each says how it was `named`, and whether it is `fresh`."""
    parameters = {**visibility.parameters(viewer), "refs": json.dumps(refs), "cursors": json.dumps(cursors)}
    rows = yield (
        f"""WITH {_WRAPPED} SELECT {_SOURCE_COLUMNS}, {LANE_STATE}, value, {is_current("d.rowid")}
        FROM json_each(:refs) CROSS JOIN {DOCS} WHERE {NAMED_BY_VALUE} AND {visibility.VISIBLE}
        UNION ALL SELECT {_SOURCE_COLUMNS}, NULL, agent || '#' || d.id, 1 FROM {captures.source()}
        WHERE agent || '#' || d.id IN (SELECT value FROM json_each(:refs)) AND {visibility.VISIBLE}""",
        parameters,
    )
    found: list[CitedSource] = []
    for row in rows:
        lane_state, named, current = row[-3:]
        is_abandoned = lane_state == "abandoned"
        found.append({**_source(row), "abandoned": is_abandoned, "named": named, "current": bool(current)})
    return found


def of_kinds(
    viewer: Identity, kinds: list[str], cursors: list[Cursor], after: int, limit: int
) -> Steps[list[PagedSource]]:
    """A page of the current memories that rules learn from. `after` is the `place` of the last one."""
    rows = yield (
        f"""WITH {_WRAPPED} SELECT {_SOURCE_COLUMNS}, json_extract(details, '$.solved_error.key_lines[0]'),
            instr(tags, '"{LEARNED_FIX}"'), d.rowid FROM {DOCS}
        WHERE d.rowid > :after AND kind IN (SELECT value FROM json_each(:kinds)) AND origin != 'external'
            AND {visibility.VISIBLE} AND {is_current("d.rowid")} AND {LANE_STATE} IS NOT 'abandoned'
            AND {HAPPENED_HERE}
        ORDER BY d.rowid LIMIT :limit""",
        visibility.parameters(viewer)
        | {"kinds": json.dumps(kinds), "cursors": json.dumps(cursors), "after": after, "limit": limit},
    )
    return [
        {**_source(row), "key_line": row[-3], "is_learned": bool(row[-2]), "place": row[-1]} for row in rows
    ]


def heads(viewer: Identity) -> Steps[list[Cursor]]:
    """Cursors that stand at the newest memory, outcome or failure of each store."""
    rows = yield (
        f"""SELECT agent, max(seq), id FROM (
            SELECT agent, seq, d.id FROM partitions AS t CROSS JOIN docs AS d ON d.rowid = (
                SELECT max(d.rowid) FROM docs AS d WHERE {IN_PARTITION}) WHERE {HAPPENED_HERE}
            UNION ALL SELECT agent, seq, id FROM captures WHERE event IN ('outcome', 'failure')
        ) GROUP BY agent""",
        (),
    )
    return [{"agent": agent, "seq": seq, "id": name} for agent, seq, name in rows]


def _source(row: Row) -> Source:
    ref, at, kind, title, text, run, lane, agent, user, app, seen_by, origin, fresh = row[:13]
    return {
        "ref": ref,
        "at": times.to_iso(at),
        "kind": kind,
        "title": title,
        "text": text,
        "run": run,
        "lane": lane,
        "agent": agent,
        "user": user,
        "app": app,
        "visibility": seen_by,
        "origin": origin,
        "fresh": bool(fresh),
    }


def within(viewer: Identity, filters: Filter, refs: list[str]) -> Steps[list[str]]:
    sql = f"""SELECT value FROM json_each(:refs) CROSS JOIN {DOCS}
        WHERE {NAMED_BY_VALUE} AND {filters.of_both()}"""
    return [row[0] for row in (yield sql, filters.parameters(viewer) | {"refs": json.dumps(refs)})]
