"""`search`: literal text or a regular expression, where `recall` goes by stems and rank."""

from __future__ import annotations

import heapq
import math
import re
import time
from collections.abc import Callable

from lanemem import times
from lanemem.errors import LanememError, UsageError
from lanemem.identity import Identity
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.index import captures, entries
from lanemem.memory.index.filters import DOCS, Filter, is_current
from lanemem.memory.language.words import without_accents
from lanemem.memory.reading.recall import records_of
from lanemem.sqlite import Steps

REGEX_SECONDS = 2
_MOST_REPEATS = 100_000
_PAGE_ROWS = 400
_EXCERPT = 240
_PLACE_LABEL = re.compile(r"\n\w+:")

# Gives how well a text matches (0 for not at all) and about where.
Matcher = Callable[[str], tuple[float, int]]
# The quality of a match, the time, the rowid, and where in the text it is.
Rank = tuple[float, int, int, int]


def search(
    viewer: Identity, narrowing: Filter, query: str, limit: int, regex: bool, full: bool
) -> Steps[list[Record]]:
    if not query:
        return []
    match = _by_regex(query) if regex else _by_words(query)
    of_captures = narrowing.kind == captures.KIND
    source, current = (captures.source(), "1") if of_captures else (DOCS, is_current("d.rowid"))
    sql = f"""SELECT d.rowid, at, title, text, place_keys FROM {source}
        WHERE d.rowid > :after AND {narrowing.of_both()} AND {current}
        ORDER BY d.rowid LIMIT {_PAGE_ROWS}"""
    parameters = narrowing.parameters(viewer) | {"after": -1}
    best: list[Rank] = []
    while rows := (yield sql, parameters):
        for rowid, at, title, text, place in rows:
            where = place and _PLACE_LABEL.sub("\n", place)
            quality, position = match(
                "\n".join(filter(None, (text, title, where))) if title or place else text
            )
            if quality:
                (heapq.heappush if len(best) < limit else heapq.heappushpop)(
                    best, (quality, at, rowid, position)
                )
        parameters["after"] = rows[-1][0]
    rowids = [entry[2] for entry in best]
    records = yield from (
        captures.by_rowid(rowids) if of_captures else records_of(viewer, rowids, narrowing.stale_days)
    )
    found = [*zip(best, records, strict=False), *(yield from _lessons(viewer, narrowing, match))]
    found.sort(key=lambda one: one[0], reverse=True)
    if found and found[0][0][0] == math.inf:
        found = [one for one in found if one[0][0] == math.inf]
    for (quality, _, _, position), record in found:
        record["match"] = "regex" if regex else "phrase" if quality == math.inf else "words"
        record["text"] = record["text"] if full else _excerpt(record["text"], position)
        record["fix"] = record["fix"] if full else None
    return [record for _, record in found[:limit]]


def _lessons(viewer: Identity, narrowing: Filter, match: Matcher) -> Steps[list[tuple[Rank, Record]]]:
    found = []
    for lesson in (
        lessons.fold((yield from entries.read(viewer, lessons.KIND))) if narrowing.admits_lessons else ()
    ):
        quality, position = match(f"{lesson['text']}\n{lesson['name']}\n{lesson['topic']}")
        if quality and lesson["placement"] != lessons.COMPOST:
            found.append(
                ((quality, times.parse(lesson["last_reinforced"]), 0, position), lessons.as_hit(lesson))
            )
    return found


def _by_words(query: str) -> Matcher:
    phrase = " ".join(without_accents(query).split())
    bare = (word.strip("\"'`()[]{},.;:!?") or word for word in phrase.split())
    words = list(dict.fromkeys(bare))[:200]

    def match(text: str) -> tuple[float, int]:
        plain = without_accents(text)
        places = [place for word in words if (place := plain.find(word)) >= 0]
        if len(places) == len(words) and (place := " ".join(plain.split()).find(phrase)) >= 0:
            return math.inf, max(plain.find(phrase), place)
        return len(places), min(places, default=0)

    return match


def _by_regex(pattern: str) -> Matcher:
    import regex  # Unlike `re`, it can stop a match that takes too long.

    # It unrolls counted repeats as it compiles, which no time limit covers.
    if (
        math.prod(max(int(count[:9]), 1) for count in re.findall(r"[)}]\{(\d+)", pattern))
        * max([int(count[:9]) for count in re.findall(r"(?<![)}])\{(\d+)", pattern)] + [1])
        > _MOST_REPEATS
    ):
        raise UsageError(f"the regular expression is over the limit of {_MOST_REPEATS:,} counted repeats.")
    try:
        compiled = regex.compile(pattern, regex.IGNORECASE | regex.MULTILINE)
    except (regex.error, RecursionError, ValueError, KeyError, OverflowError) as error:
        raise UsageError(f"the regular expression is not valid: {error}.") from None
    left = float(REGEX_SECONDS)

    def match(text: str) -> tuple[float, int]:
        nonlocal left
        start = time.monotonic()
        try:
            found = compiled.search(text, timeout=max(left, 0))
        except (TimeoutError, MemoryError):
            message = f"the regular expression went over its time limit of {REGEX_SECONDS} s."
            raise LanememError(f"{message} Simplify it, or narrow the search.") from None
        left -= time.monotonic() - start
        return (1, found.start()) if found else (0, 0)

    return match


def _excerpt(text: str, position: int) -> str:
    start = max(min(position - _EXCERPT // 3, len(text) - _EXCERPT), 0)
    end = start + _EXCERPT
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")
