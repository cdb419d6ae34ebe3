"""The reads that give memories by a query or a ref: recall and show."""

from __future__ import annotations

import json
from collections.abc import Sequence

from lanemem import limits, times
from lanemem.errors import NotFound, UsageError, unknown
from lanemem.identity import Identity, split_ref
from lanemem.memory import hits, visibility
from lanemem.memory.entries import associations, lessons
from lanemem.memory.hits import HitFields, Version
from lanemem.memory.index import captures, repository
from lanemem.memory.index.filters import DOCS, LANE_STATE, NAMED_BY_VALUE, Filter, is_current
from lanemem.memory.index.paths import split as split_paths
from lanemem.memory.language import query as queries
from lanemem.memory.language.query import Query
from lanemem.memory.reading import versions
from lanemem.memory.scoring import ranking
from lanemem.memory.scoring.candidates import Gathering, Meaning
from lanemem.memory.scoring.signals import Signals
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
    filters: Filter,
    query: str,
    limit: int,
    explain: bool = False,
    strict: bool = False,
    meaning: Meaning | None = None,
    paths: Sequence[str] = (),
) -> Steps[list[HitFields]]:
    """`strict` leaves out receipts, learned fixes, and what matches by chance."""
    if not query and not paths:
        return []
    if paths and queries.only_asks_why(query):  # Its words would only bring other files' memories.
        query = ""
    parsed = yield from read_query(query)
    evidence = yield from Gathering(viewer, filters, meaning, only_knowledge=strict).gather(
        query, parsed, limit, paths
    )
    signals = Signals(query, parsed, evidence, times.now())
    ranked = ranking.rank(signals, evidence, limit)
    if strict:
        ranked = [one for one in ranked if one.values.get("signature") or not signals.is_chance(one.memory)]
    found = yield from ranked_hits(viewer, ranked, filters.stale_days)
    if explain:
        for entry, hit in zip(ranked, found, strict=True):
            hit["explain"] = entry.shares()
    has_learned = yield "SELECT 1 FROM entries WHERE type IN ('link', 'lesson') LIMIT 1", ()
    if not has_learned:
        return found
    learned = []
    if not strict:
        learned = yield from _crystals(viewer, filters, query, parsed)
    learned += yield from _associated(viewer, filters, found)
    if explain:
        for hit in learned:
            hit["explain"] = {"lesson" if "lesson" in hit else "association": _score(hit)}
    # Whoever has shared a lesson has it as a file too.
    taught = {hit["text"] for hit in learned if "lesson" in hit}
    found = [hit for hit in found if not (hit.get("is_shared") and hit["text"] in taught)]
    return sorted(found + learned, key=_score, reverse=True)[:limit]


def read_query(text: str) -> Steps[Query]:
    rows = yield "SELECT name FROM languages", ()
    return queries.read(text, [name for (name,) in rows])


def ranked_hits(viewer: Identity, ranked: list[ranking.Ranked], stale_days: float) -> Steps[list[HitFields]]:
    found = yield from records_of(viewer, [entry.memory.rowid for entry in ranked], stale_days)
    for entry, hit in zip(ranked, found, strict=True):
        hit["score"] = entry.score
        hit["count"] = entry.count
        hit["copies"] = []
        if entry.copies:
            copies = yield _REFS, (json.dumps(entry.copies[:_MOST_COPIES]),)
            hit["copies"] = [ref for (ref,) in copies]
    return found


def _score(hit: HitFields) -> float:
    return hit["score"] or 0.0


def _crystals(viewer: Identity, filters: Filter, text: str, query: Query) -> Steps[list[HitFields]]:
    if not filters.admits_lessons:
        return []
    cued = yield from lessons.cued(viewer, text, query)
    if filters.kind != lessons.KIND:
        cued = [lesson for lesson in cued if lesson["placement"] == lessons.CRYSTAL][:_MOST_CRYSTALS]
    found = []
    for lesson in cued:
        hit = lessons.as_hit(lesson)
        hit["score"] = 1.0
        if lesson["score"] < 1:
            hit["score"] = round(lesson["score"] * _PARTIAL_CUE, 6)
        found.append(hit)
    return found


