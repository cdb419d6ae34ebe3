"""Merging lanes into the run's branch, one at a time, so that the branch always passes the plan's check."""

from __future__ import annotations

from pathlib import Path

import anyio

from lanemem.errors import LanememError
from lanemem.lanes import processes
from lanemem.lanes.checklist import Checklist
from lanemem.lanes.context import RunContext
from lanemem.lanes.git import Git, GitError
from lanemem.lanes.lane import Lane
from lanemem.redaction import redact

# No lane can have this name, since lane names hold no spaces or at signs.
_WORKTREE = "@merge"


class NotMerged(LanememError):
    """A lane's work passed by itself, but does not fit the run's branch."""


class Merger:
    def __init__(self, context: RunContext, base: str) -> None:
        self.tip = base
        self._context = context
        self._turn = anyio.Lock()
        self._worktree: Git | None = None

    async def merge(self, lane: Lane) -> None:
        async with self._turn:
            if self._worktree is None:
                self._worktree = await self._context.add_worktree(_WORKTREE, self.tip, branch=None)
            git = self._worktree
            await git.reset_to(self.tip)
            await self._merge_commit(git, lane)
            await self._update_tracked_checklist(git, lane)
            merged = await git.head()
            if merged != self.tip:
                await self._check(git, lane)
                await git("update-ref", f"refs/heads/{self._context.run.branch}", merged, self.tip)
                self.tip = merged

    async def close(self) -> None:
        if self._worktree:
            await self._context.repository.maybe("worktree", "remove", "--force", str(self._worktree.folder))

    async def _merge_commit(self, git: Git, lane: Lane) -> None:
        try:
            await git.merge(lane.last_pass, f"Merge branch '{self._context.run.lane_branch(lane.name)}'")
        except GitError:
            if conflicts := await git.conflicts():
                raise NotMerged(f"It conflicts with merged work in: {', '.join(conflicts)}") from None
            raise

    async def _update_tracked_checklist(self, git: Git, lane: Lane) -> None:
        """If git tracks the file that the lane's checklist came from, mark the passes in it."""
        source, checkout = lane.plan.source, self._context.repository.folder.resolve()
        if source is None or not source.is_relative_to(checkout):
            return
        relative = source.relative_to(checkout)
        path, only = git.folder / relative, ("--", f":(literal){relative}")
        if path.is_symlink() or not await git("ls-tree", self.tip, *only):
            return
        if await git("diff", "--name-only", self.tip, *only):
            lane.notes.append(f"Corrected: the agent edited {relative}, which now shows the checked results.")
        try:
            await git("checkout", self.tip, *only)
            _mark_passes(path, lane.checklist)
            if await git("diff", "--name-only", "HEAD", *only):
                await git("commit", "--quiet", "-m", f"chore({lane.name}): update {relative.name}", *only)
        except LanememError as error:
            lane.notes.append(f"{relative} could not be updated on the run's branch. {error}")
            await git.reset_to("HEAD")

    async def _check(self, git: Git, lane: Lane) -> None:
        check = self._context.check
        if check is None:
            return
        log = self._context.run.lane_folder(lane.name) / "merge-check.log"
        timeout = self._context.settings["lanes.check_timeout"]
        finished = await processes.run_shell(check, git.folder, git.env, log, timeout)
        if finished.code != 0:
            raise NotMerged(
                f"With the merged work, the check `{redact(check)}` {finished.ending}.\n{finished.tail}"
            )


def _mark_passes(path: Path, lane_checklist: Checklist) -> None:
    # The committed file may differ from the copy that the lane began with, so only matches are marked.
    passed = {(feature.id, feature.description) for feature in lane_checklist.features if feature.passes}
    before = after = Checklist.read(path)
    for feature in before.features:
        if (feature.id, feature.description) in passed and not feature.passes:
            after = after.passed(feature.id)
    path.write_bytes(after.data)
