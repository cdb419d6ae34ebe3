"""Which lines of Markdown are code or comments. Unlike in CommonMark, one that is never closed is neither."""

import re
from bisect import bisect_left
from collections.abc import Callable

_COMMENT = "<!--"
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)$")


def enclosed(lines: list[str], begins_entry: Callable[[str], object] | None = None) -> set[int]:
    """The numbers of the lines in closed fences and comments, with those that open and close them.

    With `begins_entry`, a fence that one entry left open is not closed by a fence of a later one.
    """
    inside: set[int] = set()
    never_closed: set[str] = set()
    fence_lines = [number for number, line in enumerate(lines) if is_fence(line)]
    for start, line in enumerate(lines):
        if start in inside:
            continue
        opener = _opener(line)
        if opener is None or opener in never_closed:
            continue
        end = _closing_line(lines, start, opener)
        if end is None:
            never_closed.add(opener)
            continue
        fences_left = len(fence_lines) - bisect_left(fence_lines, start)
        may_be_left_open = opener != _COMMENT and fences_left % 2 == 1
        if may_be_left_open and begins_entry and any(begins_entry(inner) for inner in lines[start:end]):
            continue
        inside.update(range(start, end + 1))
    return inside


def is_fence(line: str) -> bool:
    return _FENCE.match(line) is not None


def _opener(line: str) -> str | None:
    if line.startswith(_COMMENT) and "-->" not in line:
        return _COMMENT
    if fence := _FENCE.match(line):
        return fence[1]
    return None


def _closing_line(lines: list[str], start: int, opener: str) -> int | None:
    for number in range(start + 1, len(lines)):
        if _closes(opener, lines[number]):
            return number
    return None


def _closes(opener: str, line: str) -> bool:
    if opener == _COMMENT:
        return "-->" in line
    return line.strip().startswith(opener) and not line.strip().strip(opener[0])
