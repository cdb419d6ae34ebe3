"""All of a worktree's work as commits, from which a worktree on another machine can go on."""

from __future__ import annotations

from dataclasses import dataclass

from lanemem.git import conflicts, index
from lanemem.git.staging import Stager
from lanemem.git.worktree import Worktree


@dataclass
class Standing:
    commit: str
    # A commit with the files as they are, if some are not committed.
    work: str | None = None
    # What is being merged in.
    merge_head: str | None = None
    # Whether the supervisor holds the worktree, so that it has nothing but the commit.
    is_held: bool = False

    @property
    def commits(self) -> list[str]:
        return [commit for commit in (self.commit, self.work, self.merge_head) if commit]


async def of(tree: Worktree, last_pass: str) -> Standing:
    """No process may be at work in it."""
    if held_at := tree.state.held_at:
        return Standing(*held_at, is_held=not (held_at.work or held_at.merge_head))
    head = await tree.head()
    merge_head = tree.merge_head
    work = await Stager(tree, last_pass).snapshot("Unfinished work")
    return Standing(head, work if work != head else None, merge_head)


async def restore(tree: Worktree, standing: Standing) -> None:
    """Whatever the worktree has that is worth keeping must be in a commit by now."""
    if standing.merge_head:
        # Merging again brings back the conflicts, which no commit can hold.
        await tree.hold_at(standing.commit)
        if await conflicts.merge(tree, standing.merge_head, "Merge"):
            await tree.git(
                "restore", "--worktree", f"--source={standing.work or standing.commit}", "--", ":/"
            )
            return
    await tree.hold_at(standing.commit, standing.work, standing.merge_head)
    if not standing.is_held:
        await tree.hand_over()


async def files_of(tree: Worktree, standing: Standing) -> str:
    """The id of the tree object with its files."""
    return await tree.git("rev-parse", f"{standing.work or standing.commit}^{{tree}}")


async def is_tainted(tree: Worktree, commit: str, last_pass: str, known: list[str]) -> bool:
    """Whether an agent has committed what must stay on its machine, such as a copied `.env`."""
    own = (await tree.git("rev-list", commit, "--not", last_pass, *known)).split()
    return bool(own) and await Stager(tree, last_pass).taints(await index.made_by(tree.git, own))
