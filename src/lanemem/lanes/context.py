"""What all the lanes of one run share."""

from dataclasses import dataclass, field
from pathlib import Path

import anyio
from structlog.typing import FilteringBoundLogger

from lanemem.config import Settings
from lanemem.lanes.git import Git
from lanemem.lanes.runs import Run


@dataclass
class RunContext:
    run: Run
    settings: Settings
    repository: Git
    worktrees: Path
    command: str
    check: str | None
    max_attempts: int
    log: FilteringBoundLogger
    # Two `git worktree add` at once can trip over each other's half-made folders.
    _adding: anyio.Lock = field(default_factory=anyio.Lock)

    async def add_worktree(self, name: str, commit: str, branch: str | None) -> Git:
        folder = self.worktrees / name
        start = ["-b", branch] if branch else ["--detach"]
        async with self._adding:
            await self.repository("worktree", "add", "--quiet", *start, str(folder), commit)
        return self.repository.in_worktree(folder)
