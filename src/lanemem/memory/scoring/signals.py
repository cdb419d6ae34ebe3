"""What speaks for each candidate. Pure functions of the query, the evidence and the time."""

import math
import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from lanemem import times
from lanemem.authority import PERSON
from lanemem.memory.index.index import PARTITION_BITS
from lanemem.memory.kinds import COMMIT, ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language.english import TIME_WORDS
from lanemem.memory.language.query import Query

HALF_LIFE_DAYS = 14
# Below this cosine, a memory that shares no word with the query is not about it.
NEAR_ENOUGH = 0.3
_NEAR = 0.4
_SHORT_QUERY = 3
# Most of the advantage of being new is gone after a few times this.
_NEW_FOR = 2 * times.DAY
# The part of coverage that goes by the query's first line alone.
_FIRST_LINE_SHARE = 1 / 3
# BM25 gives a term this many times its rarity at most, and seldom less than the other.
_MOST_EMPHASIS, _LEAST_EMPHASIS = 2.2, 0.5
_EMPHASIS_IF_NEW = 0.2
_EMPHASIS_IF_IN_PLAY = 0.3
_EMPHASIS_IF_OWNERS = 0.3


class Candidate(NamedTuple):
    rowid: int
    seq: int
    kind: str
    origin: str
    title: str
    text: str
    at: int
    verified_at: int | None
    verified_count: int
    uses: int
    # 2 if it ends on a question, 1 if it has one in it.
    asks: int
    in_conversation: bool
    lane_state: str | None


class Evidence(NamedTuple):
    candidates: dict[int, Candidate]
    # BM25, of those that their own words brought in.
    strengths: dict[int, float]
    # Copies of a text, where they were counted in SQL.
    counts: dict[int, int]
    # For each term: the rowids that hold it, and how many memories do out of `total`.
    terms: list[str]
    holders: list[list[int]]
    frequencies: list[int]
    # The terms of a long query that were left out because no memory holds them.
    unknown: list[str]
    total: float
    # Those that are about a file in play, each with its place in the file's history: 1 for the newest.
    of_files: dict[int, float]
    # Cosines, of those that are embedded.
    nearness: dict[int, float]
    stale_before: int
    # When the newest memory was written.
    latest: int

    def all_frequencies(self) -> dict[str, int]:
        return dict(zip(self.terms, self.frequencies, strict=True)) | dict.fromkeys(self.unknown, 0)


