"""The score of a memory for a query, as a pure function."""

import math
from typing import NamedTuple

from lanemem import times

# The best match has a BM25 share of 1. The last three weights are small, so they only reorder near ties.
ENTITY_WEIGHT = 0.3
RECENCY_WEIGHT = 0.03
VERIFICATION_WEIGHT = 0.03
STALENESS_WEIGHT = 0.03
HALF_LIFE_DAYS = 14


class Signals(NamedTuple):
    bm25_share: float
    entity_share: float
    age: int
    verified_count: int
    stale: bool


def score(signals: Signals) -> float:
    recency = math.exp2(-max(signals.age, 0) / times.DAY / HALF_LIFE_DAYS)
    verification = 1 - math.exp2(-signals.verified_count)
    return (
        signals.bm25_share
        + ENTITY_WEIGHT * signals.entity_share
        + RECENCY_WEIGHT * recency
        + VERIFICATION_WEIGHT * verification
        - STALENESS_WEIGHT * signals.stale
    )
