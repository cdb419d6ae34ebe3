"""Whose turn it is to run a check or a set-up. They run side by side, but may need one port or database."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from lanemem import limits
from lanemem.system.processes import Finished

_BYTES_SEARCHED = 256 * limits.KIB
_COLLISION = re.compile(
    r"(?i)EADDRINUSE|EBUSY|SQLITE_BUSY|address (?:is )?(?:already )?in use|already (?:in use|allocated)"
    r"|port \S+ (?:is|was) in use|is locked|(?:resource|file) (?:is )?(?:busy|locked|temporarily unavailable)"
    r"|(?:not|cannot|can't|unable to|failed to|waiting (?:for|to)) "
    r"(?:get|acquire|obtain|take)?[\w ]{0,20}\block\b"
    r"|lock (?:wait )?time(?:d )?out|locked by|\.lock': File exists|being (?:accessed|used) by"
)


@dataclass(eq=False)
class _Turn:
    had_company: bool = False
    ended: anyio.Event = field(default_factory=anyio.Event)


class Turns:
    def __init__(self, one_at_a_time: bool) -> None:
        self._one_at_a_time = one_at_a_time
        self._entrance = anyio.Lock()
        self._running: set[_Turn] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    async def run(self, command: Callable[[], Awaitable[Finished]], log: Path, is_final: bool) -> Finished:
        """Run it again alone if it tells of a collision, or if a failure beside another would be final."""
        async with self._turn(self._one_at_a_time) as turn:
            finished = await command()
        if finished.code == 0 or not ((is_final and turn.had_company) or _tells_of_collision(log)):
            return finished
        async with self._turn(is_alone=True):
            return await command()

    @asynccontextmanager
    async def _turn(self, is_alone: bool) -> AsyncIterator[_Turn]:
        if is_alone:
            async with self._entrance:
                while self._running:
                    await next(iter(self._running)).ended.wait()
                yield _Turn()
            return
        async with self._entrance:
            turn = _Turn(had_company=bool(self._running))
            for other in self._running:
                other.had_company = True
            self._running.add(turn)
        try:
            yield turn
        finally:
            self._running.remove(turn)
            turn.ended.set()


def _tells_of_collision(log: Path) -> bool:
    """A server that cannot start says so first, and the failures that follow may fill pages."""
    with open(log, "rb") as file:
        start = file.read(_BYTES_SEARCHED)
        file.seek(max(file.seek(0, os.SEEK_END) - _BYTES_SEARCHED, len(start)))
        return bool(_COLLISION.search((start + file.read()).decode(errors="replace")))
