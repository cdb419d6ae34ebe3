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


def parse(source: str, name: str, lenient: bool = True) -> Any:
    try:
        try:
            return _decoder.decode(source)
        except json.JSONDecodeError:
            if not lenient:
                raise
            return _decoder.decode(_strict(source))
    except json.JSONDecodeError as error:
        raise LanememError(
            f"{name}: invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except (RecursionError, ValueError):
        raise LanememError(
            f"{name}: the JSON is nested too deeply, or has a number too long to read."
        ) from None


def parse_within(prose: str, name: str) -> Any:
    """The object that a model has put inside a fence, or between sentences."""
    return parse(prose[prose.find("{") : prose.rfind("}") + 1], name)


def set_member(source: str, path: Path, key: str, value: object) -> str:
    """Set `key` in the object at `path`, adding it after the last member if it is not there."""
    strict = _strict(source)
    members = list(_members(strict, _start_of(strict, path)))
    written = json.dumps(value, ensure_ascii=False)
    for name, _, value_start, value_end in reversed(members):
        if name == key:
            return source[:value_start] + written + source[value_end:]
    _, key_start, _, end = members[-1]
    return f'{source[:end]},{_space_before(strict, key_start)}"{key}": {written}{source[end:]}'


def _strict(source: str) -> str:
    """Blank out comments and trailing commas, leaving every position and line number as it was."""
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, source))


def _blank(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else re.sub(r"[^\r\n]", " ", match[0])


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


def append(source: str, path: Path, key: str | None, value: object) -> str:
    """Add a member to the object at `path`, or with no key to the array. `remove` undoes it exactly."""
    strict = _strict(source)
    start = _start_of(strict, path)
    members = list(_members(strict, start))
    newline = "\r\n" if "\r\n" in source else "\n"
    first_indent = re.search(r"\n([ \t]+)\S", strict)
    step = first_indent[1] if first_indent else "  "
    if members:
        place, space = members[-1][3], _space_before(strict, members[-1][1])
        before, after = f",{space}", ""
    else:
        place, space = start + 1, newline + step * (len(path) + 1)
        before, after = space, newline + step * len(path) if source[start + 1] in "]}" else ""
    written = json.dumps(value, ensure_ascii=False, indent=None if space == " " else step).replace(
        "\n", space
    )
    name = "" if key is None else f"{json.dumps(key)}: "
    return f"{source[:place]}{before}{name}{written}{after}{source[place:]}"


def remove(source: str, path: Path) -> str:
    """Take out the member at `path`, and leave the comments around it."""
    strict = _strict(source)
    opening = _start_of(strict, path[:-1])
    members = list(_members(strict, opening))
    number = [n for n, member in enumerate(members) if member[0] == path[-1]][-1]
    _, start, _, end = members[number]
    if number:
        comma = strict.index(",", members[number - 1][3])
        gap = source[comma + 1 : start]
        return source[:comma] + (gap if gap.strip() else "") + source[end:]
    after = _COMMENT.sub(_blank, source[end:])
    comma = len(after) - len(after.lstrip())
    rest = source[end : end + comma] + source[end + comma + 1 :] if after[comma] == "," else source[end:]
    if len(members) > 1:
        return source[:start] + rest.lstrip()
    gap = source[opening + 1 : start]
    return source[: opening + 1] + (
        gap + rest if gap.strip() else rest.lstrip() if rest.lstrip()[0] in "]}" else rest
    )


def _start_of(strict: str, path: Path) -> int:
    start = _skip(strict, 0)
    for step in path:
        start = [member[2] for member in _members(strict, start) if member[0] == step][-1]
    return start
