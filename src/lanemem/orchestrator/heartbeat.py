"""One tick of the main session. Each step is safe to repeat, and a step that fails stops no other."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lanemem.access.session import Session
from lanemem.errors import LanememError, describe
from lanemem.inbox import loops
from lanemem.inbox import messages as inbox
from lanemem.orchestrator import cron
from lanemem.workspace import checks, importing


def tick(session: Session, notice: Callable[[str], None]) -> dict[str, Any]:
    settings = session.settings
    beat: dict[str, Any] = {"checks": {}, "due": [], "jobs": [], "processed": 0, "imported": 0}
    beat |= {"needs_you": [], "loops": [], "problems": []}

    @contextmanager
    def step() -> Iterator[None]:
        try:
            yield
        except (LanememError, OSError) as error:
            beat["problems"].append(describe(error))

    with step():
        session.pipeline.pass_on()
    with step():
        started, problems = cron.fire_due(settings, time.time())
        beat["jobs"], beat["problems"] = list(started), beat["problems"] + problems
        deadline = time.monotonic() + settings["heartbeat.wait"]
        for runner in started.values():
            with suppress(subprocess.TimeoutExpired):  # It goes on, and a later tick finds its result.
                runner.wait(max(deadline - time.monotonic(), 0))
    with step():
        taken = importing.take_in_changed(session)
        beat["imported"] = taken.memories
        beat["problems"] += taken.skipped.values()
    with step():
        inbox.collect(session, notice)
        messages = inbox.unread(session).value
        beat["needs_you"] = list(filter(inbox.needs_person, messages))
        beat["processed"] = inbox.process(session, [m for m in messages if not inbox.needs_person(m)], notice)
        beat["loops"] = loops.surface(session)
    with step():
        beat["checks"] = checks.last_done(settings)
        beat["due"] = checks.due(settings, beat["checks"])
    return beat
