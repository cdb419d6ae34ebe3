"""Firing cron jobs. A slot is noted as taken, under a lock, before its job starts, so it fires at most once.

Each run is a process of its own that holds the job's lock. So a run keeps its time limit, reports its result
and excludes the next even if whoever started it is gone.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from typing import TypedDict, cast

from lanemem import children, files, times
from lanemem.access.session import Session
from lanemem.background import jobs
from lanemem.background.jobs import Job
from lanemem.config import Settings, variable
from lanemem.errors import LanememError, describe
from lanemem.identity import SCOPE_KEYS
from lanemem.inbox import messages
from lanemem.system.shell import CommandResult, run_command
from lanemem.text import count

# A slot that is noticed later than this has been missed.
LATE_SECONDS = 120
_MOST_COUNTED = 1000
# A clock that goes back further than this was wrong before, so what fired by it does not count.
_LONGEST_STEP_BACK = 3 * 3600

JobProcess = subprocess.Popen[bytes]


class JobStatus(TypedDict):
    name: str
    schedule: str
    command: str
    agent: str
    # In seconds. 0 is no limit.
    timeout: float
    missed: str
    folder: str
    to: str
    user: str | None
    app: str | None
    timezone: str
    next: str | None
    last: str | None
    running: bool
    last_ending: str | None


class _State(TypedDict, total=False):
    # Slots up to this time are taken, by this schedule.
    slot: float
    schedule: str
    # Of the last run.
    started: float
    is_running: bool
    ending: str


class Schedule:
    """The state of one job."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self._job = job
        self._settings = settings
        self._path = settings.home.join("cron", f"{job.name}.json")
        self._deciding = files.Lock(settings.home.join("cron", f"{job.name}.slot"))
        self._running = files.Lock(settings.home.join("cron", f"{job.name}.lock"))
        settings.home.make()
        files.make_folder(settings.home.cron)

    def _state(self) -> _State:
        return cast(_State, files.read_state(self._path))

    def _note(self, changes: _State) -> None:
        files.write_state(self._path, {**self._state(), **changes}, durable=True)

    def begin(self, now: float) -> None:
        """Slots count from now."""
        with self._deciding:
            self._note({"slot": now, "schedule": self._job.schedule})

    def status(self) -> JobStatus:
        job = self._job
        state = self._state()
        is_free = self._running.acquire()
        self._running.release()
        return {
            "name": job.name,
            "schedule": job.schedule,
            "command": job.command,
            "agent": job.agent,
            "timeout": job.timeout,
            "missed": job.missed,
            "folder": job.folder,
            "to": job.to,
            "user": job.user,
            "app": job.app,
            "timezone": str(job.zone),
            "next": _as_iso(self._next_slot(state)),
            "last": _as_iso(state.get("started")),
            "running": not is_free,
            "last_ending": state.get("ending"),
        }

    def _next_slot(self, state: _State) -> float | None:
        now = time.time()
        if state.get("schedule") == self._job.schedule and not self._is_too_far_ahead(state["slot"], now):
            return self._job.first_slot_after(state["slot"])
        return self._job.first_slot_after(now)

    def _is_too_far_ahead(self, taken: float, now: float) -> bool:
        """Whether the clock has gone back so far that to wait for `taken` would stop the job.

        After a small step the job does wait, so that the slot which has just fired is not repeated.
        """
        if taken - now <= LATE_SECONDS:
            return False
        return taken - now > _LONGEST_STEP_BACK or self._count_slots(now, taken) > 1

    def _count_slots(self, start: float, end: float) -> int:
        slots = 0
        for slot in self._job.slots_after(start):
            if slot > end or slots == _MOST_COUNTED:
                break
            slots += 1
        return slots

    def _taken_until(self, now: float) -> float:
        """Slots after this may fire. When the count starts afresh, one of this very minute still may."""
        state = self._state()
        taken = state.get("slot", 0)
        this_minute = max(now // 60 * 60 - 1, now - 60)
        if self._is_too_far_ahead(taken, now):
            taken = this_minute
        elif state.get("schedule") != self._job.schedule:
            taken = max(taken, this_minute)
        else:
            return taken
        self._note({"slot": taken, "schedule": self._job.schedule})
        return taken

    def fire_if_due(self, now: float) -> JobProcess | None:
        with self._deciding:
            taken = self._taken_until(now)
            due = self._count_slots(taken, now)
            if not due:
                return None
            self._note({"slot": now})
            is_on_time = self._count_slots(max(now - LATE_SECONDS, taken), now) > 0
            will_run = is_on_time or self._job.missed == "once"
            self._report_missed(due, is_on_time, will_run)
            if not will_run:
                return None
            if not self._running.acquire(timeout=0.05):
                self._report("skipped a run", "The one before it was still going.", "overlap")
                return None
            return self._start()

    def _report_missed(self, due: int, is_on_time: bool, will_run: bool) -> None:
        missed = due
        if is_on_time:
            missed -= 1
        if not missed:
            return
        what = f"missed {count(missed, 'run')}"
        if due == _MOST_COUNTED:
            what += " or more"
        remedy = "It runs once now." if will_run else "They are skipped."
        self._report(what, f"No worker or heartbeat was there in time. {remedy}", "missed")

    def _start(self) -> JobProcess:
        home = self._settings.home
        lock_fd = self._running.hand_over()
        try:
            return subprocess.Popen(
                children.python(__name__, self._job.name, str(lock_fd)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=home.workspace(),
                env=os.environ | {"LANEMEM_HOME": home.path},
                pass_fds=[lock_fd],
                start_new_session=True,
            )
        finally:
            os.close(lock_fd)

    def run_now(self, stop: threading.Event, lock_fd: int | None = None) -> CommandResult:
        """In this process, until the job ends or `stop` is set. `lock_fd` is the job's lock, if inherited."""
        if lock_fd is not None:
            self._running.take_over(lock_fd)
        elif not self._running.acquire(timeout=0.1):
            raise LanememError(
                f"the job {self._job.name} is running already, in process {self._running.holder()}."
            )
        try:
            return self._run(stop)
        finally:
            self._running.release()

    def _run(self, stop: threading.Event) -> CommandResult:
        job = self._job
        if self._state().get("is_running"):
            self._report("was cut off", "Its last run was killed, or the machine went down.", "cut off")
        with self._deciding:
            self._note({"is_running": True, "started": time.time()})
        try:
            command = ["/bin/sh", "-c", job.command]
            ran = run_command(command, job.folder, self._environment(), job.timeout, must_stop=stop.is_set)
        except OSError as error:
            ran = CommandResult(None, "could not start", "", describe(error))
        if ran.code != 0:
            printed = _joined(ran.output[-2000:], ran.errors)
            self._report(f"failed: it {ran.ending}", printed, "failure", needs_person=True)
        elif ran.output or ran.errors:
            self._report("finished", _joined(ran.output, ran.errors), None)
        with self._deciding:
            self._note({"is_running": False, "ending": ran.ending})
        return ran

    def _environment(self) -> dict[str, str]:
        """The job has its own identity, and nothing of that of whoever started it."""
        job = self._job
        environment = dict(os.environ)
        for key in (*SCOPE_KEYS, "session", "audience"):
            environment.pop(variable(key), None)
        for key, value in (("agent", job.agent), ("user", job.user), ("app", job.app)):
            if value:
                environment[variable(key)] = value
        environment["LANEMEM_HOME"] = self._settings.home.path
        environment[children.JOB] = job.name
        # A service's PATH seldom has this lanemem.
        search_path = environment.get("PATH", os.defpath)
        environment["PATH"] = search_path + os.pathsep + os.path.dirname(sys.executable)
        return environment

    def _report(self, what: str, body: str, series: str | None, needs_person: bool = False) -> None:
        """The unread messages of one `series` become one message, with a count."""
        job = self._job
        if series:
            series = f"job {job.name} {series}"
        settings = self._settings.replaced(agent=job.agent, run=None, lane=None, user=job.user, app=job.app)
        with Session(settings) as session:
            title = f"Job {job.name} {what}"
            session.send_message(title, body, job.to, source=job.name, fold=series, needs_person=needs_person)
            messages.notify(session, lambda problem: None)


def fire_due(settings: Settings, now: float) -> tuple[dict[str, JobProcess], list[str]]:
    """Start the jobs that are due. Also return what is wrong with others."""
    started = {}
    problems = []
    for name in settings["cron"]:
        try:
            if process := Schedule(settings, jobs.find(settings, name)).fire_if_due(now):
                started[name] = process
        except (LanememError, OSError) as error:
            problems.append(str(error))
    return started, problems


def _as_iso(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return times.to_iso(int(seconds) * times.SECOND)


def _joined(output: str, errors: str) -> str:
    if output and errors:
        return f"{output}\n{errors}"
    return output or errors


def _main(name: str, lock_fd: str) -> None:
    """The process of one run."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stop.set())
    settings = Settings()
    Schedule(settings, jobs.find(settings, name)).run_now(stop, int(lock_fd))


if __name__ == "__main__":
    _main(*sys.argv[1:])
