"""What all the lanes of one run share."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Unpack

import anyio
from structlog.typing import FilteringBoundLogger

from lanemem import files
from lanemem.clients import registry
from lanemem.clients.base import Client
from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.git.repository import Repository
from lanemem.git.worktree import Worktree
from lanemem.lanes import failures, pacing
from lanemem.lanes.passes import Passes
from lanemem.lanes.place import Place
from lanemem.lanes.turns import Turns
from lanemem.lanes.worktrees import Worktrees
from lanemem.runs import budget, events, model
from lanemem.runs.database import RunDatabase
from lanemem.runs.events import Details
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.records import Records
from lanemem.runs.store import Run
from lanemem.system import faults

# Once a run is cut off. `stop` waits half a minute for its supervisor.
_SECONDS_TO_TEAR_DOWN = 10
_WORTH_A_WARNING = ("feature_blocked", "question_asked", "runner_lost", "waiting_for_runners")


class Halt(NamedTuple):
    # The one that the run is to end with.
    status: str
    reason: str


class Halted(Exception):
    """The run is at a limit, or paused. No agent goes on, but what has passed is still merged."""


@dataclass
class RunContext:
    run: Run
    record: RunRecord
    lanes: dict[str, LaneRecord]
    settings: Settings
    repository: Repository
    clients: dict[str | None, Client]
    log: FilteringBoundLogger
    # Once the run has one, which a dry run never does.
    database: RunDatabase = field(init=False)
    halt: Halt | None = None
    # By `stop` or a signal, after which nothing more is merged.
    is_cut_off: bool = False
    # Since the notification command last ran.
    has_told_main: bool = False
    has_called_for_person: bool = False
    # How long the run's check last took.
    check_seconds: float = 0
    _passes: Passes = field(default_factory=Passes)
    _gates: dict[str, pacing.Gate] = field(default_factory=dict)
    _began: float = field(default_factory=time.monotonic)

    @property
    def records(self) -> Records:
        return Records(self.run, self.record, self.lanes)

    @property
    def tip(self) -> str:
        """Of the run's branch."""
        return self.record.tip or self.record.base

    @cached_property
    def max_parallel(self) -> int:
        return self.record.max_parallel or self.settings["lanes.max_parallel"] or pacing.lanes_that_fit()

    @cached_property
    def slots(self) -> anyio.CapacityLimiter:
        return anyio.CapacityLimiter(self.max_parallel)

    @cached_property
    def place(self) -> Place:
        return Place(self)

    @property
    def gates(self) -> dict[str, pacing.Gate]:
        for name in self.clients:
            if name and name not in self._gates:
                self._gates[name] = pacing.Gate(self.settings, self.record.resets.get(name, 0))
        return self._gates

    async def add_client(self, name: str | None) -> None:
        """For a lane that joins the run later."""
        if name not in self.clients:
            client = registry.named(name)
            if self.record.remote is None:
                await self.prepare_client(client)
            self.clients[name] = client

    async def prepare_client(self, client: Client) -> None:
        for warning in await client.prepare(self.settings, self.repository.folder, self.repository.env):
            self.record.warn(warning)

    @cached_property
    def turns(self) -> Turns:
        return Turns(one_at_a_time=self.max_parallel == 1)

    @cached_property
    def worktrees(self) -> Worktrees:
        return Worktrees(self.run, self.record, self.repository, self.turns)

    async def check(
        self,
        command: str,
        tree: Worktree,
        variables: Mapping[str, str],
        log: Path,
        is_final: bool = True,
        may_reuse: bool = False,
    ) -> str | None:
        """Run a check on the commit that a worktree is held at, and return the failure if there is one.

        It sees nothing that another has written. With `may_reuse`, an earlier pass of the same will do.
        """
        await tree.refresh()
        subject = self._subject(command, variables)
        if may_reuse and await self._passes.has_passed_in(tree, subject):
            return None
        keys = await self._passes.keys(tree, subject)
        if may_reuse and self._passes.has(keys):
            return None
        finished, seconds = await self.place.run_check(command, tree, variables, log, is_final)
        if finished.code != 0:
            return await failures.described(command, finished, log, tree.folder)
        self._passes.add(keys)
        self._note_seconds(command, variables, seconds)
        return None

    async def note_pass(
        self, command: str, tree: Worktree, variables: Mapping[str, str], seconds: float, is_faithful: bool
    ) -> None:
        """Of a check within a runner's attempt. Unless it is faithful, it holds only for this worktree."""
        keys = await self._passes.keys(tree, self._subject(command, variables))
        self._passes.add({key for key in keys if is_faithful or tree.folder in key})
        self._note_seconds(command, variables, seconds)

    def _subject(self, command: str, variables: Mapping[str, str]) -> tuple[object, ...]:
        if command == self.record.check:
            return (command,)
        # A feature's check may be one script for all, which reads whose turn it is.
        return (command, variables.get("LANEMEM_LANE"), variables.get("LANEMEM_FEATURE"))

    def _note_seconds(self, command: str, variables: Mapping[str, str], seconds: float) -> None:
        if command == self.record.check:
            self.check_seconds = seconds
        elif lane := self.lanes.get(variables.get("LANEMEM_LANE", "")):
            lane.of(variables["LANEMEM_FEATURE"]).check_seconds = round(seconds, 3)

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
        with suppress(LanememError, OSError):  # A run does not need its events to go on.
            self.database.add_event(events.make(kind, details))
        log = self.log.bind(**details)
        if remark:
            log = log.bind(remark=remark.partition("\n")[0])
        if kind in _WORTH_A_WARNING:
            log.warning(kind.replace("_", " "))
        else:
            log.info(kind.replace("_", " "))

    def save(self) -> None:
        now = time.monotonic()
        self.record.seconds, self._began = self.record.seconds + now - self._began, now
        self.record.resets = {name: gate.opens_at for name, gate in self.gates.items() if gate.is_closed}
        self.database.save(self.record)

    def save_progress(self) -> None:
        for name, lane in self.lanes.items():
            if lane.attempts and lane.attempts[-1].ended is None and lane.attempts[-1].tokens:
                self.database.save_progress(name, lane.attempts[-1])

    def pause(self, reason: str) -> None:
        self.halt = self.halt or Halt(model.PAUSED, reason)

    def is_halted(self) -> bool:
        seconds = self.record.seconds + time.monotonic() - self._began
        attempts = model.all_attempts(self.lanes)
        if not self.halt and (reason := budget.exceeded(self.record.limits, attempts, seconds)):
            self.halt = Halt(model.STOPPED, reason)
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
