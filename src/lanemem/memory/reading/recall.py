"""The reads that give memories by a query."""

from __future__ import annotations

import json
from collections.abc import Sequence

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory.hits import HitFields
from lanemem.memory.index.filters import DOCS, NAMED_BY_VALUE, Filter, is_current
from lanemem.memory.language import query as queries
from lanemem.memory.language.query import Query
from lanemem.memory.reading.records import records_of
from lanemem.memory.scoring import ranking
from lanemem.memory.scoring.candidates import Gathering, Meaning
from lanemem.memory.scoring.signals import Signals
from lanemem.sqlite import Steps

_MOST_COPIES = 19
_MOST_CRYSTALS = 3
# With only some of the words, a crystal earns what coverage gives a memory, and displaces no good match.
_PARTIAL_CUE = 0.4
_MOST_SEEDS, _MOST_ASSOCIATED = 3, 5
_ASSOCIATION_SHARE = 0.6
_REFS = (
    f"SELECT agent || '#' || d.id FROM {DOCS} WHERE d.rowid IN (SELECT value FROM json_each(?)) ORDER BY 1"
)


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
    from lanemem.memory.entries import lessons  # A recall in a home that has none does without it.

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
    from lanemem.memory.entries import associations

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
