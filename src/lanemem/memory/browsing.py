"""The reads that go by time: the timeline, and what other lanes have learned."""

import json

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import captures
from lanemem.memory.database import Steps
from lanemem.memory.filters import DOCS, Filter, is_current
from lanemem.memory.hits import Record
from lanemem.memory.index import THREAD_BITS
from lanemem.memory.recall import records_of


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
            AND d.rowid >= t.id << {THREAD_BITS} AND d.rowid < (t.id + 1) << {THREAD_BITS}
            AND seq > coalesce(up_to, 0) AND {narrowing.of_both()} AND {is_current("d.rowid")}
            AND NOT (kind = 'episode' AND tags LIKE '["inbox"%')
        ORDER BY at DESC, seq DESC LIMIT :limit""",
        parameters,
    )
    records = yield from records_of(viewer, [row[0] for row in rows], narrowing.stale_days)
    latest: dict[str, int] = dict((yield "SELECT agent, seq FROM cursors", ()))
    return {"hits": records, "total": rows[0][1] if rows else 0, "cursors": latest}
