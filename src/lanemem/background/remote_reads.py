"""The owner's worker listening on Redis: for word of new writes, and for other homes' reads."""

import json
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from lanemem.access import remote
from lanemem.access.reader import Reader
from lanemem.errors import LanememError, RedisDown
from lanemem.identity import Identity
from lanemem.memory.reading.reads import Request
from lanemem.queue.namespace import Namespace
from lanemem.queue.sending import CONFIRMING_WORKERS, WAKE, WORKERS

_POLL_SECONDS = 0.25
_SECONDS_BETWEEN_CHECKS = 2
_READS_AT_ONCE = 4


class Answering:
    def __init__(self, namespace: Namespace, reader: Reader, wake: Callable[[], None]) -> None:
        self._namespace = namespace
        self._reader = reader
        self._wake = wake

    def run(self, is_owner: threading.Event, stopping: threading.Event) -> None:
        with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
            while not stopping.is_set():
                if is_owner.wait(_POLL_SECONDS):
                    try:
                        self._listen(pool, lambda: is_owner.is_set() and not stopping.is_set())
                    except RedisDown:  # The draining thread reports it.
                        stopping.wait(_POLL_SECONDS)

    def _listen(self, pool: ThreadPoolExecutor, go_on: Callable[[], bool]) -> None:
        """Return once the server that new connections reach is another than the one that we listen to."""
        own_channel = f"worker:{os.urandom(12).hex()}"
        with self._namespace.errors(), closing(self._namespace.client.pubsub()) as messages:
            messages.subscribe(*map(self._namespace.channel, (WORKERS, CONFIRMING_WORKERS, own_channel)))
            checked_at = time.monotonic()
            while go_on():
                if time.monotonic() - checked_at > _SECONDS_BETWEEN_CHECKS:
                    if not self._namespace.has_listener(own_channel):
                        return
                    checked_at = time.monotonic()
                message = messages.get_message(timeout=_POLL_SECONDS)
                if message is None:
                    continue
                if message["type"] != "message" or message["data"] == WAKE:
                    self._wake()
                elif question := _question(message["data"]):
                    self._namespace.client.publish(question["reply"], remote.HEARD)
                    pool.submit(self._answer, question)

    def _answer(self, question: dict[str, Any]) -> None:
        reply = _reply(self._reader, question)
        with suppress(RedisDown), self._namespace.errors():
            if question.get("in_parts") and len(reply) > remote.PART_BYTES:
                remote.reply_in_parts(self._namespace, question["reply"], reply.encode())
            else:
                self._namespace.client.publish(question["reply"], reply)


def _reply(reader: Reader, question: dict[str, Any]) -> str:
    """Answer another home's read, as the identity that asked. `remote.ask` reads the reply."""
    try:
        if question["v"] != remote.VERSION:
            return _refusal(remote.UNKNOWN_READ)
        viewer = Identity(**question["viewer"], shared=question["shared"])
        return json.dumps(reader.ask_here(Request(*question["request"]), viewer)._asdict())
    except LanememError as error:
        return _refusal(str(error), type(error).__name__)
    except (LookupError, TypeError):
        return _refusal(remote.UNKNOWN_READ)
    except Exception as error:  # The guest would otherwise wait for an answer that never comes.
        return _refusal(f"the owner's worker failed: {error!r}")


def _refusal(message: str, error_class: str = "") -> str:
    return json.dumps({"error": error_class, "message": message})


def _question(data: bytes) -> dict[str, Any] | None:
    try:
        question = json.loads(data)
    except ValueError:
        return None
    if isinstance(question, dict) and isinstance(question.get("reply"), str):
        return question
    return None
