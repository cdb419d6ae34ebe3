"""lanemem's own export. Refs, times and scopes stay as they are."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path

from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of, repeated
from lanemem.data.importers.sources import Row
from lanemem.errors import LanememError
from lanemem.identity import MAIN, SCOPE_KEYS
from lanemem.queue import entries

TYPES = ("memory", "capture", "outcome", "message", "fate", *entries.TYPES)

_HEAD = ("id", "agent", "at", *SCOPE_KEYS)
_OF_MEMORY = (
    *_HEAD,
    "kind",
    "title",
    "text",
    "tags",
    "visibility",
    "origin",
    "replaces",
    "place",
    "made_of",
    "solved_error",
    "code_marks",
)
_OF_MESSAGE = (*_HEAD, "sender", "source", "title", "significant", "needs_person", "count")
_STEPS = {"lesson": "lesson steps", "loop": "loop steps", "post": "post steps"}


def load(path: Path, loader: Loader) -> None:
    for where, row in sources.lines(path):
        if not (isinstance(row.get("type"), str) and isinstance(row.get("id"), str)):
            raise LanememError(f"the export is damaged or cut short at {where}. Nothing was imported.")
    for _, group in groupby(
        sources.lines(path),
        key=lambda found: found[1]["id"] if found[1]["type"] in entries.TYPES else found[0],
    ):
        (where, row), *more = group
        if row["type"] in entries.TYPES:
            steps = [row, *(other for _, other in more)]
            event = _picked(row, ("id", "at", "run", "lane")) | {
                "op": "enter",
                "agent": MAIN,
                "entries": steps,
            }
            loader.add(
                next((_STEPS[step["type"]] for step in steps if step["type"] in _STEPS), ""), where, event
            )
        elif row["type"] in TYPES:
            loader.add(
                {"memory": "memories", "fate": ""}.get(row["type"], f"{row['type']}s"), where, *_lines(row)
            )
        else:
            loader.skip(where, "its type is unknown to this version. Upgrade lanemem and import it again.")


def _picked(row: Row, keys: tuple[str, ...]) -> Row:
    return {key: row.get(key) for key in keys}


def _lines(row: Row) -> list[Row]:
    if row["type"] == "memory":
        check = {
            "at": row.get("verified_at"),
            "by": row.get("verified_by"),
            "code_marks": row.get("code_marks"),
        }
        memory = sources.parsed(row.get("extra")) | _picked(row, _OF_MEMORY)
        return [
            memory,
            *repeated("verify", row, row.get("verified_count"), **check),
            *repeated("use", row, row.get("uses")),
        ]
    if row["type"] == "message":
        ack = {"op": "ack", "agent": row.get("agent"), "id": name_of("ack", row["id"]), "target": row["id"]}
        return [
            _picked(row, _OF_MESSAGE) | {"op": "message", "text": row.get("body")},
            *([ack] if row.get("acknowledged") else []),
        ]
    if row["type"] == "fate":
        return [_picked(row, (*_HEAD, "state", "abandoned")) | {"op": "fate"}]
    facts = dict(sources.parsed(row.get("capture")))
    seen = {
        "op": row["type"],
        "event": facts.pop("event", None),
        "expires": facts.pop("expires", None),
        "facts": facts,
    }
    return [_picked(row, (*_HEAD, "text", "tags")) | seen]
