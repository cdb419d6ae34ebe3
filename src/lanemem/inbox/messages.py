"""The inbox: messages stay until they are acknowledged."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Callable

from lanemem import files, times
from lanemem.access.reader import Answer
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, NotFound, describe
from lanemem.identity import MAIN, Identity
from lanemem.memory.stores.messages import Message, from_row
from lanemem.memory.stores.store import APPLIED
from lanemem.queue.envelope import Envelope
from lanemem.system.shell import run_command
from lanemem.workspace import intake

Notice = Callable[[str], None]

_LOOK_SECONDS = 0.1
_LOOK_SECONDS_WITH_REDIS = 0.5
_SECONDS_TO_NOTIFY = 30
# For messages that do not say so themselves, as those from a file cannot.
_ASKS_FOR_A_PERSON = re.compile(
    r"(?i)(?<!no )\b(?:question|blocked|conflict|paused|needs? (?:an? "
    r"|your? )?(?:decision|help|review|approval|input|you))\b|[?？]$"
)


def recipient(settings: Settings, name: str) -> str:
    """The agent that a name stands for. It may be that of a lane whose agent has another."""
    if name == MAIN:
        return name
    from lanemem.runs import finding, records  # Most messages are for main.

    try:
        record = records.read_run(finding.find_lane(settings, name, None)).record
        if any(plan.agent == name for plan in record.lanes):
            return name
        return record.lane(name).agent
    except LanememError:
        return name


def post(session: Session, title: str, body: str | None, to: str, **fields: object) -> tuple[str, str]:
    return session.send_message(title, body, recipient(session.settings, to), **fields)


def collect(session: Session, notice: Notice) -> None:
    """Take in the inbox file. A fault there must not keep the other messages from being read."""
    try:
        intake.take_in(session, notice)
    except (LanememError, OSError) as error:
        notice(f"the inbox file was not taken in: {describe(error)}")
    notify(session, notice)


def unread(session: Session) -> Answer[list[Message]]:
    return session.messages()


def in_file(session: Session, notice: Notice) -> list[Message]:
    """What the inbox file holds for main, as `collect` would take it in."""
    if session.settings.identity.agent != MAIN:
        return []
    try:
        return [_as_message(envelope) for envelope in intake.peek(session)]
    except (LanememError, OSError) as error:
        notice(f"the inbox file cannot be read: {describe(error)}")
        return []


def _as_message(envelope: Envelope) -> Message:
    body = envelope.body
    words = (body["source"], body["title"], body["text"], body["sender"])
    flags = (1, body["needs_person"], body["significant"], False)
    return from_row((envelope.id, envelope.at, *words, *envelope.scope, *flags))


def wait(session: Session, seconds: float | None, only_new: bool, notice: Notice) -> list[Message]:
    """Return the unread messages once there are any, or none when the time is up."""
    deadline = math.inf
    if seconds is not None:
        deadline = time.monotonic() + seconds
    pause = _LOOK_SECONDS_WITH_REDIS if session.settings.uses_redis else _LOOK_SECONDS
    passed_over: set[str] = set()
    if only_new:
        collect(session, notice)
        passed_over = _ids(unread(session).value)
    while True:
        collect(session, notice)
        new = [message for message in unread(session).value if message["id"] not in passed_over]
        if new or time.monotonic() >= deadline:
            return new
        time.sleep(pause)


def acknowledge(session: Session, ids: list[str]) -> int:
    """Acknowledge all of these messages or, if one is unknown, none. Return how many were unread."""
    messages = session.messages_by_id(ids).value
    known = _ids(messages)
    missing = [repr(message_id) for message_id in ids if message_id not in known]
    if missing:
        raise NotFound(
            f"{session.settings.identity.agent} has no message {', '.join(missing)}, "
            "so none was acknowledged. `lanemem inbox list` shows the ids."
        )
    return _settle(session, "ack", [message for message in messages if not message["acknowledged"]])


def needs_person(message: Message) -> bool:
    if message["needs_person"]:
        return True
    # A lane or a job says so itself, and a word in its name is no sign.
    if message["title"].startswith((f"Lane {message['lane']} merged:", f"Job {message['source']} ")):
        return False
    return _ASKS_FOR_A_PERSON.search(f"{message['source']} {message['title']}") is not None


def process(session: Session, messages: list[Message], notice: Notice) -> int:
    """Turn messages into memories, and bring the daily logs up to date. Return how many."""
    from lanemem.workspace import layout, rendering  # Only this operation renders.

    home = session.settings.home
    # Says from when the daily logs are out of date, so that if we are killed, the next one renders them.
    owed = home.inbox_owed
    since = files.read_state(owed).get("since", times.now())
    for message in messages:
        since = min(since, times.parse(message["at"]))
    if messages and layout.is_initialised(home):
        files.write_state(owed, {"since": since}, durable=True)

    done = _settle(session, "process", messages)
    rendered = rendering.refresh(session, since)
    for problem in rendered["problems"]:
        notice(problem)
    if done:
        for omission in rendering.omissions(rendered):
            notice(omission)
    if session.settings.identity.agent == MAIN:
        files.remove(owed)
    return done


def notify(session: Session, notice: Notice) -> None:
    """Hand each new message of main's to the notification command, and again later if that fails."""
    home = session.settings.home
    if not session.settings["inbox.notify"] or not os.path.isdir(home.path):
        return
    lock = files.Lock(home.inbox_lock)
    if not lock.acquire():
        return
    try:
        _notify_of_new(session)
    except (LanememError, OSError) as error:
        notice(f"the notification command will be tried again: {error}")
    finally:
        lock.release()


def _notify_of_new(session: Session) -> None:
    home = session.settings.home
    path = home.inbox_notified
    command = ["/bin/sh", "-c", session.settings["inbox.notify"]]
    environment = os.environ | {"LANEMEM_HOME": home.path}
    messages = session.messages(Identity()).value
    notified = _ids(messages).intersection(files.read_state(path).get("ids", ()))
    for message in messages:
        if message["id"] in notified:
            continue
        line = json.dumps(message, ensure_ascii=False) + "\n"
        ran = run_command(command, home.workspace(), environment, _SECONDS_TO_NOTIFY, line)
        if ran.code != 0:
            raise LanememError(f"it {ran.ending}. {ran.errors}")
        notified.add(message["id"])
        files.write_state(path, {"ids": sorted(notified)})


def _ids(messages: list[Message]) -> set[str]:
    return {message["id"] for message in messages}


def _settle(session: Session, op: str, messages: list[Message]) -> int:
    """The store refuses a second acknowledgement, so of two racing sessions only one counts a message."""
    if not messages:
        return 0
    envelopes = [session.writer.envelope(op, target=message["id"]) for message in messages]
    session.send(*envelopes)
    return session.outcomes(envelopes).count(APPLIED)
