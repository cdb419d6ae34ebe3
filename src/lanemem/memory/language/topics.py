"""What a session is about, kept as checksums of its words, and whether a memory touches on that."""

from zlib import crc32

from lanemem.memory.language import words
from lanemem.memory.language.english import STOP_WORDS
from lanemem.memory.language.likeness import stem

_MOST_WORDS = 400
# In a topic with more words than this, one word in common is chance.
_SMALL_TOPIC = 40
_STEM_LETTERS = 6
_EVERYWHERE = frozenset(
    """add fix make use used uses new work please need needs file files code test tests src lib run update
    change py js ts md json git cd ls cat echo home tmp python npm""".split()
)


def widened(topic: list[int], text: str) -> list[int]:
    """The topic with a text's words added, and the oldest dropped."""
    added = _marks(text)
    return [*(mark for mark in topic if mark not in added), *added][-_MOST_WORDS:]


def is_about(text: str, topic: list[int]) -> bool:
    return len(_marks(text).keys() & topic) >= (1 if len(topic) <= _SMALL_TOPIC else 2)


def _marks(text: str) -> dict[int, None]:
    found = (word for word in words.split(text[:4000]) if word not in STOP_WORDS and word not in _EVERYWHERE)
    telling = (word for word in found if not word.isascii() or (len(word) > 2 and not word.isdigit()))
    return dict.fromkeys(crc32(stem(word)[:_STEM_LETTERS].encode(errors="replace")) for word in telling)
