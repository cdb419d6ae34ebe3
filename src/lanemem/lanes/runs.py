"""Where a run keeps things: files in the home, branches in git, and worktrees in the state folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lanemem import files
from lanemem.errors import LanememError, NotFound, unknown
from lanemem.home import Home

LANE_BRANCHES = "lanemem/lane"
RUN_BRANCHES = "lanemem/run"


@dataclass(frozen=True)
class Run:
    home: Home
    id: str

    @classmethod
    def new(cls, home: Home) -> Run:
        """Ids sort by their start, to the millisecond."""
        seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
        started = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
        return cls(home, f"{started}-{milliseconds:03d}{os.urandom(2).hex()}")

    @property
    def folder(self) -> Path:
        return Path(self.home.join("runs", self.id))

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    @property
    def branch(self) -> str:
        return f"{RUN_BRANCHES}/{self.id}"

    def lock(self) -> files.Lock:
        """Held by the run's supervisor for as long as it lives."""
        return files.Lock(str(self.folder / "supervisor.lock"))

    def lane_folder(self, lane: str) -> Path:
        return self.folder / "lanes" / lane

    def checklist(self, lane: str) -> Path:
        return self.lane_folder(lane) / "features.json"

    def lane_branch(self, lane: str) -> str:
        return f"{LANE_BRANCHES}/{self.id}/{lane}"

    def side_branch(self, lane: str, number: int) -> str:
        """Keeps the commits of a lane's feature that did not pass."""
        return f"lanemem/blocked/{self.id}/{lane}/{number}"


def all_runs(home: Home) -> list[Run]:
    """Newest first."""
    return [Run(home, name) for name in reversed(files.names_in(home.join("runs")))]


def find_checklist(home: Home, lane: str, run_id: str | None) -> Path:
    runs = [run for run in all_runs(home) if run_id in (None, run.id)]
    lanes = {name: run for run in reversed(runs) for name in files.names_in(run.folder / "lanes")}
    if lane in lanes:
        return lanes[lane].checklist(lane)
    if not lanes:
        where = f"run {run_id!r} has no lanes" if run_id else "no run has been started"
        raise NotFound(f"{lane!r} is not a file, and {where} here. `lanemem mega` starts one.")
    raise NotFound(unknown("lane or file", lane, sorted(lanes)))


def worktrees_folder(run: Run, checkout: Path, environment: Mapping[str, str]) -> Path:
    """Outside the checkout and the home, so that no tool picks up the wrong copy of the code."""
    state = Path(environment.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(environment.get("HOME") or Path.home()) / ".local" / "state"
    project = f"{checkout.name}-{hashlib.sha256(os.fsencode(run.home.path)).hexdigest()[:8]}"
    folder = (state / "lanemem" / "worktrees" / project / run.id).resolve()
    for other in (checkout, Path(run.home.path)):
        if folder.is_relative_to(other.resolve()):
            raise LanememError(
                f"worktrees would lie inside {other}. Set XDG_STATE_HOME to a folder outside it."
            )
    return folder
