"""Where a run keeps things: files in the home, branches in git, and worktrees in the state folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lanemem import files
from lanemem.config import Settings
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

    @property
    def is_live(self) -> bool:
        lock = self.lock()
        is_free = lock.acquire(timeout=0.02)  # Another may be looking too.
        lock.release()
        return not is_free

    @property
    def stop_request(self) -> Path:
        return self.folder / "stop"

    @property
    def answers(self) -> Path:
        """What people have said of blocked features, until a supervisor takes it in."""
        return self.folder / "answers"

    def excludes(self, worktree: str) -> Path:
        """Lists what the set-up made in a worktree, which is never committed."""
        return self.folder / "setup" / f"{worktree}.exclude"

    def lane_record(self, lane: str) -> Path:
        return self.lane_folder(lane) / "lane.json"

    def attempt_folder(self, lane: str, number: int) -> Path:
        return self.lane_folder(lane) / "attempts" / f"{number:03d}"

    def lane_folder(self, lane: str) -> Path:
        return self.folder / "lanes" / lane

    def checklist(self, lane: str) -> Path:
        return self.lane_folder(lane) / "features.json"

    def lane_branch(self, lane: str) -> str:
        return f"{LANE_BRANCHES}/{self.id}/{lane}"

    def side_branch(self, *name: object) -> str:
        """Keeps work that is never merged."""
        return "/".join(map(str, ("lanemem/blocked", self.id, *name)))


def all_runs(settings: Settings) -> list[Run]:
    """Newest first, without those of another user or app."""
    home, me = settings.home, settings.identity
    walls = {key: value for key, value in (("user", me.user), ("app", me.app)) if value}

    def is_visible(run: Run) -> bool:
        return all(files.read_state(run.record).get(key) in (None, value) for key, value in walls.items())

    runs = (Run(home, name) for name in reversed(files.names_in(home.join("runs"))))
    return [run for run in runs if run.record.exists() and is_visible(run)]


def find_run(settings: Settings, run_id: str | None) -> Run:
    """The newest, or the one whose id begins or ends so."""
    runs = all_runs(settings)
    if not runs:
        raise NotFound("no run has been started here. `lanemem mega` starts one.")
    if run_id is None:
        return runs[0]
    found = [run for run in runs if run_id and (run.id.startswith(run_id) or run.id.endswith(run_id))]
    if len(found) != 1:
        raise NotFound(
            f"{'several runs match' if found else 'there is no run'} {run_id!r}. `lanemem runs` lists them."
        )
    return found[0]


def find_lane(settings: Settings, lane: str, run_id: str | None) -> Run:
    """The newest run that has the lane."""
    runs = all_runs(settings) if run_id is None else [find_run(settings, run_id)]
    lanes = {name: run for run in reversed(runs) for name in files.names_in(run.folder / "lanes")}
    if lane in lanes:
        return lanes[lane]
    if not lanes:
        raise NotFound(
            f"there is no lane or file {lane!r}, and no run has been started. `lanemem mega` starts one."
        )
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
