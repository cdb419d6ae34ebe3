"""What all the lanes of one run share."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import anyio
from structlog.typing import FilteringBoundLogger

from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.lanes import budget, pacing
from lanemem.lanes.clients.base import Client
from lanemem.lanes.history import records
from lanemem.lanes.history.records import AttemptRecord, LaneRecord, RunRecord
from lanemem.lanes.history.runs import Run
from lanemem.lanes.repository.git import Git
from lanemem.lanes.repository.worktrees import Worktrees


class Halted(Exception):
    """The run is at a limit, or paused. No agent goes on, but what has passed is still merged."""


@dataclass
class RunContext:
    run: Run
    record: RunRecord
    lanes: dict[str, LaneRecord]
    settings: Settings
    repository: Git
    clients: dict[str | None, Client]
    log: FilteringBoundLogger
    # Gives the block of memory for a query and a task's traits, as the session's agent may see it.
    brief: Callable[[Session, str, dict[str, str | None]], str]
    has_git_hooks: bool
    # The status that the run is to end with, and why.
    halt: tuple[str, str] | None = None
    # Since the notification command last ran.
    has_told_main: bool = False
    _began: float = field(default_factory=time.monotonic)

    @cached_property
    def max_parallel(self) -> int:
        return self.record.max_parallel or self.settings["lanes.max_parallel"] or pacing.lanes_that_fit()

    @cached_property
    def slots(self) -> anyio.Semaphore:
        return anyio.Semaphore(self.max_parallel)

    @cached_property
    def gates(self) -> dict[str, pacing.Gate]:
        return {
            name: pacing.Gate(self.settings, self.record.resets.get(name, 0)) for name in self.clients if name
        }

    @cached_property
    def worktrees(self) -> Worktrees:
        return Worktrees(self.run, self.repository, Path(self.record.worktrees), self.record.setup)

    def save(self) -> None:
        now = time.monotonic()
        self.record.seconds, self._began = self.record.seconds + now - self._began, now
        self.record.resets = {name: gate.opens_at for name, gate in self.gates.items() if gate.is_closed}
        self.record.write(self.run)

    def pause(self, reason: str) -> None:
        self.halt = self.halt or (records.PAUSED, reason)

    def is_halted(self) -> bool:
        seconds = self.record.seconds + time.monotonic() - self._began
        attempts = (attempt for lane in self.lanes.values() for attempt in lane.attempts)
        if not self.halt and (reason := budget.exceeded(self.record.limits, attempts, seconds)):
            self.halt = (records.STOPPED, reason)
        return self.halt is not None

    def check_halt(self) -> None:
        if self.is_halted():
            raise Halted

    async def wait_until(self, moment: float) -> None:
        """By the wall clock, which goes on while a laptop sleeps."""
        while (left := moment - time.time()) > 0:
            self.check_halt()
            await anyio.sleep(min(left, 0.2))

    def allowance(self) -> float | None:
        if self.record.limits.dollars is None:
            return None
        attempts: list[AttemptRecord] = [attempt for lane in self.lanes.values() for attempt in lane.attempts]
        busy = sum(lane.status in (records.PENDING, records.RUNNING) for lane in self.lanes.values())
        return budget.allowance(self.record.limits, attempts, min(busy, self.max_parallel))
