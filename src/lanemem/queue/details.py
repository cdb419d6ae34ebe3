"""The fields that only some memories have: what they replace, their place, source, error and code marks."""

from __future__ import annotations

from functools import lru_cache

from lanemem import limits
from lanemem.code_marks import MOST_MARKS
from lanemem.errors import UsageError, unknown
from lanemem.identity import PLACE_KEYS, check_label, split_ref
from lanemem.redaction import redact
from lanemem.text import well_formed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.queue.envelope import JsonObject

KEYS = frozenset(("replaces", "place", "code_marks", "made_of", "solved_error"))
MOST_REPLACED = 20
_PARTS_OF_SOLVED_ERROR = ("key_lines", "passed", "changed", "ran", "diff")
_MOST_LINES = 100


def details_of(record: JsonObject, agent: str) -> dict[str, object]:
    details: dict[str, object] = {}
    if record.get("replaces"):
        details["replaces"] = _refs(record["replaces"], agent)
    if record.get("place"):
        details["place"] = _place(record["place"])
    if record.get("code_marks") is not None:
        details["code_marks"] = code_marks(record["code_marks"])
    if record.get("made_of"):
        details["made_of"] = _redacted_source(check_label("made_of", record["made_of"]))
    if record.get("solved_error"):
        details["solved_error"] = _solved_error(record["solved_error"])
    return details


@lru_cache(maxsize=16)
def _redacted_source(made_of: str) -> str:
    """An import makes many memories of each file."""
    return redact(made_of)


def code_marks(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or len(value) > MOST_MARKS:
        raise UsageError("'code_marks' is for lanemem's own use. Leave it out.")
    marks = {}
    for name, mark in value.items():
        path = redact(check_label("a path", str(name)[: limits.LABEL]))
        marks[path] = check_label("a mark", mark)
    return marks


def _refs(value: object, agent: str) -> list[str]:
    if not isinstance(value, list):
        value = [value]
    if len(value) > MOST_REPLACED:
        raise UsageError(f"'replaces' is over the limit of {MOST_REPLACED} refs.")
    refs: list[str] = []
    for given in value:
        author, memory_id = split_ref(check_label("replaces", given))
        ref = f"{author or agent}#{memory_id}"
        if ref not in refs:
            refs.append(ref)
    return refs


def _solved_error(value: object) -> dict[str, list[str]]:
    refusal = UsageError("'solved_error' is for lanemem's own use. Leave it out.")
    if not isinstance(value, dict):
        raise refusal
    solved = {}
    for part in _PARTS_OF_SOLVED_ERROR:
        lines = value.get(part, [])
        if not isinstance(lines, list) or len(lines) > _MOST_LINES:
            raise refusal
        if not all(isinstance(line, str) and len(line) <= limits.TITLE for line in lines):
            raise refusal
        solved[part] = [redact(well_formed(line)) for line in lines]
    return solved


def _place(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise UsageError('\'place\' must be an object, like {"chat": "C12", "chat_name": "general"}.')
    place = {}
    for key, part in value.items():
        ours = str(key).replace("Name", "_name")
        if ours not in PLACE_KEYS:
            raise UsageError(unknown("part of a place", key, PLACE_KEYS))
        if part is not None:
            place[ours] = redact(check_label(ours, part))
    return place
