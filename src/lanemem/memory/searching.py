"""`search`: literal text or a regular expression, where `recall` goes by stems and rank."""

from __future__ import annotations

import heapq
import math
import re
import time
from collections.abc import Callable

from lanemem.errors import LanememError, UsageError
from lanemem.identity import Identity
from lanemem.memory import captures
from lanemem.memory.database import Steps
from lanemem.memory.filters import DOCS, Filter, is_current
from lanemem.memory.hits import Record
from lanemem.memory.recall import records_of
from lanemem.memory.words import without_accents

REGEX_SECONDS = 2
_MOST_REPEATS = 100_000
_PAGE_ROWS = 400
_EXCERPT = 240

# Gives how well a text matches (0 for not at all) and about where.
Matcher = Callable[[str], tuple[float, int]]


def search(
    viewer: Identity, narrowing: Filter, query: str, limit: int, regex: bool, full: bool
) -> Steps[list[Record]]:
    if not query:
        return []
    match = _by_regex(query) if regex else _by_words(query)
    of_captures = narrowing.kind == captures.KIND
    source, current = (captures.source(), "1") if of_captures else (DOCS, is_current("d.rowid"))
    sql = f"""SELECT d.rowid, at, title, text FROM {source}
        WHERE d.rowid > :after AND {narrowing.of_both()} AND {current}
        ORDER BY d.rowid LIMIT {_PAGE_ROWS}"""
    parameters = narrowing.parameters(viewer) | {"after": -1}
    best: list[tuple[float, int, int, int]] = []
    while rows := (yield sql, parameters):
        for rowid, at, title, text in rows:
            quality, position = match(f"{text}\n{title}" if title else text)
            if quality:
                (heapq.heappush if len(best) < limit else heapq.heappushpop)(
                    best, (quality, at, rowid, position)
                )
        parameters["after"] = rows[-1][0]
    best.sort(reverse=True)
    if best and best[0][0] == math.inf:
        best = [entry for entry in best if entry[0] == math.inf]
    rowids = [entry[2] for entry in best]
    records = yield from (
        captures.records_of(rowids) if of_captures else records_of(viewer, rowids, narrowing.stale_days)
    )
    for (quality, _, _, position), record in zip(best, records, strict=False):
        record["match"] = "regex" if regex else "phrase" if quality == math.inf else "words"
        record["text"] = record["text"] if full else _excerpt(record["text"], position)
        record["fix"] = record["fix"] if full else None
    return records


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
