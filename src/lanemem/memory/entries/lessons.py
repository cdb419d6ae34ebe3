"""Lessons, as their entries leave them. Only here are level, confidence and freshness computed."""

import math
from collections.abc import Iterable, Mapping
from typing import Final, NotRequired, TypedDict

from lanemem import times
from lanemem.identity import MAIN, Identity
from lanemem.memory import hits, visibility
from lanemem.memory.hits import HitFields
from lanemem.memory.index import entries
from lanemem.memory.index.entries import CitationFields, LessonEntry, LessonFields
from lanemem.memory.language import likeness
from lanemem.memory.language.query import Query, read
from lanemem.sqlite import Steps

# A lesson's name, user, app and line.
Lineage = tuple[str, str | None, str | None, str | None]

KIND: Final = "lesson"
WORKING, CRYSTAL, CONSTITUTION, COMPOST = PLACEMENTS = ("working", "crystal", "constitution", "compost")
TOP_LEVEL = 3
STALE_DAYS = 7

_LEAST_CONFIDENCE, _FIRST_CONFIDENCE, _MOST_CONFIDENCE = 0.1, 0.5, 0.95
_FADING_BELOW = 0.4
_DECAY_A_DAY = 0.1 / 30
_MOST_CUED = 30


class Citation(CitationFields):
    superseded: bool


class PublicCitation(TypedDict):
    """A memory that a lesson rests on, and why."""

    ref: str
    why: str
    at: str
    superseded: bool


class LessonVersion(TypedDict):
    """One wording of a lesson."""

    at: str
    agent: str
    text: str


class LessonBase(TypedDict):
    """What `Lesson` and `PublicLesson` share."""

    name: str
    topic: str
    domain: str | None
    complexity: str | None
    task_type: str | None
    timeless: bool
    procedure: bool
    withdrawn: bool
    text: str
    placement: str
    source: str
    level: int
    confidence: float
    fading: bool
    stale: bool
    helpful: int
    unhelpful: int
    cites: int
    days: int
    last_reinforced: str
    versions: list[LessonVersion]
    origin: str
    visibility: str
    agent: str
    user: str | None
    app: str | None
    at: str
    ref: str


class Lesson(LessonBase):
    """A lesson, with what only wraps need of it."""

    evidence: list[Citation]
    approved: str | None
    line: str | None
    cited_at: str
    # Of one that a text has cued: its share of that text's words.
    score: NotRequired[float]


class PublicLesson(LessonBase):
    """A lesson as programs get it."""

    evidence: list[PublicCitation]


class Topic(TypedDict):
    name: str
    cites: int
    days: int
    last_reinforced: str
    lessons: list[Lesson]


def lineage(row: LessonEntry) -> Lineage:
    """Which lesson an entry belongs to. `line` sets apart one that began where others could not see it."""
    return row["key"], row["user"], row["app"], row["fields"].get("line")


def lineage_of(lesson: Lesson) -> Lineage:
    return lesson["name"], lesson["user"], lesson["app"], lesson["line"]


def fold(rows: Iterable[LessonEntry]) -> list[Lesson]:
    """The lessons that these entries make. One name in different owner scopes is different lessons."""
    by_lineage: dict[Lineage, list[LessonEntry]] = {}
    for row in rows:
        by_lineage.setdefault(lineage(row), []).append(row)
    found = []
    for group in by_lineage.values():
        lesson = _lesson(group, times.now())
        if lesson["text"]:
            found.append(lesson)
    return found


