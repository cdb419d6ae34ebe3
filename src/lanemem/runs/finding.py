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
    return _visible(settings, files.names_in(settings.home.runs))


def next_number(home: Home) -> int:
    return 1 + max((heading.number for _, heading in _recorded(home, files.names_in(home.runs))), default=0)


def _visible(settings: Settings, names: list[str]) -> list[Run]:
    me, places = settings.identity, {}
    for run, heading in _recorded(settings.home, names):
        is_other_users = me.user and heading.user not in (None, me.user)
        is_other_apps = me.app and heading.app not in (None, me.app)
        if not (is_other_users or is_other_apps):
            places[run] = (heading.number, run.id)
    return sorted(places, key=places.__getitem__, reverse=True)


def _recorded(home: Home, names: list[str]) -> Iterator[tuple[Run, Heading]]:
    for name in names:
        run = Run(home, name)
        if heading := database.heading_of(run):
            yield run, heading


def find_run(settings: Settings, run_id: str | None) -> Run:
    """The newest, or the one whose id begins or ends so."""
    names = files.names_in(settings.home.runs)
    if run_id is not None:  # Then no other run has to be opened.
        names = [name for name in names if run_id and (name.startswith(run_id) or name.endswith(run_id))]
    found = _visible(settings, names)
    if not found and not all_runs(settings):
        raise NotFound("no run has been started here. `lanemem mega` starts one.")
    if not found:
        raise NotFound(f"there is no run {run_id!r}. `lanemem runs` lists them.")
    if len(found) > 1 and run_id is not None:
        raise NotFound(f"several runs match {run_id!r}. `lanemem runs` lists them.")
    return found[0]


def find_lane(settings: Settings, lane: str, run_id: str | None, what: str = "lane") -> Run:
    """The newest run that has the lane. `what` is what the name may be, for a refusal."""
    runs = all_runs(settings) if run_id is None else [find_run(settings, run_id)]
    lanes = set[str]()
    for run in runs:
        lanes.update(run.lane_names())
        if lane in lanes:
            return run
    if not lanes:
        raise NotFound(
            f"there is no {what} {lane!r}, and no run has been started. `lanemem mega` starts one."
        )
    raise NotFound(unknown(what, lane, sorted(lanes)))
