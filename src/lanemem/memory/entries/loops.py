"""Open loops, as the fold of their entries."""

from __future__ import annotations

from lanemem import times
from lanemem.memory.hits import Record

KINDS = ("task", "question", "thought")
PRIORITIES = ("high", "normal", "low", "parked")
COLD_DAYS = 7


def fold(rows: list[Record]) -> list[Record]:
    """The due ones first, then by priority, then the oldest."""
    loops: dict[str, Record] = {}
    for row in rows:
        fields = dict(row["fields"])
        first = {
            "id": row["key"],
            "text": "",
            "kind": "task",
            "priority": "normal",
            "due": None,
            "status": "open",
        }
        loop = loops.setdefault(row["key"], first | {"became": None, "notes": [], "at": row["at"]})
        for key in ("agent", "run", "lane", "user", "app", "visibility"):
            loop.setdefault(key, row[key])
        loop["notes"] += filter(None, [fields.pop("note", None)])
        loop |= {"due": None} if fields.pop("is_undated", False) else {}
        loop |= fields | {"touched": row["at"]}
    found = [loop | _urgency(loop) for loop in loops.values() if loop["text"]]
    return sorted(found, key=lambda loop: (not loop["is_due"], PRIORITIES.index(loop["priority"])))


def _urgency(loop: Record) -> Record:
    is_open, now = loop["status"] == "open", times.now()
    # Either way, since a loop may have been touched while the clock was ahead.
    is_idle = abs(now - times.parse(loop["touched"])) > COLD_DAYS * times.DAY
    return {
        "is_due": bool(is_open and loop["due"] and times.parse(loop["due"]) <= now),
        "is_cold": is_open and is_idle and loop["priority"] != "parked" and loop["due"] is None,
    }
