"""Supervising a run from its start to its end."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import anyio
from anyio import to_thread

from lanemem import files
from lanemem.background.worker import Worker
from lanemem.errors import LanememError, describe
from lanemem.lanes.run_context import Halt, RunContext
from lanemem.log import make_logger
from lanemem.orchestrator import preflight, run_branch, verification
from lanemem.orchestrator.crew import Crew
from lanemem.orchestrator.steering import Steering
from lanemem.orchestrator.telling import Teller
from lanemem.runs import commands, events, model, states
from lanemem.system import cleanup, faults, processes
from lanemem.system.signals import on_stop_signal
from lanemem.text import count

_LOOK_SECONDS = 0.2
_PROGRESS_SECONDS = 1
# So that a crash does not refund a budget in time.
_SAVE_SECONDS = 30
_HALTED = (model.STOPPED, model.PAUSED, model.INTERRUPTED)


class Supervisor:
    """For whoever holds the run. Only the `chosen` lanes start, or all if that is None."""

    def __init__(self, context: RunContext, chosen: set[str] | None) -> None:
        self._context = context
        self._run, self._record = context.run, context.record
        self._teller = Teller(context)
        self._crew = Crew(context, self._teller, chosen)
        self._steering = Steering(context, self._crew)
        self._status_before, self._reason_before = context.record.status, context.record.reason
        self._scope = anyio.CancelScope()
        self._verifying = anyio.CancelScope()

    async def run(self, display: Callable[[], AbstractContextManager[object]]) -> None:
        context, is_resumed = self._context, self._record.tip is not None
        self._begin()
        worker = Worker(context.settings, make_logger(level=logging.WARNING))
        async with anyio.create_task_group() as services:
            services.start_soon(worker.run)
            await services.start(context.place.serve)
            services.start_soon(self._watch)
            services.start_soon(self._notify)
            await services.start(on_stop_signal, lambda: self._cut_off(model.INTERRUPTED, "it got a signal"))
            with display(), self._scope:
                if is_resumed:
                    await self._teller.settle_calls()
                await self._run_lanes()
            await self._tidy_up()
            self._conclude()
            commands.let_go(self._run, context.database)
            if is_resumed or context.has_called_for_person:
                await self._teller.settle_calls()
            may_dream = self._record.status != model.INTERRUPTED and not self._crew.starts_none
            await to_thread.run_sync(self._teller.pass_on, may_dream)
            services.cancel_scope.cancel()

    def _begin(self) -> None:
        context, record = self._context, self._record
        faults.reserve_space(self._run.reserve)
        states.take(states.BEGIN_RUN, record)
        record.reason, record.ended = None, None
        with context.database.transaction():
            context.database.save(record, context.lanes)
            at_once = count(context.max_parallel, "lane")
            context.announce(events.RUN_STARTED, f"{self._run.id}, up to {at_once} at once")

    def _cut_off(self, status: str, reason: str) -> None:
        self._context.halt, self._context.is_cut_off = Halt(status, reason), True
        self._scope.cancel()

    async def _watch(self) -> None:
        saved = shown = time.monotonic()
        while self._record.status == model.RUNNING:
            cleanup.orphans(processes.waited_for)
            if self._run.stop_request.exists():
                self._cut_off(model.STOPPED, "`lanemem stop` was run")
            with suppress(LanememError, OSError):  # A lane meets the same fault, and pauses the run.
                if self._steering.waiting():
                    self._verifying.cancel()
                    self._crew.changed.set()
                if time.monotonic() - shown > _PROGRESS_SECONDS:
                    shown = time.monotonic()
                    self._context.save_progress()
                    self._crew.changed.set()  # A checklist may have been edited.
                if time.monotonic() - saved > _SAVE_SECONDS:
                    saved = time.monotonic()
                    self._context.save()
            await anyio.sleep(_LOOK_SECONDS)

    async def _notify(self) -> None:
        while self._context.settings["inbox.notify"]:
            await anyio.sleep(_LOOK_SECONDS)
            if self._context.has_told_main:
                self._context.has_told_main = False
                await to_thread.run_sync(self._teller.notify)

    async def _run_lanes(self) -> None:
        context, crew = self._context, self._crew
        if not await self._open():
            return
        for lane in crew.lanes.values():
            if lane.record.status == model.PENDING and crew.may_start(lane.name):
                self._teller.of_start(lane)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(crew.queue.serve)
            while True:
                crew.changed = anyio.Event()
                try:
                    self._steering.take_in(tasks)
                    self._steering.take_up_additions()
                except (LanememError, OSError) as error:
                    if not context.pause_if_machines(error):
                        context.pause(describe(error))
                crew.start_ready(tasks)
                if crew.is_busy:
                    await crew.changed.wait()
                elif crew.is_verified or not await self._verify():
                    break
            tasks.cancel_scope.cancel()

    async def _open(self) -> bool:
        context, checker = self._context, self._crew.checker
        try:
            await run_branch.take_over(context, has_crashed=self._status_before == model.CRASHED)
            await checker.open()
            if self._record.setup and not self._crew.starts_none:
                await preflight.check_commands(self._record, context.lanes, checker.tree.git, is_set_up=True)
        except (LanememError, OSError) as error:
            if not context.pause_if_machines(error):
                context.halt = Halt(model.FAILED, describe(error))
            return False
        return True

    async def _verify(self) -> bool:
        """Return whether the run can go on. A person's command comes first, and this then begins again."""
        context, crew = self._context, self._crew
        try:
            with anyio.CancelScope() as self._verifying:
                async with crew.queue.turn:
                    await verification.verify(context, list(crew.lanes.values()), crew.checker)
                crew.is_verified = True
        except (LanememError, OSError) as error:
            if not context.pause_if_machines(error):
                context.pause(f"the merged features could not be checked on the run's branch. {error}")
            return False
        return True

    async def _tidy_up(self) -> None:
        context = self._context
        try:
            if self._crew.checker.is_open:
                await self._crew.checker.close()
                await run_branch.restore(context)
        except (LanememError, OSError) as error:
            self._crew.is_verified = False
            if not context.pause_if_machines(error):
                context.pause(f"the run's branch could not be verified. {error}")
        context.worktrees.ports.release()
        context.worktrees.remove_if_empty()
        files.remove(self._run.reserve)

    def _conclude(self) -> None:
        context, record = self._context, self._record
        status, record.reason = self._ending()
        states.take(states.END_RUN, record, status)
        record.ended = time.time()
        try:
            with context.database.transaction():
                context.save()
                context.announce(events.RUN_ENDED, status=record.status)
        except (LanememError, OSError) as error:
            # It then shows as crashed, and `resume` goes on all the same.
            context.log.error("cannot save the run's record", reason=describe(error))
        # A `resume` in cron may meet the same cause every few minutes, and that is said once.
        if (record.status, record.reason) != (self._status_before, self._reason_before):
            self._teller.of_run()

    def _ending(self) -> tuple[str, str | None]:
        halt, lanes = self._context.halt, self._context.lanes.values()
        statuses = {lane.status for lane in lanes}
        # A limit that was reached with nothing left to do has cut nothing short.
        if halt and (not self._crew.is_verified or halt.status in statuses or model.PENDING in statuses):
            return halt
        if statuses <= set(states.SETTLED):
            return model.PASSED, None
        # If only some lanes were chosen, the others are still cut short as the run was.
        earlier = self._status_before
        if earlier == model.CRASHED:
            earlier = model.INTERRUPTED
        has_lanes_left = not statuses.isdisjoint((model.PENDING, *_HALTED))
        if self._crew.chosen is not None and earlier in _HALTED and has_lanes_left:
            if self._reason_before not in model.REASONS_OF_SINGLE_LANES:
                return earlier, self._reason_before
            if model.STOPPED not in statuses:
                return model.STOPPED, model.LANES_WAIT
        if model.STOPPED in statuses:
            return model.STOPPED, model.LANE_WAS_STOPPED
        return model.FAILED, None
