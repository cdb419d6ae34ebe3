"""Supervising a run: which lane starts when, how the run ends, and what main is told."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from lanemem import files, limits
from lanemem.access.session import Session
from lanemem.errors import LanememError, describe
from lanemem.git.worktree import Worktree
from lanemem.inbox import messages
from lanemem.lanes import outcomes, working
from lanemem.lanes.lane import Lane
from lanemem.lanes.run_context import Halted, RunContext
from lanemem.lanes.worktrees import MERGING
from lanemem.learning.dreams import dreaming
from lanemem.log import make_logger
from lanemem.orchestrator import preflight, run_branch
from lanemem.orchestrator.merge_queue import Merger, NotMerged
from lanemem.orchestrator.worker import Worker
from lanemem.queue.envelope import Envelope
from lanemem.runs import commands, events, model, summaries
from lanemem.system import cleanup, faults, processes
from lanemem.system.signals import on_stop_signal
from lanemem.text import count, cut, one_line

_LOOK_SECONDS = 0.2
_SAVE_SECONDS = 30


class Supervisor:
    """For the holder of the run's lock."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._run, self._record = context.run, context.record
        self._lanes = {plan.name: Lane(context, plan) for plan in context.record.lanes}
        self._session = Session(context.settings)
        self._at_work: set[str] = set()
        self._changed = anyio.Event()
        self._scope = anyio.CancelScope()
        self._merging: Worktree | None = None
        # Whether, with all lanes ended, the merged features have been checked on the run's branch.
        self._is_verified = False

    async def run(self, display: Callable[[], AbstractContextManager[object]]) -> None:
        said_before, has_crashed = self._record.reason, self._record.status == model.CRASHED
        faults.reserve_space(self._run.reserve)
        self._record.status, self._record.reason, self._record.ended = model.RUNNING, None, None
        self._context.save()
        at_once = self._context.max_parallel
        self._context.announce(
            events.RUN_STARTED, f"{self._run.id}, {count(at_once, 'lane')} at most at once"
        )
        worker = Worker(self._context.settings, make_logger(level=logging.WARNING))
        async with anyio.create_task_group() as services:
            services.start_soon(worker.run)
            services.start_soon(self._watch)
            services.start_soon(self._notify)
            await services.start(on_stop_signal, lambda: self._cut_off(model.INTERRUPTED, "it got a signal"))
            with display(), self._scope:
                await self._run_lanes(has_crashed)
            await self._tidy_up()
            self._conclude(said_before)
            await to_thread.run_sync(self._pass_on)
            self._context.announce(events.RUN_ENDED, status=self._record.status)
            services.cancel_scope.cancel()

    def _cut_off(self, status: str, reason: str) -> None:
        self._context.halt, self._context.is_cut_off = (status, reason), True
        self._scope.cancel()

    async def _watch(self) -> None:
        saved = time.monotonic()
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            cleanup.orphans(processes.waited_for)
            if self._run.stop_request.exists():
                self._cut_off(model.STOPPED, "`lanemem stop` was run")
            if files.names_in(self._run.answers):
                self._changed.set()
            if time.monotonic() - saved > _SAVE_SECONDS:  # So that a crash does not refund a budget in time.
                saved = time.monotonic()
                with suppress(OSError):
                    self._context.save()

    async def _notify(self) -> None:
        while self._context.settings["inbox.notify"]:
            await anyio.sleep(_LOOK_SECONDS)
            if self._context.has_told_main:
                self._context.has_told_main = False
                await to_thread.run_sync(_notify, self._context)

    async def _run_lanes(self, has_crashed: bool) -> None:
        try:
            await run_branch.take_over(self._context, has_crashed)
            merger = await self._open_merger()
        except (LanememError, OSError) as error:
            if not self._context.pause_if_machines(error):
                self._context.halt = (model.FAILED, describe(error))
            return
        for lane in self._lanes.values():
            if lane.record.status == model.PENDING:
                self._remember([outcomes.fate(self._session.writer, lane.name, lane.record)])
        async with anyio.create_task_group() as tasks:
            while True:
                self._changed = anyio.Event()
                commands.take_in(self._run, self._context.lanes, self._at_work)
                self._start_ready(tasks, merger)
                if not self._at_work:
                    await self._check_branch(merger)
                    self._start_ready(tasks, merger)
                if not self._at_work:
                    return
                await self._changed.wait()

    async def _check_branch(self, merger: Merger) -> None:
        try:
            await merger.reopen_broken()
            self._is_verified = True
        except (LanememError, OSError) as error:
            if not self._context.pause_if_machines(error):
                self._context.pause(f"the merged features could not be checked on the run's branch. {error}")

    async def _open_merger(self) -> Merger:
        context = self._context
        tree = self._merging = await context.worktrees.make(MERGING, context.tip, self._record.warn, {})
        await context.worktrees.set_up(tree, {})
        if self._record.setup:
            await preflight.check_commands(self._record, context.lanes, tree.git, is_set_up=True)
        return Merger(context, list(self._lanes.values()), tree)

    async def _tidy_up(self) -> None:
        context = self._context
        try:
            if self._merging:
                await context.close(self._merging, {})
                await run_branch.restore(context)
                await context.worktrees.remove(MERGING)
        except (LanememError, OSError) as error:
            self._is_verified = False
            if not context.pause_if_machines(error):
                context.pause(f"the run's branch could not be verified. {error}")
        context.worktrees.ports.release()
        context.worktrees.remove_if_empty()
        files.remove(self._run.reserve)

    def _start_ready(self, tasks: TaskGroup, merger: Merger) -> None:
        for lane in self._lanes.values():
            if lane.record.status != model.PENDING or lane.name in self._at_work:
                continue
            unmerged = [name for name in lane.plan.after if self._lanes[name].record.status != model.MERGED]
            if not any(map(self._may_yet_merge, unmerged)):
                self._at_work.add(lane.name)
                self._is_verified = False
                tasks.start_soon(self._see_through, lane, merger, unmerged)

    def _may_yet_merge(self, name: str) -> bool:
        return name in self._at_work or self._lanes[name].record.status == model.PENDING

    async def _see_through(self, lane: Lane, merger: Merger, unmerged: list[str]) -> None:
        record = lane.record
        try:
            if unmerged:
                self._context.check_halt()
                record.status = model.SKIPPED
                record.problem = f"Not started, because the lane {unmerged[0]} did not finish."
            else:
                record.status = await self._work_and_merge(lane, merger)
        except NotMerged as refusal:
            record.status, record.problem = model.CONFLICT, f"Not merged. {refusal}"
        except (Halted, LanememError, OSError) as error:
            if isinstance(error, Halted) or self._context.pause_if_machines(error):
                record.status, record.problem = self._halted_status, None
            else:
                record.status, record.problem = model.FAILED, describe(error)
            await self._merge_what_passed(lane, merger)
        except anyio.get_cancelled_exc_class():
            record.status = self._halted_status
            raise
        finally:
            await lane.close()
            self._end(lane)

    @property
    def _halted_status(self) -> str:
        return self._context.halt[0] if self._context.halt else model.INTERRUPTED

    async def _work_and_merge(self, lane: Lane, merger: Merger) -> str:
        async with lane.slot.held():
            if lane.record.last_pass is None:
                self._context.check_halt()
            lane.record.status, lane.record.problem = model.RUNNING, None
            await lane.open(self._context.tip if lane.plan.after else self._record.base)
            await working.work(lane)
        if lane.record.has_unmerged_passes:
            # Outside the slot, so that the next lane need not wait for this one's turn to merge.
            await merger.merge(lane)
        if not lane.record.attempts and lane.record.has_changes is None:
            lane.record.has_changes = False
        return model.MERGED if lane.checklist.is_complete else model.BLOCKED

    async def _merge_what_passed(self, lane: Lane, merger: Merger) -> None:
        try:
            if lane.record.has_unmerged_passes:
                problem = lane.record.problem
                await merger.merge_passes(lane)
                lane.record.problem = problem
        except (LanememError, OSError) as error:
            lane.record.problem = f"{lane.record.problem or ''} What passed is not merged. {error}".strip()

    def _end(self, lane: Lane) -> None:
        self._at_work.discard(lane.name)
        self._changed.set()
        for attempt in lane.record.attempts:
            attempt.outcome = attempt.outcome or model.INTERRUPTED
        if lane.record.status != model.PAUSED:  # The run says that once for all.
            self._tell_main_of(lane)
        writer = self._session.writer
        fate = outcomes.fate(writer, lane.name, lane.record)
        self._remember([fate, *outcomes.outcomes(writer, self._run.id, lane.plan, lane.record)])
        try:
            lane.save(lane.checklist)
        except OSError as error:
            lane.log.error("cannot save the lane's record", reason=str(error))
        lane.announce("lane_ended", status=lane.record.status)

    def _tell_main_of(self, lane: Lane) -> None:
        state = summaries.of_lane(self._run, lane.plan, lane.record)
        progress = f"{state['passing']} of {state['total']} features pass{summaries.remarks(state)}"
        lines = [f"Goal: {one_line(lane.plan.goal, 500)}", f"Run branch: {self._run.branch}", *state["notes"]]
        body, status = cut("\n".join(lines), limits.TEXT // 2), state["status"]
        needs_person = status != model.MERGED or state["no_changes"]
        lane.tell_main(f"Lane {lane.name} {status}: {progress}", body, needs_person)

    def _remember(self, envelopes: list[Envelope]) -> None:
        try:
            self._session.send(*envelopes)
        except LanememError as error:
            self._context.log.error("cannot record what became of a lane", reason=str(error))

    def _conclude(self, said_before: str | None) -> None:
        record, statuses = self._record, {lane.status for lane in self._context.lanes.values()}
        halt = self._context.halt
        if halt and (not self._is_verified or halt[0] in statuses or model.PENDING in statuses):
            record.status, record.reason = halt
        elif statuses == {model.MERGED}:
            record.status = model.PASSED
        else:
            record.status = model.FAILED
        record.ended = time.time()
        try:
            self._context.save()
        except OSError as error:  # It then shows as crashed, and `resume` goes on all the same.
            self._context.log.error("cannot save the run's record", reason=describe(error))
        if record.status in (model.PAUSED, model.FAILED) and record.reason not in (None, said_before):
            body = f"{record.reason}\nWhen that is put right: lanemem resume {self._run.id}"
            with suppress(LanememError):
                self._session.send_message(
                    f"Run {self._run.id} {record.status}",
                    body,
                    source="mega",
                    needs_person=True,
                )

    def _pass_on(self) -> None:
        try:
            self._session.pipeline.pass_on()
        except LanememError as error:
            self._context.log.warning("some writes are still queued", reason=str(error))
        self._session.close()
        _notify(self._context)
        if self._context.settings["dream.every"] and self._record.status != model.INTERRUPTED:
            with suppress(LanememError, OSError):  # `dream status` tells of a failure.
                dreaming.dream(self._context.settings, may_ask=self._context.halt is None)


def _notify(context: RunContext) -> None:
    with Session(context.settings) as session:
        messages.notify(session, context.log.warning)
