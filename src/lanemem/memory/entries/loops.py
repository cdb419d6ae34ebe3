"""Open loops, as their entries leave them."""

from collections.abc import Iterable
from typing import TypedDict

from lanemem import times
from lanemem.memory.index.entries import LoopEntry

KINDS = ("task", "question", "thought")
PRIORITIES = ("high", "normal", "low", "parked")
COLD_DAYS = 7


class Loop(TypedDict):
    """A task, question or thought to come back to. Its status is open, done, dropped or promoted."""

    id: str
    text: str
    kind: str
    priority: str
    due: str | None
    status: str
    # The ref of the memory that it was promoted to.
    became: str | None
    notes: list[str]
    at: str
    agent: str
    run: str | None
    lane: str | None
    user: str | None
    app: str | None
    visibility: str
    touched: str
    is_due: bool
    is_cold: bool


def fold(rows: Iterable[LoopEntry]) -> list[Loop]:
    """The due ones first, then by priority, then the oldest."""
    loops: dict[str, Loop] = {}
    for row in rows:
        if row["key"] not in loops:
            loops[row["key"]] = _begun(row)
        _apply(loops[row["key"]], row)
    found = [loop for loop in loops.values() if loop["text"]]
    for loop in found:
        if loop["status"] == "open":
            _mark_urgency(loop)
    return sorted(found, key=lambda loop: (not loop["is_due"], PRIORITIES.index(loop["priority"])))


def _begun(row: LoopEntry) -> Loop:
    return {
        "id": row["key"],
        "text": "",
        "kind": "task",
        "priority": "normal",
        "due": None,
        "status": "open",
        "became": None,
        "notes": [],
        "at": row["at"],
        "agent": row["agent"],
        "run": row["run"],
        "lane": row["lane"],
        "user": row["user"],
        "app": row["app"],
        "visibility": row["visibility"],
        "touched": row["at"],
        "is_due": False,
        "is_cold": False,
    }


def _apply(loop: Loop, row: LoopEntry) -> None:
    fields = row["fields"]
    if note := fields.get("note"):
        loop["notes"].append(note)
    if fields.get("is_undated"):
        loop["due"] = None
    loop["text"] = fields.get("text") or loop["text"]
    loop["kind"] = fields.get("kind") or loop["kind"]
    loop["priority"] = fields.get("priority") or loop["priority"]
    loop["due"] = fields.get("due") or loop["due"]
    loop["status"] = fields.get("status") or loop["status"]
    loop["became"] = fields.get("became") or loop["became"]
    loop["touched"] = row["at"]


def _mark_urgency(loop: Loop) -> None:
    now = times.now()
    if loop["due"]:
        loop["is_due"] = times.parse(loop["due"]) <= now
    elif loop["priority"] != "parked":
        # Either way, since a loop may have been touched while the clock was ahead.
        loop["is_cold"] = abs(now - times.parse(loop["touched"])) > COLD_DAYS * times.DAY
