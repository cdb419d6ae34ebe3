"""The inbox: messages stay until they are acknowledged."""

from lanemem.client.reader import Answer
from lanemem.client.session import Session
from lanemem.errors import NotFound
from lanemem.memory.reads import Request
from lanemem.memory.store import APPLIED


def unread(session: Session) -> Answer:
    return session.ask(Request("inbox", {}))


def acknowledge(session: Session, ids: list[str]) -> int:
    """Acknowledge all of these messages or, if one is unknown, none. Return how many were unread."""
    messages = session.ask(Request("messages", {"ids": ids})).value
    known = {message["id"] for message in messages}
    if missing := [repr(message_id) for message_id in ids if message_id not in known]:
        raise NotFound(
            f"{session.settings.identity.agent} has no message {', '.join(missing)}, "
            "so none was acknowledged. `lanemem inbox list` shows the ids."
        )
    return _settle(session, "ack", [message["id"] for message in messages if not message["acknowledged"]])


def process(session: Session) -> tuple[int, str | None]:
    """Turn each unread message into a memory. Return how many, and why some may have been missed."""
    messages, behind = unread(session)
    return _settle(session, "process", [message["id"] for message in messages]), behind


def _settle(session: Session, op: str, ids: list[str]) -> int:
    """The store refuses a second acknowledgement, so of two racing sessions only one counts a message."""
    if not ids:
        return 0
    envelopes = [session.writer.envelope(op, target=message_id) for message_id in ids]
    session.send(*envelopes)
    return session.outcomes(envelopes).count(APPLIED)
