"""JSON as people keep it: read with comments and trailing commas, and edited in place.

An edit changes one value and no other byte, so layout, comments and unknown fields survive.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lanemem.errors import LanememError

Path = tuple[str | int, ...]

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?:.*?\*/|.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_decoder = json.JSONDecoder(strict=False)


def parse(source: str, name: str) -> Any:
    try:
        try:
            return _decoder.decode(source)
        except json.JSONDecodeError:
            return _decoder.decode(_strict(source))
    except json.JSONDecodeError as error:
        raise LanememError(
            f"{name}: invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except (RecursionError, ValueError):
        raise LanememError(
            f"{name}: the JSON is nested too deeply, or has a number too long to read."
        ) from None


def set_member(source: str, path: Path, key: str, value: object) -> str:
    """Set `key` in the object at `path`, adding it after the last member if it is not there."""
    strict = _strict(source)
    start = _skip(strict, 0)
    for step in path:
        start = [member[2] for member in _members(strict, start) if member[0] == step][-1]
    members = list(_members(strict, start))
    written = json.dumps(value, ensure_ascii=False)
    for name, _, value_start, value_end in reversed(members):
        if name == key:
            return source[:value_start] + written + source[value_end:]
    _, key_start, _, end = members[-1]
    return f'{source[:end]},{_space_before(strict, key_start)}"{key}": {written}{source[end:]}'


def _strict(source: str) -> str:
    """Blank out comments and trailing commas, leaving every position and line number as it was."""

    def blank(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith('"') else re.sub(r"[^\r\n]", " ", match[0])

    return _TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, source))


def _skip(source: str, position: int) -> int:
    gap = _GAP.match(source, position)
    return gap.end() if gap else position


def _members(source: str, start: int) -> Iterator[tuple[str | int, int, int, int]]:
    """For each member of an object or array: its key or index, its start, and its value's start and end."""
    position = _skip(source, start + 1)
    index = 0
    while source[position] not in "]}":
        key: str | int = index
        value_start = position
        if source[start] == "{":
            key, key_end = _decoder.raw_decode(source, position)
            value_start = _skip(source, key_end)
        _, value_end = _decoder.raw_decode(source, value_start)
        yield key, position, value_start, value_end
        position = _skip(source, value_end)
        index += 1


def _space_before(source: str, position: int) -> str:
    """The line break and indent in front of a member, or a space if it shares its line."""
    line_start = source.rfind("\n", 0, position)
    indent = source[line_start + 1 : position]
    if line_start < 0 or indent.strip():
        return " "
    return ("\r\n" if source[line_start - 1] == "\r" else "\n") + indent


def at(document: Any, path: Sequence[str | int]) -> Any:
    for step in path:
        document = document[step]
    return document
