"""The worker. Where the stores are, it drains and answers other homes; elsewhere it forwards."""

import os
import threading
import time
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread
from structlog.typing import FilteringBoundLogger

from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Reader
from lanemem.access.semantics import Semantics
from lanemem.config import Settings
from lanemem.errors import LanememError, RedisDown
from lanemem.memory.index import index
from lanemem.queue.drain import Tally
from lanemem.system.signals import on_stop_signal

if TYPE_CHECKING:
    from lanemem.queue.forwarding import Forwarder

_POLL_SECONDS = 0.04
# How often it looks at what gives no sign of itself: Redis, its owner, and stores that were out of order.
_ROUND_SECONDS = 1.0
_SECONDS_BETWEEN_EMBEDDINGS = 0.005
_SECONDS_AFTER_FAILED_EMBEDDING = 60


class Worker:
    def __init__(self, settings: Settings, log: FilteringBoundLogger) -> None:
        settings.home.make()
        self._pipeline = Pipeline(settings)
        self._log = log
        self._stopping = threading.Event()
        self._woken = threading.Event()
        self._is_owner = threading.Event()
        self._reported: set[str] = set()
        self._answering = None
        if link := self._pipeline.redis:
            from lanemem.background.remote_reads import Answering  # It imports redis, which is slow.

            self._answering = Answering(link.namespace, Reader(Pipeline(settings)), self._woken.set)
        else:
            self._pipeline.require_stores()

    def stop(self) -> None:
        """Let the batch in hand finish, and end `run`."""
        self._stopping.set()
        self._woken.set()

    async def run(self) -> None:
        # Its own limiter, so that busy lanes cannot keep the worker from getting a thread.
        limiter = anyio.CapacityLimiter(3)
        async with anyio.create_task_group() as tasks:
            try:
                if answering := self._answering:
                    listen = partial(answering.run, self._is_owner, self._stopping)
                    tasks.start_soon(partial(to_thread.run_sync, listen, limiter=limiter))
                if self._pipeline.settings["recall.semantic"]:
                    tasks.start_soon(partial(to_thread.run_sync, self._embed, limiter=limiter))
                await to_thread.run_sync(self._work, limiter=limiter, abandon_on_cancel=True)
            finally:
                self.stop()

    def _work(self) -> None:
        """Waiting in this thread costs less than waking the event loop would."""
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                moved = self._turn()
                if moved is None:
                    self._stopping.wait(_POLL_SECONDS)
                elif not moved:
                    self._wait_for_work()
            except (LanememError, OSError) as error:
                self._report([error])
                self._stopping.wait(_ROUND_SECONDS / 2)

    def _embed(self) -> None:
        """In a thread of its own, and outside the drain lock."""
        semantics = Semantics(self._pipeline.settings)
        # The index's stamp when nothing was left to embed.
        finished_at = ""
        reported = ""
        while not self._stopping.is_set():
            stamp = index.stamp(self._pipeline.home.index)
            pause = _ROUND_SECONDS / 4
            try:
                if stamp not in ("", finished_at) and semantics.embed_some():
                    finished_at = ""
                    pause = _SECONDS_BETWEEN_EMBEDDINGS
                else:
                    finished_at = stamp
            except (LanememError, OSError) as error:
                if str(error) != reported:
                    self._log.warning("cannot embed, so recall goes by words", reason=str(error))
                reported = str(error)
                pause = _SECONDS_AFTER_FAILED_EMBEDDING
            self._stopping.wait(pause)

    def _turn(self) -> bool | None:
        """Handle one batch. Say whether there was one, or None if another process has the lock."""
        if link := self._pipeline.redis:
            status = link.ownership.look(claim=True)
            if not status.is_owner:
                self._is_owner.clear()
                if status.outage:
                    raise status.outage
                return self._forward(link.forwarder, status.owner)
            self._is_owner.set()
            return self._drain(status.outage)
        return self._drain(None)

    def _forward(self, forwarder: "Forwarder", owner: str | None) -> bool | None:
        from lanemem.queue.forwarding import NO_BATCH  # It imports redis, which is slow.

        sent = NO_BATCH if forwarder.is_idle() else forwarder.step()
        self._report([])
        if sent is None:
            return None
        if sent > 0:
            self._log.info("forwarded", lines=sent, owner=owner)
        return sent != NO_BATCH

    def _drain(self, outage: RedisDown | None) -> bool | None:
        drain = self._pipeline.drain
        if not outage and drain.is_idle() and not os.path.exists(self._pipeline.home.lazy_queue):
            self._report([])
            return False
        tally = Tally()
        moved = drain.step(tally)
        if any(tally.counts().values()):
            self._log.info("drained", **tally.counts())
        if moved is not None:
            errors: list[Exception] = list(tally.problems.values())
            if tally.outage:
                errors.append(tally.outage)
            self._report(errors)
        return moved

    def _wait_for_work(self) -> None:
        file = self._pipeline.drain.file
        deadline = time.monotonic() + _ROUND_SECONDS
        # Segments are rarely written to, so when there are none, one look at the queue file is enough.
        has_segments = file.has_segments()
        while not self._woken.wait(_POLL_SECONDS) and not self._stopping.is_set():
            if file.has_new_file() or (has_segments and not file.is_idle()) or time.monotonic() >= deadline:
                return

    def _report(self, errors: list[Exception]) -> None:
        """Log each problem once, and its end."""
        problems = {str(error) for error in errors}
        for problem in problems - self._reported:
            self._log.error("writes are waiting", reason=problem)
        if self._reported and not problems:
            self._log.info("recovered")
        self._reported = problems


async def serve(settings: Settings, log: FilteringBoundLogger) -> None:
    from lanemem.background.chores import Chores  # A run's own worker does none.

    worker = Worker(settings, log)
    stopping = threading.Event()
    async with anyio.create_task_group() as tasks:
        await tasks.start(on_stop_signal, worker.stop)
        tasks.start_soon(to_thread.run_sync, Chores(settings, log).run, stopping)
        log.info("worker started", home=settings.home.path)
        try:
            await worker.run()
        finally:
            stopping.set()
        tasks.cancel_scope.cancel()
    log.info("worker stopped")
