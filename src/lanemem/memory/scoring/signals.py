"""What speaks for each candidate. Pure functions of the query, the evidence and the time."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from lanemem import times
from lanemem.memory.index.index import PARTITION_BITS
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language import signatures
from lanemem.memory.language.english import TIME_WORDS
from lanemem.memory.language.query import Query

HALF_LIFE_DAYS = 14
# Below this cosine, a memory that shares no word with the query is not about it.
NEAR_ENOUGH = 0.3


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
    holders: list[set[int]]
    frequencies: list[int]
    total: float
    # Cosines, of those that are embedded.
    nearness: dict[int, float]
    stale_before: int


class Signals:
    """Each signal lies between 0 and 1. One that does not apply is left out."""

    def __init__(self, text: str, query: Query, evidence: Evidence, now: int) -> None:
        self._text, self._query, self._evidence, self._now = text, query, evidence, now
        rarities = [
            math.log(1 + (evidence.total - n + 0.5) / (n + 0.5)) if n else 0 for n in evidence.frequencies
        ]
        self._weights = [rarity / (sum(rarities) or 1) for rarity in rarities]
        # The terms that each memory holds, as bits.
        self._held: dict[int, int] = {}
        for term, holders in enumerate(evidence.holders):
            for rowid in holders:
                self._held[rowid] = self._held.get(rowid, 0) | 1 << term
        self._shares = {0: 0.0}
        self._best_strength = max(evidence.strengths.values(), default=1)
        self._best_share = (
            max((self._share(self._held.get(r, 0)) for r in evidence.candidates), default=1) or 1
        )
        self._best_nearness = max((*evidence.nearness.values(), NEAR_ENOUGH))

    def of(self, memory: Candidate) -> dict[str, float] | None:
        """None for a memory that has no reason to be returned."""
        rowid = memory.rowid
        held, strength = self._held.get(rowid, 0), self._evidence.strengths.get(rowid, 0)
        signals = {"words": strength / self._best_strength, "coverage": self._share(held) / self._best_share}
        before = self._evidence.candidates.get(rowid - 1)
        if before and before.asks + memory.in_conversation >= 2 and not self._query.is_one_word:
            signals["answer"] = self._share(self._held.get(rowid - 1, 0)) / self._best_share
        if memory.kind == ERROR_SOLUTION:
            signature, _ = signature_and_fix(memory.kind, memory.title, memory.text)
            signals["signature"] = signatures.likeness(signature or "", self._essence)
        has_reason = held or strength or memory.in_conversation or signals.get("signature")
        is_answer = signals.get("answer", 0) >= 0.5
        if not (has_reason or is_answer or self._evidence.nearness.get(rowid, 0) >= NEAR_ENOUGH):
            return None
        self._add_match(signals, memory, held)
        if memory.in_conversation and not self._query.is_one_word:
            self._add_conversation(signals, memory, held)
        self._add_standing(signals, memory)
        return signals

    def is_telling(self, rowid: int) -> bool:
        """Whether a match is more than one common word of many, and so worth showing unasked."""
        evidence, held, asked = self._evidence, self._held.get(rowid, 0), len(self._query.terms)
        shared = [
            (t.strip('"'), n)
            for i, (t, n) in enumerate(zip(evidence.terms, evidence.frequencies, strict=True))
            if held >> i & 1
        ]
        # In a longer query, a small number or a letter says nothing.
        words = [(word, n) for word, n in shared if asked <= 3 or len(word) > 2 or not word.isascii()]
        is_rare = any(
            n <= max(3, evidence.total / 100) and (asked <= 25 or len(word) > 6) for word, n in words
        )
        is_much = len(words) >= (1 if asked <= 3 else 2 if asked <= 25 else 3)
        return self._query.has_content and (is_rare or is_much or evidence.nearness.get(rowid, 0) >= 0.4)

    def _share(self, terms: int) -> float:
        """The part of the query's information that these terms carry."""
        if terms not in self._shares:
            self._shares[terms] = sum(
                weight for term, weight in enumerate(self._weights) if terms >> term & 1
            )
        return self._shares[terms]

    def _add_match(self, signals: dict[str, float], memory: Candidate, held: int) -> None:
        query, nearness = self._query, self._evidence.nearness
        if held + 1 == 1 << len(self._weights) and len(self._weights) > 1:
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
        before, earlier, after = (self._held.get(rowid + step, 0) for step in (-1, -2, 1))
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
        if (memory.verified_at or memory.at) < self._evidence.stale_before and memory.origin != "person":
            signals["stale"] = 1
        if memory.lane_state == "abandoned":
            signals["abandoned"] = 1

    @cached_property
    def _essence(self) -> set[str]:
        return set(signatures.essence(self._text))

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
