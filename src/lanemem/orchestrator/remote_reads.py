"""The owner's worker listening on Redis: for word of new writes, and for other homes' reads."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from lanemem.access import remote
from lanemem.access.reader import Reader
from lanemem.errors import RedisDown
from lanemem.queue.namespace import Namespace
from lanemem.queue.stream import WAKE

_POLL_SECONDS = 0.25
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
        with self._namespace.errors(), closing(self._namespace.client.pubsub()) as messages:
            messages.subscribe(self._namespace.channel("workers"))
            while go_on():
                message = messages.get_message(timeout=_POLL_SECONDS)
                if message is None:
                    continue
                if message["type"] != "message" or message["data"] == WAKE:
                    self._wake()
                elif question := _question(message["data"]):
                    self._namespace.client.publish(question["reply"], remote.HEARD)
                    pool.submit(self._answer, question)

    def _answer(self, question: dict[str, Any]) -> None:
        reply = remote.answer(self._reader, question)
        with suppress(RedisDown), self._namespace.errors():
            self._namespace.client.publish(question["reply"], reply)


def _question(data: bytes) -> dict[str, Any] | None:
    try:
        question = json.loads(data)
    except ValueError:
        return None
    if isinstance(question, dict) and isinstance(question.get("reply"), str):
        return question
    return None
