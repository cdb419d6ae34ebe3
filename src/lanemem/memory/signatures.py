"""An error's words without what differs from one occurrence to the next."""

import re

from lanemem.memory import words
from lanemem.memory.english import STOP_WORDS

# Paths, addresses and hashes, line and column numbers, and any other number that is not part of a code.
_VOLATILE = r"(?<!\S)\S{0,300}[/\\]\S*|\b0x[0-9a-fA-F]+|\b[0-9a-f-]{8,}\b|\b\w+\.\w{1,4}:\d+|\b\d+\w{0,2}\b"
_ERROR_SIGNS = (
    b"error|err!|exception|fail|fatal|panic|not found|no such|denied|refused|cannot|can't|could not"
    b"|unable to|undefined|timed out|segmentation fault|invalid"
).split(b"|")
_LINES_AT_EACH_END = 25


def essence(error: str) -> list[str]:
    found = dict.fromkeys(words.split(re.sub(_VOLATILE, " ", error)))
    return [word for word in found if word not in STOP_WORDS and word not in ("line", "file")]


def likeness(signature: str, asked: set[str]) -> float:
    """How much of a signature a query holds: 1 for all of it, and 0 for half or less."""
    expected = essence(signature)
    return max(2 * sum(word in asked for word in expected) / len(expected) - 1, 0) ** 2 if expected else 0


def error_lines(output: str) -> list[str]:
    """The lines of a command's output that read like an error, the first and last of them if many."""
    data = output.encode(errors="replace")
    found: dict[bytes, None] = {}
    lowered, end = data.lower(), 0
    for place in sorted(place for sign in _ERROR_SIGNS for place in _places(lowered, sign)):
        if place >= end:
            start, end = data.rfind(b"\n", max(place - 200, 0), place) + 1, data.find(b"\n", place)
            end = min(len(data) if end < 0 else end, place + 300)
            found[data[start or max(place - 200, 0) : end].strip()] = None
    lines = [line.decode(errors="ignore") for line in found]
    return (
        lines
        if len(lines) <= 2 * _LINES_AT_EACH_END
        else lines[:_LINES_AT_EACH_END] + lines[-_LINES_AT_EACH_END:]
    )


def _places(data: bytes, sign: bytes) -> set[int]:
    places: set[int] = set()
    first, last = -1, len(data)
    while len(places) < 200 and 0 <= (first := data.find(sign, first + 1)) < last:
        last = data.rfind(sign, 0, last)
        places |= {first, last}
    return places
