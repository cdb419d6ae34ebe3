"""The worker: drains whatever is queued, until it is told to stop."""

import threading

import anyio
from anyio import to_thread
from structlog.typing import FilteringBoundLogger

from lanemem.client import pipeline
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.orchestrator.signals import on_stop_signal
from lanemem.queue.drain import Tally

_POLL_SECONDS = 0.03
_RETRY_SECONDS = 1.0


class Worker:
    def __init__(self, settings: Settings, log: FilteringBoundLogger) -> None:
        settings.home.make()
        self._drain = pipeline.make_drain(settings)
        self._log = log
        self._stopping = threading.Event()
        self._reported: set[str] = set()

    def stop(self) -> None:
        """Let the batch in hand finish, and end `run`."""
        self._stopping.set()

    async def run(self) -> None:
        # Its own limiter, so that busy lanes cannot keep the worker from getting a thread.
        limiter = anyio.CapacityLimiter(1)
        try:
            while not self._stopping.is_set():
                await to_thread.run_sync(self._turn, limiter=limiter, abandon_on_cancel=True)
        finally:
            self.stop()

    def _turn(self) -> None:
        """Apply one batch, then wait for more. Waiting in this thread costs less than in the event loop."""
        tally = Tally()
        try:
            moved = self._drain.step(tally)
            self._report(tally, {str(problem) for problem in tally.problems.values()})
            if not moved:
                self._wait_for_work()
        except (LanememError, OSError) as error:
            self._report(tally, {str(error)})
            self._stopping.wait(_RETRY_SECONDS)

    def _wait_for_work(self) -> None:
        has_waiting = bool(self._drain.waiting.agents())
        waited = 0.0
        while not self._stopping.wait(_POLL_SECONDS):
            waited += _POLL_SECONDS
            if not self._drain.file.is_idle() or (has_waiting and waited >= _RETRY_SECONDS):
                return

    def _report(self, tally: Tally, problems: set[str]) -> None:
        if any(tally.counts().values()):
            self._log.info("drained", **tally.counts())
        for problem in problems - self._reported:
            self._log.error("cannot drain", reason=problem)
        self._reported = problems


async def serve(settings: Settings, log: FilteringBoundLogger) -> None:
    worker = Worker(settings, log)
    async with anyio.create_task_group() as tasks:
        await tasks.start(on_stop_signal, worker.stop)
        log.info("worker started", home=settings.home.path)
        await worker.run()
        tasks.cancel_scope.cancel()
    log.info("worker stopped")
