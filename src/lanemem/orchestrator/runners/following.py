"""The supervisor's side of one job: handing it out, taking in its reports, and calling it off."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
from docket import ExecutionState

from lanemem import files
from lanemem.errors import RedisDown
from lanemem.git.standing import Standing
from lanemem.orchestrator.runners.link import Link, lanemem_job
from lanemem.orchestrator.runners.messages import Order, Report, Result, Unreadable, as_bytes, as_json

_LOOK_SECONDS = 0.4
# Docket's record of a job comes with its whole order. Until the last report, it can only tell of a loss.
_SECONDS_BETWEEN_RECORDS = 3
# For a runner to end an agent and push its work. `stop` waits half a minute for its supervisor.
_SECONDS_TO_WIND_UP = 12
_ENDED = (ExecutionState.COMPLETED, ExecutionState.FAILED, ExecutionState.CANCELLED)


class Follower:
    def __init__(
        self,
        link: Link,
        job: str,
        logs: Callable[[str], Path | None],
        on_report: Callable[[Report], None] = lambda report: None,
    ) -> None:
        """`logs` says where the log with a name goes."""
        self.job = job
        # What its runner has last pushed.
        self.standing: Standing | None = None
        self.has_agent_ended = False
        self._link = link
        self._logs = logs
        self._on_report = on_report
        self._last: Report | None = None
        self._has_second_delivery = False
        # Why one of its reports could not be read.
        self._fault: str | None = None
        self._record_read_at = time.monotonic()

    async def see_through(self, order: Order, must_end: Callable[[], bool]) -> Result:
        """Wait for its result, also through an outage. It counts as lost if it had to end."""
        is_handed_out = False
        while not must_end():
            with suppress(RedisDown):  # The supervisor's watch on the runners tells of it.
                if not is_handed_out:
                    async with self._link.errors():
                        await self._link.docket.add(lanemem_job, key=self.job)(as_json(order))
                    is_handed_out = True
                if result := await self._result():
                    return result
            await anyio.sleep(_LOOK_SECONDS)
        await self.call_off()
        return Result(is_lost=True)

    async def call_off(self) -> None:
        """Have its runner end it, and wait a while for the work that this pushes."""
        with anyio.move_on_after(_SECONDS_TO_WIND_UP, shield=True), suppress(RedisDown):
            async with self._link.errors():
                execution = await self._link.docket.get_execution(self.job)
                await self._link.docket.cancel(self.job)
            is_running = execution is not None and execution.state == ExecutionState.RUNNING
            await self._take_reports()
            while is_running and not self._has_last_report:
                await anyio.sleep(_LOOK_SECONDS / 4)
                await self._take_reports()

    @property
    def _has_last_report(self) -> bool:
        return self._last is not None and self._last.is_last

    async def _result(self) -> Result | None:
        await self._take_reports()
        if self._fault:
            await self.call_off()
            return self._faulty(self._fault)
        is_over = self._has_second_delivery or self._has_last_report
        if not is_over and time.monotonic() - self._record_read_at < _SECONDS_BETWEEN_RECORDS:
            return None
        self._record_read_at = time.monotonic()
        async with self._link.errors():
            execution = await self._link.docket.get_execution(self.job)
        await self._take_reports()  # Again, so that none of a job that has ended is missed.
        if self._fault:  # The next look tells of it.
            return None
        if execution and execution.state not in _ENDED and not self._has_second_delivery:
            return None
        text = None
        async with self._link.errors():
            if execution and execution.state == ExecutionState.COMPLETED:
                text = await execution.get_result()
            # A result counts only if it is of the delivery that we have followed, to its very end.
            if isinstance(text, str) and not self._has_second_delivery:
                try:
                    result = Result.read(text)
                except Unreadable as error:
                    return self._faulty(str(error))
                if self._last and self._last.is_last and result.delivery == self._last.delivery:
                    return result
            await self._link.docket.cancel(self.job)  # For a runner that was only frozen, and wakes.
        return Result(is_lost=True)

    def _faulty(self, fault: str) -> Result:
        """It pauses the run, since giving the job out again would only meet the same."""
        return Result(runner=self._last.runner if self._last else "of this job", fault=fault)

    async def _take_reports(self) -> None:
        texts: list[bytes] = []
        while texts := await self._link.oldest_reports(self.job, after_dropping=len(texts)):
            for text in texts:
                try:
                    self._take(Report.read(text))
                except Unreadable as error:  # Those after it may still tell of work that was pushed.
                    self._fault = str(error)

    def _take(self, report: Report) -> None:
        if self._last and report.delivery != self._last.delivery:
            self._has_second_delivery = True
            return
        if self._last and report.number <= self._last.number:
            return
        self._last = report
        self.standing = report.standing or self.standing
        self.has_agent_ended |= report.has_agent_ended
        if report.log and (path := self._logs(report.log)):
            files.make_folder(path.parent)
            with open(path, "wb" if report.begins else "ab", opener=files.open_private) as log:
                log.write(as_bytes(report.text))
        self._on_report(report)
