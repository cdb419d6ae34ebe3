"""When a lane may work: how many at once, staggered starts, and waiting out a client's rate limit."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import psutil

from lanemem.config import Settings

_BYTES_FOR_A_LANE = 1.5e9
_MOST_LANES = 16
_LONGEST_BACKOFF = 900


def lanes_that_fit() -> int:
    """Agents mostly wait for their model, so a core serves two."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(2 * cores, int(psutil.virtual_memory().available // _BYTES_FOR_A_LANE), _MOST_LANES), 1)


class Slot:
    """One lane's place among those that work at once."""

    def __init__(self, slots: anyio.CapacityLimiter) -> None:
        self._slots = slots
        self._is_held = False

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        try:
            await self.take()
            yield
        finally:
            self.give_up()

    async def take(self) -> None:
        if not self._is_held:
            await self._slots.acquire_on_behalf_of(self)
            self._is_held = True

    def give_up(self) -> None:
        if self._is_held:
            self._is_held = False
            self._slots.release_on_behalf_of(self)


class Gate:
    """All the lanes of one client pass it before an attempt."""

    def __init__(self, settings: Settings, opens_at: float) -> None:
        self.opens_at = opens_at
        self._settings = settings
        self._closed_since: float | None = None
        self._backoff = 0.0
        self._next_start = 0.0

    @property
    def is_closed(self) -> bool:
        return time.time() < self.opens_at

    @property
    def is_hopeless(self) -> bool:
        """Whether it will have been closed for longer than the run should wait."""
        return bool(
            self.opens_at - (self._closed_since or time.time()) > self._settings["lanes.longest_wait"]
        )

    def close(self, reset: float | None) -> None:
        now = time.time()
        self._closed_since = self._closed_since or now
        if reset and reset > now:
            self.opens_at = max(self.opens_at, reset)
        elif not self.is_closed:  # Lanes that meet the same limit do not lengthen it.
            self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF) or max(
                self._settings["lanes.backoff"], 0.1
            )
            self.opens_at = now + self._backoff

    def note_success(self) -> None:
        if not self.is_closed:
            self._closed_since, self._backoff = None, 0

    def book_start(self) -> float:
        """When a lane may start, so that the client's lanes do not all start at once."""
        start = max(time.time(), self._next_start)
        self._next_start = start + self._settings["lanes.stagger"]
        return start
