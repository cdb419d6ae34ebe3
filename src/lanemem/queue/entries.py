"""Entries: the steps in the life of a lesson, a wrap, a loop or a post. Reads replay them into a state.

Any program can queue one, so its shape is checked here, and no read has to doubt it.
"""

from __future__ import annotations

from typing import Any, TypedDict

from lanemem import limits, times
from lanemem.errors import UsageError, unknown
from lanemem.identity import check_label, check_name, check_scope
from lanemem.redaction import redact
from lanemem.text import well_formed

_TIME = "time"
# A shape is a type, a tuple of choices, a list of one shape, or fields. Those that end in ! are needed.
_SHAPES: dict[str, dict[str, object]] = {
    "lesson": {
        "text": str,
        "topic": str,
        "domain": str,
        "complexity": str,
        "task_type": str,
        "wrap": str,
        "session": str,
        "line": str,
        "counts": bool,
        "timeless": bool,
        "procedure": bool,
        "external": bool,
        "withdrawn": bool,
        "helpful": bool,
        "evidence": [{"ref!": str, "why!": str, "at!": _TIME, "print!": str}],
        "supersedes": [str],
        "placement": ("working", "crystal", "constitution", "compost"),
        "source": ("wrap", "rule", "mined", "import"),
        "level": int,
        "prior": float,
        "approved": str,
    },
    "link": {"refs!": [str], "gain!": float, "affect": str},
    "wrap": {
        "state!": ("open", "saved", "cancelled"),
        "token!": str,
        "cursors": [{"agent!": str, "seq!": int, "id!": str}],
        "refs": [str],
        "shared": bool,
        "nonce": str,
        "problems": [str],
        "affect": {"tag!": str, "intensity!": float},
    },
    "continuity": {"wrap": str, "state": str, "decisions": str, "context": str, "external": bool},
    "loop": {
        "text": str,
        "kind": ("task", "question", "thought"),
        "priority": ("high", "normal", "low", "parked"),
        "due": _TIME,
        "is_undated": bool,
        "status": ("open", "done", "dropped", "promoted"),
        "note": str,
        "became": str,
    },
    "post": {
        "platform!": str,
        "text": str,
        "status!": ("claimed", "posted", "released"),
        "url": str,
        "expires": _TIME,
        "file": str,
    },
    # A fix was shown at a failure, and what came of that. Its key is the fix's ref.
    "trial": {"failure!": str, "result!": ("shown", "helped", "failed")},
    # What has been taken in of a file, as fingerprints of its parts.
    "intake": {"parts!": [str]},
    # How the repository's shared files have changed: the refs that they now hold, and no longer do.
    "shared": {"held": [{"ref!": str, "version!": str}], "dropped": [str]},
}
TYPES = tuple(_SHAPES)


class CheckedEntry(TypedDict):
    type: str
    key: str
    agent: str
    user: str | None
    app: str | None
    visibility: str
    # They have the shape of the entry's type.
    fields: dict[str, object]


def checked(rows: object) -> list[CheckedEntry]:
    if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
        raise UsageError("'entries' must be a list of objects.")
    return [_entry(row) for row in rows]


def _entry(row: dict[str, object]) -> CheckedEntry:
    kind = _value("type", row.get("type"), TYPES)
    _, _, user, app = check_scope(None, None, row.get("user"), row.get("app"))
    return {
        "type": kind,
        "key": redact(check_label("key", row.get("key"))),
        "agent": check_name("agent", row.get("agent")),
        "user": user,
        "app": app,
        "visibility": _value("visibility", row.get("visibility", "team"), ("team", "personal", "private")),
        "fields": _value(f"a {kind}", row.get("fields"), _SHAPES[kind]),
    }


def _value(what: str, value: object, shape: object) -> Any:
    """A value that has the shape, with its text redacted."""
    if isinstance(shape, dict) and isinstance(value, dict):
        return _fields(what, value, shape)
    if isinstance(shape, list) and isinstance(value, list):
        return [_value(what, item, shape[0]) for item in value]
    if isinstance(shape, tuple):
        if value not in shape:
            raise UsageError(unknown(what, value, shape))
        return value
    if shape == _TIME:
        return times.to_iso(times.parse(value, what))
    if shape is str and isinstance(value, str):
        limits.check_size(what, value, limits.TEXT)
        return redact(well_formed(value))
    if shape is bool and isinstance(value, bool):
        return value
    if shape in (int, float) and isinstance(value, int | float) and type(value) in (int, shape):
        if not 0 <= value < 2**53:
            raise UsageError(f"{what} is out of range.")
        return value
    raise UsageError(f"{what} has the wrong type.")


def _fields(what: str, given: dict[str, object], shape: dict[str, object]) -> dict[str, object]:
    shapes = {name.rstrip("!"): inner for name, inner in shape.items()}
    for name in given:
        if name not in shapes:
            raise UsageError(f"{what} has an {unknown('field', name, shapes)}")
    for name in shape:
        if name.endswith("!") and given.get(name[:-1]) is None:
            raise UsageError(f"{what} lacks {name[:-1]!r}.")
    fields = {}
    for name, value in given.items():
        if value is not None:
            fields[name] = _value(name, value, shapes[name])
    return fields
