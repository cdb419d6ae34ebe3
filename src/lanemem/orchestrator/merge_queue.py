"""The merge queue. It merges all lanes that are ready, checks once, and on a failure halves the batch.

The run's branch only moves to a commit that passed. A lane that is refused leaves the queue to be mended.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field

import anyio

from lanemem import limits
from lanemem.errors import LanememError
from lanemem.git import conflicts, hooks, paths
from lanemem.git.hooks import HookRefusal
from lanemem.lanes import mending
from lanemem.lanes.lane import Lane
from lanemem.lanes.mending import NotMerged
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import run_branch, tracked_checklist
from lanemem.orchestrator.checkers import Checker
from lanemem.runs.model import MergeRecord

# A batch waits for lanes that are being checked: so long for the next, and so long in all, as shares of
# the time that the run's check takes. To miss one by a moment would cost it a whole check.
_SHARE_FOR_NEXT = 0.15
_SHARE_IN_ALL = 0.5


@dataclass(eq=False)
class _Ticket:
    lane: Lane
    answered: anyio.Event = field(default_factory=anyio.Event)
    error: Exception | None = None
    # The batch's commit without its work, and with it.
    before: str = ""
    after: str = ""
    files: list[str] = field(default_factory=list)

    def answer(self, error: Exception | None = None) -> None:
        self.error = error
        self.answered.set()


class MergeQueue:
    def __init__(self, context: RunContext, lanes: dict[str, Lane], checker: Checker) -> None:
        # Whoever holds it has the checker, and may move the run's branch.
        self.turn = anyio.Lock()
        self._context = context
        self._lanes = lanes
        self._checker = checker
        self._waiting: list[_Ticket] = []
        self._arrived = anyio.Event()
        # All that have been taken from the waiting since the batch began, and how to end it early.
        self._taken: list[_Ticket] = []
        self._batch = anyio.CancelScope()
        self._batch_ended = anyio.Event()
        # The conflicted files of each lane that is being mended.
        self._mending: dict[Lane, set[str]] = {}
        self._mended = anyio.Event()

    async def merge(self, lane: Lane) -> None:
        """Return once its last pass is on the run's branch. Its agent mends what stands in the way."""
        try:
            while True:
                try:
                    return await self.submit(lane)
                except NotMerged as refusal:
                    lane.record.problem = str(refusal)
                    lane.slot.give_up()
                    await self._await_files(lane, refusal.conflicted)
                    async with lane.slot.held():
                        await mending.mend(lane, refusal, list(self._lanes.values()))
        finally:
            self._release_files(lane)

    async def merge_passes(self, lane: Lane) -> None:
        """For a lane that was cut off. Its worktree holds work in progress, so the checks run here."""
        async with self.turn:
            await self._checker.tree.hold_at(lane.last_pass)
            failures = list((await lane.recheck(self._checker.tree)).values())
        if failures:
            raise NotMerged(f"A pass no longer holds. {failures[0]}")
        await self.submit(lane)

    async def submit(self, lane: Lane) -> None:
        """Return once it is merged, or raise the refusal."""
        ticket = _Ticket(lane)
        lane.record.is_queued = True
        try:
            with self._context.database.transaction():
                lane.save()
                lane.announce("lane_queued")
            self._waiting.append(ticket)
            self._arrived.set()
            await ticket.answered.wait()
        finally:
            lane.record.is_queued = False
            await self._withdraw(ticket)
        if ticket.error:
            raise ticket.error

    async def _withdraw(self, ticket: _Ticket) -> None:
        """A batch may be using the lane's worktree. It is begun again without the lane."""
        if ticket in self._taken and not ticket.answered.is_set():
            self._batch.cancel()
            with anyio.CancelScope(shield=True):
                await self._batch_ended.wait()
        if ticket in self._waiting:
            self._waiting.remove(ticket)

    async def _await_files(self, lane: Lane, conflicted: set[str]) -> None:
        """Lanes that conflict in one file mend in turn, or each merge would undo the others' mending."""
        self._release_files(lane)
        while any(conflicted & others for others in self._mending.values()):
            await self._mended.wait()
        self._mending[lane] = conflicted

    def _release_files(self, lane: Lane) -> None:
        if self._mending.pop(lane, None):
            self._mended.set()
            self._mended = anyio.Event()

    async def serve(self) -> None:
        while True:
            while not self._waiting:
                await self._await_arrival()
            async with self.turn:
                await self._serve_batch()

    async def _await_arrival(self) -> None:
        self._arrived = anyio.Event()
        await self._arrived.wait()

    async def _serve_batch(self) -> None:
        self._batch, self._batch_ended = anyio.CancelScope(), anyio.Event()
        try:
            with self._batch:
                await self._settle(await self._gather())
        except (LanememError, OSError) as error:
            for ticket in self._taken:
                if not ticket.answered.is_set():
                    ticket.answer(error)
        finally:
            self._waiting[:0] = [ticket for ticket in self._taken if not ticket.answered.is_set()]
            self._taken = []
            self._batch_ended.set()

    async def _gather(self) -> list[_Ticket]:
        """Merge each lane that is ready onto the one before."""
        batch: list[_Ticket] = []
        began = time.monotonic()
        while self._waiting or (batch and await self._is_another_coming(began)):
            ticket = self._waiting.pop(0)
            self._taken.append(ticket)
            try:
                await self._add(ticket, batch[-1].after if batch else self._context.tip)
            except NotMerged as refusal:
                # Otherwise it waits for the next batch, since what is in its way may itself be refused.
                if not batch:
                    ticket.answer(refusal)
            except (LanememError, OSError) as error:
                ticket.answer(error)
            else:
                batch.append(ticket)
        return batch

    async def _is_another_coming(self, began: float) -> bool:
        seconds = self._context.check_seconds
        left = began + seconds * _SHARE_IN_ALL - time.monotonic()
        if left > 0 and self._context.place.is_checking:
            with anyio.move_on_after(min(left, seconds * _SHARE_FOR_NEXT)):
                await self._await_arrival()
        return bool(self._waiting)

    async def _add(self, ticket: _Ticket, before: str) -> None:
        lane, tree = ticket.lane, self._checker.tree
        if dropped := await conflicts.undone(tree.git, before, lane.last_pass):
            raise NotMerged(f"It drops other lanes' merged work in: {paths.named(dropped)}")
        await tree.move_to(before)
        await self._merge_commit(lane)
        await tracked_checklist.update(lane, tree, before)
        after = await tree.head()
        if after != before and (marked := await conflicts.new_markers(tree.git, before, after)):
            raise NotMerged(f"It leaves conflict markers in: {paths.named(marked)}")
        ticket.before, ticket.after = before, after
        if lane.record.merged and await tree.git.contains(lane.last_pass, before):
            # It was merged just before a crash, or by a person.
            before, after = lane.record.merged, lane.last_pass
        ticket.files = await tree.git.changed_paths(before, after)
        if (own_checklist := tracked_checklist.path_of(lane)) in ticket.files:  # Ticking that off is no work.
            ticket.files.remove(own_checklist)

    async def _merge_commit(self, lane: Lane) -> None:
        tree, message = self._checker.tree, f"Merge branch '{lane.branch}'"
        try:
            conflicted = await conflicts.merge(tree, lane.last_pass, message, with_hooks=True)
        except HookRefusal as refusal:
            if refusal.hook in hooks.MESSAGE_HOOKS:
                lane.note(hooks.passed_over(refusal.hook))
                conflicted = await conflicts.merge(tree, lane.last_pass, message)
            elif refusal.failure_to_start:
                raise hooks.BrokenHook(refusal) from None
            else:
                raise NotMerged(str(refusal)) from None
        if conflicted:
            raise NotMerged(f"It conflicts with merged work in: {paths.named(conflicted)}", conflicted)

    async def _settle(self, batch: list[_Ticket]) -> None:
        """Merge the longest beginning that passes, and refuse the next lane. The rest wait again."""
        suspects = len(batch)  # So many of the first are checked together.
        failing = 0  # So many are known to fail together.
        while batch:
            failure = await self._failure_of(batch[:suspects])
            if failure is None:
                await self._advance(batch[:suspects])
                batch, failing = batch[suspects:], max(failing - suspects, 0)
            elif suspects == 1:
                batch[0].answer(NotMerged(failure))
                return
            else:
                failing = suspects
            if failing:
                suspects = max(failing // 2, 1)
            else:
                suspects = len(batch)

    async def _failure_of(self, tickets: list[_Ticket]) -> str | None:
        commit, lanes = tickets[-1].after, [ticket.lane for ticket in tickets]
        if commit == self._context.tip:
            return None
        self._context.announce("batch_started", lanes=[lane.name for lane in lanes])
        merged = [lane for lane in self._lanes.values() if lane.record.merged_features and lane not in lanes]
        try:
            failure = await self._checker.failure_of(commit, lanes, merged, is_final=len(tickets) == 1)
        except NotMerged as refusal:
            return str(refusal)
        if failure is None:
            return None
        changed = paths.named(tickets[-1].files) or "no file"
        return f"With the merged work and its changes to {changed}, the {failure.removeprefix('The ')}"

    async def _advance(self, tickets: list[_Ticket]) -> None:
        records = [ticket.lane.record for ticket in tickets]
        with anyio.CancelScope(shield=True):
            async with run_branch.advancing(self._context, tickets[-1].after, records):
                for ticket in tickets:
                    self._note_merge(ticket)
        for ticket in tickets:
            ticket.answer()

    def _note_merge(self, ticket: _Ticket) -> None:
        lane, record = ticket.lane, ticket.lane.record
        if ticket.after != ticket.before:
            self._context.database.add_merge(MergeRecord(lane.name, ticket.before, ticket.after, time.time()))
        new_files = [path for path in ticket.files if path not in record.files]
        record.files = (record.files + new_files)[: limits.PATHS]
        record.file_count += len(new_files)
        record.has_changes = record.has_changes or bool(ticket.files)
        record.merged, record.problem = lane.last_pass, None
        record.merge_tries, record.has_mended, record.is_queued = 0, False, False
        for feature in record.features.values():
            feature.is_merged = feature.evidence is not None
        lane.save()
        lane.announce("lane_merged")
