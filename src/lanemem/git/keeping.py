"""Losing none of an agent's work, wherever it has taken git and whenever the supervisor was killed."""

from __future__ import annotations

from lanemem.git import conflicts, index, reflog
from lanemem.git.commands import Git
from lanemem.git.staging import Stager
from lanemem.git.worktree import Worktree


class Keeper:
    def __init__(self, tree: Worktree, last_pass: str, side_branch: str) -> None:
        self._tree = tree
        self._last_pass = last_pass
        self._side_branch = side_branch

    @property
    def _git(self) -> Git:
        return self._tree.git

    async def set_aside(self, what: str) -> str | None:
        """Go back to the last pass. Return the side branch that keeps the rest, if there is any."""
        if self._tree.is_held:
            work = await self._tree.head()
        else:
            work = await self._snapshot(what)
        kept = None
        if work != self._last_pass:
            kept = await self._keep(work)
        await self._tree.hold_at(self._last_pass)
        return kept

    async def set_leftovers_aside(self) -> None:
        """For when no attempt is under way, and a crash or a person may have left something."""
        if kept := await self.set_aside("leftovers"):
            self._note_leftovers(kept)

    async def hold_if_clean(self) -> bool:
        tree = self._tree
        if not tree.is_held and not tree.merge_head and not await Stager(tree, self._last_pass).has_work():
            await tree.hold_at(await tree.head())
        return tree.is_held

    async def recover(self) -> None:
        """For a worktree that an earlier supervisor has left, in whatever state."""
        tree = self._tree
        await tree.mend()
        await tree.results.take_in_unfinished()
        if held_at := tree.state.held_at:
            found = await self._snapshot("leftovers")
            if await self._git.changed_paths(held_at.work or held_at.commit, found):
                self._note_leftovers(await self._keep(found))
            await tree.refresh()
            return
        if failure := await self.return_to_branch():
            tree.note(failure)
        if tree.merge_head and not await Stager(tree, self._last_pass).has_work():
            # To commit this would claim the other side's work, with none of it there.
            tree.set_merge_head(None)
        await self.hold_if_clean()

    async def return_to_branch(self) -> str | None:
        """After an agent. Return what it has to be told if its work could not be brought along."""
        tree = self._tree
        await tree.mend()
        on, head = await tree.position()
        steps = []
        if head:
            steps = await reflog.read(self._git)
        failure = None
        if on != tree.ref or head is None:
            failure = await self._bring_work_along(head, reflog.commits_made(steps))
        for commit, was_reset in reflog.left_behind(steps[tree.state.steps_seen :]):
            if was_reset and await self._lives_on(commit):
                continue
            if not await self._git("for-each-ref", "--count=1", "--contains", commit, "refs/heads/lanemem"):
                kept = await self._keep(commit)
                tree.note(
                    f"The agent made commits and then left them. They are on the branch {kept}, not merged."
                )
        tree.state.steps_seen = len(steps)
        return failure

    async def _lives_on(self, commit: str) -> bool:
        """Whether all that it changed is changed still, as after a soft reset."""
        listing = await self._tree.listing()
        changed = {*listing.modified, *listing.untracked}
        changed.update(index.paths_of(await index.staged(self._git, self._last_pass)))
        return changed.issuperset(index.paths_of(await index.made_by(self._git, [commit])))

    async def _bring_work_along(self, head: str | None, made: set[str]) -> str | None:
        """Only what the agent made itself: the commit that it went to may be anyone's, and unchecked."""
        tree = self._tree
        tip = await tree.branch_tip() or self._last_pass
        start = head and await self._start_of_own_commits(head, made, tip)
        if not head or not start:
            await self._leave_orphan(tip)
            return None
        if start == tip and not tree.is_rebasing:
            await tree.move_head(head)
            return None
        was_rebasing = tree.is_rebasing
        work = await self._snapshot("work off its branch")
        kept = None
        if work != start:
            kept = await self._keep(work)
        await tree.hold_at(tip)
        failure = None
        if kept and (was_rebasing or not await self._apply(start, work, tip)):
            failure = (
                "The agent left the lane's branch, and its work there does not fit on that. It is kept on "
                f"the branch {kept}. Stay on the lane's branch, and finish any rebase."
            )
        await tree.hand_over()
        await self._git("read-tree", tip)  # What the lane's own commits ignore is then ignored again.
        return failure

    async def _start_of_own_commits(self, head: str, made: set[str], tip: str) -> str | None:
        """None if they begin a history of their own."""
        start = head
        history = await self._git("rev-list", "--first-parent", "--parents", head, "--not", tip)
        for line in history.splitlines():
            commit, *parents = line.split()
            if commit not in made:
                break
            if not parents:
                return None
            start = parents[0]
        return start

    async def _leave_orphan(self, tip: str) -> None:
        """Git may have emptied the folder for such a branch, so a missing file was not deleted."""
        await self._tree.move_head(tip)
        await self._git("read-tree", tip)
        await index.write_files(self._git, await self._git.fields("ls-files", "-z", "--deleted"))

    async def _apply(self, start: str, work: str, tip: str) -> bool:
        """Hold the worktree at the tip, with the changes from `start` to `work` if they fit."""
        changes = await self._git.make_commit(f"{work}^{{tree}}", [start], "The agent's work")
        if await conflicts.cherry_pick(self._tree, changes):
            await self._tree.hold_at(tip)
            return False
        await self._tree.hold_at(tip, work=await self._tree.head())
        return True

    async def _snapshot(self, what: str) -> str:
        return await Stager(self._tree, self._last_pass).snapshot(
            f"{self._tree.folder.name}: unfinished {what}"
        )

    async def _keep(self, commit: str) -> str:
        """Put it on a side branch, but never in the place of other work."""
        branch = self._side_branch
        number = 1
        while await self._holds_other_work(branch, commit):
            number += 1
            branch = f"{self._side_branch}-{number}"
        await self._git("update-ref", f"refs/heads/{branch}", commit)
        return branch

    async def _holds_other_work(self, branch: str, commit: str) -> bool:
        tip = await self._git.commit_of(f"refs/heads/{branch}")
        return tip is not None and not await self._git.contains(tip, commit)

    def _note_leftovers(self, branch: str) -> None:
        self._tree.note(f"Unchecked changes were in the worktree. They are kept on the branch {branch}.")
