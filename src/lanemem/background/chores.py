"""What the worker does by the clock: cron jobs, notifications and dreams."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress

from structlog.typing import FilteringBoundLogger

from lanemem import children, files
from lanemem.access.session import Session
from lanemem.background import cron, jobs
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.inbox import messages
from lanemem.learning.dreams import dreaming
from lanemem.memory.index import index

_ROUND_SECONDS = 1.0
_SECONDS_TO_WIND_UP = 15
# How often it looks even if it knows of nothing that is due.
_LONGEST_PAUSE = 30


class Chores:
    def __init__(self, settings: Settings, log: FilteringBoundLogger) -> None:
        self._settings = settings
        self._log = log
        self._config_stamp = files.stamp(settings.home.config)
        self._inbox_stamp = ""
        self._next_look = 0.0
        self._dreamed_at = 0.0
        self._children: list[cron.JobProcess] = []
        self._reported: set[str] = set()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._round()
            except (LanememError, OSError) as error:
                self._report(str(error))
            stopping.wait(_ROUND_SECONDS)
        for child in self._children:
            child.terminate()
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_WIND_UP)

    def _round(self) -> None:
        home = self._settings.home
        now = time.time()
        self._children = [child for child in self._children if child.poll() is None]
        if (stamp := files.stamp(home.config)) != self._config_stamp:
            self._config_stamp = stamp
            self._next_look = 0
            self._settings = Settings(home)
        # A look that lies further ahead was planned before the clock went back.
        is_time = not now < self._next_look <= now + _LONGEST_PAUSE
        if is_time:
            self._next_look = now + _LONGEST_PAUSE
            self._fire(now)
            self._dream(now)
        if self._settings["inbox.notify"] and (is_time or index.stamp(home.store(MAIN)) != self._inbox_stamp):
            self._inbox_stamp = index.stamp(home.store(MAIN))
            with Session(self._settings) as session:
                messages.notify(session, self._report)

    def _fire(self, now: float) -> None:
        started, problems = cron.fire_due(self._settings, now)
        for name, process in started.items():
            self._log.info("job started", job=name)
            self._children.append(process)
        for problem in problems:
            self._report(problem)
        for name in self._settings["cron"]:
            with suppress(LanememError):
                if slot := jobs.find(self._settings, name).first_slot_after(now):
                    self._next_look = min(self._next_look, slot)

    def _dream(self, now: float) -> None:
        """In a process of its own, so that it takes no time from the drain."""
        dreaming.start_clock(self._settings)
        due = dreaming.next_run(self._settings)
        if due is None:
            return
        self._dreamed_at = min(self._dreamed_at, now)  # The clock may have gone back.
        due = max(due, self._dreamed_at + self._settings["dream.every"])
        self._next_look = min(self._next_look, due)
        if due > now:
            return
        self._dreamed_at = now
        if dreaming.has_something_new(self._settings):
            process = subprocess.Popen(
                children.python("lanemem", "dream"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self._settings.home.workspace(),
                env=os.environ | {"LANEMEM_HOME": self._settings.home.path},
            )
            self._children.append(process)
            self._log.info("dream started")

    def _report(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self._log.error("a chore failed", reason=problem)
