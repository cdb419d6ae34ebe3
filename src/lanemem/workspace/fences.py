"""Which lines of Markdown are code or comments. Unlike in CommonMark, one that is never closed is neither."""

import re
from bisect import bisect_left
from collections.abc import Callable

_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)$")


def enclosed(lines: list[str], begins_entry: Callable[[str], object] | None = None) -> set[int]:
    """The numbers of the lines in closed fences and comments, with those that open and close them.

    With `begins_entry`, a fence that one entry left open is not closed by a fence of a later one.
    """
    inside: set[int] = set()
    hopeless: set[str] = set()
    fence_lines = [number for number, line in enumerate(lines) if is_fence(line)]
    for start, line in enumerate(lines):
        opener = _opener(line) if start not in inside else None
        if opener and opener not in hopeless:
            end = next((n for n in range(start + 1, len(lines)) if _closes(opener, lines[n])), None)
            is_odd = opener != "<!--" and (len(fence_lines) - bisect_left(fence_lines, start)) % 2
            if end is None:
                hopeless.add(opener)
            elif not (is_odd and begins_entry and any(map(begins_entry, lines[start:end]))):
                inside.update(range(start, end + 1))
    return inside


def is_fence(line: str) -> bool:
    return _FENCE.match(line) is not None


def _opener(line: str) -> str | None:
    if line.startswith("<!--") and "-->" not in line:
        return "<!--"
    fence = _FENCE.match(line)
    return fence[1] if fence else None


def _closes(opener: str, line: str) -> bool:
    if opener == "<!--":
        return "-->" in line
    return line.strip().startswith(opener) and not line.strip().strip(opener[0])