class Signals:
    """Each signal lies between 0 and 1. One that does not apply is left out."""

    def __init__(self, text: str, query: Query, evidence: Evidence, now: int) -> None:
        self._text = text
        self._query = query
        self._evidence = evidence
        self._now = now
        self._essence: set[str] | None = None
        # Age counts from the newest memory, so that a project that has rested is ranked as it was left.
        self._latest = min(evidence.latest, now)
        self._weights = _term_weights(query, evidence)
        # The terms that each memory holds, as bits.
        self._held: dict[int, int] = {}
        for term, holders in enumerate(evidence.holders):
            for rowid in holders:
                self._held[rowid] = self._held.get(rowid, 0) | 1 << term
        self._all_terms = (1 << len(self._weights)) - 1
        self._shares = {0: 0.0}
        self._best_strength = max(evidence.strengths.values(), default=1)
        combinations = {self._held.get(rowid, 0) for rowid in evidence.candidates}
        self._best_share = max(map(self._share, combinations), default=1) or 1
        self._best_nearness = max((*evidence.nearness.values(), NEAR_ENOUGH))

    def of(self, memory: Candidate) -> dict[str, float] | None:
        """None for a memory that has no reason to be returned."""
        rowid = memory.rowid
        evidence = self._evidence
        held = self._held.get(rowid, 0)
        strength = evidence.strengths.get(rowid, 0)
        signals = {"words": strength / self._best_strength, "coverage": self._share(held) / self._best_share}
        before = evidence.candidates.get(rowid - 1)
        if before and before.asks + memory.in_conversation >= 2 and not self._query.is_one_word:
            signals["answer"] = self._share(self._held.get(rowid - 1, 0)) / self._best_share
        if memory.kind == ERROR_SOLUTION:
            signals["signature"] = self._likeness_of_error(memory)
        if rowid in evidence.of_files:
            signals["file"] = (1 + evidence.of_files[rowid]) / 2
            if not self._text and memory.kind == COMMIT and "\n" not in memory.text:
                signals["no reason"] = signals["file"]
        if not (held or strength or self._has_other_reason(memory, signals)):
            return None
        self._add_match(signals, memory, held)
        if memory.in_conversation and not self._query.is_one_word:
            self._add_conversation(signals, memory, held)
        self._add_standing(signals, memory)
        return signals

    def ageing(self, memory: Candidate) -> float:
        """0 for a new memory, and near 1 for an old one. The best matches do not age."""
        if memory.origin == PERSON or self._share(self._held.get(memory.rowid, 0)) == self._best_share:
            return 0.0
        return 1 - self._newness(memory)

    def is_chance(self, memory: Candidate) -> bool:
        """Whether a match rests on a digit, or on one common word of many. Relevance asks for far more."""
        evidence = self._evidence
        if not self._query.has_content:
            return True
        if memory.rowid in evidence.of_files or evidence.nearness.get(memory.rowid, 0) >= _NEAR:
            return False
        asked = len(self._query.terms)
        shared = self.terms_of(memory)
        if asked <= _SHORT_QUERY:
            return not shared
        words = [term for term in shared if len(term.strip('"')) > 2 or not term.isascii()]
        frequencies = evidence.all_frequencies()
        is_rare = any(frequencies[term] <= max(3, evidence.total / 100) for term in words)
        return len(words) < 2 and not is_rare

    def terms_of(self, memory: Candidate) -> list[str]:
        held = self._held.get(memory.rowid, 0)
        return [term for bit, term in enumerate(self._evidence.terms) if held >> bit & 1]

    def emphasis(self, memory: Candidate) -> float:
        """How much a memory's terms count for relevance: by where they stand, and by whose it is."""
        evidence = self._evidence
        held = self._held.get(memory.rowid, 0)
        plain = 0.0
        for bit, frequency in enumerate(evidence.frequencies):
            if held >> bit & 1:
                plain += _rarity_in_fts5(frequency, evidence.total)
        if not plain:
            return 0.0
        emphasis = evidence.strengths.get(memory.rowid, plain) / plain
        emphasis = min(max(emphasis, _LEAST_EMPHASIS), _MOST_EMPHASIS)
        # Among few memories, all are new.
        bonus = _EMPHASIS_IF_NEW * self._newness(memory) * min(evidence.total / 1000, 1)
        if memory.rowid in evidence.of_files:
            bonus += _EMPHASIS_IF_IN_PLAY
        if memory.origin == PERSON:
            bonus += _EMPHASIS_IF_OWNERS
        return emphasis * (1 + bonus)

    def _newness(self, memory: Candidate) -> float:
        age = self._latest - (memory.verified_at or memory.at)
        if age <= 0:
            return 1.0
        return 1 / math.sqrt(1 + age / _NEW_FOR)

    def _has_other_reason(self, memory: Candidate, signals: dict[str, float]) -> bool:
        if memory.in_conversation or signals.get("signature") or "file" in signals:
            return True
        return signals.get("answer", 0) >= 0.5 or self._evidence.nearness.get(memory.rowid, 0) >= NEAR_ENOUGH

    def _share(self, terms: int) -> float:
        """The part of the query's information that these terms carry."""
        if terms not in self._shares:
            share = 0.0
            for bit, weight in enumerate(self._weights):
                if terms >> bit & 1:
                    share += weight
            self._shares[terms] = share
        return self._shares[terms]

    def _add_match(self, signals: dict[str, float], memory: Candidate, held: int) -> None:
        query, nearness = self._query, self._evidence.nearness
        if held == self._all_terms and len(self._weights) > 1:
            signals["all words"] = 1
        if query.entities:
            content = f"{memory.title}\n{memory.text[:4000]}".lower()
            signals["entities"] = sum(entity in content for entity in query.entities) / len(query.entities)
        if query.period:
            signals["date"] = query.period.closeness(memory.at)
        if nearness:
            # One that is not embedded yet is taken to be as near as its words suggest.
            known = nearness.get(memory.rowid)
            signals["meaning"] = signals["words"] if known is None else max(known, 0) / self._best_nearness

    def _add_conversation(self, signals: dict[str, float], memory: Candidate, held: int) -> None:
        rowid, best = memory.rowid, self._best_share
        before = self._held.get(rowid - 1, 0)
        earlier = self._held.get(rowid - 2, 0)
        after = self._held.get(rowid + 1, 0)
        around = self._held.get(rowid - 3, 0) | self._held.get(rowid + 2, 0) | self._held.get(rowid - 4, 0)
        signals["turns before"] = min(self._share((before | earlier) & ~held) / best, 1)
        signals["turn after"] = min(self._share(after & ~held) / best, 1)
        signals["topic"] = min(self._share(before | earlier | after | around) / best, 1)
        signals["run"] = self._run_shares.get(rowid >> PARTITION_BITS, 0)
        signals["short"] = max(1 - len(memory.text) / 250, 0)
        signals["echo"] = min(self._share((before | earlier) & held) / best, 1)
        signals["names"] = min(len(re.findall(r"[A-Z](?<=[a-z,] .)[a-z]", memory.text[:600])), 3) / 3
        signals["speaker"] = memory.text[:40].partition(":")[0].lower() in self._query.entities
        signals["question"] = memory.asks == 2
        signals["opens run"] = rowid % (1 << PARTITION_BITS) == 0
        if self._query.asks_when:
            signals["when"] = re.search(TIME_WORDS, memory.text[:600].lower()) is not None
        if nearness := self._evidence.nearness:
            signals["meaning before"] = (
                max(nearness.get(rowid - 1, 0), nearness.get(rowid - 2, 0), 0) / self._best_nearness
            )
            signals["meaning of run"] = self._run_nearness.get(rowid >> PARTITION_BITS, 0)

    def _add_standing(self, signals: dict[str, float], memory: Candidate) -> None:
        signals["recency"] = math.exp2(-max(self._now - memory.at, 0) / times.DAY / HALF_LIFE_DAYS)
        if memory.verified_count:
            signals["verification"] = 1 - math.exp2(-memory.verified_count)
        if memory.uses:
            signals["use"] = memory.uses / (memory.uses + 3)
        if (memory.verified_at or memory.at) < self._evidence.stale_before and memory.origin != PERSON:
            signals["stale"] = 1
        if memory.lane_state == "abandoned":
            signals["abandoned"] = 1

    def _likeness_of_error(self, memory: Candidate) -> float:
        from lanemem.memory.language import signatures  # Most recalls meet no error.

        if self._essence is None:
            self._essence = set(signatures.essence(self._text))
        signature, _ = signature_and_fix(memory.kind, memory.title, memory.text)
        return signatures.likeness(signature or "", self._essence)

    @cached_property
    def _run_shares(self) -> dict[int, float]:
        """How well each conversation matches as a whole, with repeats of a term counting less and less."""
        totals: dict[int, float] = {}
        for weight, holders in zip(self._weights, self._evidence.holders, strict=True):
            for partition, count in Counter(rowid >> PARTITION_BITS for rowid in holders).items():
                totals[partition] = totals.get(partition, 0) + weight * count / (count + 1)
        best = max(totals.values(), default=1) or 1
        return {partition: total / best for partition, total in totals.items()}

    @cached_property
    def _run_nearness(self) -> dict[int, float]:
        ascending = sorted(self._evidence.nearness.items(), key=lambda pair: pair[1])
        return {rowid >> PARTITION_BITS: max(cosine, 0) / self._best_nearness for rowid, cosine in ascending}


def _term_weights(query: Query, evidence: Evidence) -> list[float]:
    """Each term's part of the query's information. Rare terms and those of its first line have more."""
    rarities = []
    in_first_line = []
    for term, frequency in zip(evidence.terms, evidence.frequencies, strict=True):
        rarity = 0.0
        if frequency:
            rarity = math.log(1 + (evidence.total - frequency + 0.5) / (frequency + 0.5))
        rarities.append(rarity)
        in_first_line.append(rarity * (term in query.first_line))
    whole = sum(rarities) or 1
    first_line = sum(in_first_line)
    if not first_line:
        return [rarity / whole for rarity in rarities]
    weights = []
    for rarity, in_first in zip(rarities, in_first_line, strict=True):
        weights.append((1 - _FIRST_LINE_SHARE) * rarity / whole + _FIRST_LINE_SHARE * in_first / first_line)
    return weights


def _rarity_in_fts5(frequency: int, total: float) -> float:
    """As its `bm25` computes it."""
    odds = (total - frequency + 0.5) / (frequency + 0.5)
    if odds <= 1:
        return 1e-6
    return math.log(odds)
