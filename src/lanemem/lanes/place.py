"""Where a run's agents and checks execute. This is the supervisor's own machine; runners are a subclass."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from anyio.abc import TaskStatus

from lanemem.git.worktree import Worktree
from lanemem.system import processes

if TYPE_CHECKING:
    from lanemem.lanes.executor import AgentResult, AgentRun
    from lanemem.lanes.lane import Lane
    from lanemem.lanes.run_context import RunContext


class Checked(NamedTuple):
    finished: processes.Finished
    seconds: float


class Place:
    def __init__(self, context: RunContext) -> None:
        self._context = context

    @property
    def is_checking(self) -> bool:
        """Whether a check or a set-up is under way."""
        return self._context.turns.is_busy

    async def serve(self, *, task_status: TaskStatus[None]) -> None:
        """Runs beside the lanes, from before the first until it is cancelled."""
        task_status.started()

    async def recover(self, lane: Lane) -> None:
        """Bring into a lane's worktree what its agent did elsewhere, for a supervisor that was killed."""

    async def run_agent(self, run: AgentRun, prompt: str) -> AgentResult:
        return await run.execute(prompt)

    async def run_check(
        self, command: str, tree: Worktree, variables: Mapping[str, str], log: Path, is_final: bool
    ) -> Checked:
        """On the commit that the worktree is held at."""
        seconds = 0.0

        async def once() -> processes.Finished:
            nonlocal seconds
            if seconds:
                await tree.refresh()
            folder = self._context.worktrees.working_folder(tree)
            began = time.monotonic()
            finished = await processes.run_shell(
                command, folder, {**tree.env, **variables}, log, tree.git.timeout
            )
            seconds = time.monotonic() - began
            return finished

        finished = await self._context.turns.run(once, log, is_final)
        if finished.code != 0:
            self._context.blame_full_disk(finished.tail)
        return Checked(finished, seconds)
