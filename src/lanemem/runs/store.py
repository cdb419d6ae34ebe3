"""Where a run keeps things: files in the home, branches in git, and worktrees in the state folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lanemem import files
from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.text import fingerprint

LANE_BRANCHES = "lanemem/lane"
RUN_BRANCHES = "lanemem/run"


@dataclass(frozen=True)
class Run:
    home: Home
    id: str

    @classmethod
    def new(cls, home: Home) -> Run:
        """An id tells the start, to the millisecond."""
        seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
        started = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
        return cls(home, f"{started}-{milliseconds:03d}{os.urandom(2).hex()}")

    @property
    def folder(self) -> Path:
        return Path(self.home.join("runs", self.id))

    @cached_property
    def database(self) -> Path:
        return self.folder / "run.sqlite"

    @property
    def supervisor_log(self) -> Path:
        """Of a run that the library has started. `mega` logs to its standard error."""
        return self.folder / "supervisor.log"

    @property
    def branch(self) -> str:
        return f"{RUN_BRANCHES}/{self.id}"

    @property
    def mark(self) -> str:
        """Begins a variable in the environment of its processes. A copy of the home has another."""
        return f"{self.id}/{fingerprint(os.path.realpath(self.home.path))}/"

    @property
    def reserve(self) -> Path:
        """Holds some space on the disk, for the records of a run that finds it full."""
        return self.folder / "reserve.tmp"

    def lock(self) -> files.Lock:
        """Held by the run's supervisor for as long as it lives."""
        return files.Lock(str(self.folder / "supervisor.lock"))

    def write_lock(self) -> files.Lock:
        """SQLite before 3.51.3 can damage its log when one process commits while another checkpoints."""
        return files.Lock(str(self.folder / "write.lock"))

    @property
    def is_live(self) -> bool:
        lock = self.lock()
        is_free = lock.acquire(timeout=0.02)  # Another may be looking too.
        lock.release()
        return not is_free

    @property
    def stop_request(self) -> Path:
        """An empty file, which even a full disk takes."""
        return self.folder / "stop"

    def setup_log(self, worktree: str) -> Path:
        return self.folder / "setup" / f"{worktree}.log"

    def excludes(self, worktree: str) -> Path:
        """Where release 0.1.0 listed what the set-up made in a worktree."""
        return self.folder / "setup" / f"{worktree}.exclude"

    def attempt_folder(self, lane: str, number: int) -> Path:
        return self.lane_folder(lane) / "attempts" / f"{number:03d}"

    def lane_names(self) -> list[str]:
        return files.names_in(self.folder / "lanes")

    def lane_folder(self, lane: str) -> Path:
        return self.folder / "lanes" / lane

    def checklist(self, lane: str) -> Path:
        return self.lane_folder(lane) / "features.json"

    def lane_branch(self, lane: str) -> str:
        return f"{LANE_BRANCHES}/{self.id}/{lane}"

    def side_branch(self, *name: object) -> str:
        """Keeps work that is never merged."""
        return "/".join(map(str, ("lanemem/blocked", self.id, *name)))


def worktrees_folder(run: Run, checkout: Path, chosen: str | None, environment: Mapping[str, str]) -> Path:
    """Outside the checkout and the home, so that no tool picks up the wrong copy of the code."""
    state = Path(environment.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(environment.get("HOME") or Path.home()) / ".local" / "state"
    parent, setting = state / "lanemem" / "worktrees", "XDG_STATE_HOME or lanes.worktrees"
    if chosen:
        parent, setting = checkout / Path(chosen).expanduser(), "lanes.worktrees"
    project = f"{checkout.name}-{hashlib.sha256(os.fsencode(run.home.path)).hexdigest()[:8]}"
    folder = (parent / project / run.id).resolve()
    for other in (checkout, Path(run.home.path)):
        if folder.is_relative_to(other.resolve()):
            raise LanememError(f"worktrees would lie inside {other}. Set {setting} to a folder outside it.")
    return folder
