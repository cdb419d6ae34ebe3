"""Merging lanes into the run's branch, one at a time, so that the branch always passes the plan's check."""

from __future__ import annotations

from pathlib import Path
from typing import NoReturn

import anyio

from lanemem.errors import LanememError
from lanemem.git import conflicts, hooks, index, paths
from lanemem.git.hooks import HookRefusal
from lanemem.git.worktree import Worktree
from lanemem.lanes import fixes, prompt, working
from lanemem.lanes.attempt import attempt
from lanemem.lanes.executor import Task
from lanemem.lanes.lane import Lane
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import run_branch
from lanemem.redaction import redact
from lanemem.runs import model
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.shapes import Feature
from lanemem.system.processes import Finished
from lanemem.text import one_line


class NotMerged(LanememError):
    """A lane's work passed by itself, but does not fit the run's branch."""


class Merger:
    """It has a worktree of its own, which no agent works in."""

    def __init__(self, context: RunContext, lanes: list[Lane], tree: Worktree) -> None:
        self._context = context
        self._lanes = lanes
        self._tree = tree
        self._turn = anyio.Lock()
        self._checked: str | None = None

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
                            lane.announce("attempt_failed", failure, task=model.MERGE)

    async def merge_passes(self, lane: Lane) -> None:
        """For a lane that was cut off. Its worktree holds work in progress, so the checks run here."""
        async with self._turn:
            await self._tree.hold_at(lane.last_pass)
            failures = list((await lane.recheck(self._tree)).values())
            if failures:
                raise NotMerged(f"A pass no longer holds. {failures[0]}")
            await self._merge(lane)

    async def _merge(self, lane: Lane) -> None:
        tree, tip, record = self._tree, self._context.tip, lane.record
        if dropped := await conflicts.undone(tree.git, tip, lane.last_pass):
            raise NotMerged(f"It drops other lanes' merged work in: {paths.named(dropped)}")
        if record.merge_tries:
            await self._guard_other_lanes(lane)
        await tree.hold_at(tip)
        await self._merge_commit(lane)
        await self._update_tracked_checklist(lane)
        merged = await tree.head()
        if merged != tip:
            if marked := await conflicts.new_markers(tree.git, tip, merged):
                raise NotMerged(f"It leaves conflict markers in: {paths.named(marked)}")
            await self._check(lane, merged)
            await run_branch.advance(self._context, merged)
        record.has_changes = record.has_changes or await self._has_changes(lane, tip, merged)
        record.merged, record.problem, record.merge_tries = lane.last_pass, None, 0
        for feature in record.features.values():
            feature.is_merged = feature.evidence is not None
        lane.announce("lane_merged")

    async def _has_changes(self, lane: Lane, before: str, after: str) -> bool:
        """Ticking off its own checklist is no work."""
        if lane.record.merged and await self._tree.git.contains(lane.last_pass, before):
            before, after = lane.record.merged, lane.last_pass  # It was merged just before a crash.
        changed = await self._tree.git.changed_paths(before, after)
        return bool(set(changed) - {self._tracked_checklist(lane)})

    async def reopen_broken(self) -> None:
        """When no lane is at work: check all merged features on the branch, and give broken ones back.

        Doing this at every merge would take a time that grows with the square of the lanes.
        """
        tip = self._context.tip
        if self._checked == tip:
            return
        for lane in self._lanes:
            record = lane.record
            is_merged = record.status in (model.MERGED, model.BLOCKED)
            # Its own worktree was set up for an older commit, and has files that git ignores.
            has_more = record.has_ignored_files or self._context.record.setup
            is_in_doubt = record.merged != tip or has_more
            if is_merged and is_in_doubt and (broken := await self._broken_on_branch(lane)):
                await self._give_back(lane, broken)
        self._checked = tip

    async def _broken_on_branch(self, lane: Lane) -> list[Feature]:
        """Those whose checks fail there twice."""
        await self._tree.hold_at(self._context.tip)
        merged = [feature for feature in lane.record.merged_features if feature.check]
        if merged and self._context.settings["lanes.repeat_setup"]:
            await self._set_up_again()
        first = await lane.recheck(self._tree, merged)
        if not first:
            return []
        is_set_up_anew = await self._set_up_again()
        second = await lane.recheck(self._tree, [feature for feature in merged if feature.id in first])
        for feature_id in first:
            if feature_id not in second and not is_set_up_anew:
                lane.note(
                    f"The check of {feature_id} is flaky: on the run's branch it failed, and then passed."
                )
        return [feature for feature in merged if feature.id in second]

    async def _give_back(self, lane: Lane, features: list[Feature]) -> None:
        """They are tried again in the lane's own worktree, which has the files that git ignores."""
        tip = self._context.tip
        try:
            await lane.open(tip)
            await lane.keeper.set_leftovers_aside()
            await lane.worktree.hold_at(tip)
            lane.record.last_pass = lane.record.merged = tip
            await lane.set_up_again()
            failures = await lane.recheck(lane.worktree, features)
            for feature in features:
                if feature.id in failures:
                    lane.record.of(feature.id).is_merged, lane.record.status = False, model.PENDING
                    await working.reopen(lane, feature.id, failures[feature.id], "on the run's branch")
                elif await lane.ignored_files():
                    await lane.note_need_of_ignored_files(f"The check of {feature.id}")
                else:
                    lane.note(
                        f"The check of {feature.id} is flaky, or depends on its folder: on the run's "
                        "branch it fails in one worktree, and passes in another."
                    )
            lane.save(lane.checklist)
        finally:
            await lane.close()

    async def _send_back(self, lane: Lane, refusal: NotMerged, last_failure: str | None) -> str | None:
        """Have the agent mend the merge in its own worktree.

        Return the failure, or raise once it is hopeless.
        """
        record, most = lane.record, self._context.settings["lanes.merge_attempts"]
        passed = [feature for feature in lane.checklist.features if feature.passes]
        if record.merge_tries >= most or not passed:
            await self._give_up(lane, refusal, last_failure)
        await self._merge_into(lane)
        brief = prompt.for_merge(lane, str(refusal), last_failure)
        query = prompt.recall_query(lane, "", str(refusal))
        checklist = lane.checklist.reopened(passed[-1].id)
        task = Task(model.MERGE, passed[-1].id, brief, query, checklist, last_failure or str(refusal))
        verdict = await attempt(lane, task, is_last=record.merge_tries + 1 >= most)
        if verdict.commit:
            if failures := list((await lane.recheck(lane.worktree)).values()):
                verdict.failure = failures[0]
            else:
                record.last_pass = verdict.commit
                if summary := record.attempts[-1].summary:
                    lane.note(f"Its agent mended the merge: {one_line(summary, 1000)}")
        record.merge_tries += 1
        if verdict.blocker:
            await self._give_up(lane, refusal, f"The agent gave up: {verdict.blocker}")
        lane.save(lane.checklist)
        return verdict.failure

    async def _merge_into(self, lane: Lane) -> None:
        """Begin to merge the run's branch into the lane, unless an earlier attempt has done so."""
        tree, tip = lane.worktree, self._context.tip
        if tree.merge_head or await tree.git.contains(tip, await tree.head()):
            return
        if not await lane.keeper.hold_if_clean():
            await lane.keeper.set_leftovers_aside()
        await conflicts.merge(tree, tip, f"Merge branch '{self._context.run.branch}'")

    async def _give_up(self, lane: Lane, refusal: NotMerged, failure: str | None) -> NoReturn:
        lines = [str(refusal)]
        if failure:
            lines.append(f"The last attempt to mend that failed. {failure}")
        if kept := await lane.keeper.set_aside("merge"):
            lines.append(f"That attempt is kept on the branch {kept}.")
        raise NotMerged("\n".join(lines))

    async def _guard_other_lanes(self, lane: Lane) -> None:
        """The easy way out of a conflict is to drop the other side. So their checks must hold as before."""
        tree, tip = self._tree, self._context.tip
        if not await tree.git.contains(tip, lane.last_pass):
            return
        for other in self._lanes:
            merged = [feature for feature in other.record.merged_features if feature.check]
            if other is lane or not merged:
                continue
            await tree.hold_at(lane.last_pass)
            after = await other.recheck(tree, merged)
            if not after:
                continue
            await tree.hold_at(tip)
            before = await other.recheck(tree, [feature for feature in merged if feature.id in after])
            if broken := sorted(after.keys() - before.keys()):
                changed = paths.named(await tree.git.changed_paths(tip, lane.last_pass))
                raise NotMerged(
                    f"Its changes to {changed} break {broken[0]} of the lane {other.name}. {after[broken[0]]}"
                )

    async def _merge_commit(self, lane: Lane) -> None:
        message = f"Merge branch '{lane.branch}'"
        try:
            conflicted = await conflicts.merge(self._tree, lane.last_pass, message, with_hooks=True)
        except HookRefusal as refusal:
            if refusal.hook in hooks.MESSAGE_HOOKS:
                lane.note(hooks.passed_over(refusal.hook))
                conflicted = await conflicts.merge(self._tree, lane.last_pass, message)
            elif refusal.failure_to_start:
                raise hooks.BrokenHook(refusal) from None
            else:
                raise NotMerged(str(refusal)) from None
        if conflicted:
            raise NotMerged(f"It conflicts with merged work in: {paths.named(conflicted)}")

    def _tracked_checklist(self, lane: Lane) -> str | None:
        """The path in the repository of the file that the lane's checklist came from."""
        source, checkout = Path(lane.plan.source or "/"), self._context.repository.folder
        return str(source.relative_to(checkout)) if source.is_relative_to(checkout) else None

    async def _update_tracked_checklist(self, lane: Lane) -> None:
        """If git tracks that file, mark the passes in it."""
        tree, git, path = self._tree, self._tree.git, self._tracked_checklist(lane)
        before = await index.entry_in(git, self._context.tip, path) if path else None
        if not (path and before and before.is_file):
            return
        head = await tree.head()
        merged = await index.entry_in(git, head, path)
        if merged != before:
            lane.note(f"Corrected: the agent edited {path}, which now shows the checked results.")
        content = await index.as_checked_out(git, path, before)
        try:
            marked = _with_passes(Checklist(content, path), lane.checklist).data
        except LanememError as error:
            lane.note(f"{path} could not be updated on the run's branch. {error}")
            marked = content
        after = before
        if marked != content:
            after = before._replace(
                blob=await git("hash-object", "-w", "--stdin", f"--path={path}", given=marked)
            )
        if after != merged:
            await index.set_entries(git, {path: after})
            message = f"chore({lane.name}): update {Path(path).name}"
            await tree.hold_at(await git.make_commit(await git("write-tree"), [head], message))

    async def _check(self, lane: Lane, merged: str) -> None:
        check = self._context.record.check
        if self._context.settings["lanes.repeat_setup"]:
            await self._set_up_again()
        if check is None:
            return
        finished = await self._run_check(check, lane, self._tree)
        if finished.code != 0 and await self._set_up_again():
            finished = await self._run_check(check, lane, self._tree)
        if finished.code != 0 and await self._has_more_than_the_commit(lane):
            async with lane.worktree.visiting(merged):
                finished = await self._run_check(check, lane, lane.worktree)
            if finished.code == 0 and await lane.ignored_files():
                await lane.note_need_of_ignored_files("The run's check")
        if finished.code != 0:
            changed = paths.named(await self._tree.git.changed_paths(self._context.tip, merged))
            raise NotMerged(
                f"With the merged work, the check `{redact(check)}` {finished.ending}. "
                f"The lane changed: {changed}\n{finished.tail}"
            )

    async def _has_more_than_the_commit(self, lane: Lane) -> bool:
        """Such as dependencies that its agent has installed, or a submodule that it has filled."""
        if not (lane.is_open and lane.worktree.is_held):
            return False
        for path in (await lane.worktree.listing()).submodules:
            if lane.worktree.submodule(path).git:
                return True
        return bool(await lane.ignored_files())

    async def _run_check(self, check: str, lane: Lane, tree: Worktree) -> Finished:
        log = self._context.run.lane_folder(lane.name) / "merge-check.log"
        finished = await self._context.check(check, tree, {}, log)
        passed = [feature.id for feature in lane.checklist.features if feature.passes]
        if finished.code != 0 and passed:  # The attempt to mend the merge counts as one at that feature.
            await fixes.note_check(lane, check, passed[-1], tree, log, has_passed=False)
        return finished

    async def _set_up_again(self) -> bool:
        """Its results may depend on what a lane has changed. Return whether they are new."""
        tree, worktrees = self._tree, self._context.worktrees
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


def _with_passes(committed: Checklist, lane_checklist: Checklist) -> Checklist:
    # The committed file may differ from the copy that the lane began with, so only matches are marked.
    passed = {(feature.id, feature.description) for feature in lane_checklist.features if feature.passes}
    marked = committed
    for feature in committed.features:
        if (feature.id, feature.description) in passed and not feature.passes:
            marked = marked.passed(feature.id)
    return marked
