"""Merging lanes into the run's branch, one at a time, so that the branch always passes the plan's check."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import anyio

from lanemem.errors import LanememError
from lanemem.lanes import prompt, working
from lanemem.lanes.agent_run import Task
from lanemem.lanes.attempt import attempt
from lanemem.lanes.history import records
from lanemem.lanes.lane import Lane
from lanemem.lanes.plans.checklist import Checklist
from lanemem.lanes.plans.shapes import Feature
from lanemem.lanes.repository import committing
from lanemem.lanes.repository.git import Git, GitError
from lanemem.lanes.repository.worktrees import MERGING
from lanemem.lanes.run_context import RunContext
from lanemem.lanes.spawning import processes
from lanemem.redaction import redact


class NotMerged(LanememError):
    """A lane's work passed by itself, but does not fit the run's branch."""


class Merger:
    def __init__(self, context: RunContext, lanes: list[Lane], git: Git, tip: str) -> None:
        self.git = git
        self.tip = tip
        self._context = context
        self._lanes = lanes
        self._turn = anyio.Lock()
        self._checked: str | None = None

    @classmethod
    async def open(cls, context: RunContext, lanes: list[Lane], tip: str) -> Merger:
        git = await context.worktrees.make(MERGING, tip, branch=None)
        return cls(context, lanes, await context.worktrees.set_up(git, {}), tip)

    async def merge(self, lane: Lane) -> None:
        """A lane keeps its turn while its agent mends a merge, so that what it mends stays put."""
        async with self._turn:
            failure = None
            while True:
                try:
                    return await self._merge(lane)
                except NotMerged as refusal:
                    lane.record.problem = str(refusal)
                    async with lane.slot.held():
                        while failure := await self._send_back(lane, refusal, failure):
                            lane.log.info("merge attempt failed", reason=failure.partition("\n")[0])

    async def merge_passes(self, lane: Lane) -> None:
        """For a lane that was cut off. Its worktree holds work in progress, so the checks run here."""
        async with self._turn:
            await self.git.reset_to(lane.last_pass)
            for failure in (await lane.recheck(self.git)).values():
                raise NotMerged(f"A pass no longer holds. {failure}")
            await self._merge(lane)

    async def _merge(self, lane: Lane) -> None:
        git = self.git
        await git.ensure_at(self.tip)
        if lane.record.merge_tries:
            await self._guard_other_lanes(lane)
        await self._merge_commit(git, lane)
        await self._update_tracked_checklist(git, lane)
        merged = await git.head()
        if merged != self.tip:
            if marked := await committing.new_markers(git, self.tip, merged):
                raise NotMerged(f"It leaves conflict markers in: {', '.join(marked)}")
            await self._check(git, lane)
            await self._move_branch(merged)
            self.tip = merged
        lane.record.merged, lane.record.problem, lane.record.merge_tries = lane.last_pass, None, 0
        for feature in lane.record.features.values():
            feature.is_merged = feature.evidence is not None
        lane.log.info("merged")

    async def _move_branch(self, commit: str) -> None:
        """What someone else put on the branch meanwhile is unchecked, and moves to a side branch."""
        run, git = self._context.run, self.git
        ref = f"refs/heads/{run.branch}"
        if await git.maybe("update-ref", ref, commit, self.tip) is None:
            if (found := await git.commit_of(ref)) and found != self.tip:
                side = run.side_branch(f"@moved-{found[:9]}")
                await git("update-ref", f"refs/heads/{side}", found)
                self._context.record.warnings.append(
                    f"{run.branch} was moved during the run. What it held is on {side}."
                )
            await git("update-ref", ref, commit)

    async def reopen_broken(self) -> None:
        """When no lane is at work: check all merged features on the branch, and give broken ones back.

        Doing this at every merge would take a time that grows with the square of the lanes.
        """
        await self._move_branch(self.tip)
        lanes = [lane for lane in self._lanes if lane.record.status in (records.MERGED, records.BLOCKED)]
        for lane in lanes if self._checked != self.tip else ():
            if lane.record.merged not in (None, self.tip) or lane.record.has_ignored_files:
                merged = [f for f in lane.checklist.features if lane.record.of(f.id).is_merged]
                if failures := await lane.recheck(self.git, merged):
                    await self.git.ensure_at(self.tip)
                    await self._give_back(lane, [feature for feature in merged if feature.id in failures])
        self._checked = self.tip

    async def _give_back(self, lane: Lane, features: list[Feature]) -> None:
        """They are tried again in the lane's own worktree, which has the files that git ignores."""
        await lane.open(self.tip)
        if not await lane.git.is_at(lane.last_pass):
            await lane.set_aside("leftovers")
        await lane.git.reset_to(self.tip)
        lane.record.last_pass = lane.record.merged = self.tip
        failures = await lane.recheck(lane.git, features)
        await lane.git.ensure_at(self.tip)
        for feature in features:
            if feature.id in failures:
                lane.record.of(feature.id).is_merged, lane.record.status = False, records.PENDING
                await working.reopen(lane, feature.id, failures[feature.id], "on the run's branch")
            else:
                lane.record.needs_ignored_files = True
                lane.record.note(
                    f"The check of {feature.id} passes only with "
                    f"files that git ignores, which are not merged."
                )
        lane.save(lane.checklist)

    async def _send_back(self, lane: Lane, refusal: NotMerged, last_failure: str | None) -> str | None:
        """Have the agent mend the merge in its own worktree.

        Return the failure, or raise once it is hopeless.
        """
        record, git = lane.record, lane.git
        passed = [feature for feature in lane.checklist.features if feature.passes]
        if record.merge_tries >= self._context.settings["lanes.merge_attempts"] or not passed:
            await self._give_up(lane, refusal, last_failure)
        if not (git.git_dir / "MERGE_HEAD").exists():
            await committing.commit_work(
                git, lane.branch, lane.last_pass, f"chore({lane.name}): mend the merge", False
            )
            with suppress(GitError):  # Conflicts are what the agent is for.
                await git.merge(self.tip, f"Merge branch '{self._context.run.branch}'")
        text, query = (
            prompt.for_merge(lane, str(refusal), last_failure),
            prompt.recall_query(lane, "", str(refusal)),
        )
        task = Task(records.MERGE, passed[-1].id, text, query, lane.checklist.reopened(passed[-1].id))
        verdict = await attempt(lane, task, also_from=self.tip)
        record.merge_tries += 1
        if verdict.blocker:
            await self._give_up(lane, refusal, f"The agent gave up: {verdict.blocker}")
        if verdict.commit:
            verdict.failure = next(iter((await lane.recheck(git)).values()), None)
            await git.ensure_at(verdict.commit)
            record.last_pass = lane.last_pass if verdict.failure else verdict.commit
        lane.save(lane.checklist)
        return verdict.failure

    async def _give_up(self, lane: Lane, refusal: NotMerged, failure: str | None) -> NoReturn:
        kept = await lane.set_aside("merge")
        tried = f"\nThe last attempt to mend that failed. {failure}" if failure else ""
        raise NotMerged(
            f"{refusal}{tried}" + (f"\nThat attempt is kept on the branch {kept}." if kept else "")
        )

    async def _guard_other_lanes(self, lane: Lane) -> None:
        """The easy way out of a conflict is to drop the other side. So their checks must hold as before."""
        if not await self.git.contains(self.tip, lane.last_pass):
            return
        changed = ", ".join((await self.git.paths("diff", "--name-only", self.tip, lane.last_pass))[:20])
        for other in self._lanes:
            merged = [f for f in other.checklist.features if other.record.of(f.id).is_merged and f.check]
            if other is not lane and merged:
                await self.git.reset_to(lane.last_pass)
                after = await other.recheck(self.git, merged)
                await self.git.reset_to(self.tip)
                before = await other.recheck(self.git, [f for f in merged if f.id in after])
                await self.git.ensure_at(self.tip)
                for feature_id in after.keys() - before.keys():
                    raise NotMerged(
                        f"Its changes to {changed} break {feature_id} of the lane "
                        f"{other.name}. {after[feature_id]}"
                    )

    async def _merge_commit(self, git: Git, lane: Lane) -> None:
        try:
            await git.merge(lane.last_pass, f"Merge branch '{lane.branch}'")
        except GitError:
            if conflicts := await git.conflicts():
                raise NotMerged(f"It conflicts with merged work in: {', '.join(conflicts)}") from None
            raise

    async def _update_tracked_checklist(self, git: Git, lane: Lane) -> None:
        """If git tracks the file that the lane's checklist came from, mark the passes in it."""
        source, checkout = Path(lane.plan.source or "/"), self._context.repository.folder.resolve()
        if not source.is_relative_to(checkout):
            return
        relative = source.relative_to(checkout)
        path, only = git.folder / relative, ("--", f":(literal){relative}")
        if path.is_symlink() or not await git("ls-tree", self.tip, *only):
            return
        if await git("diff", "--name-only", self.tip, *only):
            lane.record.note(f"Corrected: the agent edited {relative}, which now shows the checked results.")
        try:
            await git("checkout", self.tip, *only)
            _mark_passes(path, lane.checklist)
            if await git("diff", "--name-only", "HEAD", *only):
                await git("commit", "--quiet", "-m", f"chore({lane.name}): update {relative.name}", *only)
        except LanememError as error:
            lane.record.note(f"{relative} could not be updated on the run's branch. {error}")
            await git.reset_to("HEAD")

    async def _check(self, git: Git, lane: Lane) -> None:
        check = self._context.record.check
        if check is None:
            return
        log, merged = self._context.run.lane_folder(lane.name) / "merge-check.log", await git.head()
        if self._context.has_git_hooks:
            await git.ensure_at(merged)
        finished = await processes.run_shell(check, git.folder, git.env, log, git.timeout)
        if finished.code != 0 and self._context.record.setup:  # The lane may have added a dependency.
            await git.ensure_at(merged)
            with suppress(LanememError):
                git = self.git = await self._context.worktrees.set_up(git, {})
                finished = await processes.run_shell(check, git.folder, git.env, log, git.timeout)
        if finished.code != 0:
            changed = ", ".join((await git.paths("diff", "--name-only", self.tip, merged))[:20])
            raise NotMerged(
                f"With the merged work, the check `{redact(check)}` {finished.ending}. "
                f"The lane changed: {changed}\n{finished.tail}"
            )


def _mark_passes(path: Path, lane_checklist: Checklist) -> None:
    # The committed file may differ from the copy that the lane began with, so only matches are marked.
    passed = {(feature.id, feature.description) for feature in lane_checklist.features if feature.passes}
    before = after = Checklist.read(path)
    for feature in before.features:
        if (feature.id, feature.description) in passed and not feature.passes:
            after = after.passed(feature.id)
    path.write_bytes(after.data)
