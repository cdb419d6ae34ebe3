"""Whether a match is good in itself, and so worth telling an agent that has not asked.

A rank only says which match is best. Relevance weighs the rare words that a memory shares with a text
against all that the text is about, so it is low for "thanks", for a chore, and for another subject.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from lanemem.memory.language import everyday, languages
from lanemem.memory.language.query import Query

# Among a few memories, every word would seem common. They are taken to stand among this many others.
_IMAGINED_MEMORIES = 500
# A word that no memory has is a sign of another subject.
_COST_OF_UNKNOWN = 2
# A long text shares more words by chance, though it does not need to share as large a part.
_LENGTH_EXPONENT = 0.28
# The more memories there are, the better is the best match by chance, and the higher is the bar.
_FEW, _MANY = 10, 1000
_BAR_AMONG_FEW, _BAR_AMONG_MANY = 0.93, 1.65
# Once one memory is over the bar, the subject is known to memory. Others then need only a part of the bar,
# and a part of the best match's score.
_FOLLOWER_SHARE_OF_BAR, _FOLLOWER_SHARE_OF_SCORE = 0.65, 0.3
# The words that every task has weigh less.
_LEAST_WEIGHT_OF_SUBJECT = 0.3


def bar(memories: float) -> float:
    return _BAR_AMONG_FEW + (_BAR_AMONG_MANY - _BAR_AMONG_FEW) * _crowding(memories)


def may_follow(measure: float, bar: float, score: float, best_score: float) -> bool:
    """Whether a memory that is under the bar is told along with one that is over it."""
    # In a small home, the share of the bar would let in a single common word.
    least = max(_FOLLOWER_SHARE_OF_BAR * bar, _BAR_AMONG_FEW)
    return measure >= least and score >= _FOLLOWER_SHARE_OF_SCORE * best_score


def _crowding(memories: float) -> float:
    """From 0 for a few memories to 1 for many."""
    growth = math.log(max(memories, 1) / _FEW) / math.log(_MANY / _FEW)
    return min(max(growth, 0), 1)


class Relevance:
    """Of any memory to one query. `frequencies` says for each term how many of `total` memories hold it."""

    def __init__(self, query: Query, frequencies: dict[str, int], total: float) -> None:
        self._query = query
        self._total = total + _IMAGINED_MEMORIES
        self._weights = {}
        self._costs = {}
        for term, frequency in frequencies.items():
            most = _most_weight(term, query, _crowding(total))
            self._weights[term] = min(self._rarity(frequency), most)
            self._costs[term] = self._weights[term]
            if not frequency:
                self._costs[term] = _cost_of_unknown(query.words.get(term), most)

    @property
    def has_subject(self) -> bool:
        return any(weight > _LEAST_WEIGHT_OF_SUBJECT for weight in self._weights.values())

    def subjects_among(self, terms: Iterable[str]) -> list[str]:
        return [term for term in terms if self._weights[term] > _LEAST_WEIGHT_OF_SUBJECT]

    def of(self, held: Iterable[str], emphasis: float) -> float:
        """`emphasis` is 1 for terms in the middle of an ordinary text, and about 2 for those in its title."""
        held = set(held)
        best = self._share(held, self._costs.keys())
        if self._query.first_line:  # What follows it may be long, and about details.
            subject = self._costs.keys() & self._query.first_line
            best = max(best, self._share(held & subject, subject))
        return emphasis * best

    def _share(self, held: set[str], asked: Iterable[str]) -> float:
        shared = sum(self._weights[term] for term in held)
        size = sum(self._costs[term] for term in asked)
        return float(shared / max(size, 1) ** _LENGTH_EXPONENT)

    def _rarity(self, frequency: int) -> float:
        return math.log((self._total + 1) / (frequency + 0.5)) / math.log((self._total + 1) / 0.5)


def _most_weight(term: str, query: Query, crowding: float) -> float:
    word = query.words.get(term)
    if word is None:  # An identifier. Its parts are terms of their own, so it is worth what they are.
        return max(everyday.most_weight(part, crowding) for part in term.strip('()"').split())
    if not query.has_content or languages.is_filler_pair(word):
        return 0.0
    return everyday.most_weight(word, crowding)


def _cost_of_unknown(word: str | None, most_weight: float) -> float:
    if word is None:
        return 0.0
    if most_weight < 1 or word > "\u0e00":  # Half of the pairs of characters lie between two words.
        return most_weight
    return _COST_OF_UNKNOWN
