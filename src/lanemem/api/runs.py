"""`project.runs`: finding, starting and clearing away runs."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from lanemem import authority
from lanemem.api.part import Part, awaited
from lanemem.api.run import DryRun, Run
from lanemem.runs import (
    finding,
    records,
    summaries,
)
from lanemem.runs.request import Pace, ResumeRequest, RunRequest
from lanemem.runs.summaries import RunSummary

if TYPE_CHECKING:
    from lanemem.orchestrator.cleaning import Cleaned
    from lanemem.orchestrator.spending import Credit
    from lanemem.orchestrator.start import Display, Observer

__all__ = ["Pace", "ResumeRequest", "RunRequest", "Runs"]

StrPath = str | os.PathLike[str]

_SECONDS_TO_STOP = 60


class Runs(Part):
    def find(self, run_id: str | None = None) -> Run:
        """By its id, or the start or the end of that. By default the newest."""
        return Run(self._opened, finding.find_run(self._settings, run_id).id)

    def of_lane(self, lane: str, run_id: str | None = None) -> Run:
        """The newest run that has the lane."""
        return Run(self._opened, finding.find_lane(self._settings, lane, run_id).id)

    def current(self, run_id: str | None = None) -> Run:
        """The run that is named. By default the newest that is live, or else the newest."""
        if run_id:
            return self.find(run_id)
        for run in finding.all_runs(self._settings):
            if run.is_live:
                return Run(self._opened, run.id)
        return self.find()

    def list(self, limit: int = 20) -> Sequence[RunSummary]:
        """The newest first. One that cannot be read gets a notice."""
        found = islice(records.readable_runs(self._settings, self._notice), limit)
        return [summaries.of_run(*one) for one in found]

    def credit(self) -> Credit:
        """What runs have cost, by month, run and lane."""
        from lanemem.orchestrator import spending

        spent = spending.credit(self._settings)
        for problem in spent["problems"]:
            self._notice(problem)
        return spent

    def clean(self) -> Cleaned:
        """Remove the worktrees and branches of lanes that hold no unmerged work."""
        from lanemem.orchestrator import cleaning

        return awaited(cleaning.clean, self._settings)

    def start(self, asked: RunRequest, pace: Pace) -> Run:
        """With a supervisor in a process of its own, which `close` stops."""
        return self._launch(asked, pace)

    def resume(self, asked: ResumeRequest, pace: Pace) -> Run:
        return self._launch(asked, pace)

    @property
    def is_in_lane(self) -> bool:
        """Whether whoever has opened the project is a lane's agent."""
        return authority.is_in_lane(self._settings.identity)

    def start_here(self, asked: RunRequest, pace: Pace, display: Display | None = None) -> RunSummary:
        """For a program with nothing else to do: the run takes over its signals and its children."""
        import anyio

        from lanemem.orchestrator import start

        return anyio.run(start.start, self._settings, asked, pace, _observer(display))

    def resume_here(self, asked: ResumeRequest, pace: Pace, display: Display | None = None) -> RunSummary:
        import anyio

        from lanemem.orchestrator import resuming

        return anyio.run(resuming.resume, self._settings, asked, pace, _observer(display))

    def close(self) -> None:
        """Interrupt the runs that were started here, and wait for them. A plain `resume` goes on with one."""
        supervisors = list(self._opened.supervisors)
        self._opened.supervisors.clear()
        for process in supervisors:
            process.terminate()
        for process in supervisors:
            try:
                process.wait(_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _launch(self, asked: RunRequest | ResumeRequest, pace: Pace) -> Run:
        from lanemem.orchestrator import supervisor_process

        launched = supervisor_process.launch(self._settings, asked, pace, self._notice)
        self._opened.supervisors.append(launched.process)
        if launched.run_id is None:
            assert launched.summary is not None
            return DryRun(self._opened, launched.summary)
        return Run(self._opened, launched.run_id, launched.process)


def as_arguments(given: str | Sequence[str] | None) -> str | None:
    if given is None or isinstance(given, str):
        return given
    return shlex.join(given)


def as_file(path: StrPath | None, project_folder: str | None) -> str | None:
    """A relative path counts from the project's folder, unless only the current folder has such a file."""
    if path is None:
        return None
    if os.path.exists(path) and not os.path.exists(os.path.join(project_folder or "", path)):
        return os.path.abspath(path)
    return os.fspath(path)


def _observer(display: Display | None) -> Observer:
    """A display tells how the run goes, so the log then has only the warnings."""
    import logging

    from lanemem.log import make_logger
    from lanemem.orchestrator.start import Observer

    if display is None:
        return Observer(make_logger())
    return Observer(make_logger(level=logging.WARNING), display)
