"""The supervisor's own worktrees, where no agent works: merges are made and checked there."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
from anyio import to_thread

from lanemem.git import paths
from lanemem.git.worktree import Worktree
from lanemem.lanes import fixes
from lanemem.lanes.lane import Lane
from lanemem.lanes.mending import NotMerged
from lanemem.lanes.run_context import RunContext


class Checker:
    def __init__(self, context: RunContext, name: str) -> None:
        self.name = name
        # How long it took to make and set up.
        self.seconds_to_open = 0.0
        self._context = context
        self._tree: Worktree | None = None
        # By a lane's commit.
        self._needs_ignored_files: dict[str, bool] = {}

    @property
    def tree(self) -> Worktree:
        assert self._tree is not None
        return self._tree

    @property
    def is_open(self) -> bool:
        return self._tree is not None

    async def open(self) -> None:
        context, began = self._context, time.monotonic()
        self._tree = await context.worktrees.make(self.name, context.tip, context.record.warn, {})
        await context.worktrees.set_up(self._tree, {})
        self.seconds_to_open = time.monotonic() - began

    async def close(self) -> None:
        if self._tree:
            if self._tree.state.needs_teardown:
                await self._context.close(self._tree, {})
            await self._context.worktrees.remove(self.name)
            self._tree = None

    async def hold_at(self, commit: str) -> None:
        """For a check. With the results that the set-up has there, unless the settings say to spare that."""
        await self.tree.move_to(commit)
        if self._context.worktrees.is_corrected(self.tree) or self._context.settings["lanes.repeat_setup"]:
            await self.set_up_again()

    async def set_up_again(self) -> bool:
        """Its results may depend on what a lane has changed. Return whether they are new."""
        tree, worktrees = self.tree, self._context.worktrees
        if not await worktrees.is_stale(tree):
            return False
        commit, failure = await tree.head(), await worktrees.set_up_again(tree, {})
        if failure is None:
            return True
        self._context.blame_full_disk(failure)
        if commit != self._context.tip:
            await tree.hold_at(self._context.tip)
            if await worktrees.set_up_again(tree, {}) is None:
                raise NotMerged(f"With its work, the set-up fails. {failure}")
            await tree.hold_at(commit)
        worktrees.is_repeatable = False
        self._context.record.warn(
            "The set-up cannot run twice in one worktree, so merges are checked with its first results."
        )
        return False

    async def failure_of(
        self, commit: str, new: list[Lane], merged: list[Lane], is_final: bool
    ) -> str | None:
        """Run the run's check on a commit that holds the work of these lanes. Some of them may be open.

        If the check or the set-up is corrected meanwhile, the result does not count, and it runs again.
        """
        record = self._context.record
        while True:
            begun_with = (record.check, record.setup_revision)
            failure = await self._try(commit, new, merged, is_final)
            if begun_with == (record.check, record.setup_revision):
                return failure

    async def _try(self, commit: str, new: list[Lane], merged: list[Lane], is_final: bool) -> str | None:
        await self.hold_at(commit)
        if self._context.record.check is None:
            return None
        failure = await self._check(self.tree, new, is_final)
        if failure and await self.set_up_again():
            failure = await self._check(self.tree, new, is_final)
        if failure and await self._passes_with_ignored_files(commit, new, merged, is_final):
            return None
        return failure

    async def _check(self, tree: Worktree, new: list[Lane], is_final: bool) -> str | None:
        context, check = self._context, self._context.record.check
        assert check is not None
        log = context.run.folder / "merge-check.log"
        if new:
            log = context.run.lane_folder(new[-1].name) / "merge-check.log"
        failure = await context.check(check, tree, {}, log, is_final, may_reuse=True)
        if failure and len(new) == 1 and (passed := new[0].record.passed_features):
            # The attempt to mend the merge counts as one at that feature.
            await fixes.note_check(new[0], check, passed[-1].id, tree, log, has_passed=False)
        return failure

    async def _passes_with_ignored_files(
        self, commit: str, new: list[Lane], merged: list[Lane], is_final: bool
    ) -> bool:
        """Agents install dependencies where no set-up does. So try in a lane's worktree, which has them."""
        hosts = [lane for lane in new if lane.is_open and lane.worktree.is_held]
        richer = [lane for lane in hosts if await lane.has_more_than_the_commit()]
        lenders = []
        if not self._context.record.setup:
            lenders = [lane for lane in (*new, *merged) if lane.record.ignored and lane.record.worktree]
        if not hosts or not (richer or lenders):
            return False
        host = (richer or hosts)[-1]
        async with host.worktree.visiting(commit):
            if richer and await self._check(host.worktree, new, is_final) is None:
                if await host.note_ignored_files():
                    host.note_need_of_ignored_files("The run's check")
                return True
            helpers = await self._helpers(host, [lane for lane in lenders if lane is not host], new, is_final)
            # What a lane has merely built would hide that another has removed its source.
            needy = [lane for lane in helpers if await self._fails_without_ignored_files(lane, commit)]
            if needy != helpers:
                helpers = await self._helpers(host, needy, new, is_final)
        for lane in helpers:
            lane.note_need_of_ignored_files("The run's check")
            lane.save()
        return bool(helpers)

    async def _helpers(self, host: Lane, lenders: list[Lane], new: list[Lane], is_final: bool) -> list[Lane]:
        """The lenders that have files which the host lacks, if the check passes with those."""
        async with AsyncExitStack() as loans:
            helpers = [lane for lane in lenders if await loans.enter_async_context(_lent(lane, host))]
            if helpers and await self._check(host.worktree, new, is_final) is None:
                return helpers
        return []

    async def _fails_without_ignored_files(self, lane: Lane, back_to: str) -> bool:
        if lane.last_pass not in self._needs_ignored_files:
            await self.hold_at(lane.last_pass)
            failure = await self._check(self.tree, [], is_final=False)
            self._needs_ignored_files[lane.last_pass] = failure is not None
            await self.hold_at(back_to)
        return self._needs_ignored_files[lane.last_pass]


@asynccontextmanager
async def _lent(lender: Lane, host: Lane) -> AsyncIterator[bool]:
    """Copy the ignored files that the host lacks into its worktree for a while. Give whether any were."""
    source, target = Path(lender.record.worktree or ""), host.worktree.folder
    copied: list[Path] = []
    try:
        for path in lender.record.ignored:
            if paths.is_reached_directly(target, path):
                await to_thread.run_sync(_copy_missing, source / path, target / path, copied)
        yield bool(copied)
    finally:
        with anyio.CancelScope(shield=True):
            for place in copied:
                await to_thread.run_sync(paths.remove, place)


def _copy_missing(source: Path, target: Path, copied: list[Path]) -> None:
    # A virtual environment may import the code of the worktree in which it was made.
    if not os.path.lexists(source) or (source / "pyvenv.cfg").exists():
        return
    if not os.path.lexists(target):
        copied.append(target)
        paths.copy(source, target)
    elif source.is_dir() and target.is_dir() and not (source.is_symlink() or target.is_symlink()):
        for inner in source.iterdir():
            _copy_missing(inner, target / inner.name, copied)
