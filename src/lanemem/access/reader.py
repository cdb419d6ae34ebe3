"""Reading a home: catch up with the queue, then ask the index or a store."""

from __future__ import annotations

import os
import sqlite3
from _thread import allocate_lock  # What `threading.Lock` is, without the cost of that import.
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from lanemem import sqlite, times
from lanemem.access import following
from lanemem.access.pipeline import Pipeline
from lanemem.errors import Damaged, NewerVersion, RedisDown, TryLater
from lanemem.identity import Identity
from lanemem.memory.index import index
from lanemem.memory.reading import reads
from lanemem.memory.reading.reads import Answer as Answer
from lanemem.memory.reading.reads import Request
from lanemem.queue.append import append_lazily
from lanemem.queue.drain import Tally
from lanemem.queue.envelope import Envelope
from lanemem.sqlite import Steps, T

if TYPE_CHECKING:
    from lanemem.access.semantics import Semantics

_TRIES_AT_OWNER = 5


def inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def reading(path: str) -> Iterator[int | None]:
    """Translate the driver's errors, and distrust any outcome if the file was replaced meanwhile."""
    opened = inode(path)
    try:
        with sqlite.errors_of(path):
            yield opened
    finally:
        if opened is None or inode(path) != opened:
            raise index.Unfinished


def _why_behind(tally: Tally, some_wait: bool) -> str | None:
    for problem in tally.problems.values():
        if isinstance(problem, NewerVersion):
            raise problem
    if not tally.finished:
        return "the queue could not be drained in time. Try again, or run `lanemem drain`."
    reasons = " ".join(map(str, filter(None, [tally.outage, *tally.problems.values()])))
    return reasons or ("some writes wait; see `lanemem status`." if some_wait else None)


class Reader:
    """Safe to share between threads."""

    def __init__(self, pipeline: Pipeline, follows_repository: bool = True) -> None:
        self._follows_repository = follows_repository
        self._pipeline = pipeline
        self._home = pipeline.home
        self._draining = allocate_lock()
        self._reading = allocate_lock()
        self._index: sqlite3.Connection | None = None
        self._index_inode: int | None = None
        self._semantics: Semantics | None = None
        if pipeline.settings["recall.semantic"]:
            from lanemem.access import semantics

            self._semantics = semantics.Semantics(pipeline.settings)

    def ask(self, request: Request[T], viewer: Identity) -> Answer[T]:
        return self.ask_owner(request, viewer) or self.ask_here(request, viewer)

    def ask_owner(self, request: Request[T], viewer: Identity) -> Answer[T] | None:
        """Ask the home that keeps the stores, unless that is this one."""
        link = self._pipeline.redis
        if link is None:
            return None
        standing = link.ownership.look()
        if standing.is_owner or standing.owner is None:
            return None
        if standing.outage:
            raise RedisDown(f"{standing.outage} Without it, the stores at {standing.owner} cannot be read.")
        from lanemem.access import old_owner, remote

        ask = partial(remote.ask, link.namespace, standing.owner, viewer=viewer)
        forwarder = link.forwarder
        last_write = None
        for _ in range(_TRIES_AT_OWNER):
            with self._draining:
                forwarder.flush(self._pipeline.settings["recall.wait"])
            if last_write is None:
                last_write = forwarder.kept.last_mark()
            answer = old_owner.ask_any_release(ask, request, viewer)
            # The owner drains before it answers, so a write that it has not confirmed was lost on the way.
            if answer.behind or request.is_follow_up or not forwarder.is_unconfirmed(last_write):
                return answer
        return answer._replace(behind="the owner has not confirmed this home's latest writes. Try again.")

    def ask_here(self, request: Request[T], viewer: Identity) -> Answer[T]:
        path = reads.file_for(request, self._home, viewer)
        request = self.prepare(request)
        failures = 0
        while True:
            behind = (
                None if request.is_follow_up and not failures else self.catch_up(reads.sees_captures(request))
            )
            try:
                if self.is_empty(path, behind):
                    return Answer(reads.without_file(request), behind)
                return self._finish(request, self._run(path, reads.steps(request, viewer, path)), behind)
            except Damaged as error:
                failures += 1
                self.recover(error, path, failures)

    def prepare(self, request: Request[T]) -> Request[T]:
        if request.name not in ("recall", "related") or self._semantics is None:
            return request
        meaning = self._semantics.meaning_of(request.arguments["query"])
        return request._replace(arguments=request.arguments | {"meaning": meaning})

    def _finish(self, request: Request[T], value: Any, behind: str | None) -> Answer[T]:
        if request.is_use and "capture" not in value and "lesson" not in value:
            use = Envelope(
                {"op": "use", "agent": value["agent"], "target": value["id"]}, times.new_id(), times.now()
            )
            with suppress(OSError):  # Losing it would hardly matter.
                append_lazily(self._home, use.encode())
        return Answer(value, behind)

    def is_empty(self, path: str, behind: str | None) -> bool:
        if inode(path) is not None:
            return False
        if path == self._home.index and not behind and self._home.agents():
            raise index.Unfinished
        return True

    def recover(self, error: Damaged, path: str, failures: int) -> None:
        """Make way for another try after a read has failed, if the fault is one that can be mended."""
        if failures > 3 or path != self._home.index:
            raise error
        if not isinstance(error, index.Unfinished):
            self._pipeline.rebuild_index()

    def catch_up(self, with_captures: bool = False) -> str | None:
        """Wait until earlier writes can be read. Return the reason if they cannot."""
        link = self._pipeline.redis
        standing = link.ownership.look() if link else None
        if standing is None or not standing.is_owner:
            self._pipeline.require_stores()
            if link and standing:  # Stores from before Redis was set, with nobody yet to drain it.
                return str(link.refusal(standing))
        unread = None
        if self._follows_repository:
            unread = following.catch_up(self._pipeline.settings)
        behind = self._drain_here(with_captures) if inode(self._home.path) else None
        if link is None and os.path.exists(self._home.in_flight):
            return f"Redis is not set here, and may hold writes. Set it, or delete {self._home.in_flight}."
        if standing and standing.outage:
            return behind or str(standing.outage)
        return behind or unread

    def _drain_here(self, with_captures: bool) -> str | None:
        drain = self._pipeline.drain
        with self._draining:
            try:
                is_idle = drain.is_idle() or (drain.tidy() and drain.is_idle())
                lacks_captures = with_captures and os.path.exists(self._home.lazy_queue)
                if is_idle and not lacks_captures and self._indexed_stamps() == index.stamps(self._home):
                    return None
                self._home.make()
                tally = drain.run(self._pipeline.settings["recall.wait"], readable=self._has_index)
            except TryLater as error:
                return str(error)
        return _why_behind(tally, bool(drain.waiting.agents()))

    def close(self) -> None:
        with self._reading:
            self._close_index()

    def _has_index(self) -> bool:
        return self._indexed_stamps() is not None

    def _indexed_stamps(self) -> dict[str, str] | None:
        if inode(self._home.index) is None:
            return None
        try:
            return self._run(self._home.index, index.indexed_stamps(self._home.index))
        except (Damaged, TryLater):
            return None

    def _run(self, path: str, steps: Steps[T]) -> T:
        if path != self._home.index:
            with reading(path), closing(sqlite.open_reader(path)) as connection:
                return sqlite.run(connection, steps)
        with self._reading, reading(path) as opened:
            if self._index is None or self._index_inode != opened:
                self._close_index()
                self._index, self._index_inode = sqlite.open_reader(path), opened
                sqlite.keep_pages(self._index)
            return sqlite.run(self._index, steps)

    def _close_index(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None
