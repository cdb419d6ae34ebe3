"""What a session is about, kept as checksums of its words, and whether a memory touches on that."""

from functools import lru_cache
from zlib import crc32

from lanemem.memory.language import everyday, languages, words
from lanemem.memory.language.likeness import stem

_MOST_WORDS = 400
_READ_CHARACTERS = 4000
_STEM_LETTERS = 6
# In a topic with more words than this, one word in common is chance.
_SMALL_TOPIC = 12
# Two are chance as well, once there are this many pairs of a topic's word and a memory's.
_MANY_PAIRS = 3000
# Commands and paths bring these into every topic.
_OF_THE_SHELL = frozenset("cat echo home tmp python npm".split())


def widened(topic: list[int], text: str) -> list[int]:
    """The topic with a text's words added, and the oldest dropped."""
    added = _marks(text)
    kept = [mark for mark in topic if mark not in added]
    return [*kept, *added][-_MOST_WORDS:]


def is_about(text: str, topic: list[int]) -> bool:
    least = 2 if len(topic) > _SMALL_TOPIC else 1
    # Most texts are ruled out before it is asked which of their words are telling.
    all_marks = set(map(_mark, set(words.split(text[:_READ_CHARACTERS]))))
    if len(all_marks.intersection(topic)) < least:
        return False
    marks = _marks(text)
    if len(topic) * len(marks) > _MANY_PAIRS:
        least = 3
    return len(marks.keys() & topic) >= least


def _marks(text: str) -> dict[int, None]:
    dropped = languages.function_words(languages.of(text))
    marks: dict[int, None] = {}
    for word in words.split(text[:_READ_CHARACTERS]):
        if word not in dropped and _is_telling(word):
            marks[_mark(word)] = None
    return marks


@lru_cache(maxsize=4096)
def _mark(word: str) -> int:
    return crc32(stem(word)[:_STEM_LETTERS].encode(errors="replace"))


def _is_telling(word: str) -> bool:
    if not word.isascii():
        return not languages.is_filler_pair(word)
    if len(word) <= 2 or word.isdigit() or word in _OF_THE_SHELL:
        return False
    return everyday.most_weight(word) == 1
