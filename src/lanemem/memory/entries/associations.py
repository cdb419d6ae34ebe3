"""Associations between memories that were cited together. Their strength is computed on read."""

from __future__ import annotations

import json
import math
from itertools import combinations

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import Record
from lanemem.memory.index import entries
from lanemem.sqlite import Steps

MOST_TOGETHER = 12
_HALF_LIFE_DAYS = 30
_WEAKEST, _STRONGEST = 0.1, 10.0


def gain(intensity: float) -> float:
    return 1 + 0.5 * intensity if intensity > 0.5 else 1.0


def fold(rows: list[Record], now: int | None = None) -> list[Record]:
    """The links that have not faded, the strongest first."""
    links: dict[tuple[str, str], Record] = {}
    for row in rows:
        fields, idle = row["fields"], max((now or times.now()) - times.parse(row["at"]), 0)
        for a, b in combinations(sorted(set(fields["refs"][:MOST_TOGETHER])), 2):
            link = links.setdefault((a, b), {"a": a, "b": b, "strength": 0.0, "count": 0, "affect": None})
            link["strength"] += fields["gain"] * math.exp2(-idle / times.DAY / _HALF_LIFE_DAYS)
            link.update(count=link["count"] + 1, at=row["at"], affect=fields.get("affect", link["affect"]))
    rounded = (link | {"strength": round(min(link["strength"], _STRONGEST), 3)} for link in links.values())
    return sorted(
        (link for link in rounded if link["strength"] >= _WEAKEST), key=lambda link: -link["strength"]
    )


def around(viewer: Identity, refs: list[str]) -> Steps[list[Record]]:
    """The links of these memories."""
    rows = yield (
        f"""SELECT {entries.COLUMNS} FROM entries WHERE {visibility.VISIBLE} AND rowid IN (
            SELECT entry FROM json_each(:refs) CROSS JOIN linked ON ref = value)""",
        {**visibility.parameters(viewer), "refs": json.dumps(refs)},
    )
    return [
        link for link in fold([entries.record(row) for row in rows]) if link["a"] in refs or link["b"] in refs
    ]
