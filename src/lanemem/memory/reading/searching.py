"""`search`: literal text or a regular expression, where `recall` goes by stems and rank."""

from __future__ import annotations

import heapq
import math
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from lanemem import times
from lanemem.errors import LanememError, UsageError
from lanemem.identity import Identity
from lanemem.memory.entries import lessons
from lanemem.memory.hits import HitFields
from lanemem.memory.index import captures
from lanemem.memory.index.filters import DOCS, Filter, is_current
from lanemem.memory.language.words import without_accents
from lanemem.memory.reading.records import records_of
from lanemem.sqlite import Steps

REGEX_SECONDS = 2
_MOST_REPEATS = 100_000
_PAGE_ROWS = 400
_EXCERPT = 240
_PLACE_LABEL = re.compile(r"\n\w+:")
_MOST_WORDS = 200
# The quality of a text that holds the query as it stands. Otherwise that is the number of words found.
_WHOLE_PHRASE = math.inf

# Gives how well a text matches (0 for not at all) and about where.
Matcher = Callable[[str], tuple[float, int]]


class Rank(NamedTuple):
    """A greater one is a better match, or as good and newer."""

    quality: float
    at: int
    rowid: int
    # Where in the text the match is.
    position: int


class Match(NamedTuple):
    rank: Rank
    hit: HitFields


def search(
    viewer: Identity, filters: Filter, query: str, limit: int, regex: bool, full: bool
) -> Steps[list[HitFields]]:
    if not query:
        return []
    matcher = _by_regex(query) if regex else _by_words(query)
    matches = yield from _memories(viewer, filters, matcher, limit)
    if filters.admits_lessons:
        matches += yield from _lessons(viewer, matcher)
    matches.sort(key=lambda match: match.rank, reverse=True)
    phrases = [match for match in matches if match.rank.quality == _WHOLE_PHRASE]
    hits = []
    for rank, hit in (phrases or matches)[:limit]:
        hit["match"] = _manner(rank, regex)
        if not full:
            hit["text"] = _excerpt(hit["text"], rank.position)
            hit["fix"] = None
        hits.append(hit)
    return hits


def _manner(rank: Rank, regex: bool) -> str:
    if regex:
        return "regex"
    if rank.quality == _WHOLE_PHRASE:
        return "phrase"
    return "words"


def _memories(viewer: Identity, filters: Filter, matcher: Matcher, limit: int) -> Steps[list[Match]]:
    """Or the captures, if the filters ask for those."""
    ranks = yield from _best_ranks(viewer, filters, matcher, limit)
    rowids = [rank.rowid for rank in ranks]
    if filters.kind == captures.KIND:
        hits = yield from captures.by_rowid(rowids)
    else:
        hits = yield from records_of(viewer, rowids, filters.stale_days)
    return list(map(Match, ranks, hits))


def _best_ranks(viewer: Identity, filters: Filter, matcher: Matcher, limit: int) -> Steps[list[Rank]]:
    """Try every text that passes the filters, a page at a time."""
    source = DOCS
    current = is_current("d.rowid")
    if filters.kind == captures.KIND:
        source = captures.source()
        current = "1"
    sql = f"""SELECT d.rowid, at, title, text, place_keys FROM {source}
        WHERE d.rowid > :after AND {filters.of_both()} AND {current}
        ORDER BY d.rowid LIMIT {_PAGE_ROWS}"""
    parameters = {**filters.parameters(viewer), "after": -1}
    best: list[Rank] = []
    while rows := (yield sql, parameters):
        for rowid, at, title, text, place_keys in rows:
            quality, position = matcher(_searched_text(title, text, place_keys))
            if not quality:
                continue
            heapq.heappush(best, Rank(quality, at, rowid, position))
            if len(best) > limit:
                heapq.heappop(best)
        parameters["after"] = rowid
    return best


def _searched_text(title: str, text: str, place_keys: str | None) -> str:
    """The text comes first, so that a position in this is one in the text."""
    if not title and not place_keys:
        return text
    places = place_keys and _PLACE_LABEL.sub("\n", place_keys)
    return "\n".join(filter(None, (text, title, places)))


def _lessons(viewer: Identity, matcher: Matcher) -> Steps[list[Match]]:
    matches = []
    for lesson in (yield from lessons.read_all(viewer)):
        quality, position = matcher(f"{lesson['text']}\n{lesson['name']}\n{lesson['topic']}")
        if quality and lesson["placement"] != lessons.COMPOST:
            rank = Rank(quality, times.parse(lesson["last_reinforced"]), rowid=0, position=position)
            matches.append(Match(rank, lessons.as_hit(lesson)))
    return matches


def _by_words(query: str) -> Matcher:
    phrase = " ".join(without_accents(query).split())
    bare = (word.strip("\"'`()[]{},.;:!?") or word for word in phrase.split())
    words = list(dict.fromkeys(bare))[:_MOST_WORDS]

    def match(text: str) -> tuple[float, int]:
        plain = without_accents(text)
        positions = []
        for word in words:
            position = plain.find(word)
            if position >= 0:
                positions.append(position)
        if len(positions) == len(words):
            position = " ".join(plain.split()).find(phrase)
            if position >= 0:
                return _WHOLE_PHRASE, max(plain.find(phrase), position)
        return len(positions), min(positions, default=0)

    return match


def _by_regex(pattern: str) -> Matcher:
    import regex  # Unlike `re`, it can stop a match that takes too long.

    # It unrolls counted repeats as it compiles, which no time limit covers.
    if _counted_repeats(pattern) > _MOST_REPEATS:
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
        if found is None:
            return 0, 0
        return 1, found.start()

    return match


def _counted_repeats(pattern: str) -> int:
    """At most. The counts of groups multiply, since groups may be nested."""
    repeats = 1
    for count in re.findall(r"(?<![)}])\{(\d+)", pattern):
        repeats = max(repeats, int(count[:9]))
    for count in re.findall(r"[)}]\{(\d+)", pattern):
        repeats *= max(int(count[:9]), 1)
    return repeats


def _excerpt(text: str, position: int) -> str:
    start = max(min(position - _EXCERPT // 3, len(text) - _EXCERPT), 0)
    end = start + _EXCERPT
    excerpt = text[start:end]
    if start:
        excerpt = f"...{excerpt}"
    if end < len(text):
        excerpt += "..."
    return excerpt
