"""One identity's way to write and read. `Memory`, the command line and the orchestrator all use it."""

from __future__ import annotations

from _thread import allocate_lock  # What `threading.Lock` is, without the cost of that import.
from typing import TYPE_CHECKING

from lanemem.access import following, staleness
from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Reader
from lanemem.access.reads import Reads, ReadSeries
from lanemem.access.writer import QUEUED, Writer
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater
from lanemem.identity import MAIN
from lanemem.memory.hits import Hit, type_of
from lanemem.queue.envelope import Envelope

if TYPE_CHECKING:
    from lanemem.memory.index.entries import NewEntry

# On the owner, a drain may have the lock, and a write does not wait for a database.
_SECONDS_FOR_LOCK = 0.25
_MOST_OWN_NOTES = 200
_MOST_NAMED_FILES = 10


class Session(Reads):
    """The reads, and the writes."""

    def __init__(self, settings: Settings, follows_repository: bool = True) -> None:
        self.writer = Writer(settings)
        self.pipeline = Pipeline(settings)
        self._forwarding = allocate_lock()
        super().__init__(settings, Reader(self.pipeline, follows_repository))

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()
        self.pipeline.close()

    def unreadable_files(self) -> list[str]:
        """What to tell a person after a read, about the shared files that it had to do without."""
        problems = following.unreadable_files(self.settings)
        if len(problems) <= _MOST_NAMED_FILES:
            return problems
        return [
            *problems[:_MOST_NAMED_FILES],
            "`lanemem doctor` names more shared files that cannot be read.",
        ]

    def series(self) -> ReadSeries:
        return ReadSeries(self.settings, self.reader)

    def send(self, *envelopes: Envelope) -> str:
        """Put envelopes on disk and, if Redis is set, forward them. Return their state."""
        link = self.pipeline.redis  # First, so that a bad URL is refused before anything is written.
        self.writer.append(*envelopes)
        if link is None:
            return QUEUED
        try:
            with self._forwarding:
                link.forwarder.flush(_SECONDS_FOR_LOCK)
        except TryLater:
            return self.writer.leave_to_forwarder()
        return QUEUED

    def outcomes(self, envelopes: list[Envelope]) -> list[str]:
        """Wait for the receipts of envelopes that were sent to one store."""
        ids = [envelope.id for envelope in envelopes]
        receipts, behind = self.receipts(envelopes[0].agent, ids)
        if receipts.keys() >= set(ids):
            return [receipts[envelope_id] for envelope_id in ids]
        if behind:
            raise TryLater(f"the write is queued, but not yet applied: {behind}")
        raise LanememError("the write became a dead letter. `lanemem dead list` gives the reason.")

    def note_own_edits(self) -> None:
        """For a lane whose agent has ended. See `staleness.note_own_edits`."""
        me = self.settings.identity
        request = self.timeline_request(_MOST_OWN_NOTES, run=me.run, lane=me.lane)
        staleness.note_own_edits(self.settings, self.reader.ask(request, me).value)

    def verify(self, ref: str, by: str | None = None) -> Hit:
        memory = self.show(ref).value
        if type_of(memory) == "lesson":
            raise LanememError(f"{ref} is a lesson. Say whether it helped with `lanemem lesson feedback`.")
        if type_of(memory) == "capture":
            raise LanememError(f"{ref} is a capture, which states nothing that could be verified.")
        if memory.get("is_global"):
            return self._global_memories.verify(ref, by)
        if by is None:
            by = self.settings.identity.agent
        marks = self.writer.code_marks(f"{memory['title']}\n{memory['text']}", memory.get("paths", []))
        envelope = self.writer.envelope(
            "verify", agent=memory["agent"], target=memory["id"], by=by, code_marks=marks
        )
        self.send(envelope)
        return Hit(self.show(memory["ref"]).value)

    def message_envelope(
        self, title: str, body: str | None = None, to: str = MAIN, **fields: object
    ) -> Envelope:
        sender = self.settings.identity.agent
        return self.writer.envelope("message", agent=to, sender=sender, title=title, text=body, **fields)

    def send_message(
        self, title: str, body: str | None = None, to: str = MAIN, **fields: object
    ) -> tuple[str, str]:
        """Queue a message, and return its id and state."""
        envelope = self.message_envelope(title, body, to, **fields)
        return envelope.id, self.send(envelope)

    def entry_envelope(self, *entries: NewEntry, **fields: object) -> Envelope:
        """All entries go to one store, so that they have one order and can commit together."""
        return self.writer.envelope("enter", agent=MAIN, entries=list(entries), **fields)

    def enter(self, *entries: NewEntry, **fields: object) -> None:
        self.send(self.entry_envelope(*entries, **fields))
