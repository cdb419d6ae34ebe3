"""The reads for what is delivered unasked: the few memories and lessons that bear on a text or a file."""

import json
import math
from collections.abc import Sequence
from typing import TypedDict

from lanemem import times
from lanemem.authority import PERSON
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.hits import HitFields
from lanemem.memory.index.filters import DOCS, IS_KNOWLEDGE, LANE_STATE, Filter, is_current
from lanemem.memory.index.paths import keys_for
from lanemem.memory.language.query import Query
from lanemem.memory.reading import recall, records
from lanemem.memory.scoring import ranking, relevance
from lanemem.memory.scoring.candidates import Gathering, Meaning
from lanemem.memory.scoring.signals import Evidence, Signals
from lanemem.sqlite import Steps

_MOST_RANKED = 30
_MOST_LESSON_TERMS = 60
# A lesson is a sentence or two, so each of its words counts as one in a title does.
_EMPHASIS_OF_LESSON = 1.9
# A memory that is this near in meaning is relevant, whatever its words.
_NEAR_IN_MEANING = 0.5
# A memory of more files than this is not about each, so a word in their paths is no reason to tell it.
_FEW_FILES = 5
# Of a file with a long history, only so many of the newest memories are weighed.
_MOST_OF_FILE = 1000
# What was written down to be known outlasts an account of what happened.
_LASTING_KINDS = ("decision", "pattern", "error-solution", "discovery", "tension", "workflow", lessons.KIND)


class Related(TypedDict):
    """Each list has the best first."""

    memories: list[HitFields]
    lessons: list[Lesson]


def to_text(
    viewer: Identity,
    filters: Filter,
    query: str,
    limit: int,
    paths: Sequence[str] = (),
    meaning: Meaning | None = None,
) -> Steps[Related]:
    """What passes the test of relevance. The files in `paths` help a match, but make none."""
    parsed = yield from recall.read_query(query)
    if not parsed.has_content:
        return {"memories": [], "lessons": []}
    gathering = Gathering(viewer, filters, meaning, only_knowledge=True)
    evidence = yield from gathering.gather(query, parsed, _MOST_RANKED, paths)
    signals = Signals(query, parsed, evidence, times.now())
    ranked = ranking.rank(signals, evidence, _MOST_RANKED)
    relevant = yield from _relevant(ranked, parsed, evidence, signals)
    memories = yield from recall.ranked_hits(viewer, relevant[:limit], filters.stale_days)
    fitting = yield from _lessons(viewer, parsed, evidence)
    return {"memories": memories, "lessons": fitting[:limit]}


def _relevant(
    ranked: list[ranking.Ranked], query: Query, evidence: Evidence, signals: Signals
) -> Steps[list[ranking.Ranked]]:
    judge = relevance.Relevance(query, evidence.all_frequencies(), evidence.total)
    bar = relevance.bar(evidence.total)
    measures = []
    # For each memory that has only its words to go by, those that name a subject.
    subjects = {}
    for entry in ranked:
        memory = entry.memory
        terms = signals.terms_of(memory)
        measure = judge.of(terms, signals.emphasis(memory))
        is_near = evidence.nearness.get(memory.rowid, 0) >= _NEAR_IN_MEANING
        if judge.has_subject and (is_near or entry.values.get("signature", 0) > 0.5):
            measure = max(measure, bar)
        else:
            subjects[memory.rowid] = judge.subjects_among(terms)
        measures.append(measure)
    if max(measures[:10], default=0) < bar:
        return []
    good = []
    for entry, measure in zip(ranked, measures, strict=True):
        if measure >= bar or relevance.may_follow(measure, bar, entry.score, ranked[0].score):
            good.append(entry)
        else:
            subjects.pop(entry.memory.rowid)
    in_passing = yield from _touching_in_passing(subjects)
    return [entry for entry in good if entry.memory.rowid not in in_passing]


