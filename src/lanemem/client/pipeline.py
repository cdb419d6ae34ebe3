"""A home's queue joined to its stores: draining it, and rebuilding the index."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater, Unavailable
from lanemem.home import Home
from lanemem.queue.drain import Drain, Sink, Tally
from lanemem.queue.jsonl import GRACE_SECONDS

# How long an operator's command waits for a lock.
PATIENCE_SECONDS = 30.0


def make_drain(settings: Settings) -> Drain:
    def open_sink() -> AbstractContextManager[Sink]:
        from lanemem.memory.sink import open_stores  # A read that finds nothing queued does without it.

        return open_stores(settings.home)

    return Drain(settings.home, open_sink)


def drain_all(settings: Settings) -> Tally:
    """Apply all that is queued now. The tally's problems name the stores whose writes still wait."""
    settings.home.make()
    drain = make_drain(settings)
    tally = drain.run(PATIENCE_SECONDS)
    if not tally.finished:
        raise _lock_is_stuck(settings.home)
    deadline = time.monotonic() + PATIENCE_SECONDS / 2
    while any(isinstance(p, Unavailable) for p in tally.problems.values()) and time.monotonic() < deadline:
        time.sleep(0.2)
        drain.step(tally)
    if drain.file.holds_secrets():
        time.sleep(GRACE_SECONDS + 0.02)
        drain.step(tally)
    return tally


@contextmanager
def holding_drain_lock(home: Home, timeout: float = PATIENCE_SECONDS) -> Iterator[None]:
    home.make()
    lock = files.Lock(home.drain_lock)
    if not lock.acquire(timeout):
        raise _lock_is_stuck(home)
    try:
        yield
    finally:
        lock.release()


def rebuild_index(home: Home) -> dict[str, LanememError]:
    from lanemem.memory import indexing

    with holding_drain_lock(home):
        return indexing.rebuild(home)


def _lock_is_stuck(home: Home) -> TryLater:
    return TryLater(
        f"another process keeps holding {home.drain_lock}. If a worker is suspended, resume or end it. "
        "The writes stay queued."
    )
