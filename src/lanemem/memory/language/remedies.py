"""What a fix comes down to, by which two that were made in different files are known as one."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.memory.hits import SolvedError

_MOST_WORDS = 60
_BETWEEN_WORDS = dict.fromkeys(b"\"'`()[]{}<>,;:=.+-*/\\|&!#", " ")


def gist(solved: SolvedError) -> list[str]:
    """The commands that were run and the words that the diff brings in. With no diff, the files."""
    added: set[str] = set()
    removed: set[str] = set()
    for line in solved["diff"]:
        if line.startswith("+"):
            added.update(words_of(line))
        elif line.startswith("-"):
            removed.update(words_of(line))
    changes = (added - removed) or (removed - added)
    if solved["ran"] and not changes:
        return solved["ran"]
    return [*solved["ran"], *sorted(changes or solved["changed"])][:_MOST_WORDS]


def words_of(text: str) -> list[str]:
    return text.translate(_BETWEEN_WORDS).split()


def are_alike(first: list[str], second: list[str]) -> bool:
    """Whether most of the smaller of two gists is in the other."""
    return 3 * len(set(first) & set(second)) > 2 * min(len(first), len(second))
