"""A home's queues joined to its stores, or to the home that keeps them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater, Unavailable, UsageError
from lanemem.home import Home
from lanemem.queue.drain import Drain, Sink, Tally, holding_lock
from lanemem.queue.jsonl import GRACE_SECONDS
from lanemem.queue.unconfirmed import Unconfirmed

if TYPE_CHECKING:
    from lanemem.access.redis_link import RedisLink

# How long an operator's command waits for a lock.
PATIENCE_SECONDS = 30.0


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.home

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def redis(self) -> RedisLink | None:
        if not self.settings.uses_redis:
            return None
        from lanemem.access.redis_link import RedisLink

        return RedisLink(self.settings)

    @cached_property
    def drain(self) -> Drain:
        if self.redis is None:
            return Drain(self.home, self._open_sink)
        return Drain(self.home, self._open_sink, self.redis.stream, self.redis.forwarder.erase_confirmed)

    def close(self) -> None:
        if link := self.__dict__.get("redis"):  # Only if it was ever used.
            link.namespace.close()

    def require_redis(self) -> RedisLink:
        if self.redis is None:
            raise UsageError("Redis is not set. Set LANEMEM_REDIS_URL and LANEMEM_REDIS_NAMESPACE.")
        return self.redis

    def require_stores(self, *, claim: bool = False) -> None:
        """Refuse unless this home keeps its own stores."""
        if self.redis:
            owner_status = self.redis.ownership.look(claim=claim)
            if owner_status.is_owner:
                return
            # Stores from before Redis was set may be used until some home owns the namespace.
            if owner_status.owner or claim or not self.home.agents():
                raise self.redis.refusal(owner_status)
            return
        # One shell that lacks the settings must not start a second set of stores.
        known = files.read_state(self.home.owner_status)
        if known and not known.get("is_owner"):
            raise LanememError(
                f"this home's stores are kept by {known.get('owner')}, but Redis is not set here. Set "
                f"LANEMEM_REDIS_URL and LANEMEM_REDIS_NAMESPACE, "
                f"or delete {self.home.owner_status} to go it alone."
            )

    def drain_all(self) -> Tally:
        """Apply all that is queued now. The tally says what had to be left waiting."""
        self.home.make()
        self.require_stores(claim=True)
        tally = self.drain.run(PATIENCE_SECONDS)
        if not tally.finished:
            raise _lock_is_stuck(self.home)
        deadline = time.monotonic() + PATIENCE_SECONDS / 2
        while _has_locked_store(tally) and time.monotonic() < deadline:
            time.sleep(0.2)
            self.drain.step(tally)
        self._remove_secrets()
        return tally

    def flush(self) -> int:
        forwarded = self.require_redis().forwarder.flush(PATIENCE_SECONDS)
        self._remove_secrets()
        return forwarded

    def resend(self) -> None:
        """Erase what the owner has confirmed, and send again what Redis has lost, if that can be done now."""
        with suppress(LanememError, OSError):
            if not Unconfirmed(self.home).is_empty() and self.redis:
                self.redis.forwarder.flush(0, only_kept=True)

    def pass_on(self) -> None:
        """Take what is queued as far as this home can: into its stores, or to Redis."""
        if self.redis and not self.redis.ownership.look().is_owner:
            self.flush()
        else:
            self.drain_all()

    def rebuild_index(self) -> dict[str, LanememError]:
        from lanemem.memory.index import indexing

        with self.locked():
            return indexing.rebuild(self.home)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.home.make()
        with holding_lock(self.home, PATIENCE_SECONDS) as is_held:
            if not is_held:
                raise _lock_is_stuck(self.home)
            yield

    def _remove_secrets(self) -> None:
        """Stay until a segment with another writer's secret can be deleted, rather than leave it behind."""
        if self.drain.file.holds_secrets():
            time.sleep(GRACE_SECONDS + 0.02)
            with self.locked():
                self.drain.file.tidy()

    def _open_sink(self) -> AbstractContextManager[Sink]:
        from lanemem.memory.sink import open_stores  # A read that finds nothing queued does without it.

        return open_stores(self.home)


def _has_locked_store(tally: Tally) -> bool:
    return any(isinstance(problem, Unavailable) for problem in tally.problems.values())


def _lock_is_stuck(home: Home) -> TryLater:
    return TryLater(
        f"process {files.Lock(home.drain_lock).holder()} keeps holding {home.drain_lock}. "
        "If it is suspended, resume or end it. The writes stay queued."
    )
