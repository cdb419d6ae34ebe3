"""Where a run keeps things: files in the home, branches in git, and worktrees in the state folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import LanememError, NotFound, unknown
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

    @property
    def record(self) -> Path:
        return self.folder / "run.json"

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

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
        """Where release 0.1.0 listed what the set-up made in a worktree."""
        return self.folder / "setup" / f"{worktree}.exclude"

    def lane_record(self, lane: str) -> Path:
        return self.lane_folder(lane) / "lane.json"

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


def all_runs(settings: Settings) -> list[Run]:
    """Newest first, without those of another user or app."""
    me, places = settings.identity, {}
    for run, record in _recorded(settings.home):
        is_other_users = me.user and record.get("user") not in (None, me.user)
        is_other_apps = me.app and record.get("app") not in (None, me.app)
        if not (is_other_users or is_other_apps):
            places[run] = (record.get("number", 0), run.id)
    return sorted(places, key=places.__getitem__, reverse=True)


def next_number(home: Home) -> int:
    return 1 + max((int(record.get("number", 0)) for _, record in _recorded(home)), default=0)


def _recorded(home: Home) -> Iterator[tuple[Run, dict[str, Any]]]:
    for name in files.names_in(home.join("runs")):
        run = Run(home, name)
        if run.record.exists():
            yield run, files.read_state(run.record)


def find_run(settings: Settings, run_id: str | None) -> Run:
    """The newest, or the one whose id begins or ends so."""
    runs = all_runs(settings)
    if not runs:
        raise NotFound("no run has been started here. `lanemem mega` starts one.")
    if run_id is None:
        return runs[0]
    found = [run for run in runs if run_id and (run.id.startswith(run_id) or run.id.endswith(run_id))]
    if not found:
        raise NotFound(f"there is no run {run_id!r}. `lanemem runs` lists them.")
    if len(found) > 1:
        raise NotFound(f"several runs match {run_id!r}. `lanemem runs` lists them.")
    return found[0]


def find_lane(settings: Settings, lane: str, run_id: str | None) -> Run:
    """The newest run that has the lane."""
    runs = all_runs(settings) if run_id is None else [find_run(settings, run_id)]
    lanes = set[str]()
    for run in runs:
        lanes.update(run.lane_names())
        if lane in lanes:
            return run
    if not lanes:
        raise NotFound(
            f"there is no lane or file {lane!r}, and no run has been started. `lanemem mega` starts one."
        )
    raise NotFound(unknown("lane or file", lane, sorted(lanes)))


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
