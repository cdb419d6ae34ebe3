"""A run's lanes at work: which starts when, and how each is seen through to its end or interrupted."""

from __future__ import annotations

from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from lanemem.errors import LanememError, describe
from lanemem.lanes import working
from lanemem.lanes.lane import Lane
from lanemem.lanes.mending import NotMerged
from lanemem.lanes.run_context import Halted, RunContext
from lanemem.lanes.worktrees import MERGING
from lanemem.orchestrator.checkers import Checker
from lanemem.orchestrator.merge_queue import MergeQueue
from lanemem.orchestrator.telling import Teller
from lanemem.runs import model, states


@dataclass
class _Work:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


class Crew:
    def __init__(self, context: RunContext, teller: Teller, chosen: set[str] | None) -> None:
        self.lanes = {plan.name: Lane(context, plan) for plan in context.record.lanes}
        # The lanes that may start. None for all.
        self.chosen = chosen
        self.at_work: dict[str, _Work] = {}
        # The lanes that a person's command is being carried out on.
        self.reserved: set[str] = set()
        self.checker = Checker(context, MERGING)
        self.queue = MergeQueue(context, self.lanes, self.checker)
        # Set when there may be something new to do.
        self.changed = anyio.Event()
        # Whether the merged features have been checked on the run's branch since anything last changed.
        self.is_verified = False
        self._context = context
        self._teller = teller

    @property
    def is_busy(self) -> bool:
        return bool(self.at_work or self.reserved)

    @property
    def starts_none(self) -> bool:
        """So it is for a supervisor that only carries out commands."""
        return self.chosen == set()

    def is_idle(self, name: str) -> bool:
        return name not in self.at_work and name not in self.reserved

    def may_start(self, name: str) -> bool:
        return self.chosen is None or name in self.chosen

    def start_ready(self, tasks: TaskGroup) -> None:
        for name, lane in self.lanes.items():
            if lane.record.status != model.PENDING or not self.is_idle(name) or not self.may_start(name):
                continue
            unmerged = [other for other in lane.plan.after if self.lanes[other].record.status != model.MERGED]
            if not any(map(self._may_yet_merge, unmerged)):
                self.at_work[name], self.is_verified = _Work(), False
                tasks.start_soon(self._see_through, lane, unmerged)

    def _may_yet_merge(self, name: str) -> bool:
        return not self.is_idle(name) or self.lanes[name].record.status == model.PENDING

    async def interrupt(self, name: str) -> None:
        """End a lane's processes, keep its work in progress, and leave it pending."""
        if work := self.at_work.get(name):
            work.scope.cancel()
            await work.ended.wait()

    def reserve(self, names: list[str]) -> None:
        self.reserved.update(names)
        self.is_verified = False

    def release(self, names: list[str]) -> None:
        self.reserved.difference_update(names)
        self.changed.set()

    async def _see_through(self, lane: Lane, unmerged: list[str]) -> None:
        work, record = self.at_work[lane.name], lane.record
        try:
            with work.scope:
                await self._carry_out(lane, unmerged)
        finally:
            was_interrupted = work.scope.cancel_called and not self._context.is_cut_off
            if record.status in states.CUT.sources and not was_interrupted:
                states.take(states.CUT, record, self._halted_status)
            elif record.status == model.RUNNING:
                states.take(states.CUT, record, model.INTERRUPTED)
                states.take(states.RESUME, record)
            await lane.close()
            del self.at_work[lane.name]
            has_finished = record.status in (model.MERGED, model.BLOCKED)
            if has_finished and (lane.take_up_additions() or lane.checklist.next):
                states.take(states.GIVE_WORK, record)  # An answer or a feature came as it ended.
            self.end(lane)
            work.ended.set()

    async def _carry_out(self, lane: Lane, unmerged: list[str]) -> None:
        record = lane.record
        try:
            if unmerged:
                self._context.check_halt()
                states.take(states.SKIP, record)
                record.problem = self._why_skipped(unmerged[0])
            else:
                await self._work_and_merge(lane)
                states.take(states.END, record, record.status_once_merged)
        except NotMerged as refusal:
            states.take(states.END, record, model.CONFLICT)
            record.problem = f"Not merged. {refusal}"
        except (Halted, LanememError, OSError) as error:
            if isinstance(error, Halted) or self._context.pause_if_machines(error):
                status, record.problem = self._halted_status, None
            else:
                status, record.problem = model.FAILED, describe(error)
            await self._merge_what_passed(lane)
            states.take(states.CUT, record, status)

    def _why_skipped(self, awaited: str) -> str:
        if self.lanes[awaited].record.status == model.DROPPED:
            return (
                f"It comes after the lane {awaited}, which was dropped. Drop it too, or correct its `after` "
                "with `lanemem resume --plan FILE`."
            )
        return f"Not started, because the lane {awaited} did not finish."

    @property
    def _halted_status(self) -> str:
        return self._context.halt.status if self._context.halt else model.INTERRUPTED

    async def _work_and_merge(self, lane: Lane) -> None:
        context, record = self._context, lane.record
        async with lane.slot.held():
            if record.last_pass is None:
                context.check_halt()
            states.take(states.START, record)
            record.problem = None
            starts_from_base = context.settings["lanes.start_from_base"] and not lane.plan.after
            await lane.open(context.record.base if starts_from_base else context.tip, may_catch_up=True)
            await working.work(lane)
            # The next lane need not wait for this one's merge, unless they are to go one after another.
            if context.max_parallel > 1:
                lane.slot.give_up()
            if record.has_unmerged_passes:
                await self.queue.merge(lane)
        if not record.attempts and record.has_changes is None:
            record.has_changes = False

    async def _merge_what_passed(self, lane: Lane) -> None:
        try:
            if lane.record.has_unmerged_passes:
                problem = lane.record.problem
                await self.queue.merge_passes(lane)
                lane.record.problem = problem
        except (LanememError, OSError) as error:
            lane.record.problem = f"{lane.record.problem or ''} What passed is not merged. {error}".strip()

    def end(self, lane: Lane, is_news: bool = True) -> None:
        """Write down how a lane stands now. One that is pending has not ended, and goes on."""
        self.changed.set()
        status = lane.record.status  # Saving it may find a new feature, and make it pending again.
        has_ended = status != model.PENDING
        for attempt in lane.record.attempts:
            attempt.outcome = attempt.outcome or model.INTERRUPTED
        if has_ended:
            self._teller.of_end(lane, is_news)
        try:
            with self._context.database.transaction():
                lane.save(lane.checklist)
                if has_ended:
                    lane.announce("lane_ended", status=status)
        except (LanememError, OSError) as error:
            lane.log.error("cannot save the lane's record", reason=str(error))
