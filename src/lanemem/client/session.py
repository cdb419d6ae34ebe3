"""One identity's way to write and read. `Memory`, the command line and the orchestrator all use it."""

from __future__ import annotations

import threading
from typing import Any

from lanemem.client.pipeline import Pipeline
from lanemem.client.reader import Answer, Reader
from lanemem.client.writer import QUEUED, Writer
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater
from lanemem.identity import Identity
from lanemem.memory import recall
from lanemem.memory.hits import Hit, Hits
from lanemem.memory.reads import Request
from lanemem.queue.envelope import Envelope

# On the owner, a drain may have the lock, and a write does not wait for a database.
_SECONDS_FOR_LOCK = 0.25


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.writer = Writer(settings)
        self.pipeline = Pipeline(settings)
        self.reader = Reader(self.pipeline)
        self._forwarding = threading.Lock()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()
        self.pipeline.close()

    def send(self, *envelopes: Envelope) -> str:
        """Put envelopes on disk and, if Redis is set, forward them. Return their state."""
        shared = self.pipeline.shared  # First, so that a bad URL is refused before anything is written.
        self.writer.append(*envelopes)
        if shared is None:
            return QUEUED
        try:
            with self._forwarding:
                shared.forwarder.flush(_SECONDS_FOR_LOCK)
        except TryLater:
            return self.writer.leave_to_forwarder()
        return QUEUED

    def ask(self, request: Request) -> Answer:
        return self.reader.ask(request, self.settings.identity)

    def recall_request(
        self,
        query: str,
        depth: str = "medium",
        limit: int | None = None,
        lane: str | None = None,
        run: str | None = None,
        author: str | None = None,
        stale: bool = True,
    ) -> Request:
        size = recall.hit_limit(depth, limit)
        question = recall.Question(query, size, lane, run, author, stale, self.settings["recall.stale_days"])
        return Request("recall", recall.checked(question)._asdict())

    def show_request(self, ref: str) -> Request:
        return Request("show", {"ref": ref, "stale_days": self.settings["recall.stale_days"]})

    def verify(self, ref: str, by: str | None = None) -> Hit:
        memory = self.ask(self.show_request(ref)).value
        by = self.settings.identity.agent if by is None else by
        self.send(self.writer.envelope("verify", agent=memory["agent"], target=memory["id"], by=by))
        return Hit(self.ask(self.show_request(memory["ref"])).value)

    def outcomes(self, envelopes: list[Envelope]) -> list[str]:
        """Wait for the receipts of envelopes that were sent to one store."""
        request = Request("receipts", {"ids": [envelope.id for envelope in envelopes]})
        receipts, behind = self.reader.ask(request, Identity(envelopes[0].agent))
        if all(envelope.id in receipts for envelope in envelopes):
            return [receipts[envelope.id] for envelope in envelopes]
        if behind:
            raise TryLater(f"the write is queued, but not yet applied: {behind}")
        raise LanememError("the write became a dead letter. `lanemem dead list` gives the reason.")


def as_hits(answer: Answer) -> Hits:
    records: list[dict[str, Any]] = answer.value
    return Hits(map(Hit, records), behind=answer.behind is not None)
