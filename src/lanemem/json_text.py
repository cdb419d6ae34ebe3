"""JSON as people keep it: read with comments and trailing commas, and edited in place.

An edit changes one value and no other byte, so layout, comments and unknown fields survive.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lanemem.errors import LanememError

Path = tuple[str | int, ...]

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?:.*?\*/|.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_decoder = json.JSONDecoder(strict=False)


class _Member(NamedTuple):
    """A member of an object or an array, and where in the source it lies."""

    key: str | int
    start: int
    value_start: int
    end: int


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
    if match[0].startswith('"'):
        return match[0]
    return re.sub(r"[^\r\n]", " ", match[0])


def _skip(source: str, position: int) -> int:
    gap = _GAP.match(source, position)
    if gap is None:
        return position
    return gap.end()


def _members(source: str, start: int) -> Iterator[_Member]:
    """The members of the object or array that opens at `start`."""
    position = _skip(source, start + 1)
    index = 0
    while source[position] not in "]}":
        key: str | int = index
        value_start = position
        if source[start] == "{":
            key, key_end = _decoder.raw_decode(source, position)
            value_start = _skip(source, key_end)
        _, value_end = _decoder.raw_decode(source, value_start)
        yield _Member(key, position, value_start, value_end)
        position = _skip(source, value_end)
        index += 1


def _space_before(source: str, position: int) -> str:
    """The line break and indent in front of a member, or a space if it shares its line."""
    line_start = source.rfind("\n", 0, position)
    indent = source[line_start + 1 : position]
    if line_start < 0 or indent.strip():
        return " "
    if source[line_start - 1] == "\r":
        return "\r\n" + indent
    return "\n" + indent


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
    step = _indent_step(strict)
    after = ""
    if members:
        place = members[-1].end
        space = _space_before(strict, members[-1].start)
        before = f",{space}"
    else:
        place = start + 1
        space = newline + step * (len(path) + 1)
        before = space
        if source[place] in "]}":
            after = newline + step * len(path)
    if space == " ":
        written = json.dumps(value, ensure_ascii=False)
    else:
        written = json.dumps(value, ensure_ascii=False, indent=step).replace("\n", space)
    if key is not None:
        written = f"{json.dumps(key)}: {written}"
    return f"{source[:place]}{before}{written}{after}{source[place:]}"


def _indent_step(strict: str) -> str:
    if first_indent := re.search(r"\n([ \t]+)\S", strict):
        return first_indent[1]
    return "  "


def remove(source: str, path: Path) -> str:
    """Take out the member at `path`, and leave the comments around it."""
    strict = _strict(source)
    opening = _start_of(strict, path[:-1])
    members = list(_members(strict, opening))
    number = _last_with_key(members, path[-1])
    member = members[number]
    if number > 0:  # It takes the comma in front of it along.
        comma = strict.index(",", members[number - 1].end)
        gap = source[comma + 1 : member.start]
        if not gap.strip():
            gap = ""
        return source[:comma] + gap + source[member.end :]
    rest = _without_first_comma(source[member.end :])
    if len(members) > 1:
        return source[: member.start] + rest.lstrip()
    has_comment_before = bool(source[opening + 1 : member.start].strip())
    if has_comment_before:
        return source[: member.start] + rest
    if rest.lstrip()[0] in "]}":
        rest = rest.lstrip()
    return source[: opening + 1] + rest


def _without_first_comma(source: str) -> str:
    """Only if nothing but comments and space comes before it."""
    blanked = _COMMENT.sub(_blank, source)
    first = len(blanked) - len(blanked.lstrip())
    if blanked[first] != ",":
        return source
    return source[:first] + source[first + 1 :]


def _last_with_key(members: list[_Member], key: str | int) -> int:
    """Of a key that is given twice, the last counts."""
    for number in reversed(range(len(members))):
        if members[number].key == key:
            return number
    raise IndexError(key)


def _start_of(strict: str, path: Path) -> int:
    start = _skip(strict, 0)
    for step in path:
        members = list(_members(strict, start))
        start = members[_last_with_key(members, step)].value_start
    return start
