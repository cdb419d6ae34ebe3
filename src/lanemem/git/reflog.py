"""Where a worktree's HEAD has been, which tells an agent's own commits from those that it only visited."""

import re
from itertools import pairwise
from typing import NamedTuple

from lanemem.git.commands import Git

_MAKES_A_COMMIT = re.compile(
    r"(?:commit|cherry-pick|revert|am)\b|(?:rebase|pull)[^:]* \((?!start|finish|abort)|[^:]*: Merge made by"
)


class Step(NamedTuple):
    commit: str
    action: str


async def read(git: Git) -> list[Step]:
    """The oldest first."""
    lines = await git.fields("log", "--walk-reflogs", "-z", "--no-color", "--format=%H %gs", "HEAD", "--")
    return [Step(*line.split(" ", 1)) for line in reversed(lines)]


def commits_made(steps: list[Step]) -> set[str]:
    return {step.commit for step in steps if _MAKES_A_COMMIT.match(step.action)}


def left_behind(steps: list[Step]) -> list[tuple[str, bool]]:
    """Commits that were made and then left, each with whether that was by a reset."""
    made = commits_made(steps)
    left = []
    for step, following in pairwise(steps):
        if step.commit in made and following.action.startswith(("checkout:", "reset:")):
            left.append((step.commit, following.action.startswith("reset:")))
    return left


def was_amended(steps: list[Step], commit: str) -> bool:
    for step, following in pairwise(steps):
        if step.commit == commit and following.action.startswith("commit (amend)"):
            return True
    return False
