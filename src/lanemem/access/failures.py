"""One agent's latest failures, and what it has done since. Hooks, the supervisor and `add` share them.

They are kept by identity, because `add` does not know the session of a client. Their text is masked, and
holds nothing of a file that git ignores.
"""

from __future__ import annotations

import os
import time

from lanemem import files, times
from lanemem.config import Settings
from lanemem.text import fingerprint

# Spelled out rather than imported: a hook that has nothing to read does without `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self, TypedDict

    from lanemem.memory.hits import SolvedError
    from lanemem.queue.envelope import JsonObject

    class Trial(TypedDict):
        """Of a fix that was shown at a failure."""

        gist: list[str]
        # What has been stored of it, and whether the error stayed although something had been done.
        result: str
        was_in_vain: bool

    class Failure(TypedDict):
        id: str
        session: str
        # None if it is of the agent's lane, wherever that is checked.
        checkout: str | None
        # Fingerprints: of the commands that must pass, and of all that ran with them, as they were typed.
        commands: list[str]
        typed: list[str]
        key_lines: list[str]
        # In Unix seconds: when it came first and last, when it gave way, and when its command passed.
        began: float
        recurred: float
        gone: float | None
        passed: float | None
        # Of a lane's check: its command, and the commit on which it last failed so.
        check: str | None
        commit: str | None
        trials: dict[str, Trial]
        # What was done about it, once its command has passed, and the ref of the fix made of that.
        solved: SolvedError | None
        learned: str | None
        # The queue line of the agent's own note on it.
        note: JsonObject | None

    class Action(TypedDict):
        """A command that was run, or else a change to a file."""

        session: str
        at: float
        command: str | None
        # Fingerprints of the command as it was typed, or of the file's content before and after.
        before: str
        after: str
        path: str | None
        is_new: bool
        # Lines that begin with + or -.
        diff: list[str]
        # The names that the added lines define.
        defines: list[str]


SECONDS_KEPT = 6 * 3600
_SECONDS_FILES_ARE_KEPT = 30 * 86_400
_MOST_FAILURES = 20
_MOST_ACTIONS = 200
_SECONDS_FOR_LOCK = 0.5


class Failures:
    """Enter it to read and change them."""

    def __init__(self, settings: Settings) -> None:
        self.all: list[Failure] = []
        self.actions: list[Action] = []
        self._home = settings.home
        self._name = f"{self._home.failures}/{fingerprint(repr(settings.identity.tags()))}"
        self._lock = files.Lock(f"{self._name}.lock")

    def exist(self) -> bool:
        """Most calls of a tool need ask no more."""
        return os.path.exists(f"{self._name}.json")

    def __enter__(self) -> Self:
        self._home.make()
        files.make_folder(self._home.failures)
        self._lock.acquire(timeout=_SECONDS_FOR_LOCK)  # After that, a lost step is better than a wait.
        saved = files.read_state(f"{self._name}.json")
        self.actions = saved.get("actions", [])
        self.all = saved.get("failures", [])
        if not saved:  # Each lane of each run has a file of its own.
            files.remove_untouched(self._home.failures, _SECONDS_FILES_ARE_KEPT)
        since = time.time() - SECONDS_KEPT
        # A lane may be resumed days after its check failed.
        self.all = [failure for failure in self.all if failure["commit"] or last_seen(failure) > since]
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if error is None:
                self._save()
        finally:
            self._lock.release()

    def unsolved(self, session: str) -> list[Failure]:
        return [failure for failure in self.all if failure["session"] == session and not failure["passed"]]

    def add(self, session: str, checkout: str | None, commands: list[str], key_lines: list[str]) -> Failure:
        now = time.time()
        failure: Failure = {
            "id": times.new_id(),
            "session": session,
            "checkout": checkout,
            "commands": commands,
            "typed": [],
            "key_lines": key_lines,
            "began": now,
            "recurred": now,
            "gone": None,
            "passed": None,
            "check": None,
            "commit": None,
            "trials": {},
            "solved": None,
            "learned": None,
            "note": None,
        }
        self.all.append(failure)
        return failure

    def _save(self) -> None:
        kept = sorted(self.all, key=last_seen)[-_MOST_FAILURES:]
        if not kept:
            files.remove(f"{self._name}.json")
            return
        since = min([failure["began"] for failure in kept if not failure["passed"]], default=time.time())
        actions = [action for action in self.actions if action["at"] >= since][-_MOST_ACTIONS:]
        files.write_state(f"{self._name}.json", {"failures": kept, "actions": actions})


def last_seen(failure: Failure) -> float:
    return failure["passed"] or failure["recurred"]


def ref_of_note(failure: Failure) -> str | None:
    note = failure["note"]
    return f"{note['agent']}#{note['id']}" if note else None


def nothing_done(key_lines: list[str]) -> SolvedError:
    return {"key_lines": key_lines, "passed": [], "changed": [], "ran": [], "diff": []}


def changed_in_repository(solved: SolvedError) -> list[str]:
    return [path for path in solved["changed"] if not path.startswith(("/", "~"))]