def _touching_in_passing(subjects: dict[int, list[str]]) -> Steps[set[int]]:
    """The memories of many files that hold the query's subject only in their paths, as a large commit may."""
    rows = yield (
        """SELECT rowid FROM docs
        WHERE rowid IN (SELECT value FROM json_each(?)) AND json_array_length(paths) > ?""",
        (json.dumps(list(subjects)), _FEW_FILES),
    )
    of_many_files = {rowid for (rowid,) in rows}
    terms: set[str] = set()
    for rowid in of_many_files:
        terms.update(subjects[rowid])
    if not terms:
        return of_many_files
    rows = yield (
        "SELECT rowid FROM words WHERE words MATCH ? AND +rowid IN (SELECT value FROM json_each(?))",
        (f"{{head body}}: ({' OR '.join(terms)})", json.dumps(list(of_many_files))),
    )
    return of_many_files - {rowid for (rowid,) in rows}


def _lessons(viewer: Identity, query: Query, evidence: Evidence) -> Steps[list[Lesson]]:
    [(total,)] = yield "SELECT count(*) FROM cues_docsize", ()
    if not total:
        return []
    terms = query.terms[:_MOST_LESSON_TERMS]
    cued = yield (
        f"""SELECT cues.rowid, key FROM cues CROSS JOIN entries ON entries.rowid = cues.rowid
        WHERE cues MATCH :match AND {visibility.VISIBLE} ORDER BY rank LIMIT {_MOST_RANKED}""",
        {**visibility.parameters(viewer), "match": " OR ".join(terms)},
    )
    if not cued:
        return []
    rows = yield (
        """SELECT term.value, (SELECT count(*) FROM cues WHERE cues MATCH term.value), (
            SELECT json_group_array(rowid) FROM cues
            WHERE cues MATCH term.value AND +rowid IN (SELECT value FROM json_each(:rowids))
        ) FROM json_each(:terms) AS term""",
        {"terms": json.dumps(terms), "rowids": json.dumps([rowid for rowid, _ in cued])},
    )
    among_memories = evidence.all_frequencies()
    frequencies = {}
    held: dict[int, list[str]] = {}
    for term, frequency, holders in rows:
        frequencies[term] = frequency + among_memories.get(term, 0)
        for rowid in json.loads(holders):
            held.setdefault(rowid, []).append(term)
    judge = relevance.Relevance(query, frequencies, total + evidence.total)
    measures: dict[str, float] = {}
    for rowid, name in cued:
        measure = judge.of(held.get(rowid, []), _EMPHASIS_OF_LESSON)
        if measure >= relevance.bar(total):
            measures[name] = max(measure, measures.get(name, 0))
    found = yield from lessons.read_all(viewer, list(measures))
    fitting = [lesson for lesson in found if lesson["placement"] != lessons.COMPOST]
    return sorted(lessons.best_first(fitting), key=lambda lesson: -measures[lesson["name"]])


def to_file(viewer: Identity, filters: Filter, path: str, limit: int) -> Steps[list[HitFields]]:
    """A file's most useful memories, however old they are."""
    rows = yield (
        f"""SELECT d.rowid, d.at, spread, kind, origin, uses + verified_count, {LANE_STATE}, text FROM (
            SELECT doc, spread FROM files WHERE key IN (SELECT value FROM json_each(:keys))
            ORDER BY at DESC LIMIT {_MOST_OF_FILE}
        ) CROSS JOIN {DOCS}
        WHERE d.rowid = doc AND {filters.of_both()} AND {IS_KNOWLEDGE} AND {is_current("d.rowid")}
            AND origin != 'external'
        ORDER BY d.at DESC, seq DESC""",
        filters.parameters(viewer) | {"keys": json.dumps(keys_for(path))},
    )
    worth: dict[int, float] = {}
    texts = set()
    for place, (rowid, _, spread, kind, origin, confirmations, lane_state, text) in enumerate(rows):
        if text in texts:
            continue
        texts.add(text)
        worth[rowid] = _worth(kind, origin, confirmations, lane_state) / math.sqrt(spread)
        worth[rowid] *= 1 + 1 / math.sqrt(1 + place)
    best = sorted(worth, key=lambda rowid: -worth[rowid])[:limit]
    return (yield from records.records_of(viewer, best, filters.stale_days))


def _worth(kind: str, origin: str, confirmations: int, lane_state: str | None) -> float:
    worth = 1.0
    if origin == PERSON:
        worth = 8.0
    elif kind in _LASTING_KINDS:
        worth = 4.0
    if confirmations:
        worth *= 1.5
    if lane_state == "abandoned":
        worth /= 2
    return worth
