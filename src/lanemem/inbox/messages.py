"""The inbox: messages stay until they are acknowledged."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from lanemem import files, times
from lanemem.access.reader import Answer
from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound, describe
from lanemem.identity import MAIN, Identity
from lanemem.memory.hits import Record
from lanemem.memory.reading.reads import Request
from lanemem.memory.stores.store import APPLIED
from lanemem.runs import store
from lanemem.system.shell import run_command
from lanemem.workspace import intake

Notice = Callable[[str], None]

_LOOK_SECONDS = 0.1
_SECONDS_TO_NOTIFY = 30
# For messages that do not say so themselves, as those from a file cannot.
_ASKS_FOR_A_PERSON = re.compile(
    r"(?i)(?<!no )\b(?:question|blocked|conflict|paused|needs? (?:an? "
    r"|your? )?(?:decision|help|review|approval|input|you))\b|[?？]$"
)


def post(session: Session, title: str, body: str | None, to: str, **fields: object) -> tuple[str, str]:
    """`to` is an agent, or a lane whose agent has another name."""
    from lanemem.runs.model import RunRecord

    with suppress(LanememError):
        if to != MAIN:
            record = RunRecord.read(store.find_lane(session.settings, to, None))
            to = to if any(plan.agent == to for plan in record.lanes) else record.lane(to).agent
    return session.send_message(title, body, to, **fields)


def collect(session: Session, notice: Notice) -> None:
    """Take in the inbox file. A fault there must not keep the other messages from being read."""
    try:
        intake.take_in(session, notice)
    except (LanememError, OSError) as error:
        notice(f"the inbox file was not taken in: {describe(error)}")
    notify(session, notice)


def unread(session: Session) -> Answer:
    return session.ask(Request("inbox", {}))


def wait(session: Session, seconds: float | None, only_new: bool, notice: Notice) -> list[Record]:
    """Return the unread messages once there are any, or none when the time is up."""
    deadline, known = time.monotonic() + (1e9 if seconds is None else seconds), None
    while True:
        collect(session, notice)
        messages = unread(session).value
        known = {message["id"] for message in messages if only_new} if known is None else known
        new = [message for message in messages if message["id"] not in known]
        if new or time.monotonic() >= deadline:
            return new
        time.sleep(_LOOK_SECONDS * (5 if session.settings.uses_redis else 1))


def acknowledge(session: Session, ids: list[str]) -> int:
    """Acknowledge all of these messages or, if one is unknown, none. Return how many were unread."""
    messages = session.ask(Request("messages", {"ids": ids})).value
    known = {message["id"] for message in messages}
    if missing := [repr(message_id) for message_id in ids if message_id not in known]:
        raise NotFound(
            f"{session.settings.identity.agent} has no message {', '.join(missing)}, "
            "so none was acknowledged. `lanemem inbox list` shows the ids."
        )
    return _settle(session, "ack", [message for message in messages if not message["acknowledged"]])


def settle_lane(session: Session, run: str, lane: str) -> None:
    """Once all that a lane waited for has been dealt with, its calls for a person are out of date."""
    calls = [m for m in unread(session).value if m["needs_person"] and (m["run"], m["lane"]) == (run, lane)]
    _settle(session, "ack", calls)


def needs_person(message: Record) -> bool:
    # A lane or a job says so itself, and a word in its name is no sign.
    is_ours = message["title"].startswith((f"Lane {message['lane']} merged:", f"Job {message['source']} "))
    return bool(
        message["needs_person"]
        or (not is_ours and _ASKS_FOR_A_PERSON.search(f"{message['source']} {message['title']}"))
    )


def process(session: Session, messages: list[Record], notice: Notice) -> int:
    """Turn messages into memories, and bring the daily logs up to date. Return how many."""
    from lanemem.workspace import layout, rendering

    home = session.settings.home
    owed = home.join("inbox.owed")
    since = min(
        [times.parse(message["at"]) for message in messages]
        + [files.read_state(owed).get("since", times.now())]
    )
    if messages and layout.is_initialised(home):  # If we are killed, the next one renders these days.
        files.write_state(owed, {"since": since}, durable=True)
    done = _settle(session, "process", messages)
    rendered = rendering.refresh(session, since)
    for problem in rendered.problems + (rendered.omissions() if done else []):
        notice(problem)
    if session.settings.identity.agent == MAIN:
        files.remove(owed)
    return done


def notify(session: Session, notice: Notice) -> None:
    """Hand each new message of main's to the notification command, and again later if that fails."""
    home, command = session.settings.home, session.settings["inbox.notify"]
    lock, path = files.Lock(home.join("inbox.lock")), home.join("inbox.notified")
    if not (command and os.path.isdir(home.path) and lock.acquire()):
        return
    try:
        messages = session.reader.ask(Request("inbox", {}), Identity()).value
        told = {message["id"] for message in messages}.intersection(files.read_state(path).get("ids", ()))
        for message in messages:
            if message["id"] not in told:
                given = json.dumps(message, ensure_ascii=False) + "\n"
                ran = run_command(
                    ["/bin/sh", "-c", command], home.workspace(), os.environ, _SECONDS_TO_NOTIFY, given
                )
                if ran.code != 0:
                    raise LanememError(f"it {ran.ending}. {ran.errors}")
                told.add(message["id"])
                files.write_state(path, {"ids": sorted(told)})
    except (LanememError, OSError) as error:
        notice(f"the notification command will be tried again: {error}")
    finally:
        lock.release()


def _settle(session: Session, op: str, messages: list[Record]) -> int:
    """The store refuses a second acknowledgement, so of two racing sessions only one counts a message."""
    if not messages:
        return 0
    envelopes = [session.writer.envelope(op, target=message["id"]) for message in messages]
    session.send(*envelopes)
    return session.outcomes(envelopes).count(APPLIED)
