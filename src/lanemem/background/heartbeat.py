"""One tick of the main session. Each step is safe to repeat, and a step that fails stops no other."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypedDict

from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.inbox import loops, messages
from lanemem.inbox.messages import Notice
from lanemem.memory.entries.loops import Loop
from lanemem.memory.stores.messages import Message
from lanemem.workspace import checks, importing


class Tick(TypedDict):
    # When each check was last done, in Unix seconds, and those that are due.
    checks: dict[str, int | None]
    due: list[str]
    # The jobs that were started.
    jobs: list[str]
    processed: int
    imported: int
    needs_you: list[Message]
    loops: list[Loop]
    problems: list[str]


def tick(session: Session, notice: Notice) -> Tick:
    settings = session.settings
    beat = Tick(checks={}, due=[], jobs=[], processed=0, imported=0, needs_you=[], loops=[], problems=[])
    with _step(beat):
        session.pipeline.pass_on()
    with _step(beat):
        _run_jobs(settings, beat)
    with _step(beat):
        taken = importing.take_in_changed(session)
        beat["imported"] = taken.memories
        beat["problems"].extend(taken.skipped.values())
    with _step(beat):
        _process_inbox(session, notice, beat)
        beat["loops"] = loops.surface(session)
    with _step(beat):
        beat["checks"] = checks.last_done(settings)
        beat["due"] = checks.due(settings, beat["checks"])
    return beat


@contextmanager
def _step(beat: Tick) -> Iterator[None]:
    try:
        yield
    except (LanememError, OSError) as error:
        beat["problems"].append(describe(error))


def _run_jobs(settings: Settings, beat: Tick) -> None:
    from lanemem.background import cron, jobs  # The other operations on a workspace do without them.

    started, problems = cron.fire_due(jobs.with_current_jobs(settings), time.time())
    beat["jobs"] = list(started)
    beat["problems"].extend(problems)
    deadline = time.monotonic() + settings["heartbeat.wait"]
    for process in started.values():
        with suppress(subprocess.TimeoutExpired):  # It goes on, and a later tick finds its result.
            process.wait(max(deadline - time.monotonic(), 0))


def _process_inbox(session: Session, notice: Notice, beat: Tick) -> None:
    messages.collect(session, notice)
    routine = []
    for message in messages.unread(session).value:
        if messages.needs_person(message):
            beat["needs_you"].append(message)
        else:
            routine.append(message)
    beat["processed"] = messages.process(session, routine, notice)
