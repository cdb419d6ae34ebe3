"""How people say that a task is not to be done: cancelled, deferred and the like."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

# These say that a task was put away, which happens to finished ones too.
PUT_AWAY = ("archived", "closed")

_FLAGS = (
    "cancelled, canceled, deferred, postponed, skip, skipped, won't do, won't fix, dropped, obsolete, "
    "archived, abandoned, descoped, out of scope, on hold, superseded, withdrawn, not planned, deleted"
).split(", ")
# As the name of a field, each of these often means something else.
_STATUSES = (
    "cancel, defer, closed, rejected, declined, discarded, removed, deprecated, duplicate, disabled, "
    "ignored, shelved, parked, icebox, someday, later, won't implement, will not do, will not fix, "
    "not doing, not needed, no longer needed, not applicable"
).split(", ")
_STATUS_KEYS = ("status", "state")
# Trackers put a word here, but people and agents put a sentence, such as "Dropped the stale index".
_RESOLUTION_KEYS = ("resolution", "statereason")
# Text under such a name lists the parts of a task that are not wanted, and the task itself still is.
_NAMES_OF_PARTS = ("out of scope", "descoped", "not planned", "deleted")
_AFFIRMATION = re.compile(r"true$|yes$|y$|1$|\d{8}")
_DENIALS = ("", "no", "none", "false", "null", "na", "0", "never")
LONGEST_PHRASE = 4


def in_plain_letters(text: str) -> str:
    """An input method for Japanese or Chinese types English in full-width letters."""
    return unicodedata.normalize("NFKC", text)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", in_plain_letters(text[:100]).lower())


@lru_cache(maxsize=256)  # The same few keys come with every feature.
def letters(text: str) -> str:
    """One spelling for `Won't do`, `wont_do` and `wontDo`."""
    return "".join(words(text))


FLAG_BY_LETTERS = {letters(phrase): phrase for phrase in _FLAGS} | {"skip": "skipped"}
_STATUS_BY_LETTERS = {letters(phrase): phrase for phrase in _STATUSES} | FLAG_BY_LETTERS


def in_status(value: object) -> str | None:
    """The word that a status begins with. A reason may follow it, as in `Deferred until May`."""
    if isinstance(value, dict):
        value = value.get("name")
    if not isinstance(value, str):
        return None
    said = words(value)
    for length in range(1, LONGEST_PHRASE + 1):
        if phrase := FLAG_BY_LETTERS.get("".join(said[:length])):
            return phrase
    return _in_first_clause(value)


def _in_first_clause(text: str) -> str | None:
    clause = re.split(r"[(:,;–—]| - ", in_plain_letters(text[:100]), maxsplit=1)[0]
    return _STATUS_BY_LETTERS.get(letters(clause))


def in_flag(key: str, value: object) -> str | None:
    """The name of a flag that is set, such as `isCancelled` or `archived_at`."""
    phrase = FLAG_BY_LETTERS.get(letters(key).removeprefix("is").removesuffix("at"))
    if phrase is None:
        return None
    if value == 1:
        return phrase
    if not isinstance(value, str) or letters(value) in _DENIALS:
        return None
    if phrase in _NAMES_OF_PARTS and not _AFFIRMATION.match(letters(value)):
        return None
    return phrase  # It holds a yes, a date or a reason.


def _in_field(key: str, value: object) -> str | None:
    if letters(key) in _STATUS_KEYS:
        return in_status(value)
    if letters(key) in _RESOLUTION_KEYS and isinstance(value, str):
        return _in_first_clause(value)
    return in_flag(key, value)


def in_group(group: Mapping[str, object]) -> str | None:
    """As for a task, but a number in a group counts its tasks, as in `"skipped": 1`."""
    return in_item({key: value for key, value in group.items() if type(value) is not int})


def in_item(item: Mapping[str, object]) -> str | None:
    """The word that any field of a task gives. `closed` yields to one that says why."""
    found = None
    for key, value in item.items():
        phrase = _in_field(key, value)
        if phrase and phrase not in PUT_AWAY:
            return phrase
        if found is None:
            found = phrase
    return found