def _lesson(rows: list[LessonEntry], now: int) -> Lesson:
    first = rows[0]
    # What an entry says replaces what was said before.
    stated: LessonFields = {}
    for row in rows:
        stated.update(row["fields"])
    evidence = _evidence(rows)
    active = [citation for citation in evidence if not citation["superseded"]]
    cited_times = [citation["at"] for citation in active]
    confidence, helpful, unhelpful = _confidence(rows, now)
    cited_at = _last_cited(rows)
    return {
        "name": first["key"],
        "topic": stated.get("topic") or first["key"],
        "domain": stated.get("domain"),
        "complexity": stated.get("complexity"),
        "task_type": stated.get("task_type"),
        "approved": stated.get("approved"),
        "line": stated.get("line"),
        "timeless": bool(stated.get("timeless")),
        "procedure": bool(stated.get("procedure")),
        "withdrawn": bool(stated.get("withdrawn")),
        "text": stated.get("text", ""),
        "placement": stated.get("placement", WORKING),
        "source": stated.get("source", "wrap"),
        "level": _level(rows, _refs(active)),
        "confidence": round(confidence, 3),
        "fading": confidence < _FADING_BELOW,
        "stale": now - cited_at > STALE_DAYS * times.DAY,
        "helpful": helpful,
        "unhelpful": unhelpful,
        "cites": len(active),
        "days": _days_among(cited_times),
        "last_reinforced": max(cited_times, default=first["at"], key=times.parse),
        "cited_at": times.to_iso(cited_at),
        "evidence": evidence,
        "versions": _versions(rows),
        "origin": _origin(rows),
        "visibility": visibility.strictest(row["visibility"] for row in rows),
        "agent": first["agent"],
        "user": first["user"],
        "app": first["app"],
        "at": first["at"],
        "ref": f"{MAIN}#{first['id']}",
    }


def _refs(citations: Iterable[CitationFields]) -> set[str]:
    return {citation["ref"] for citation in citations}


def _days_among(moments: Iterable[str]) -> int:
    return len({moment[:10] for moment in moments})


def _last_cited(rows: list[LessonEntry]) -> int:
    latest = times.parse(rows[0]["at"])
    for row in rows:
        if row["fields"].get("evidence"):
            latest = max(latest, times.parse(row["at"]))
    return latest


def _versions(rows: list[LessonEntry]) -> list[LessonVersion]:
    versions = []
    for row in rows:
        if "text" in row["fields"]:
            versions.append(LessonVersion(at=row["at"], agent=row["agent"], text=row["fields"]["text"]))
    return versions


def _origin(rows: list[LessonEntry]) -> str:
    for row in rows:
        if row["fields"].get("external"):
            return "external"
    return "agent"


def _evidence(rows: list[LessonEntry]) -> list[Citation]:
    citations: dict[str, Citation] = {}
    for row in rows:
        for citation in row["fields"].get("evidence", []):
            citations.setdefault(citation["ref"], {**citation, "superseded": False})
        for ref in row["fields"].get("supersedes", []):
            if ref in citations:
                citations[ref]["superseded"] = True
    return list(citations.values())


def _level(rows: list[LessonEntry], active: set[str]) -> int:
    """One for each wrap whose evidence counted, still stands, and was new also to a wrap that raced it."""
    level = 0
    seen: set[str] = set()
    for row in rows:
        fields = row["fields"]
        cited = fields.get("evidence", [])
        active_prints = {citation["print"] for citation in cited if citation["ref"] in active}
        if fields.get("counts") and active_prints - seen:
            level += 1
        for citation in cited:
            seen.add(citation["print"])
        if "level" in fields and (active_prints or not cited):
            level = max(level, fields["level"])  # Earned in the tool that it was imported from.
        if active_prints:
            level = max(level, 1)
    return min(max(level, 1), TOP_LEVEL)


def _confidence(rows: list[LessonEntry], now: int) -> tuple[float, int, int]:
    """The confidence, and the votes for and against.

    It decays between one sign of life and the next, so how often it is read changes nothing.
    """
    confidence = _FIRST_CONFIDENCE
    since = times.parse(rows[0]["at"])
    votes: set[tuple[str, bool | None]] = set()
    helpful = 0
    for row in rows:
        fields = row["fields"]
        at = times.parse(row["at"])
        vote = (fields.get("session") or row["id"], fields.get("helpful"))
        if "prior" in fields and not votes:
            confidence = fields["prior"]
            since = at
        elif "helpful" in fields and vote not in votes:
            votes.add(vote)
            confidence = _decayed(confidence, at - since)
            since = at
            if fields["helpful"]:
                helpful += 1
                confidence += 0.1 * (1 - confidence)
            else:
                confidence *= 0.85
        elif fields.get("evidence"):
            since = at
    return _decayed(min(confidence, _MOST_CONFIDENCE), now - since), helpful, len(votes) - helpful


