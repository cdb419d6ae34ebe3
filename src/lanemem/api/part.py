"""What the parts of a project have in common."""

from __future__ import annotations

import copy
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from lanemem.access.session import Session
from lanemem.config import Settings

if TYPE_CHECKING:
    from subprocess import Popen

    from lanemem.api.oversight import Glance

T = TypeVar("T")
Notice = Callable[[str], None]


class Opened:
    """One project as one identity has opened it. Threads may share it."""

    def __init__(self, settings: Settings, notice: Notice | None = None) -> None:
        self.settings = settings
        # Takes what is worth telling a person, and is no failure.
        self.notice = notice or _log
        # Of the runs that were started through this project or a view of it, which end with it.
        self.supervisors: list[Popen[bytes]] = []
        # Of the runs that have ended, by their ids. A page asks for all runs again every few seconds.
        self.glances: dict[str, Glance] = {}
        self._session: Session | None = None
        self._opening = threading.Lock()

    @property
    def session(self) -> Session:
        """Made on first use, so that what needs no memory works while Redis is set up wrongly."""
        with self._opening:
            if self._session is None:
                self._session = Session(self.settings)
            return self._session

    def view(self, notice: Notice, is_tolerant: bool) -> Opened:
        """The same session and runs, with notices that go elsewhere."""
        other = Opened(self.settings, notice)
        other.supervisors = self.supervisors
        other.glances = self.glances
        other._session = copy.copy(self.session)
        if is_tolerant:
            other._session.on_behind = notice
        return other

    def close(self) -> None:
        if self._session is not None:
            self._session.close()


class Part:
    """The operations on one subject, such as `project.inbox`."""

    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self._settings = opened.settings
        self._notice = opened.notice

    @property
    def _session(self) -> Session:
        return self._opened.session

    def _tell_if_behind(self, reason: str | None) -> None:
        if reason:
            self._notice(f"behind, so earlier writes may be missing: {reason}")


def as_list(given: str | Sequence[str] | None) -> list[str]:
    """One text needs no brackets, and is never taken for a list of letters."""
    if isinstance(given, str):
        return [given]
    return list(given or ())


def awaited(function: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """For blocking code. It has a thread of its own, since the caller's may be running an event loop."""
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal() as portal:
        return portal.call(function, *arguments)


def _log(text: str) -> None:
    import logging  # Too slow an import for each command.

    logging.getLogger("lanemem").warning("%s", text)
