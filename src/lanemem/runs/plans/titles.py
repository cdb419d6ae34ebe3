"""Whether the title of a section says that its tasks are done, or are not to be done.

"Cancelled tasks" and "Deferred to v2" do. "Cancelled orders" and "Deferred loading" name what is to be built.
"""

import re
from typing import NamedTuple

from lanemem.runs.plans import left_out, marks

_DONE_WORDS = (*marks.DONE_WORDS, "implemented", "resolved", "fixed")
_OTHER_LEFT_OUT_WORDS = (
    "closed, rejected, declined, discarded, shelved, parked, icebox, won't implement, "
    "will not do, will not fix, not doing, not needed, no longer needed"
).split(", ")
_WORD_BY_LETTERS = left_out.FLAG_BY_LETTERS | {
    left_out.letters(word): word for word in (*_DONE_WORDS, *_OTHER_LEFT_OUT_WORDS)
}
# "Complete tasks" and "Skip steps" may be orders, and "Deleted items" is a folder in many programs.
_DOUBTFUL_BEFORE_NOUN = ("complete", "skip", "deleted")
_VERBS = ("complete", "skip")

_TASK_NOUNS = frozenset(
    "task tasks item items goal goals feature features story stories todos idea ideas issue issues ticket "
    "tickets bugs steps requirements work things stuff list section phases milestones".split()
)
_FILLERS = frozenset("already recently previously explicitly currently all the our and or so far".split())
_TIMES = frozenset(
    "now today yesterday earlier last this previous week month quarter year sprint release version phase "
    "milestone iteration january february march april may june july august september october november "
    "december monday tuesday wednesday thursday friday".split()
)
_FUTURE = frozenset("a next later future launch mvp backlog".split())
_NUMBER = re.compile(r"[vq]?\d+|x")
# What follows one of these can only be a reason.
_BEFORE_REASON = ("until", "till", "because", "due", "indefinitely")
_BEFORE_TIME = ("in", "on", "since", "during", "as")
# After a word for done, these may give a deadline: "Done by Friday".
_BEFORE_DEADLINE = ("to", "for", "by", "before", "after", "from", "at")

_IN_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_BETWEEN_CLAUSES = re.compile(r"[:;–—|]| - ")
_LONGEST_TITLE = 200


class Verdict(NamedTuple):
    # Such as "completed" or "deferred".
    word: str
    # If not, the title may as well be the subject of the tasks under it.
    is_certain: bool = True

    @property
    def is_done(self) -> bool:
        return self.word in _DONE_WORDS


def read(title: str) -> Verdict | None:
    """None for a title that says nothing of the state of its tasks."""
    title = left_out.in_plain_letters(title[:_LONGEST_TITLE])
    bare = _IN_BRACKETS.sub(" ", title)
    for part in (bare, *_IN_BRACKETS.findall(title)):  # As in "Done (last week)" and "Search (deferred)".
        if verdict := _of_clause(part):
            return verdict
    for clause in _BETWEEN_CLAUSES.split(bare):  # As in "Deferred: search", but also "Orders: cancelled".
        if verdict := _of_clause(clause):
            return verdict._replace(is_certain=False)
    return None


def doubt(verdict: Verdict) -> str:
    """What to say of a title whose verdict is not certain."""
    return (
        f"may say that the tasks under it are not to be built. If so, call it just {verdict.word!r}. "
        "If it is their subject, begin it with a verb, such as 'Handle'."
    )


def _of_clause(clause: str) -> Verdict | None:
    words = left_out.words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clause))
    first, rest = _split_at_state(words)
    if not first:
        return None
    verdict = Verdict(_WORD_BY_LETTERS[first])
    while True:  # "Done or cancelled" has several.
        other, after = _split_at_state(rest)
        if not other:
            break
        rest = after
        if verdict.is_done:
            verdict = Verdict(_WORD_BY_LETTERS[other])
    if first in _DOUBTFUL_BEFORE_NOUN and rest and rest[0] in _TASK_NOUNS:
        verdict = verdict._replace(is_certain=False)
    rest = _without_padding(rest)
    if not rest:
        return verdict
    return _with_remark(verdict, rest, is_verb=first in _VERBS)


def _with_remark(verdict: Verdict, remark: list[str], is_verb: bool) -> Verdict | None:
    """Judge the words after the state. They say when or why, or they make it part of a subject."""
    link, *rest = remark
    if link in _BEFORE_REASON and not verdict.is_done:
        return verdict
    if link not in _BEFORE_TIME + _BEFORE_DEADLINE:
        return None
    is_time = not _without_padding([word for word in rest if word not in _FUTURE and word != "of"])
    if is_verb and (verdict.is_done or not is_time):  # "Complete in May", "Skip to content".
        return None
    if is_time and not (verdict.is_done and link in _BEFORE_DEADLINE):
        return verdict
    return verdict._replace(is_certain=False)


def _split_at_state(words: list[str]) -> tuple[str, list[str]]:
    """The letters of the state that the words begin with, if they do, and the words after it."""
    words = _without_padding(words)
    for length in range(1, left_out.LONGEST_PHRASE + 1):
        letters = "".join(words[:length])
        if letters in _WORD_BY_LETTERS:
            return letters, words[length:]
    return "", words


def _without_padding(words: list[str]) -> list[str]:
    """Drop the first words, as long as they name no subject."""
    for index, word in enumerate(words):
        if not (word in _TASK_NOUNS or word in _FILLERS or word in _TIMES or _NUMBER.fullmatch(word)):
            return words[index:]
    return []
