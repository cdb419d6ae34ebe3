"""Lessons, as the fold of their entries. Only here are level, confidence and freshness computed."""

from __future__ import annotations

import math
from collections.abc import Iterable

from lanemem import times
from lanemem.identity import MAIN, Identity
from lanemem.memory import hits, visibility
from lanemem.memory.hits import Record
from lanemem.memory.index import entries
from lanemem.memory.language import likeness
from lanemem.memory.language.query import Query, read
from lanemem.sqlite import Steps

Lineage = tuple[str, str | None, str | None, str | None]

KIND = "lesson"
WORKING, CRYSTAL, CONSTITUTION, COMPOST = PLACEMENTS = ("working", "crystal", "constitution", "compost")
TOP_LEVEL = 3
STALE_DAYS = 7

_LEAST_CONFIDENCE, _FIRST_CONFIDENCE, _MOST_CONFIDENCE = 0.1, 0.5, 0.95
_FADING_BELOW = 0.4
_DECAY_A_DAY = 0.1 / 30
_MOST_CUED = 30
# What an entry says of these replaces what was said before.
_DEFAULTS = {
    **dict.fromkeys(("topic", "domain", "complexity", "task_type", "approved", "line")),
    **dict.fromkeys(("timeless", "procedure", "withdrawn"), False),
    "text": "",
    "placement": WORKING,
    "source": "wrap",
}


def lineage(row: Record) -> Lineage:
    """Which lesson an entry belongs to. `line` sets apart one that began where others could not see it."""
    return row["key"], row["user"], row["app"], row["fields"].get("line")


def lineage_of(lesson: Record) -> Lineage:
    return lesson["name"], lesson["user"], lesson["app"], lesson["line"]


def fold(rows: Iterable[Record]) -> list[Record]:
    """The lessons that these entries make. One name behind different walls is different lessons."""
    steps: dict[Lineage, list[Record]] = {}
    for row in rows:
        steps.setdefault(lineage(row), []).append(row)
    lessons = (_lesson(group, times.now()) for group in steps.values())
    return [lesson for lesson in lessons if lesson["text"]]


def _lesson(rows: list[Record], now: int) -> Record:
    first, said = rows[0], [row["fields"] for row in rows]
    evidence = _evidence(said)
    active = [citation for citation in evidence if not citation["superseded"]]
    reinforced = max((citation["at"] for citation in active), default=first["at"], key=times.parse)
    confidence, helpful, unhelpful = _confidence(rows, now)
    stated = _DEFAULTS | {key: value for fields in said for key, value in fields.items() if key in _DEFAULTS}
    cited_at = max(times.parse(row["at"]) for row in rows if row is first or row["fields"].get("evidence"))
    return {
        "name": first["key"],
        **stated,
        "topic": stated["topic"] or first["key"],
        "level": _level(said, {citation["ref"] for citation in active}),
        "confidence": round(confidence, 3),
        "fading": confidence < _FADING_BELOW,
        "stale": now - cited_at > STALE_DAYS * times.DAY,
        "helpful": helpful,
        "unhelpful": unhelpful,
        "cites": len(active),
        "days": len({citation["at"][:10] for citation in active}),
        "last_reinforced": reinforced,
        "cited_at": times.to_iso(cited_at),
        "evidence": evidence,
        "versions": [
            {"at": row["at"], "agent": row["agent"], "text": row["fields"]["text"]}
            for row in rows
            if "text" in row["fields"]
        ],
        "origin": "external" if any(fields.get("external") for fields in said) else "agent",
        "visibility": visibility.strictest(row["visibility"] for row in rows),
        **{key: first[key] for key in ("agent", "user", "app", "at")},
        "ref": f"{MAIN}#{first['id']}",
    }


def _evidence(said: list[Record]) -> list[Record]:
    citations: dict[str, Record] = {}
    for fields in said:
        for citation in fields.get("evidence", ()):
            citations.setdefault(citation["ref"], citation | {"superseded": False})
        for ref in citations.keys() & fields.get("supersedes", ()):
            citations[ref]["superseded"] = True
    return list(citations.values())


def _level(said: list[Record], active: set[str]) -> int:
    """One for each wrap whose evidence counted, still stands, and was new also to a wrap that raced it."""
    level, seen = 0, set[str]()
    for fields in said:
        cited = fields.get("evidence", ())
        level += bool(fields.get("counts")) and any(
            c["ref"] in active and c["print"] not in seen for c in cited
        )
        seen.update(citation["print"] for citation in cited)
        if "level" in fields and (not cited or any(citation["ref"] in active for citation in cited)):
            level = max(level, fields["level"])  # Earned in the tool that it was imported from.
        level = level or int(any(citation["ref"] in active for citation in cited))
    return min(max(level, 1), TOP_LEVEL)


def _confidence(rows: list[Record], now: int) -> tuple[float, int, int]:
    """It decays between one sign of life and the next, so how often it is read changes nothing."""
    confidence, since = _FIRST_CONFIDENCE, times.parse(rows[0]["at"])
    votes: dict[tuple[str, bool], None] = {}
    for row in rows:
        fields, at = row["fields"], times.parse(row["at"])
        vote = (fields.get("session") or row["id"], fields.get("helpful"))
        if "prior" in fields and not votes:
            confidence, since = fields["prior"], at
        elif "helpful" in fields and vote not in votes:
            votes[vote] = None
            before = _decayed(confidence, at - since)
            confidence, since = before + 0.1 * (1 - before) if vote[1] else 0.85 * before, at
        elif fields.get("evidence"):
            since = at
    helpful = sum(is_helpful for _, is_helpful in votes)
    return _decayed(min(confidence, _MOST_CONFIDENCE), now - since), helpful, len(votes) - helpful


