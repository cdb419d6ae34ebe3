"""Reads between homes. They travel by publish and subscribe, so Redis keeps no question and no answer.

Redis drops a subscriber that is sent more than its buffer holds. So a long answer is offered on a channel
of its own, from which the home that asked draws one part at a time.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import closing
from typing import TYPE_CHECKING

from lanemem import errors, limits
from lanemem.errors import LanememError, TryLater
from lanemem.identity import Identity
from lanemem.memory.reading.reads import Answer, Request
from lanemem.queue.sending import WORKERS
from lanemem.sqlite import T

if TYPE_CHECKING:
    from redis.client import PubSub

    from lanemem.queue.namespace import Namespace

# A worker says this at once, which tells one that is busy from one that is gone.
HEARD = b"heard"
VERSION = 1
PART_BYTES = 128 * limits.KIB
# An offer goes on with its channel's name. A part goes on with its bytes, and the last one has none.
_OFFER = b"offer "
_PART = b"part "
_SECONDS_TO_DRAW = 10
_SECONDS_TO_ANSWER = 60
_ERRORS = {error.__name__: error for error in (errors.NotFound, errors.UsageError, errors.TryLater)}
UNKNOWN_READ = "the owner's lanemem does not know this read. Upgrade both."


class UnknownRead(LanememError):
    """The owner runs an earlier release."""


def ask(namespace: Namespace, owner: str, request: Request[T], viewer: Identity) -> Answer[T]:
    """Put a read to the owner's workers. Each of them answers, and the first answer counts."""
    channel = namespace.channel(f"reply:{os.urandom(12).hex()}")
    question = {
        "v": VERSION,
        "reply": channel,
        "request": request,
        "viewer": viewer.tags(),
        "shared": viewer.shared,
        "in_parts": True,
    }
    with namespace.errors(), closing(namespace.client.pubsub()) as replies:
        replies.subscribe(channel)
        replies.get_message(timeout=namespace.timeout)  # The subscription must stand before we ask.
        reply = None
        if namespace.client.publish(namespace.channel(WORKERS), json.dumps(question)):
            reply = _await_reply(namespace, replies)
        if reply and reply.startswith(_OFFER):
            replies.unsubscribe(channel)
            reply = _draw_parts(namespace, replies, reply.removeprefix(_OFFER).decode())
    if reply is None:
        raise TryLater(
            f"no worker is answering at {owner}, which keeps the stores. Start `lanemem worker` there."
        )
    return _answer_in(reply)


def _answer_in(data: bytes) -> Answer[T]:
    reply = json.loads(data)
    if reply.get("message") == UNKNOWN_READ:
        raise UnknownRead(UNKNOWN_READ)
    if "error" in reply:
        raise _ERRORS.get(reply["error"], LanememError)(reply["message"])
    return Answer(reply["value"], reply["behind"])


def _await_reply(namespace: Namespace, replies: PubSub) -> bytes | None:
    deadline = time.monotonic() + (namespace.timeout or _SECONDS_TO_ANSWER)
    while time.monotonic() < deadline:
        message = replies.get_message(ignore_subscribe_messages=True, timeout=0.5)
        if message is None:
            if not listening_workers(namespace):
                break
        elif message["data"] == HEARD:
            deadline = time.monotonic() + _SECONDS_TO_ANSWER
        else:
            return bytes(message["data"])
    return None


def _draw_parts(namespace: Namespace, replies: PubSub, offer: str) -> bytes | None:
    """None if the worker goes away meanwhile."""
    replies.subscribe(namespace.channel(f"{offer}:parts"))
    parts: list[bytes] = []
    deadline = time.monotonic() + _SECONDS_TO_ANSWER
    while time.monotonic() < deadline:
        message = replies.get_message(timeout=0.5)
        if message is None:
            if not namespace.has_listener(offer):
                break
            continue
        is_part = message["type"] == "message" and message["data"].startswith(_PART)
        if is_part and message["data"] == _PART:
            return b"".join(parts)
        if is_part:
            parts.append(message["data"].removeprefix(_PART))
            deadline = time.monotonic() + _SECONDS_TO_ANSWER
        if is_part or message["type"] == "subscribe":
            namespace.client.publish(namespace.channel(offer), b"next")
    return None


def reply_in_parts(namespace: Namespace, reply_channel: str, reply: bytes) -> None:
    """The worker's side of `_draw_parts`."""
    offer = f"offer:{os.urandom(12).hex()}"
    with namespace.errors(), closing(namespace.client.pubsub()) as requests:
        requests.subscribe(namespace.channel(offer))
        requests.get_message(timeout=namespace.timeout)
        if not namespace.client.publish(reply_channel, _OFFER + offer.encode()):
            return
        for start in range(0, len(reply) + PART_BYTES, PART_BYTES):
            if not _is_asked_for_more(namespace, requests, offer):
                return
            part = reply[start : start + PART_BYTES]
            namespace.client.publish(namespace.channel(f"{offer}:parts"), _PART + part)


def _is_asked_for_more(namespace: Namespace, requests: PubSub, offer: str) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_DRAW
    while time.monotonic() < deadline:
        if requests.get_message(ignore_subscribe_messages=True, timeout=namespace.timeout or 2):
            return True
        if not namespace.has_listener(f"{offer}:parts"):
            break
    return False


def listening_workers(namespace: Namespace) -> int:
    return namespace.listeners(WORKERS)[0]
