"""The reads that give memories by a query or a ref: recall and show."""

from __future__ import annotations

import json

from lanemem import limits, times
from lanemem.errors import NotFound, UsageError, unknown
from lanemem.identity import Identity, split_ref
from lanemem.memory import hits, visibility
from lanemem.memory.entries import associations, lessons
from lanemem.memory.hits import Record
from lanemem.memory.index import captures, entries
from lanemem.memory.index.filters import DOCS, LANE_STATE, NAMED_BY_VALUE, Filter, is_current
from lanemem.memory.language import query as queries
from lanemem.memory.language.query import Query
from lanemem.memory.reading import versions
from lanemem.memory.scoring import ranking
from lanemem.memory.scoring.candidates import Gathering, Meaning
from lanemem.sqlite import Steps
from lanemem.text import well_formed

DEPTHS = {"simple": 5, "medium": 15, "deep": 50}
_MOST_COPIES = 19
_MOST_CRYSTALS = 3
# With only some of the words, a crystal earns what coverage gives a memory, and displaces no good match.
_PARTIAL_CUE = 0.4
_MOST_SEEDS, _MOST_ASSOCIATED = 3, 5
_ASSOCIATION_SHARE = 0.6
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
    if not (yield "SELECT 1 FROM entries WHERE type IN ('link', 'lesson') LIMIT 1", ()):
        return records
    learned = [] if strict else (yield from _crystals(viewer, narrowing, query, parsed))
    learned += yield from _associated(viewer, narrowing, records)
    for record in learned if explain else ():
        record["explain"] = {"lesson" if "lesson" in record else "association": record["score"]}
    return sorted([*records, *learned], key=lambda record: -record["score"])[:limit]


def _crystals(viewer: Identity, narrowing: Filter, text: str, query: Query) -> Steps[list[Record]]:
    is_wanted = narrowing.kind == lessons.KIND
    found = (yield from lessons.cued(viewer, text, query)) if narrowing.admits_lessons else []
    crystals = [lesson for lesson in found if lesson["placement"] == lessons.CRYSTAL][:_MOST_CRYSTALS]
    return [
        lessons.as_hit(one) | {"score": 1.0 if one["score"] == 1 else round(one["score"] * _PARTIAL_CUE, 6)}
        for one in (found if is_wanted else crystals)
    ]


def _associated(viewer: Identity, narrowing: Filter, found: list[Record]) -> Steps[list[Record]]:
    """One hop from the best hits. What it reaches always ranks below the hit that led there."""
    seeds = {record["ref"]: record["score"] for record in found[:_MOST_SEEDS] if record["score"] > 0}
    shown = {ref for record in found for ref in (record["ref"], *record["copies"])}
    reached: dict[str, Record] = {}
    for link in (yield from associations.around(viewer, list(seeds))):
        seed, other = (link["a"], link["b"]) if link["a"] in seeds else (link["b"], link["a"])
        if other not in shown and len(reached) < _MOST_ASSOCIATED:
            score = round(seeds[seed] * _ASSOCIATION_SHARE * min(link["strength"] / 3, 1), 6)
            reached.setdefault(other, {"score": score, "via": seed, "count": 1, "copies": []})
    rows = yield (
        f"""SELECT d.rowid FROM json_each(:refs) CROSS JOIN {DOCS}
        WHERE {NAMED_BY_VALUE} AND {narrowing.of_both()} AND {is_current("d.rowid")}""",
        narrowing.parameters(viewer) | {"refs": json.dumps(list(reached))},
    )
    records = yield from records_of(viewer, [row[0] for row in rows], narrowing.stale_days)
    return [record | reached[record["ref"]] for record in records if record["ref"] in reached]


def records_of(viewer: Identity, rowids: list[int], stale_days: float) -> Steps[list[Record]]:
    """The records of memories that have passed the filter, in the order given, with their conflicts."""
    sql = f"""SELECT {hits.COLUMNS}, {LANE_STATE}, d.rowid FROM {DOCS}
        WHERE d.rowid IN (SELECT value FROM json_each(?))"""
    cutoff = hits.stale_before(stale_days)
    records = {
        row[-1]: hits.from_row(row, cutoff) | {"lane_state": row[-2]}
        for row in (yield sql, (json.dumps(rowids),))
    }
    for rowid, record in records.items():
        if record["replaces"]:
            record["conflicts"] = versions.conflicts(
                record["ref"], (yield from versions.family(viewer, rowid))
            )
    return [records[rowid] for rowid in rowids]


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[Record]:
    author, memory_id = split_ref(ref)
    if memory_id.startswith(f"{lessons.KIND}:"):
        for lesson in lessons.fold(
            (yield from entries.read(viewer, lessons.KIND, [memory_id.partition(":")[2]]))
        ):
            return lessons.as_hit(lesson) | {"history": [], "replaced_by": []}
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
    history = yield from versions.family(viewer, rows[0][0])
    replaced_by = [version["ref"] for version in history if record["ref"] in version["replaces"]]
    conflicts = versions.conflicts(record["ref"], history)
    return record | {
        "history": history if len(history) > 1 else [],
        "replaced_by": replaced_by,
        "conflicts": conflicts,
    }


def known(viewer: Identity, refs: list[str]) -> Steps[list[str]]:
    """Those of these refs that exist, visible or not. It gives no text."""
    rows = yield (
        f"""SELECT value FROM json_each(?) WHERE EXISTS (
            SELECT 1 FROM {DOCS} WHERE {NAMED_BY_VALUE}
        ) OR value IN (SELECT store || '#' || id FROM entries)""",
        (json.dumps(refs),),
    )
    return [row[0] for row in rows]


def no_such_memory(ref: str) -> NotFound:
    return NotFound(f"there is no memory {ref!r} that you may see. `lanemem recall` prints refs.")
