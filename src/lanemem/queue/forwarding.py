"""Moving lines from the local file to Redis, and again if Redis loses them before they are stored.

Lines of other writers are checked and redacted on the way.
"""

import time

from lanemem import files, limits
from lanemem.errors import TryLater
from lanemem.home import Home
from lanemem.queue.dead_letters import DeadLetters
from lanemem.queue.drain import POLL_SECONDS, holding_lock
from lanemem.queue.jsonl import JsonlQueue
from lanemem.queue.namespace import Full, Namespace
from lanemem.queue.ownership import Ownership
from lanemem.queue.sending import WORKERS, Progress, Sender
from lanemem.queue.unconfirmed import Unconfirmed

_LINES = 1000
# Below the least that Redis's query buffer can be set to. A Redis that is short of memory is sent less.
_BYTES = 256 * limits.KIB
# How often one flush starts over, before it concludes that Redis cannot hold the lines.
_MOST_LOSSES = 20
_SECONDS_TO_MAKE_ROOM = 0.05
# What a step returns when there was no batch. A batch that held only dead letters has the size 0.
NO_BATCH = -1


class Forwarder:
    def __init__(self, home: Home, namespace: Namespace, ownership: Ownership) -> None:
        self.file = JsonlQueue(home, _LINES)
        self.kept = Unconfirmed(home)
        self.sender = Sender(home, namespace, ownership)
        self._home = home
        self._namespace = namespace
        # The last line that Redis had after the last step.
        self._sent = ""
        # How often a step has found that Redis had less than that.
        self._losses = 0

    def is_idle(self) -> bool:
        """Known without asking Redis, or taking the lock."""
        return self.file.is_idle() and self.kept.is_empty()

    def flush(self, timeout: float, *, only_kept: bool = False) -> int:
        """See to it that Redis has all that is spooled or kept now. Return how many lines this call sent."""
        has_left_file = self.file.mark()
        self._sent = ""
        self._losses = 0
        last = None
        forwarded = 0
        deadline = time.monotonic() + timeout
        while self._losses < _MOST_LOSSES:
            if last is None and (only_kept or has_left_file()):
                last = self.kept.last_mark()
            if last is not None and self._sent >= last:
                return forwarded
            sent = self._step_when_there_is_room(deadline, only_kept=last is not None)
            if sent == NO_BATCH:
                return forwarded
            if sent is not None:
                forwarded += sent
                deadline = time.monotonic() + timeout
            elif last is not None and not self._is_missing(last):
                return forwarded
            elif time.monotonic() >= deadline:
                raise TryLater(f"another process is holding {self._home.drain_lock}.")
            else:
                time.sleep(POLL_SECONDS)
        raise self._namespace.keeps_losing()

    def step(self, *, only_kept: bool = False) -> int | None:
        """Forward one batch and return its size: `NO_BATCH`, or None if the lock is taken."""
        self._namespace.ping()  # Before the lock, which an outage should not keep from the drain.
        with holding_lock(self._home) as is_held:
            if not is_held:
                return None
            progress = self.erase_confirmed()
            has_batch = progress.sent < self.kept.last_mark()
            if not has_batch and not only_kept:
                has_batch = self._keep_next_batch()
            sent = self._send(progress) if has_batch else NO_BATCH
            self.file.tidy()
        return sent

    def erase_confirmed(self) -> Progress:
        """For the holder of the drain lock."""
        progress = self.sender.progress()
        if progress.stored:
            self.kept.erase_through(progress.stored)
        if progress.sent < self._sent and self.kept.holds(self._sent):
            self._losses += 1
        self._sent = progress.sent
        return progress

    def is_unconfirmed(self, mark: str) -> bool:
        """Whether the line with this mark is still not known to be stored. If it is, it is erased."""
        if not self.kept.holds(mark):
            return False
        with holding_lock(self._home) as is_held:
            progress = self.erase_confirmed() if is_held else self.sender.progress()
        return progress.stored < mark and self.kept.holds(mark)

    def _is_missing(self, mark: str) -> bool:
        progress = self.sender.progress()
        return max(progress.sent, progress.stored) < mark and self.kept.holds(mark)

    def _step_when_there_is_room(self, deadline: float, *, only_kept: bool) -> int | None:
        while True:
            try:
                return self.step(only_kept=only_kept)
            except Full:
                if time.monotonic() >= deadline or not self._namespace.has_listener(WORKERS):
                    raise
                time.sleep(_SECONDS_TO_MAKE_ROOM)

    def _keep_next_batch(self) -> bool:
        batch = self.file.fetch()
        if batch is None:
            return False
        if batch.envelopes:
            self.kept.add([envelope.encode() for envelope in batch.envelopes])
        DeadLetters(self._home).add(batch.dead)
        self.file.acknowledge()
        return True

    def _send(self, progress: Progress) -> int:
        """Send as many of the lines that Redis lacks as it has room for."""
        lines = self.kept.some_after(progress.sent, _BYTES)
        if not lines:
            return 0
        files.touch(self._home.in_flight)
        while True:
            try:
                was_taken = self.sender.send(lines, progress)
                break
            except Full:
                if len(lines) == 1:
                    raise
                lines = lines[: len(lines) // 2]
        if not was_taken:
            self._losses += 1
            return 0
        self._sent = lines[-1].mark
        if not progress.expects_confirmation:
            self.kept.erase_through(self._sent)
        return len(lines)
