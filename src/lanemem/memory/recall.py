"""The reads that give memories by a query or a ref: recall and show."""

from __future__ import annotations

import json

from lanemem import limits, times
from lanemem.errors import NotFound, UsageError, unknown
from lanemem.identity import Identity, split_ref
from lanemem.memory import captures, hits, lineage, ranking, visibility
from lanemem.memory import query as queries
from lanemem.memory.candidates import Gathering, Meaning
from lanemem.memory.database import Steps
from lanemem.memory.filters import DOCS, LANE_STATE, Filter
from lanemem.memory.hits import Record
from lanemem.text import well_formed

DEPTHS = {"simple": 5, "medium": 15, "deep": 50}
_MOST_COPIES = 19
_REFS = (
    f"SELECT agent || '#' || d.id FROM {DOCS} WHERE d.rowid IN (SELECT value FROM json_each(?)) ORDER BY 1"
)


def checked_query(query: object) -> str:
    if not isinstance(query, str):
        raise UsageError("the query must be a string.")
    limits.check_size("the query", query, limits.QUERY)
    return well_formed(query).strip()


def hit_limit(depth: str, limit: int | None) -> int:
    if depth not in DEPTHS:
        raise UsageError(unknown("depth", depth, DEPTHS))
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise UsageError("the limit must be a whole number, 1 or more.")
    return min(limit or DEPTHS[depth], 2**31)


def recall(
    viewer: Identity,
    narrowing: Filter,
    query: str,
    limit: int,
    explain: bool = False,
    strict: bool = False,
    meaning: Meaning | None = None,
) -> Steps[list[Record]]:
    if not query:
        return []
    parsed = queries.read(query)
    evidence = yield from Gathering(viewer, narrowing, meaning).gather(query, parsed, limit)
    ranked = ranking.rank(query, parsed, evidence, times.now(), limit, strict)
    records = yield from records_of(viewer, [entry.memory.rowid for entry in ranked], narrowing.stale_days)
    for entry, record in zip(ranked, records, strict=True):
        record["score"], record["count"] = entry.score, entry.count
        copies = (yield _REFS, (json.dumps(entry.copies[:_MOST_COPIES]),)) if entry.copies else []
        record["copies"] = [row[0] for row in copies]
        if explain:
            record["explain"] = entry.shares()
    return records


def records_of(viewer: Identity, rowids: list[int], stale_days: float) -> Steps[list[Record]]:
    """The records of memories that have passed the filter, in the order given, with their conflicts."""
    sql = f"""SELECT {hits.COLUMNS}, {LANE_STATE}, d.rowid FROM {DOCS}
        WHERE d.rowid IN (SELECT value FROM json_each(?))"""
    cutoff = hits.stale_before(stale_days)
    records = {
        row[-1]: hits.record(row, cutoff) | {"lane_state": row[-2]}
        for row in (yield sql, (json.dumps(rowids),))
    }
    for rowid, record in records.items():
        if record["replaces"]:
            record["conflicts"] = lineage.conflicts(record["ref"], (yield from lineage.family(viewer, rowid)))
    return [records[rowid] for rowid in rowids]


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[Record]:
    author, memory_id = split_ref(ref)
    named = f"d.id = :id AND (:author IS NULL OR agent = :author) AND {visibility.VISIBLE}"
    parameters = {**visibility.parameters(viewer), "id": memory_id, "author": author}
    rows = yield f"SELECT d.rowid, agent FROM {DOCS} WHERE {named} LIMIT 10", parameters
    if not rows:
        for capture in (yield from captures.newest(named, parameters, 1)):
            return capture | {"history": [], "replaced_by": []}
        raise no_such_memory(ref)
    if len(rows) > 1:
        refs = ", ".join(f"{row[1]}#{memory_id}" for row in rows)
        raise NotFound(f"the id {ref!r} is ambiguous. Use one of: {refs}")
    [record] = yield from records_of(viewer, [rows[0][0]], stale_days)
    history = yield from lineage.family(viewer, rows[0][0])
    replaced_by = [version["ref"] for version in history if record["ref"] in version["replaces"]]
    conflicts = lineage.conflicts(record["ref"], history)
    return record | {
        "history": history if len(history) > 1 else [],
        "replaced_by": replaced_by,
        "conflicts": conflicts,
    }


def no_such_memory(ref: str) -> NotFound:
    return NotFound(f"there is no memory {ref!r} that you may see. `lanemem recall` prints refs.")
