"""Where a worktree's HEAD has been, which tells an agent's own commits from those that it only visited."""

import re
from typing import NamedTuple

from lanemem.git.commands import Git

_MAKES_A_COMMIT = re.compile(
    r"(?:commit|cherry-pick|revert|am)\b|(?:rebase|pull)[^:]* \((?!start|finish|abort)|[^:]*: Merge made by"
)


class Step(NamedTuple):
    commit: str
    tree: str
    action: str


async def read(git: Git) -> list[Step]:
    """The oldest first."""
    lines = await git.fields("log", "--walk-reflogs", "-z", "--no-color", "--format=%H %T %gs", "HEAD", "--")
    return [Step(*line.split(" ", 2)) for line in reversed(lines)]


def commits_made(steps: list[Step]) -> set[str]:
    return {step.commit for step in steps if _MAKES_A_COMMIT.match(step.action)}


def left_behind(steps: list[Step]) -> list[str]:
    """Commits that were made and then left, unless the same files were committed again later."""
    made, left = commits_made(steps), []
    for number, step in enumerate(steps[:-1]):
        later = steps[number + 1 :]
        is_left = step.commit in made and later[0].action.startswith(("checkout:", "reset:"))
        if is_left and not any(other.tree == step.tree and other.commit != step.commit for other in later):
            left.append(step.commit)
    return left
