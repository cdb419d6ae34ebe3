"""Committing whatever an agent left in its worktree."""

from __future__ import annotations

from collections.abc import Collection

from lanemem.git import conflicts, hooks, index, paths, reflog
from lanemem.git.index import Change
from lanemem.git.staging import Stager
from lanemem.git.worktree import Worktree


async def commit_work(
    tree: Worktree, last_pass: str, tip: str, message: str, never_committed: Collection[str]
) -> str | None:
    """Commit to the lane's branch, on top of its last pass, and hold the worktree there.

    Return the reason if the agent has to mend something first. `tip` is that of the run's branch.
    """
    stager = Stager(tree, last_pass)
    listing = await stager.listing()
    if unresolved := await conflicts.unresolved(tree, listing):
        return _unresolved(unresolved)
    if refusal := await stager.refusal(listing):
        return refusal
    staged = await stager.stage(listing)
    head = await tree.head()
    changes = staged
    if head != last_pass:
        message += await _fold_if_tainted(stager, tip, never_committed)
        changes = await index.staged(tree.git, "HEAD")
    if (changes or tree.merge_head) and await hooks.commit(tree, message):
        await _undo_staging_by_hooks(stager, staged)
    await tree.hold_at(await tree.head())
    if head == last_pass or await tree.git.contains(last_pass, await tree.head()):
        return None
    if reflog.was_amended(await reflog.read(tree.git), last_pass):  # Then it holds the pass's work already.
        await tree.hold_at(await tree.git.make_commit("HEAD^{tree}", [last_pass], message))
        return None
    if unresolved := await conflicts.merge(tree, last_pass, "Merge the lane's passed work"):
        return f"The lane's passed work was no longer on its branch. {_unresolved(unresolved)}"
    return None


def _unresolved(conflicted: list[str]) -> str:
    return (
        f"These files have unresolved conflicts: {paths.named(conflicted)}\n"
        "Change each and leave no marker in it. To keep one just as it is, `git add` it."
    )


async def _fold_if_tainted(stager: Stager, tip: str, never_committed: Collection[str]) -> str:
    """Take back the agent's own commits if they hold what must stay out of the history.

    Their changes stay staged. Return their messages, for the commit that replaces them.
    """
    tree = stager.tree
    git = tree.git
    own = ("HEAD", "--not", stager.last_pass, tip)
    changes = await index.made_by(git, (await git("rev-list", *own)).split())
    if not (any(change.path in never_committed for change in changes) or await stager.taints(changes)):
        return ""
    messages = await git("log", "--reverse", "--no-merges", "--no-color", "--format=%B", *own, "--")
    start = await git.ask("merge-base", "HEAD", stager.last_pass) or stager.last_pass
    merged = tree.merge_head or await git.ask("merge-base", "HEAD", tip)
    await tree.move_head(start)
    if merged and await git.contains(merged, start):
        merged = None
    tree.set_merge_head(merged)
    return f"\n\n{messages[:20_000]}"


async def _undo_staging_by_hooks(stager: Stager, staged: list[Change]) -> None:
    """A hook that runs `git add` may have staged the set-up's results."""
    git = stager.tree.git
    staged_now = set(await index.staged(git, stager.last_pass))
    by_hooks = set(index.paths_of(staged_now - set(staged)))
    if not by_hooks:
        return
    await stager.correct(await stager.tree.listing(), only=by_hooks)
    if await index.staged(git, "HEAD"):
        await git("commit", "--quiet", "--amend", "--no-edit", "--allow-empty")