def _decayed(confidence: float, elapsed: int) -> float:
    return max(confidence * math.exp(-_DECAY_A_DAY * (max(elapsed, 0) // times.DAY)), _LEAST_CONFIDENCE)


def best_first(lessons: Iterable[Lesson]) -> list[Lesson]:
    """The constitution first, then the best proven, then the latest."""
    newest = sorted(lessons, key=lambda lesson: times.parse(lesson["last_reinforced"]), reverse=True)
    return sorted(
        newest, key=lambda one: (one["placement"] != CONSTITUTION, -one["level"], -one["confidence"])
    )


def is_crystal_candidate(lesson: LessonBase) -> bool:
    return lesson["placement"] == WORKING and lesson["level"] > 1 and lesson["stale"]


def active_refs(lesson: Lesson) -> set[str]:
    """The refs of the citations that are not superseded."""
    return {citation["ref"] for citation in lesson["evidence"] if not citation["superseded"]}


def read_all(viewer: Identity, names: list[str] | None = None) -> Steps[list[Lesson]]:
    """The lessons that the viewer may see, or those of them with these names."""
    rows = yield from entries.read(viewer, KIND, names)
    return fold(rows)


def cued(viewer: Identity, query: str, parsed: Query | None = None) -> Steps[list[Lesson]]:
    """The lessons that a text calls to mind, the best first, each with its share of the words as `score`."""
    has_lessons = yield "SELECT 1 FROM cues_docsize LIMIT 1", ()
    if not has_lessons:
        return []
    parsed = parsed or read(query)
    if not parsed.has_content:
        return []
    rows = yield (
        f"""SELECT key FROM cues CROSS JOIN entries ON entries.rowid = cues.rowid
        WHERE cues MATCH :match AND {visibility.VISIBLE} ORDER BY rank LIMIT {_MOST_CUED}""",
        {**visibility.parameters(viewer), "match": " OR ".join(parsed.terms[:200])},
    )
    candidates = yield from read_all(viewer, [row[0] for row in rows])
    asked = likeness.terms(query)
    found = []
    for lesson in candidates:
        shared = len(asked & likeness.terms(f"{lesson['name']} {lesson['topic']} {lesson['text']}"))
        if lesson["placement"] != COMPOST and shared >= _fewest_shared(len(asked)):
            lesson["score"] = round(shared / len(asked), 6)
            found.append(lesson)
    return sorted(found, key=lambda lesson: -lesson["score"])


def _fewest_shared(asked: int) -> int:
    """One common word of many is chance."""
    if asked <= 3:
        return 1
    if asked <= 40:
        return 2
    return 3


def public(lesson: Lesson) -> PublicLesson:
    """As programs get it, without what only wraps need."""
    evidence = [
        PublicCitation(ref=one["ref"], why=one["why"], at=one["at"], superseded=one["superseded"])
        for one in lesson["evidence"]
    ]
    return {
        "name": lesson["name"],
        "topic": lesson["topic"],
        "domain": lesson["domain"],
        "complexity": lesson["complexity"],
        "task_type": lesson["task_type"],
        "timeless": lesson["timeless"],
        "procedure": lesson["procedure"],
        "withdrawn": lesson["withdrawn"],
        "text": lesson["text"],
        "placement": lesson["placement"],
        "source": lesson["source"],
        "level": lesson["level"],
        "confidence": lesson["confidence"],
        "fading": lesson["fading"],
        "stale": lesson["stale"],
        "helpful": lesson["helpful"],
        "unhelpful": lesson["unhelpful"],
        "cites": lesson["cites"],
        "days": lesson["days"],
        "last_reinforced": lesson["last_reinforced"],
        "evidence": evidence,
        "versions": lesson["versions"],
        "origin": lesson["origin"],
        "visibility": lesson["visibility"],
        "agent": lesson["agent"],
        "user": lesson["user"],
        "app": lesson["app"],
        "at": lesson["at"],
        "ref": f"{MAIN}#{KIND}:{lesson['name']}",
    }


def as_hit(lesson: Lesson) -> HitFields:
    content = (KIND, lesson["name"], lesson["text"], "[]", times.parse(lesson["last_reinforced"]))
    scope = (None, None, lesson["user"], lesson["app"], lesson["visibility"], lesson["origin"])
    never_verified_or_used = (None, 0, None, "{}", 0, None)
    row = (MAIN, f"{KIND}:{lesson['name']}", *content, *scope, *never_verified_or_used)
    hit = hits.from_row(row, stale_cutoff=0)
    hit["lane_state"] = None
    hit["count"] = 1
    hit["copies"] = []
    hit["lesson"] = {
        "name": lesson["name"],
        "level": lesson["level"],
        "confidence": lesson["confidence"],
        "placement": lesson["placement"],
        "topic": lesson["topic"],
    }
    return hit


def topics(found: Iterable[Lesson]) -> list[Topic]:
    """Lessons by topic, with what their active evidence adds up to."""
    grouped: dict[str, list[Lesson]] = {}
    for lesson in best_first(found):
        grouped.setdefault(likeness.slug(lesson["topic"]), []).append(lesson)
    return [_topic(name, grouped[name]) for name in sorted(grouped)]


def _topic(name: str, members: list[Lesson]) -> Topic:
    cited_at = {}
    reinforced = []
    for lesson in members:
        reinforced.append(lesson["last_reinforced"])
        for citation in lesson["evidence"]:
            if not citation["superseded"]:
                cited_at[citation["ref"]] = citation["at"]
    return {
        "name": name,
        "cites": len(cited_at),
        "days": _days_among(cited_at.values()),
        "last_reinforced": max(reinforced, key=times.parse),
        "lessons": members,
    }


def suggested(
    known: list[Lesson], traits: Mapping[str, str | None], limit: int, min_confidence: float
) -> list[Lesson]:
    """The lessons for a kind of task. A few that are fading come too, for feedback to save or sink."""
    asked = {key: value.lower() for key, value in traits.items() if value}
    fitting = [one for one in known if one["placement"] != COMPOST and not _is_for_others(one, asked)]
    fitting.sort(key=lambda lesson: _fit(lesson, asked), reverse=True)
    fading: list[Lesson] = []
    if min_confidence < _FADING_BELOW:
        fading = [one for one in fitting if _deserves_second_look(one)][: limit // 3]
    sure = [one for one in fitting if one["confidence"] >= min_confidence and one not in fading]
    return sure[: limit - len(fading)] + fading


def _stated(lesson: Lesson, trait: str) -> str:
    return str(lesson.get(trait) or "").lower()


def _is_for_others(lesson: Lesson, asked: dict[str, str]) -> bool:
    return any(_stated(lesson, trait) not in ("", value) for trait, value in asked.items())


def _fit(lesson: Lesson, asked: dict[str, str]) -> tuple[int, int, float]:
    """How many of the traits it states, how many it mentions, and its confidence."""
    own = likeness.terms(f"{lesson['topic']} {lesson['text']}")
    stated = mentioned = 0
    for trait, value in asked.items():
        if _stated(lesson, trait) == value:
            stated += 1
        if likeness.terms(value) & own:
            mentioned += 1
    return stated, mentioned, lesson["confidence"]


def _deserves_second_look(lesson: Lesson) -> bool:
    """One that was found unhelpful has had it."""
    return lesson["fading"] and lesson["confidence"] >= 0.2 and lesson["helpful"] >= lesson["unhelpful"]
