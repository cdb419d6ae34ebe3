"""Which runs a home has, and which of them is meant."""

from __future__ import annotations

from collections.abc import Iterator

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import NotFound, unknown
from lanemem.home import Home
from lanemem.runs import database
from lanemem.runs.database import Heading
from lanemem.runs.store import Run


def all_runs(settings: Settings) -> list[Run]:
    """Newest first, without those of another user or app."""
    me, places = settings.identity, {}
    for run, heading in _recorded(settings.home):
        is_other_users = me.user and heading.user not in (None, me.user)
        is_other_apps = me.app and heading.app not in (None, me.app)
        if not (is_other_users or is_other_apps):
            places[run] = (heading.number, run.id)
    return sorted(places, key=places.__getitem__, reverse=True)


def next_number(home: Home) -> int:
    return 1 + max((heading.number for _, heading in _recorded(home)), default=0)


def _recorded(home: Home) -> Iterator[tuple[Run, Heading]]:
    for name in files.names_in(home.runs):
        run = Run(home, name)
        if heading := database.heading_of(run):
            yield run, heading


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
