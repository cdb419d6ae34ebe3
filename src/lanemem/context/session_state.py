"""What one caller has been told: how far it has had the news and, in a session, which entries."""

from __future__ import annotations

import os
import time

from lanemem import files
from lanemem.config import Settings
from lanemem.memory.language import topics
from lanemem.text import fingerprint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_KEEP_SECONDS = 30 * 86_400


class SessionState:
    """Holds fingerprints and numbers, never text. Entered, it keeps parallel callers from telling twice."""

    def __init__(self, settings: Settings, session: str | None) -> None:
        identity = settings.identity
        name = fingerprint(repr((identity.tags(), identity.shared, session)))
        self._folder = settings.home.join("sessions")
        self._path = f"{self._folder}/{name}.json"
        self._lock = files.Lock(f"{self._folder}/{name}.lock")
        self._is_session = session is not None
        self._home = settings.home.path
        self._saved: dict[str, Any] = {}
        self.state: dict[str, Any] = {}

    def __enter__(self) -> SessionState:
        try:
            if os.path.isdir(self._home):
                files.make_folder(self._folder)
                self._lock.acquire(timeout=0.2)  # After that, a repeat is better than a wait.
            self._saved = files.read_state(self._path)
        except OSError:  # In a home that cannot be written, the only loss is that things may repeat.
            pass
        self.state = dict(self._saved)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if failure is None and self.state != self._saved:
                files.write_state(self._path, self.state)
                if not self._saved:
                    self._forget_old_sessions()
        except OSError:
            pass
        finally:
            self._lock.release()

    def widen_topic(self, text: str, only_if_known: bool = False) -> bool:
        """Return whether the topic has new words."""
        known = self.state.get("topic", [])
        if self._is_session and (known or not only_if_known):
            self.state["topic"] = topics.widened(known, text)
        return not set(known).issuperset(self.state.get("topic", ()))

    def _forget_old_sessions(self) -> None:
        for entry in os.scandir(self._folder):
            if entry.stat().st_mtime < time.time() - _KEEP_SECONDS:
                files.remove(entry.path)
