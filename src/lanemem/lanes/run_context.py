"""What all the lanes of one run share."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Unpack

import anyio
from structlog.typing import FilteringBoundLogger

from lanemem import files
from lanemem.clients.base import Client
from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.git.repository import Repository
from lanemem.git.worktree import Worktree
from lanemem.lanes import pacing
from lanemem.lanes.turns import Turns
from lanemem.lanes.worktrees import Worktrees
from lanemem.runs import budget, events, model, summaries
from lanemem.runs.events import Details
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.store import Run
from lanemem.runs.summaries import LaneSummary
from lanemem.system import faults, processes
from lanemem.text import one_line

# Once a run is cut off. `stop` waits half a minute for its supervisor.
_SECONDS_TO_TEAR_DOWN = 10
_WORTH_A_WARNING = ("feature_blocked", "question_asked")


class Halted(Exception):
    """The run is at a limit, or paused. No agent goes on, but what has passed is still merged."""


class Progress(NamedTuple):
    run: str
    # Each with what it is doing now.
    lanes: list[tuple[LaneSummary, str]]


@dataclass
class RunContext:
    run: Run
    record: RunRecord
    lanes: dict[str, LaneRecord]
    settings: Settings
    repository: Repository
    clients: dict[str | None, Client]
    log: FilteringBoundLogger
    # The status that the run is to end with, and why.
    halt: tuple[str, str] | None = None
    # By `stop` or a signal, after which nothing more is merged.
    is_cut_off: bool = False
    # Since the notification command last ran.
    has_told_main: bool = False
    _began: float = field(default_factory=time.monotonic)

    @property
    def tip(self) -> str:
        """Of the run's branch."""
        return self.record.tip or self.record.base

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
    def turns(self) -> Turns:
        return Turns(one_at_a_time=self.max_parallel == 1)

    @cached_property
    def worktrees(self) -> Worktrees:
        return Worktrees(self.run, self.record, self.repository, self.turns)

    async def check(
        self, command: str, tree: Worktree, variables: Mapping[str, str], log: Path, is_final: bool = True
    ) -> processes.Finished:
        """Run a check on the commit that a worktree is held at. It sees nothing that another has written."""

        async def once() -> processes.Finished:
            await tree.refresh()
            folder, env = self.worktrees.working_folder(tree), {**tree.env, **variables}
            return await processes.run_shell(command, folder, env, log, tree.git.timeout)

        finished = await self.turns.run(once, log, is_final)
        if finished.code != 0:
            self.blame_full_disk(finished.tail)
        return finished

    async def close(self, tree: Worktree, variables: Mapping[str, str]) -> None:
        """A failure here loses nothing: `resume`, `stop` and `clean` find the worktree as it was left."""
        seconds = _SECONDS_TO_TEAR_DOWN if self.is_cut_off else 0
        with anyio.CancelScope(shield=True):
            try:
                await tree.hand_over()
                await self.worktrees.tear_down(tree, variables, seconds)
            except (LanememError, OSError) as error:
                tree.note(f"The worktree could not be tidied up. {describe(error)}")

    def blame_full_disk(self, failure: str) -> None:
        if cause := self._full_disk(failure):
            raise faults.MachineFault(cause)

    def _full_disk(self, failure: str) -> str | None:
        folders = (
            self.repository.common_dir,
            self.worktrees.folder,
            self.run.folder,
            Path(tempfile.gettempdir()),
        )
        return faults.full_disk(folders, failure)

    def pause_if_machines(self, error: Exception) -> bool:
        """Whether the error is a fault of the machine. The run is then paused with its cause."""
        cause = self._full_disk(str(error))
        if cause or faults.is_machines(error):
            files.remove(self.run.reserve)
            self.pause(cause or describe(error))
            return True
        return False

    def announce(self, kind: str, remark: str | None = None, **details: Unpack[Details]) -> None:
        """Write down an event, and log it with the first line of the remark."""
        events.append(self.run, events.make(kind, time.time(), details))
        log = self.log.bind(**details)
        if remark:
            log = log.bind(remark=remark.partition("\n")[0])
        if kind in _WORTH_A_WARNING:
            log.warning(kind.replace("_", " "))
        else:
            log.info(kind.replace("_", " "))

    def progress(self) -> Progress:
        lanes = []
        for plan in self.record.lanes:
            lanes.append((summaries.of_lane(self.run, plan, self.lanes[plan.name]), self._doing(plan)))
        return Progress(self.run.id, lanes)

    def _doing(self, plan: LanePlan) -> str:
        lane, gate = self.lanes[plan.name], self.gates.get(plan.launch.client or "")
        if lane.status == model.PENDING and plan.after:
            return f"after {', '.join(plan.after)}"
        if lane.status != model.RUNNING:
            return ""
        if lane.attempts and (attempt := lane.attempts[-1]).ended is None:
            elapsed = timedelta(seconds=round(time.time() - attempt.started))
            return f"attempt {attempt.number}, {elapsed}: {attempt.task} {one_line(attempt.feature, 40)}"
        if gate and gate.is_closed:
            return f"rate limit until {time.strftime('%H:%M:%S', time.localtime(gate.opens_at))}"
        return "checking or merging" if lane.attempts else "starting"

    def save(self) -> None:
        now = time.monotonic()
        self.record.seconds, self._began = self.record.seconds + now - self._began, now
        self.record.resets = {name: gate.opens_at for name, gate in self.gates.items() if gate.is_closed}
        self.record.write(self.run)

    def pause(self, reason: str) -> None:
        self.halt = self.halt or (model.PAUSED, reason)

    def is_halted(self) -> bool:
        seconds = self.record.seconds + time.monotonic() - self._began
        attempts = model.all_attempts(self.lanes)
        if not self.halt and (reason := budget.exceeded(self.record.limits, attempts, seconds)):
            self.halt = (model.STOPPED, reason)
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
        attempts = list(model.all_attempts(self.lanes))
        busy = sum(lane.status in (model.PENDING, model.RUNNING) for lane in self.lanes.values())
        return budget.allowance(self.record.limits, attempts, min(busy, self.max_parallel))
