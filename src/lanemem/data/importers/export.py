"""lanemem's own export. Refs, times and scopes stay as they are."""

from __future__ import annotations

from itertools import groupby
from pathlib import Path

from lanemem import authority
from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of, repeated
from lanemem.data.importers.sources import Row
from lanemem.errors import LanememError
from lanemem.home import SHARED_FOLDER
from lanemem.identity import MAIN, SCOPE_KEYS, SHARED_FILES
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
    for _, group in groupby(sources.lines(path), key=_event_of):
        places, rows = zip(*group, strict=True)
        if rows[0]["type"] == "shared":  # What the files hold, each home finds out for itself.
            continue
        if rows[0]["type"] in entries.TYPES:
            _load_entries(list(rows), places[0], loader)
        else:
            _load_row(rows[0], places[0], loader)


def _event_of(line: tuple[str, Row]) -> object:
    """Entries that were stored together share an id. Any other line stands alone."""
    where, row = line
    if row["type"] in entries.TYPES:
        return row["id"]
    return where


def _load_entries(rows: list[Row], where: str, loader: Loader) -> None:
    what = ""
    for row in rows:
        what = what or _STEPS.get(row["type"], "")
    event = _picked(rows[0], ("id", "at", "run", "lane"))
    loader.add(what, where, event | {"op": "enter", "agent": MAIN, "entries": rows})


def _load_row(row: Row, where: str, loader: Loader) -> None:
    kind = row["type"]
    if authority.acting_agent(loader.me):
        row = _as_an_agents(row)
    if kind == "memory" and row.get("agent") == SHARED_FILES:
        loader.skip(where, f"it is a copy of a file in {SHARED_FOLDER}, which a checkout reads by itself.")
    elif kind == "memory":
        loader.add("memories", where, *_memory_lines(row))
    elif kind == "message":
        loader.add("messages", where, *_message_lines(row))
    elif kind in ("capture", "outcome"):
        loader.add(f"{kind}s", where, _capture_line(row))
    elif kind == "fate":
        loader.add("", where, _picked(row, (*_HEAD, "state", "abandoned")) | {"op": "fate"})
    else:
        loader.skip(where, "its type is unknown to this version. Upgrade lanemem and import it again.")


def _as_an_agents(row: Row) -> Row:
    """What an agent imports is an agent's text, whoever the file says it is from."""
    if row["type"] == "message" and row["id"].startswith(authority.PERSONS_MESSAGE):
        return row | {"id": name_of("import", row["id"]), "source": row.get("sender")}
    if row.get("origin") == authority.PERSON:
        return row | {"origin": "agent"}
    return row


def _memory_lines(row: Row) -> list[Row]:
    memory = sources.parsed(row.get("extra")) | _picked(row, _OF_MEMORY)
    verifications = repeated(
        "verify",
        row,
        row.get("verified_count"),
        at=row.get("verified_at"),
        by=row.get("verified_by"),
        code_marks=row.get("code_marks"),
    )
    return [memory, *verifications, *repeated("use", row, row.get("uses"))]


def _message_lines(row: Row) -> list[Row]:
    message = _picked(row, _OF_MESSAGE) | {"op": "message", "text": row.get("body")}
    if not row.get("acknowledged"):
        return [message]
    ack = {"op": "ack", "agent": row.get("agent"), "id": name_of("ack", row["id"]), "target": row["id"]}
    return [message, ack]


def _capture_line(row: Row) -> Row:
    facts = dict(sources.parsed(row.get("capture")))
    line = _picked(row, (*_HEAD, "text", "tags"))
    line["op"] = row["type"]
    line["event"] = facts.pop("event", None)
    line["expires"] = facts.pop("expires", None)
    line["facts"] = facts
    return line


def _picked(row: Row, keys: tuple[str, ...]) -> Row:
    return {key: row.get(key) for key in keys}
