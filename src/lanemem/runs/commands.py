"""How a person's command reaches a run, whether or not that has a supervisor.

A command is a row. Whoever holds the run takes it in, and writes a reply beside it. If nobody does, the
sender applies it to the rows itself, and is told that agents wait for a `resume`. A supervisor lets go as
soon as its run has ended, so none is stranded while it dreams.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import NamedTuple

from lanemem import files
from lanemem.errors import Busy, LanememError
from lanemem.runs import additions, events, json_runs, records, steering
from lanemem.runs.database import RunDatabase
from lanemem.runs.model import built
from lanemem.runs.records import Records
from lanemem.runs.steering import Command, Reply
from lanemem.runs.store import Run

_LOOK_SECONDS = 0.05
# A supervisor may be starting, or ending a lane's processes.
_SECONDS_FOR_A_REPLY = 60
_SECONDS_FOR_A_DREAM = 900


class Held(NamedTuple):
    database: RunDatabase
    records: Records


@contextmanager
def locked(run: Run, seconds: float = 0.5) -> Iterator[None]:
    """A supervisor that has let go of the run only dreams, and is waited for."""
    lock, deadline = run.lock(), time.monotonic() + _SECONDS_FOR_A_DREAM
    while not lock.acquire(seconds):
        if not _has_let_go(run) or time.monotonic() > deadline:
            raise Busy(
                f"the run {run.id} is going: process {lock.holder()} is supervising it. "
                "`lanemem report` shows how far it is."
            )
    try:
        yield
    finally:
        lock.release()


def _has_let_go(run: Run) -> bool:
    with RunDatabase.open(run) as database:
        return run.database.exists() and not database.is_held


@contextmanager
def holding_new(new: Records) -> Iterator[RunDatabase]:
    """Write down a run for the first time."""
    run, record, lanes = new
    files.make_folder(run.folder)
    with locked(run):
        for name, lane in lanes.items():
            lane.checklist.write(run.checklist(name))
        RunDatabase.create(run, record, lanes)
        with RunDatabase.open(run) as database:
            try:
                yield database
            finally:
                let_go(run, database)


@contextmanager
def holding(run: Run) -> Iterator[Held]:
    """For the holder of the run's lock: its records, which nobody else changes meanwhile."""
    RunDatabase.upgrade(run)
    with RunDatabase.open(run) as database:
        with database.transaction():
            found = _take_in_all(run, database)
            database.set_held(True)
        try:
            yield Held(database, found)
        finally:
            let_go(run, database)


def let_go(run: Run, database: RunDatabase) -> None:
    # If this fails, the lock goes with this process, and each sender then helps itself.
    with suppress(LanememError, OSError), database.transaction():
        if database.waiting_commands():
            _take_in_all(run, database)
        database.set_held(False)


def send(run: Run, command: Command, supervise: Callable[[], object] | None = None) -> Reply:
    """Return its reply, or raise its refusal.

    If it needs a supervisor and the run has none, `supervise` is called to be one that starts no agent.
    """
    if json_runs.record_file(run).exists():
        with locked(run):
            RunDatabase.upgrade(run)
    with RunDatabase.open(run) as database:
        with database.transaction():
            number = database.add_command(asdict(command))
        try:
            reply = _await_reply(run, database, number, supervise)
        finally:
            if supervise:  # It is not carried out at some later time, behind its sender's back.
                database.remove_command(number)
    if reply.refusal:
        raise LanememError(reply.refusal)
    return reply


def _await_reply(
    run: Run, database: RunDatabase, number: int, supervise: Callable[[], object] | None
) -> Reply:
    deadline, has_supervised = time.monotonic() + _SECONDS_FOR_A_REPLY, False
    while (fields := database.take_reply(number)) is None:
        if database.is_held:
            if supervise is None and time.monotonic() > deadline:
                raise LanememError(
                    f"the supervisor of {run.id} has not answered. The command is kept, and takes effect "
                    "when it does, or at the next `lanemem resume`."
                )
            time.sleep(_LOOK_SECONDS)
        elif number not in database.waiting_commands():
            return built(Reply, database.take_reply(number) or {})
        elif supervise is None:
            with database.transaction():
                if not database.is_held:
                    _take_in_all(run, database)
        elif has_supervised:
            record = database.record()
            raise LanememError(f"nothing was done, since the run is {record.status}: {record.reason}")
        else:
            with suppress(Busy):
                supervise()
                has_supervised = True
    return built(Reply, fields)


def _take_in_all(run: Run, database: RunDatabase) -> Records:
    """Within a transaction, when no lane is at work."""
    found = Records(run, *database.load())
    records.complete(found)
    for number, fields in database.waiting_commands().items():
        command = Command.from_fields(fields)
        if command.kind not in steering.WITH_CHECKS:
            database.reply_to(number, apply(database, found, command))
    return found


def apply(database: RunDatabase, found: Records, command: Command, at_work: Container[str] = ()) -> Reply:
    """Within a transaction: a command that changes only the records."""
    for name, lane in found.lanes.items():
        is_to_be_written = command.lane in (None, name) and name not in at_work
        if is_to_be_written and additions.take_up(lane, found.run.checklist(name), is_source=False).added:
            additions.give_work(lane)
    try:
        changed = steering.apply(found, command, at_work)
    except LanememError as error:
        return Reply(refusal=str(error))
    database.save(found.record, found.lanes)
    details: events.Details = {"lane": command.lane} if command.lane else {}
    database.add_event(events.make(steering.EVENTS[command.kind], details))
    for name in changed:
        if name not in at_work:
            found.lanes[name].checklist.write(found.run.checklist(name))
    return Reply()
