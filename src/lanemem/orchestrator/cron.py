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
from collections.abc import Callable
from itertools import islice, takewhile
from typing import Any

from lanemem import children, files, times
from lanemem.access.session import Session
from lanemem.config import Settings, variable
from lanemem.errors import LanememError, describe
from lanemem.identity import SCOPE_KEYS
from lanemem.inbox import messages
from lanemem.orchestrator import jobs
from lanemem.orchestrator.jobs import Job
from lanemem.system.shell import CommandResult, run_command
from lanemem.text import count

# A slot that is noticed later than this has been missed.
LATE_SECONDS = 120
_MOST_COUNTED = 1000
# A clock that goes back further than this was wrong before, so what fired by it does not count.
_LONGEST_STEP_BACK = 3 * 3600

Runner = subprocess.Popen[bytes]


class Schedule:
    """The state of one job."""

    def __init__(self, settings: Settings, job: Job) -> None:
        self.job = job
        self._settings = settings
        self._path = settings.home.join("cron", f"{job.name}.json")
        self._deciding = files.Lock(settings.home.join("cron", f"{job.name}.slot"))
        self.running = files.Lock(settings.home.join("cron", f"{job.name}.lock"))
        settings.home.make()
        files.make_folder(settings.home.join("cron"))

    def state(self) -> dict[str, Any]:
        return files.read_state(self._path)

    def _note(self, **fields: object) -> None:
        files.write_state(self._path, self.state() | fields, durable=True)

    def begin(self, now: float) -> None:
        """Slots count from now."""
        with self._deciding:
            self._note(slot=now, schedule=self.job.schedule)

    def next_slot(self) -> float | None:
        state, start = self.state(), time.time()
        if state.get("schedule") == self.job.schedule and not self._is_too_far_ahead(state["slot"], start):
            start = state["slot"]
        return next(self.job.slots_after(start), None)

    def _is_too_far_ahead(self, taken: float, now: float) -> bool:
        """Whether the clock has gone back so far that to wait for `taken` would stop the job.

        After a small step the job does wait, so that the slot which has just fired is not repeated.
        """
        if taken - now <= LATE_SECONDS:
            return False
        return taken - now > _LONGEST_STEP_BACK or len(self._slots_between(now, taken)) > 1

    def _slots_between(self, start: float, end: float) -> list[float]:
        slots = takewhile(lambda slot: slot <= end, self.job.slots_after(start))
        return list(islice(slots, _MOST_COUNTED))

    def _taken_until(self, now: float) -> float:
        """Slots after this may fire. When the count starts afresh, one of this very minute still may."""
        state = self.state()
        taken: float = state.get("slot", 0)
        this_minute = max(now // 60 * 60 - 1, now - 60)
        if self._is_too_far_ahead(taken, now):
            taken = this_minute
        elif state.get("schedule") != self.job.schedule:
            taken = max(taken, this_minute)
        else:
            return taken
        self._note(slot=taken, schedule=self.job.schedule)
        return taken

    def fire_if_due(self, now: float) -> Runner | None:
        with self._deciding:
            taken = self._taken_until(now)
            due = self._slots_between(taken, now)
            if not due:
                return None
            self._note(slot=now)
            is_on_time = next(self.job.slots_after(max(now - LATE_SECONDS, taken)), now + 1) <= now
            will_run = is_on_time or self.job.missed == "once"
            if missed := len(due) - is_on_time:
                remedy = "It runs once now." if will_run else "They are skipped."
                more = " or more" * (len(due) == _MOST_COUNTED)
                self.tell(
                    f"missed {count(missed, 'run')}{more}",
                    f"No worker or heartbeat was there in time. {remedy}",
                    "missed",
                )
            if will_run and not self.running.acquire(timeout=0.05):
                self.tell("skipped a run", "The one before it was still going.", "overlap")
                return None
            return self._start() if will_run else None

    def _start(self) -> Runner:
        fd, quiet = self.running.hand_over(), subprocess.DEVNULL
        try:
            command = children.python(__name__, self.job.name, str(fd))
            env = os.environ | {"LANEMEM_HOME": self._settings.home.path}
            return subprocess.Popen(
                command,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                env=env,
                pass_fds=[fd],
                start_new_session=True,
            )
        finally:
            os.close(fd)

    def run(self, must_stop: Callable[[], bool]) -> CommandResult:
        """For the holder of `running`."""
        if self.state().get("is_running"):
            self.tell("was cut off", "Its last run was killed, or the machine went down.", "cut off")
        with self._deciding:
            self._note(is_running=True, started=time.time())
        try:
            command = ["/bin/sh", "-c", self.job.command]
            ran = run_command(
                command, self.job.folder, self._environment(), self.job.timeout, must_stop=must_stop
            )
        except OSError as error:
            ran = CommandResult(None, "could not start", "", describe(error))
        if ran.code != 0:
            said = "\n".join(filter(None, (ran.output[-2000:], ran.errors)))
            self.tell(f"failed: it {ran.ending}", said, "failure", needs_person=True)
        elif ran.output or ran.errors:
            self.tell("finished", "\n".join(filter(None, (ran.output, ran.errors))), None)
        with self._deciding:
            self._note(is_running=False, ending=ran.ending)
        return ran

    def _environment(self) -> dict[str, str]:
        job, theirs = self.job, {variable(key) for key in (*SCOPE_KEYS, "session", "audience")}
        identity = {
            variable(key): value
            for key, value in vars(job).items()
            if key in ("agent", "user", "app") and value
        }
        env = {name: value for name, value in os.environ.items() if name not in theirs}
        # A service's PATH seldom has this lanemem.
        path = os.pathsep.join((env.get("PATH", os.defpath), os.path.dirname(sys.executable)))
        return (
            env | identity | {"LANEMEM_HOME": self._settings.home.path, children.JOB: job.name, "PATH": path}
        )

    def tell(self, what: str, body: str, fold: str | None, needs_person: bool = False) -> None:
        job = self.job
        with Session(
            self._settings.replaced(agent=job.agent, run=None, lane=None, user=job.user, app=job.app)
        ) as session:
            fields = {
                "source": job.name,
                "fold": fold and f"job {job.name} {fold}",
                "needs_person": needs_person,
            }
            session.send_message(f"Job {job.name} {what}", body, job.to, **fields)
            messages.notify(session, lambda problem: None)


def fire_due(settings: Settings, now: float) -> tuple[dict[str, Runner], list[str]]:
    """Start the jobs that are due. Also return what is wrong with others."""
    started, problems = {}, []
    for name in settings["cron"]:
        try:
            if runner := Schedule(settings, jobs.find(settings, name)).fire_if_due(now):
                started[name] = runner
        except (LanememError, OSError) as error:
            problems.append(str(error))
    return started, problems


def describe_job(settings: Settings, job: Job) -> dict[str, Any]:
    schedule = Schedule(settings, job)
    state, upcoming = schedule.state(), schedule.next_slot()
    is_free = schedule.running.acquire()
    schedule.running.release()
    fields = {key: value for key, value in vars(job).items() if key != "zone"} | {"timezone": str(job.zone)}
    moments = {"next": upcoming, "last": state.get("started")}
    written = {key: at and times.to_iso(int(at) * times.SECOND) for key, at in moments.items()}
    return fields | written | {"running": not is_free, "last_ending": state.get("ending")}


def run_now(settings: Settings, job: Job, lock_fd: int | None = None) -> CommandResult:
    """In this process, until the job ends or a signal comes."""
    schedule, stopping = Schedule(settings, job), threading.Event()
    if lock_fd is not None:
        schedule.running.take_over(lock_fd)
    elif not schedule.running.acquire(timeout=0.1):
        raise LanememError(f"the job {job.name} is running already, in process {schedule.running.holder()}.")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stopping.set())
    try:
        return schedule.run(stopping.is_set)
    finally:
        schedule.running.release()


def _main(name: str, lock_fd: str) -> None:
    settings = Settings()
    run_now(settings, jobs.find(settings, name), int(lock_fd))


if __name__ == "__main__":
    _main(*sys.argv[1:])
