"""Lengthening the waits that lanemem keeps short for a person's sake.

A hook gives git 0.3 s, a lock 0.2 s and itself 3 s, and then answers with less. On a busy machine, that would
decide what a test sees. A test of such a limit starts its command `cold`, which leaves them all as they are.
"""

from lanemem import code_marks
from lanemem.access import failures
from lanemem.context import session_state
from lanemem.hooks import entry

SECONDS = 10


def lengthen_waits():
    entry._DEADLINE_SECONDS = 6 * SECONDS
    for waits in (entry._SHORT_WAITS, entry._WAITS_IN_A_LANE):
        waits.update({"recall.wait": SECONDS, "redis.timeout": SECONDS})
    session_state._SECONDS_FOR_LOCK = failures._SECONDS_FOR_LOCK = SECONDS
    ask_git = code_marks.ask_git
    code_marks.ask_git = lambda root, *arguments, seconds=None: ask_git(root, *arguments, seconds=SECONDS)


if __name__ == "__main__":
    lengthen_waits()
