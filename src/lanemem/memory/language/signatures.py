"""An error's words without what differs from one occurrence to the next."""

import re

from lanemem.memory.language import words
from lanemem.memory.language.english import STOP_WORDS

# Paths, addresses and hashes, line and column numbers, and any other number that is not part of a code.
_VOLATILE = r"(?<!\S)\S{0,300}[/\\]\S*|\b0x[0-9a-fA-F]+|\b[0-9a-f-]{8,}\b|\b\w+\.\w{1,4}:\d+|\b\d+\w{0,2}\b"


def essence(error: str) -> list[str]:
    found = dict.fromkeys(words.split(re.sub(_VOLATILE, " ", error)))
    return [word for word in found if word not in STOP_WORDS and word not in ("line", "file")]


def likeness(signature: str, asked: set[str]) -> float:
    """How much of a signature a query holds: 1 for all of it, and 0 for half or less."""
    expected = essence(signature)
    return max(2 * sum(word in asked for word in expected) / len(expected) - 1, 0) ** 2 if expected else 0