def _decayed(confidence: float, elapsed: int) -> float:
    return max(confidence * math.exp(-_DECAY_A_DAY * (max(elapsed, 0) // times.DAY)), _LEAST_CONFIDENCE)


def by_standing(lessons: Iterable[Record]) -> list[Record]:
    """The constitution first, then the best proven, then the latest."""
    newest = sorted(lessons, key=lambda lesson: times.parse(lesson["last_reinforced"]), reverse=True)
    return sorted(
        newest, key=lambda one: (one["placement"] != CONSTITUTION, -one["level"], -one["confidence"])
    )


def is_crystal_candidate(lesson: Record) -> bool:
    return bool(lesson["placement"] == WORKING and lesson["level"] > 1 and lesson["stale"])


def cued(viewer: Identity, query: str, parsed: Query | None = None) -> Steps[list[Record]]:
    """The lessons that a text calls to mind, the best first, each with its share of the words as `score`."""
    if (
        not (yield "SELECT 1 FROM cues_docsize LIMIT 1", ())
        or not (parsed := parsed or read(query)).has_content
    ):
        return []
    rows = yield (
        f"""SELECT key FROM cues CROSS JOIN entries ON entries.rowid = cues.rowid
        WHERE cues MATCH :match AND {visibility.VISIBLE} ORDER BY rank LIMIT {_MOST_CUED}""",
        {**visibility.parameters(viewer), "match": " OR ".join(parsed.terms[:200])},
    )
    asked, found = likeness.terms(query), []
    for lesson in fold((yield from entries.read(viewer, KIND, [row[0] for row in rows]))):
        own = likeness.terms(f"{lesson['name']} {lesson['topic']} {lesson['text']}")
        shared = len(asked & own)
        # One common word of many is chance.
        if lesson["placement"] != COMPOST and shared >= (
            1 if len(asked) <= 3 else 2 if len(asked) <= 40 else 3
        ):
            found.append(lesson | {"score": round(shared / len(asked), 6)})
    return sorted(found, key=lambda lesson: -lesson["score"])


def standing(lesson: Record) -> set[str]:
    """The refs of the citations that are not superseded."""
    return {citation["ref"] for citation in lesson["evidence"] if not citation["superseded"]}


def public(lesson: Record) -> Record:
    """As programs get it, without what only wraps need."""
    evidence = [{key: c[key] for key in ("ref", "why", "at", "superseded")} for c in lesson["evidence"]]
    shown = {
        key: value for key, value in lesson.items() if key not in ("line", "cited_at", "approved", "score")
    }
    return shown | {"ref": f"{MAIN}#{KIND}:{lesson['name']}", "evidence": evidence}


def as_hit(lesson: Record) -> Record:
    walls = (None, None, lesson["user"], lesson["app"], lesson["visibility"], lesson["origin"])
    content = (KIND, lesson["name"], lesson["text"], "[]", times.parse(lesson["last_reinforced"]))
    hit = hits.record((MAIN, f"{KIND}:{lesson['name']}", *content, *walls, None, 0, None, "{}", 0, None), 0)
    measures = {key: lesson[key] for key in ("name", "level", "confidence", "placement", "topic")}
    return hit | {"lane_state": None, "count": 1, "copies": [], "lesson": measures}


def topics(found: Iterable[Record]) -> list[Record]:
    """Lessons by topic, with what their standing evidence adds up to."""
    grouped: dict[str, list[Record]] = {}
    for lesson in by_standing(found):
        grouped.setdefault(likeness.slug(lesson["topic"]), []).append(lesson)
    return [_topic(name, grouped[name]) for name in sorted(grouped)]


def _topic(name: str, members: list[Record]) -> Record:
    cited = {c["ref"]: c["at"][:10] for lesson in members for c in lesson["evidence"] if not c["superseded"]}
    latest = max((lesson["last_reinforced"] for lesson in members), key=times.parse)
    return {
        "name": name,
        "cites": len(cited),
        "days": len(set(cited.values())),
        "last_reinforced": latest,
        "lessons": members,
    }


def suggested(
    known: list[Record], traits: dict[str, str | None], limit: int, min_confidence: float
) -> list[Record]:
    """The lessons for a kind of task. A few that are fading come too, for feedback to save or sink."""
    asked = {key: value.lower() for key, value in traits.items() if value}

    def fit(lesson: Record) -> tuple[int, ...]:
        own = likeness.terms(f"{lesson['topic']} {lesson['text']}")
        stated = sum((lesson.get(key) or "").lower() == value for key, value in asked.items())
        return stated, sum(bool(likeness.terms(value) & own) for value in asked.values())

    def is_for_others(lesson: Record) -> bool:
        return any(lesson.get(key) and lesson[key].lower() != value for key, value in asked.items())

    fitting = [one for one in known if one["placement"] != COMPOST and not is_for_others(one)]
    fitting.sort(key=lambda lesson: (*fit(lesson), lesson["confidence"]), reverse=True)
    is_strict = min_confidence >= _FADING_BELOW
    # One that was found unhelpful has had its second look.
    fading = [
        one
        for one in fitting
        if one["fading"] and one["confidence"] >= 0.2 and one["helpful"] >= one["unhelpful"]
    ]
    fading = fading[: 0 if is_strict else limit // 3]
    sure = [one for one in fitting if one["confidence"] >= min_confidence and one not in fading]
    return sure[: limit - len(fading)] + fading
