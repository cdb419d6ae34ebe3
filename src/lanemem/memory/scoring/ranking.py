"""Ranking, as a pure function: a score is a weighted sum of signals."""

from __future__ import annotations

from lanemem.memory.scoring.signals import Candidate, Evidence, Signals

# Each signal's weight for notes, for turns of a conversation, and for those when there are embeddings.
# In a conversation, the answer is often in a turn that shares few words with the question.
_WEIGHTS = {
    "words": (0.5, 0.27, 0.32),
    "coverage": (0.5, 0.37, 0.36),
    "all words": (0.2, 0.09, 0.15),
    "entities": (0.05, 0.03, 0.03),
    "signature": (1.0, 1.0, 1.0),
    "file": (0.5, 0.5, 0.5),
    # A commit with only a subject says what was done to a file, and not why.
    "no reason": (-0.35, -0.35, -0.35),
    "answer": (0.3, 0.28, 0.32),
    "date": (0.3, 0.73, 1.05),
    "meaning": (1.0, 0, 0.52),
    "turns before": (0, 0.28, 0.32),
    "turn after": (0, 0.1, 0.1),
    "topic": (0, 0.14, 0.16),
    "echo": (0, -0.07, -0.2),
    "run": (0, 0.31, 0.2),
    "speaker": (0, 0.31, 0.48),
    "names": (0, 0.14, 0.25),
    "when": (0, 0.31, 0.48),
    "opens run": (0, 0.1, 0.16),
    "question": (0, -0.08, -0.14),
    "short": (0, -0.05, -0.06),
    "meaning before": (0, 0, 0.13),
    "meaning of run": (0, 0, 0.42),
    # A memory's standing is worth little, so that it reorders near ties and buries nothing.
    "recency": (0.02, 0.02, 0.02),
    "verification": (0.03, 0.03, 0.03),
    "use": (0.02, 0.02, 0.02),
    "stale": (-0.02, -0.02, -0.02),
    # Enough to put what was merged first, though its words fit a little less well.
    "abandoned": (-0.3, -0.3, -0.3),
}
_NOTES = {name: row[0] for name, row in _WEIGHTS.items()}
_TURNS = {name: row[1] for name, row in _WEIGHTS.items()}
_EMBEDDED_TURNS = {name: row[2] for name, row in _WEIGHTS.items()}
# The part of its score that an old note loses, if another holds more of the query.
_COST_OF_AGE = 0.6


class Ranked:
    __slots__ = ("age", "copies", "count", "memory", "score", "values", "weights")

    def __init__(
        self, memory: Candidate, values: dict[str, float], weights: dict[str, float], ageing: float
    ) -> None:
        self.memory = memory
        self.values = values
        self.weights = weights
        score = 0.0
        for name, value in values.items():
            score += weights[name] * value
        self.age = 0.0
        if ageing and score > 0:
            self.age = -_COST_OF_AGE * ageing * score
        self.score = round(score + self.age, 6)
        # How many memories have this very text, and the rowids of those others that were candidates.
        self.count = 0
        self.copies: list[int] = []

    def shares(self) -> dict[str, float]:
        """Each signal's part of the score."""
        parts = {name: round(self.weights[name] * value, 6) for name, value in self.values.items()}
        parts["age"] = round(self.age, 6)
        return {name: part for name, part in parts.items() if part}


def rank(signals: Signals, evidence: Evidence, limit: int) -> list[Ranked]:
    """The best candidates, with identical texts folded into one."""
    turns = _EMBEDDED_TURNS if evidence.nearness else _TURNS
    scored = []
    for memory in evidence.candidates.values():
        values = signals.of(memory)
        if values is None:
            continue
        if "run" in values:
            scored.append(Ranked(memory, values, turns, ageing=0))
        elif "date" in values or values.get("signature"):  # Its time is asked for, or does not matter.
            scored.append(Ranked(memory, values, _NOTES, ageing=0))
        else:
            scored.append(Ranked(memory, values, _NOTES, signals.ageing(memory)))
    # Ties are settled by nothing that a rebuild of the index changes.
    scored.sort(key=lambda entry: (-entry.score, -entry.memory.at, -entry.memory.seq, entry.memory.text))
    return _folded(scored, evidence.counts)[:limit]


def _folded(scored: list[Ranked], counts: dict[int, int]) -> list[Ranked]:
    # A stranger's copy stays apart, or it could stand in for a trusted one and keep it out of prompts.
    by_text: dict[tuple[str, str, str], Ranked] = {}
    for entry in scored:
        memory = entry.memory
        first = by_text.setdefault((memory.title, memory.text, memory.origin), entry)
        if counts:
            first.count = max(first.count, counts.get(memory.rowid, 1))
        else:
            first.count += 1
        if first is not entry:
            first.copies.append(memory.rowid)
    return list(by_text.values())
