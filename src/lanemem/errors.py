"""The errors that lanemem raises on purpose. Each message names the cause and the way out."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class LanememError(Exception):
    """Something failed or was refused."""

    exit_code = 1


class UsageError(LanememError, ValueError):
    """An argument or a field is wrong."""

    exit_code = 2


class NotFound(LanememError, LookupError):
    """No such memory, message, lane or run, or none that the caller may see."""


class TryLater(LanememError):
    """A passing fault, such as a full disk. Nothing was acknowledged."""


class Unavailable(TryLater):
    """One database is locked by another program, or cannot be opened."""


class RedisDown(TryLater):
    """Redis cannot be reached, or refuses us."""


class Busy(LanememError):
    """Another process holds the run."""


class Damaged(LanememError):
    """A database file cannot be used as it is."""


class NewerVersion(LanememError):
    """A file was written by a later lanemem, and is left untouched."""


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    matches = get_close_matches(word.lower()[:100], list(known), n=1, cutoff=cutoff)
    if not matches:
        return None
    return matches[0]


def unknown(what: str, word: object, known: Iterable[str]) -> str:
    """Word the complaint about a misspelt name, with a suggestion where one is near."""
    choices = list(known)
    complaint = f"unknown {what} {str(word)[:80]!r}."
    if near := closest(str(word), choices):
        complaint += f" Did you mean {near!r}?"
    return f"{complaint} Known: {', '.join(choices)}."


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    cause = error.strerror or error
    if error.filename:
        return f"{error.filename}: {cause}"
    return str(cause)


def refuse_newer(found: int, known: int, path: str) -> None:
    if found > known:
        raise NewerVersion(
            f"{path} was written by a newer lanemem (format {found}; this one knows {known}). "
            "It was left untouched. Upgrade lanemem."
        )
