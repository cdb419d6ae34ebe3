"""The drain loop: fetch, apply, and only then acknowledge, one batch for each hold of the lock."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, TypedDict

from lanemem import files, times
from lanemem.errors import (
    Damaged,
    LanememError,
    NewerVersion,
    RedisDown,
    TryLater,
    Unavailable,
    UsageError,
    describe,
)
from lanemem.home import Home
from lanemem.queue.dead_letters import DeadLetter, DeadLetters
from lanemem.queue.envelope import Envelope
from lanemem.queue.jsonl import JsonlQueue
from lanemem.queue.lines import Batch
from lanemem.queue.unconfirmed import Unconfirmed
from lanemem.queue.waiting import Waiting

POLL_SECONDS = 0.005


class Source(Protocol):
    """`fetch` and `acknowledge` are for the holder of the drain lock."""

    def mark(self) -> Callable[[], bool]:
        """Note the tail. The function returned says whether all before it has been acknowledged."""

    def fetch(self) -> Batch | None:
        """Read the oldest lines not yet acknowledged, if there are any. They stay queued."""

    def acknowledge(self) -> None:
        """Let go of the lines last fetched."""

    def pending(self) -> int:
        """Count the lines not yet acknowledged."""

    def lag(self) -> float:
        """Seconds since the oldest of them was queued, or 0."""


class Stream(Source, Protocol):
    """A queue that other homes write to as well. It may raise `RedisDown`."""

    # Whether the last fetch took all that there was.
    fetched_all: bool


class Outcome(Protocol):
    """What a store did with some envelopes."""

    applied: int
    duplicates: int
    refused: int
    # Positions of envelopes whose id is taken by something else.
    conflicts: list[int]


class Sink(Protocol):
    """Where envelopes go. Entered once for each batch; what was applied is readable when it exits."""

    problems: dict[str, LanememError]

    def apply(self, agent: str, envelopes: list[Envelope]) -> Outcome: ...

    def scrub(self) -> None:
        """Clear the files of what was forgotten."""


class DrainCounts(TypedDict):
    applied: int
    duplicates: int
    rejected: int


class Tally:
    """What a drain did, and why some stores could not be written."""

    def __init__(self) -> None:
        self.applied = 0
        self.duplicates = 0
        self.rejected = 0
        self.problems: dict[str, LanememError] = {}
        self.outage: RedisDown | None = None
        self.finished = False

    def counts(self) -> DrainCounts:
        return {"applied": self.applied, "duplicates": self.duplicates, "rejected": self.rejected}


@contextmanager
def holding_lock(home: Home, timeout: float = 0) -> Iterator[bool]:
    """Try for the drain lock, and yield whether we have it."""
    lock = files.Lock(home.drain_lock)
    try:
        yield lock.acquire(timeout)
    except OSError as error:
        raise _cannot_drain(error) from None
    finally:
        lock.release()


class Drain:
    def __init__(
        self,
        home: Home,
        open_sink: Callable[[], AbstractContextManager[Sink]],
        stream: Stream | None = None,
        erase_confirmed: Callable[[], object] = lambda: None,
    ) -> None:
        """`erase_confirmed` lets go of this home's own lines that have come back through the stream."""
        self.file = JsonlQueue(home)
        self.unconfirmed = Unconfirmed(home)
        self.waiting = Waiting(home)
        self.dead_letters = DeadLetters(home)
        self._home = home
        self._open_sink = open_sink
        self._stream = stream
        self._erase_confirmed = erase_confirmed

    def is_idle(self) -> bool:
        """Whether a step would find nothing to do. Needs no lock."""
        # The file comes first, since its lines may be moving to the stream.
        if not self.file.is_idle() or not self.unconfirmed.is_empty():
            return False
        if self.waiting.agents() or files.names_in(self._home.scrubs):
            return False
        if self._stream is None:
            return True
        try:
            return not self._stream.pending() and not os.path.exists(self._home.in_flight)
        except RedisDown:
            return False

    def tidy(self) -> bool:
        """Delete spent segments, and say whether it was tried.

        A step would also make a new segment of the captures, and so leave the next reader another to delete.
        """
        if not self.file.has_spent_segments():
            return False
        with holding_lock(self._home) as is_held:
            if is_held:
                self.file.tidy()
            return is_held

    def run(self, timeout: float, *, readable: Callable[[], bool] | None = None) -> Tally:
        """Drain, or wait for whoever is draining, until all that is queued now has been applied.

        A reader passes `readable`, which says whether the work of others is enough for it, and has
        `timeout` in all. Anyone else takes the lock at least once, and has `timeout` for each batch.
        """
        tally = Tally()
        reached = self._mark(tally)
        deadline = time.monotonic() + timeout
        has_stepped = False
        while True:
            moved = self.step(tally)
            if moved is not None:
                has_stepped = True
            if moved is False:
                tally.finished = True
            elif reached():
                tally.finished = has_stepped or (readable is not None and readable())
            if tally.finished:
                return tally
            if moved and readable is None:
                deadline = time.monotonic() + timeout
            elif time.monotonic() >= deadline:
                return tally
            if moved is None:
                time.sleep(POLL_SECONDS)

    def step(self, tally: Tally) -> bool | None:
        """Apply a batch from each queue. Say whether there was any, or None if the lock is taken."""
        with holding_lock(self._home) as is_held:
            if not is_held:
                return None
            if os.path.exists(self._home.lazy_queue):
                self.file.take_in(self._home.lazy_queue)
            moved = self._step_stream(tally)
            # Lines that this home forwarded are older than those in its file, and go first.
            if not (self._stream and os.path.exists(self._home.in_flight)):
                # What is unconfirmed by now, Redis has lost or never taken.
                moved |= self._apply_next(self.unconfirmed, tally)
                if self.unconfirmed.is_empty():
                    moved |= self._apply_next(self.file, tally)
            if not moved:
                self._commit(Batch(), tally)  # Tries what is waiting again, and mends the index.
            self.file.tidy()
            if files.names_in(self._home.scrubs):
                self.file.blank_what_is_read()
                with self._open_sink() as sink:
                    sink.scrub()
            return moved

    def apply_at_once(self, envelopes: list[Envelope]) -> Tally:
        """For the holder of the lock, with envelopes whose source can be read again after a crash."""
        tally = Tally()
        batch = Batch()
        batch.envelopes = envelopes
        self._commit(batch, tally)
        return tally

    def _mark(self, tally: Tally) -> Callable[[], bool]:
        file_reached = self.file.mark()
        # These are marked only then, since the file's lines may have been forwarded and not applied.
        own_reached: Callable[[], bool] | None = None
        stream_reached: Callable[[], bool] | None = None

        def reached() -> bool:
            nonlocal own_reached, stream_reached
            if not file_reached():
                return False
            own_reached = own_reached or self.unconfirmed.mark()
            if not own_reached():
                return False
            try:
                if self._stream is None or tally.outage:
                    return True
                stream_reached = stream_reached or self._stream.mark()
                return stream_reached()
            except RedisDown as outage:
                tally.outage = outage
                return True

        return reached

    def _step_stream(self, tally: Tally) -> bool:
        if self._stream is None or tally.outage:
            return False
        try:
            moved = self._apply_next(self._stream, tally)
            if not self.unconfirmed.is_empty():
                self._erase_confirmed()
        except RedisDown as outage:
            tally.outage = outage
            return False
        if self._stream.fetched_all:
            files.remove(self._home.in_flight)
        return moved

    def _apply_next(self, source: Source, tally: Tally) -> bool:
        batch = source.fetch()
        if batch is None:
            return False
        self._commit(batch, tally)
        source.acknowledge()
        problems = {agent: str(problem) for agent, problem in tally.problems.items()}
        files.write_state(self._home.last_drain, {"at": times.to_iso(times.now()), "problems": problems})
        return True

    def _commit(self, batch: Batch, tally: Tally) -> None:
        with self._open_sink() as sink:
            dead = self._deliver(batch, sink, tally)
        tally.problems = sink.problems
        self.dead_letters.add(dead)
        tally.rejected += len(dead)

    def _deliver(self, batch: Batch, sink: Sink, tally: Tally) -> list[DeadLetter]:
        groups: dict[str, list[Envelope]] = {}
        for envelope in batch.envelopes:
            groups.setdefault(envelope.agent, []).append(envelope)
        stuck = set()
        for agent in self.waiting.agents():
            if not self._resume(agent, sink, tally):
                stuck.add(agent)
        dead = list(batch.dead)
        for agent, envelopes in groups.items():
            if agent in stuck:  # They go behind the earlier ones, to keep their order.
                self.waiting.add(agent, envelopes)
                continue
            letters = self._apply(agent, envelopes, sink, tally)
            if letters is None:
                self.waiting.add(agent, envelopes)
            else:
                dead += letters
        return dead

    def _resume(self, agent: str, sink: Sink, tally: Tally) -> bool:
        """Apply what waits for a store, and say whether all of it went in."""
        for envelopes in self.waiting.read(agent):
            letters = self._apply(agent, envelopes, sink, tally)
            if letters is None:
                return False
            self.dead_letters.add(letters)
            tally.rejected += len(letters)
        self.waiting.clear(agent)
        return True

    def _apply(
        self, agent: str, envelopes: list[Envelope], sink: Sink, tally: Tally
    ) -> list[DeadLetter] | None:
        """Apply one agent's envelopes and return the dead letters, or None if its store is out of order."""
        try:
            self._home.reserve_name(agent)
        except UsageError as error:
            return [_letter(envelope, str(error)) for envelope in envelopes]
        try:
            outcome = sink.apply(agent, envelopes)
        except (Damaged, NewerVersion, Unavailable) as error:
            sink.problems[agent] = error
            return None
        tally.applied += outcome.applied
        tally.duplicates += outcome.duplicates
        tally.rejected += outcome.refused
        reason = "its id is already taken, with other text, visibility, user or app. Give it a new id."
        return [_letter(envelopes[position], reason) for position in outcome.conflicts]


def _letter(envelope: Envelope, reason: str) -> DeadLetter:
    from hashlib import sha256

    # Named by its content, so that a replay or a resend makes no second letter.
    content = repr((envelope.agent, envelope.id, envelope.scope, envelope.body))
    name = sha256(content.encode()).hexdigest()[:16]
    return DeadLetter.of(name, reason, envelope.encode().decode())


def _cannot_drain(error: OSError) -> LanememError:
    if files.is_disk_full(error):
        return TryLater("the disk is full. Free some space; the writes stay queued.")
    return TryLater(f"cannot drain ({describe(error)}). The writes stay queued.")
