"""What one caller has been told: how far it has had the news and, in a session, which entries."""

from __future__ import annotations

import os
import time

from lanemem import files
from lanemem.config import Settings
from lanemem.memory.language import topics
from lanemem.text import fingerprint

# Spelled out rather than imported: a hook that has nothing to read does without `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

_KEEP_SECONDS = 30 * 86_400
_SECONDS_FOR_LOCK = 0.2
_MOST_SEEN = 5000
_SECONDS_BETWEEN_CAPTURES = 30
# The second may wait for the first, which gives up after three seconds.
_SECONDS_BETWEEN_HOOKS = 5


class _StateFile:
    """Holds fingerprints and numbers, never text. Entered, it keeps parallel callers from acting twice."""

    def __init__(self, settings: Settings, session: str | None) -> None:
        identity = settings.identity
        name = fingerprint(repr((identity.tags(), identity.shared, session)))
        self._home = settings.home.path
        self._folder = settings.home.sessions
        self.path = f"{self._folder}/{name}.json"
        self._lock = files.Lock(f"{self._folder}/{name}.lock")
        self._saved: dict[str, Any] = {}
        self._load({})

    def _load(self, saved: dict[str, Any]) -> None:
        raise NotImplementedError

    def _dump(self) -> dict[str, Any]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        try:
            if os.path.isdir(self._home):
                files.make_folder(self._folder)
                self._lock.acquire(timeout=_SECONDS_FOR_LOCK)  # After that, a repeat is better than a wait.
            self._saved = files.read_state(self.path)
        except OSError:  # In a home that cannot be written, the only loss is that things may repeat.
            pass
        self._load(self._saved)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if failure is None:
                self._save()
        except OSError:
            pass
        finally:
            self._lock.release()

    def _save(self) -> None:
        state = self._dump()
        if state == self._saved:
            return
        if not self._saved:
            files.make_folder(self._folder)  # The home may not exist yet.
        files.write_state_in_place(self.path, state)
        if not self._saved:
            files.remove_untouched(self._folder, _KEEP_SECONDS)


class SessionState(_StateFile):
    """Of the session that the settings name. With none, only the place in the news is kept."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, settings["session"])
        self._is_session = settings["session"] is not None

    def _load(self, saved: dict[str, Any]) -> None:
        # Checksums of the words that the session is about.
        self.topic: list[int] = saved.get("topic", [])
        # The keys of the entries that were shown.
        self.seen: list[str] = saved.get("seen", [])
        # Fingerprints of the paths whose memories it was given.
        self.files: list[str] = saved.get("files", [])
        # When it was first given a block, in Unix seconds.
        self.began: float | None = saved.get("began")
        # How far it has had the news of each store. None before its first block.
        self.cursors: dict[str, int] | None = saved.get("cursors")
        # Whether news was held back that a wider topic may make relevant.
        self.has_untold: bool = saved.get("has_untold", False)
        # The stamp of the home's writes when everything had been told.
        self.looked_at: str | None = saved.get("looked_at")
        # The fingerprint of the reply that was blocked last.
        self.blocked: str | None = saved.get("blocked")
        # Whether a hook has reported one of the session's tools.
        self.has_hooks: bool = saved.get("has_hooks", False)

    def _dump(self) -> dict[str, Any]:
        state = {
            "topic": self.topic,
            "seen": self.seen,
            "files": self.files,
            "began": self.began,
            "cursors": self.cursors,
            "has_untold": self.has_untold,
            "looked_at": self.looked_at,
            "blocked": self.blocked,
            "has_hooks": self.has_hooks,
        }
        return {key: value for key, value in state.items() if value not in (None, False, [])}

    def start_afresh(self) -> None:
        """For an agent that has lost what it was told. It still works on the same things."""
        self._load({"topic": self.topic, "has_hooks": self.has_hooks})

    def widen_topic(self, text: str) -> bool:
        """Return whether the topic has new words."""
        known = self.topic
        if self._is_session:
            self.topic = topics.widened(known, text)
        return not set(known).issuperset(self.topic)

    def new_files(self, paths: list[str]) -> list[str]:
        return [path for path in paths if fingerprint(path) not in self.files]

    def note_files(self, paths: list[str]) -> None:
        if self._is_session:
            self.files = [*self.files, *map(fingerprint, self.new_files(paths))][-_MOST_SEEN:]

    def note_seen(self, keys: list[str]) -> None:
        if self._is_session:
            self.seen = [*self.seen, *keys][-_MOST_SEEN:]


class _Recent(_StateFile):
    """What happened in the last seconds."""

    def __init__(self, settings: Settings, name: str, seconds: float) -> None:
        self._seconds = seconds
        super().__init__(settings, name)

    def _load(self, saved: dict[str, Any]) -> None:
        now = time.time()
        self._times = {key: at for key, at in saved.items() if abs(now - at) < self._seconds}

    def _dump(self) -> dict[str, Any]:
        return self._times

    def add(self, subject: str) -> bool:
        """Return whether it is new."""
        key = fingerprint(subject)
        if key in self._times:
            return False
        self._times[key] = time.time()
        return True


class RecentCaptures(_Recent):
    """What was captured a moment ago, and is not worth another capture yet."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "captures", _SECONDS_BETWEEN_CAPTURES)


class RecentHooks(_Recent):
    """What hooks were given a moment ago, in clients that may run two of them for one event."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "hooks", _SECONDS_BETWEEN_HOOKS)
