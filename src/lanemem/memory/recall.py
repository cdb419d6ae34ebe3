"""The reads of the index: recall and show."""

from __future__ import annotations

import json
from typing import NamedTuple

from lanemem import limits, times
from lanemem.errors import NotFound, UsageError, unknown
from lanemem.identity import Identity, check_label, split_ref
from lanemem.memory import hits, ranking, visibility, words
from lanemem.memory.database import Row, Steps
from lanemem.memory.hits import Record
from lanemem.memory.index import THREAD_BITS
from lanemem.text import well_formed

DEPTHS = {"simple": 5, "medium": 15, "deep": 50}
_FEWEST_CANDIDATES = 100

_DOCS = f"docs AS d CROSS JOIN threads AS t ON t.id = d.rowid >> {THREAD_BITS}"
_IN_SCOPE = f"""{visibility.VISIBLE} AND (:run IS NULL OR run = :run) AND (:lane IS NULL OR lane = :lane)
    AND (:author IS NULL OR agent = :author)"""
_IS_FRESH = "coalesce(verified_at, at) >= :stale_before"
_BY_WORDS = f"""
    SELECT words.rowid, -bm25(words) AS strength
    FROM words CROSS JOIN threads AS t ON t.id = words.rowid >> {THREAD_BITS}
    WHERE words MATCH :match AND {_IN_SCOPE}
        AND (:stale_too OR (SELECT {_IS_FRESH} FROM docs WHERE docs.rowid = words.rowid))
    ORDER BY strength DESC, words.rowid DESC LIMIT :candidates"""
# For a query of symbols alone, which has no words to look up.
_BY_SUBSTRING = f"""
    SELECT d.rowid, 1.0 FROM {_DOCS}
    WHERE {_IN_SCOPE} AND (:stale_too OR {_IS_FRESH}) AND instr(text, :query)
    ORDER BY at DESC LIMIT :candidates"""


class Question(NamedTuple):
    query: str
    limit: int
    lane: str | None
    run: str | None
    author: str | None
    stale_too: bool
    stale_days: float


def checked(question: Question) -> Question:
    if not isinstance(question.query, str):
        raise UsageError("the query must be a string.")
    limits.check_size("the query", question.query, limits.QUERY)
    for name in ("lane", "run", "author"):
        if getattr(question, name) is not None:
            check_label(name, getattr(question, name))
    return question._replace(query=well_formed(question.query).strip())


def hit_limit(depth: str, limit: int | None) -> int:
    if depth not in DEPTHS:
        raise UsageError(unknown("depth", depth, DEPTHS))
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise UsageError("the limit must be a whole number, 1 or more.")
    return min(limit or DEPTHS[depth], 2**31)


def recall(viewer: Identity, question: Question) -> Steps[list[Record]]:
    if not question.query:
        return []
    terms = words.query_terms(question.query)
    cutoff = hits.stale_before(question.stale_days)
    parameters = {
        **visibility.parameters(viewer),
        **question._asdict(),
        # Terms hold no quotes, and quoted they cannot be read as operators.
        "match": " OR ".join(f'"{term}"' for term in terms),
        "stale_before": cutoff,
        "candidates": max(2 * question.limit, _FEWEST_CANDIDATES),
    }
    strengths: dict[int, float] = dict((yield (_BY_WORDS if terms else _BY_SUBSTRING), parameters))
    sql = f"SELECT {hits.COLUMNS}, d.rowid FROM {_DOCS} WHERE d.rowid IN (SELECT value FROM json_each(?))"
    rows = yield sql, (json.dumps(list(strengths)),)
    best = max(strengths.values(), default=1)
    entities = words.entities(question.query)
    scored = [(_score(row, strengths[row[-1]] / best, entities, cutoff), row[-1], row) for row in rows]
    scored.sort(reverse=True)
    return [
        {**hits.record(row, cutoff), "score": round(score, 6)} for score, _, row in scored[: question.limit]
    ]


def _score(row: Row, bm25_share: float, entities: list[str], stale_cutoff: int) -> float:
    title, text, _, at = row[3:7]
    verified_at, verified_count = row[13:15]
    content = f"{title}\n{text}".lower()
    entity_share = sum(entity in content for entity in entities) / max(len(entities), 1)
    stale = (at if verified_at is None else verified_at) < stale_cutoff
    return ranking.score(ranking.Signals(bm25_share, entity_share, times.now() - at, verified_count, stale))


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[Record]:
    author, memory_id = split_ref(ref)
    rows = yield (
        f"""SELECT {hits.COLUMNS} FROM {_DOCS}
        WHERE d.id = :id AND (:author IS NULL OR agent = :author) AND {visibility.VISIBLE} LIMIT 10""",
        {**visibility.parameters(viewer), "id": memory_id, "author": author},
    )
    if not rows:
        raise no_such_memory(ref)
    if len(rows) > 1:
        refs = ", ".join(f"{row[0]}#{memory_id}" for row in rows)
        raise NotFound(f"the id {ref!r} is ambiguous. Use one of: {refs}")
    return hits.record(rows[0], hits.stale_before(stale_days))


def no_such_memory(ref: str) -> NotFound:
    return NotFound(f"there is no memory {ref!r} that you may see. `lanemem recall` prints refs.")
