"""Reads between homes. They travel by publish and subscribe, so Redis keeps no question and no answer."""

from __future__ import annotations

import json
import os
import time
from contextlib import closing
from typing import TYPE_CHECKING

from lanemem import errors
from lanemem.errors import LanememError, TryLater
from lanemem.identity import Identity
from lanemem.memory.reading.reads import Answer, Request
from lanemem.sqlite import T

if TYPE_CHECKING:
    from redis.client import PubSub

    from lanemem.queue.namespace import Namespace

# A worker says this at once, which tells one that is busy from one that is gone.
HEARD = b"heard"
VERSION = 1
_SECONDS_TO_ANSWER = 60
_ERRORS = {error.__name__: error for error in (errors.NotFound, errors.UsageError, errors.TryLater)}


def ask(namespace: Namespace, owner: str, request: Request[T], viewer: Identity) -> Answer[T]:
    """Put a read to the owner's workers. Each of them answers, and the first answer counts."""
    channel = namespace.channel(f"reply:{os.urandom(12).hex()}")
    question = {
        "v": VERSION,
        "reply": channel,
        "request": request,
        "viewer": viewer.tags(),
        "shared": viewer.shared,
    }
    with namespace.errors(), closing(namespace.client.pubsub()) as replies:
        replies.subscribe(channel)
        replies.get_message(timeout=namespace.timeout)  # The subscription must stand before we ask.
        reply = None
        if namespace.client.publish(namespace.channel("workers"), json.dumps(question)):
            reply = _await_reply(namespace, replies)
    if reply is None:
        raise TryLater(
            f"no worker is answering at {owner}, which keeps the stores. Start `lanemem worker` there."
        )
    return _answer_in(reply)


def _answer_in(data: bytes) -> Answer[T]:
    reply = json.loads(data)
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


def listening_workers(namespace: Namespace) -> int:
    with namespace.errors():
        [(_, listeners)] = namespace.client.pubsub_numsub(namespace.channel("workers"))
    return int(listeners)
