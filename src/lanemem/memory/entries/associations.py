"""Associations between memories that were cited together. Their strength is computed on read."""

import json
import math
from collections.abc import Iterable
from itertools import combinations
from typing import TypedDict

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.index import entries
from lanemem.memory.index.entries import LinkEntry
from lanemem.sqlite import Steps

MOST_TOGETHER = 12
_HALF_LIFE_DAYS = 30
_WEAKEST, _STRONGEST = 0.1, 10.0


class Association(TypedDict):
    """The link between the memories with the refs `a` and `b`."""

    a: str
    b: str
    strength: float
    # How often they were cited together, and when last.
    count: int
    affect: str | None
    at: str


def gain(intensity: float) -> float:
    if intensity > 0.5:
        return 1 + 0.5 * intensity
    return 1.0


def fold(rows: Iterable[LinkEntry], now: int | None = None) -> list[Association]:
    """The links that have not faded, the strongest first."""
    now = now or times.now()
    links: dict[tuple[str, str], Association] = {}
    for row in rows:
        fields = row["fields"]
        idle = max(now - times.parse(row["at"]), 0)
        strength = fields["gain"] * math.exp2(-idle / times.DAY / _HALF_LIFE_DAYS)
        for a, b in combinations(sorted(set(fields["refs"][:MOST_TOGETHER])), 2):
            if (a, b) not in links:
                links[a, b] = Association(a=a, b=b, strength=0.0, count=0, affect=None, at=row["at"])
            link = links[a, b]
            link["strength"] += strength
            link["count"] += 1
            link["affect"] = fields.get("affect", link["affect"])
            link["at"] = row["at"]
    lasting = []
    for link in links.values():
        link["strength"] = round(min(link["strength"], _STRONGEST), 3)
        if link["strength"] >= _WEAKEST:
            lasting.append(link)
    return sorted(lasting, key=lambda link: -link["strength"])


def around(viewer: Identity, refs: list[str]) -> Steps[list[Association]]:
    """The links of these memories."""
    rows = yield (
        f"""SELECT {entries.COLUMNS} FROM entries WHERE {visibility.VISIBLE} AND rowid IN (
            SELECT entry FROM json_each(:refs) CROSS JOIN linked ON ref = value)""",
        {**visibility.parameters(viewer), "refs": json.dumps(refs)},
    )
    links = fold(entries.from_row(row) for row in rows)
    return [link for link in links if link["a"] in refs or link["b"] in refs]
