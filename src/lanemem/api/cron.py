"""`project.cron`: scheduled jobs, whose results go to the inbox."""

from __future__ import annotations

import threading
import time
from typing import TypedDict

from lanemem.api.part import Part
from lanemem.background import cron, jobs
from lanemem.background.cron import JobStatus
from lanemem.errors import UsageError

__all__ = ["Cron", "JobList", "JobResult", "JobStatus"]


class JobList(TypedDict):
    jobs: list[JobStatus]
    # What is wrong with the other jobs of the config.
    problems: list[str]


class JobResult(TypedDict):
    name: str
    # None if it was cut off.
    exit_code: int | None
    ending: str
    output: str
    errors: str


class Cron(Part):
    """A worker or a heartbeat starts the jobs that are due."""

    def add(
        self,
        name: str,
        schedule: str,
        command: str,
        *,
        timezone: str | None = None,
        timeout: float | str | None = None,
        missed: str | None = None,
        folder: str | None = None,
        to: str | None = None,
        agent: str | None = None,
    ) -> JobStatus:
        """Add a job to the config. It acts as `agent` (by default `cron`), with the project's user and app.

        `folder` counts from the workspace, `missed` is once or skip, and `to` gets the result.
        """
        given = {
            "schedule": schedule,
            "command": command,
            "timezone": timezone,
            "timeout": timeout,
            "missed": missed,
            "folder": folder,
            "to": to,
            "agent": agent,
            "user": self._settings["user"],
            "app": self._settings["app"],
        }
        table = {key: value for key, value in given.items() if value is not None}
        with jobs.adding(self._settings, name, table) as job:
            state = cron.Schedule(self._settings, job)
            state.begin(time.time())
        return state.status()

    def remove(self, name: str) -> None:
        """Take a job out of the config. A run that is going on finishes."""
        jobs.remove(self._settings, name)

    def run(self, name: str, *, stop: threading.Event | None = None) -> JobResult:
        """Run a job now, and wait for it. Setting `stop` ends it. Its result also goes to the inbox."""
        settings = jobs.with_current_jobs(self._settings)
        if stop is None:
            stop = threading.Event()
        ran = cron.Schedule(settings, jobs.find(settings, name)).run_now(stop)
        return {
            "name": name,
            "exit_code": ran.code,
            "ending": ran.ending,
            "output": ran.output,
            "errors": ran.errors,
        }

    def list(self) -> JobList:
        """The jobs, with their next and last runs."""
        settings = jobs.with_current_jobs(self._settings)
        found: JobList = {"jobs": [], "problems": []}
        for name in settings["cron"]:
            try:
                found["jobs"].append(cron.Schedule(settings, jobs.find(settings, name)).status())
            except UsageError as error:
                found["problems"].append(str(error))
        return found