def _associated(viewer: Identity, filters: Filter, found: list[HitFields]) -> Steps[list[HitFields]]:
    """One hop from the best hits. What it reaches always ranks below the hit that led there."""
    seeds = {hit["ref"]: _score(hit) for hit in found[:_MOST_SEEDS] if _score(hit) > 0}
    shown = set()
    for hit in found:
        shown |= {hit["ref"], *hit["copies"]}
    # The score of each, and the hit that led to it.
    reached: dict[str, tuple[float, str]] = {}
    for link in (yield from associations.around(viewer, list(seeds))):
        seed, other = link["a"], link["b"]
        if seed not in seeds:
            seed, other = other, seed
        if other not in shown and len(reached) < _MOST_ASSOCIATED:
            score = round(seeds[seed] * _ASSOCIATION_SHARE * min(link["strength"] / 3, 1), 6)
            reached.setdefault(other, (score, seed))
    rows = yield (
        f"""SELECT d.rowid FROM json_each(:refs) CROSS JOIN {DOCS}
        WHERE {NAMED_BY_VALUE} AND {filters.of_both()} AND {is_current("d.rowid")}""",
        filters.parameters(viewer) | {"refs": json.dumps(list(reached))},
    )
    associated = []
    for hit in (yield from records_of(viewer, [rowid for (rowid,) in rows], filters.stale_days)):
        if hit["ref"] in reached:
            hit["score"], hit["via"] = reached[hit["ref"]]
            hit["count"] = 1
            hit["copies"] = []
            associated.append(hit)
    return associated


def records_of(viewer: Identity, rowids: list[int], stale_days: float) -> Steps[list[HitFields]]:
    """The hits for memories that have passed the filter, in the order given, with their conflicts."""
    sql = f"""SELECT {hits.COLUMNS}, {LANE_STATE}, paths, d.rowid,
        (SELECT is_held FROM shared WHERE doc = d.rowid), agent || '#' || d.id IN (SELECT old FROM reverts)
        FROM {DOCS} WHERE d.rowid IN (SELECT value FROM json_each(?))"""
    cutoff = hits.stale_before(stale_days)
    by_rowid = {}
    for row in (yield sql, (json.dumps(rowids),)):
        lane_state, listed_paths, rowid, is_held, was_reverted = row[-5:]
        hit = hits.from_row(row, cutoff)
        hit["lane_state"] = lane_state
        hit["paths"] = split_paths(listed_paths)
        if is_held is not None:
            hit["is_shared"] = bool(is_held)
        if is_held:
            hit["stale"] = False
        if was_reverted and (revert := (yield from repository.undoing(hit["ref"]))):
            hit["undone_by"] = revert
        if hit["replaces"]:
            family = yield from versions.family(viewer, rowid)
            hit["conflicts"] = versions.conflicts(hit["ref"], family)
        by_rowid[rowid] = hit
    return [by_rowid[rowid] for rowid in rowids]


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[HitFields]:
    author, memory_id = split_ref(ref)
    if memory_id.startswith(f"{lessons.KIND}:"):
        found = yield from lessons.read_all(viewer, [memory_id.partition(":")[2]])
        if found:
            return _with_history(lessons.as_hit(found[0]), [])
    named = f"d.id = :id AND (:author IS NULL OR agent = :author) AND {visibility.VISIBLE}"
    parameters = {**visibility.parameters(viewer), "id": memory_id, "author": author}
    rows = yield f"SELECT d.rowid, agent FROM {DOCS} WHERE {named} LIMIT 10", parameters
    if not rows:
        captured = yield from captures.newest(named, parameters, 1)
        if not captured:
            raise no_such_memory(ref)
        return _with_history(captured[0], [])
    if len(rows) > 1:
        refs = ", ".join(f"{agent}#{memory_id}" for _, agent in rows)
        raise NotFound(f"the id {ref!r} is ambiguous. Use one of: {refs}")
    [(rowid, _)] = rows
    [hit] = yield from records_of(viewer, [rowid], stale_days)
    family = yield from versions.family(viewer, rowid)
    return _with_history(hit, family)


def _with_history(hit: HitFields, family: list[Version]) -> HitFields:
    hit["history"] = family if len(family) > 1 else []
    hit["replaced_by"] = [version["ref"] for version in family if hit["ref"] in version["replaces"]]
    hit["conflicts"] = versions.conflicts(hit["ref"], family)
    return hit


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
