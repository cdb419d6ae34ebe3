"""Moving lines from the local file to Redis. Lines of other writers are checked and redacted on the way."""

import time

from lanemem import files
from lanemem.errors import TryLater
from lanemem.home import Home
from lanemem.queue.dead_letters import DeadLetters
from lanemem.queue.drain import POLL_SECONDS, holding_lock
from lanemem.queue.jsonl import JsonlQueue
from lanemem.queue.stream import RedisQueue

# Small, so that a batch fits a Redis that is short of memory.
_LINES = 1000
# What a step returns when there was no batch. A batch that held only dead letters has the size 0.
NO_BATCH = -1


class Forwarder:
    def __init__(self, home: Home, stream: RedisQueue) -> None:
        self.file = JsonlQueue(home, _LINES)
        self._home = home
        self._stream = stream

    def flush(self, timeout: float) -> int:
        """See to it that all that is spooled now reaches Redis. Return how many lines this call sent."""
        reached = self.file.mark()
        forwarded = 0
        deadline = time.monotonic() + timeout
        while not reached():
            sent = self.step()
            if sent is None:
                if time.monotonic() >= deadline:
                    raise TryLater(f"another process is holding {self._home.drain_lock}.")
                time.sleep(POLL_SECONDS)
            elif sent == NO_BATCH:
                break
            else:
                forwarded += sent
                deadline = time.monotonic() + timeout
        return forwarded

    def step(self) -> int | None:
        """Forward one batch and return its size: `NO_BATCH`, or None if the lock is taken."""
        self._stream.ping()  # Before the lock, which an outage should not keep from the drain.
        with holding_lock(self._home) as is_held:
            if not is_held:
                return None
            batch = self.file.fetch()
            if batch is not None:
                if batch.envelopes:
                    files.touch(self._home.in_flight)
                    self._stream.send([envelope.encode() for envelope in batch.envelopes])
                DeadLetters(self._home).add(batch.dead)
                self.file.acknowledge()
            self.file.tidy()
        if batch is None:
            return NO_BATCH
        return len(batch.envelopes)
