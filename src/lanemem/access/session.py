"""One identity's way to write and read. `Memory`, the command line and the orchestrator all use it."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from lanemem import code_marks, times
from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Answer, Reader
from lanemem.access.writer import QUEUED, Writer
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater
from lanemem.home import Home
from lanemem.identity import MAIN, Identity
from lanemem.memory.hits import Hit, Record
from lanemem.memory.index.filters import TIMES, Filter
from lanemem.memory.reading import recall
from lanemem.memory.reading.reads import Request
from lanemem.queue import details
from lanemem.queue.envelope import Envelope
from lanemem.text import cut

# On the owner, a drain may have the lock, and a write does not wait for a database.
_SECONDS_FOR_LOCK = 0.25
# Asked for on top of the limit, to stand in for hits that turn out stale by their code.
_SPARE_HITS = 35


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

    def ask(self, request: Request) -> Answer:
        return self.against_code(request, self.reader.ask(request, self.settings.identity))

    def against_code(self, request: Request, answer: Answer) -> Answer:
        """Flag the memories whose code has changed. Only the caller stands in the checkout."""
        value = answer.value
        if request.name in ("recall", "search", "timeline", "fixes", "kept", "days", "unwrapped"):
            flag_changed_code(value, self.settings.home)
            if not request.arguments["narrowing"]["stale"]:
                wanted = request.arguments["limit"] - _SPARE_HITS
                return Answer([hit for hit in value if not hit["stale"]][:wanted], answer.behind)
        elif request.name in ("show", "news"):
            flag_changed_code(value.get("hits", [value]), self.settings.home)
        return answer

    def request(self, name: str, limit: int, narrowing: Mapping[str, Any], **arguments: Any) -> Request:
        """A read that gives memories. `narrowing` has the fields of a `Filter`, with times as text."""
        moments = {
            key: self._moment(key, str(narrowing[key])) for key in TIMES if narrowing.get(key) is not None
        }
        checked = Filter.checked(**{**narrowing, **moments}, stale_days=self.settings["recall.stale_days"])
        limit = recall.hit_limit("medium", limit) + (0 if checked.stale else _SPARE_HITS)
        return Request(name, {"narrowing": checked._asdict(), "limit": limit, **arguments})

    def _moment(self, name: str, typed: str) -> int:
        if typed.endswith("Z"):
            return times.parse(typed, name)
        from lanemem.zones import typed_moment  # Hooks, which give UTC, do without it.

        return typed_moment(name, typed, self.settings)

    def recall_request(
        self,
        query: str,
        depth: str = "medium",
        limit: int | None = None,
        explain: bool = False,
        strict: bool = False,
        **narrowing: Any,
    ) -> Request:
        size = recall.hit_limit(depth, limit)
        return self.request(
            "recall", size, narrowing, query=recall.checked_query(query), explain=explain, strict=strict
        )

    def search_request(self, query: str, limit: int, regex: bool, full: bool, **narrowing: Any) -> Request:
        checked = recall.checked_query(query)
        return self.request(
            "search", limit, narrowing, query=query if regex else checked, regex=regex, full=full
        )

    def show_request(self, ref: str, is_use: bool = False) -> Request:
        return Request("show", {"ref": ref, "stale_days": self.settings["recall.stale_days"]}, is_use)

    def add(self, fields: dict[str, Any], replaces: str | Sequence[str] | None) -> tuple[Envelope, str]:
        """Queue a memory, and return its envelope and state."""
        envelope = self.writer.memory_of(self.replacing(replaces, fields) if replaces else fields)
        return envelope, self.send(envelope)

    def replacing(self, refs: str | Sequence[str], given: Mapping[str, object]) -> dict[str, object]:
        """The fields of a memory that replaces others: their refs, and their walls unless it has its own."""
        own = {*self.settings.identity.tags(), *(key for key, value in given.items() if value is not None)}
        named: list[str] = []
        copies: list[str] = []
        inherited: dict[str, object] = {}
        for ref in [refs] if isinstance(refs, str) else refs:
            old = self.ask(self.show_request(ref)).value
            if "lesson" in old or "capture" in old:
                raise LanememError(f"{ref} is a {old['kind']}, and only a memory can be replaced.")
            named.append(old["ref"])
            copies += self._copies_of(old)
            inherited |= {key: old[key] for key in ("user", "app") if old[key]}
            if old["visibility"] != "team" and inherited.get("visibility") != "private":
                inherited["visibility"] = old["visibility"]
        walls = {key: value for key, value in inherited.items() if key not in own}
        # Copies fill what room is left. A named ref is never dropped: too many of those are refused.
        room = max(details.MOST_REPLACED, len(set(named)))
        return {**given, **walls, "replaces": list(dict.fromkeys([*named, *copies]))[:room]}

    def _copies_of(self, memory: Record) -> list[str]:
        """Recall shows identical texts as one hit, so replacing that hit means all of them."""
        hits = self.ask(self.recall_request(cut(memory["text"], 1000), limit=5)).value
        groups = ([hit["ref"], *hit["copies"]] for hit in hits)
        return next((group for group in groups if memory["ref"] in group), [])

    def verify(self, ref: str, by: str | None = None) -> Hit:
        memory = self.ask(self.show_request(ref)).value
        if "lesson" in memory:
            raise LanememError(f"{ref} is a lesson. Say whether it helped with `lanemem lesson feedback`.")
        if "capture" in memory:
            raise LanememError(f"{ref} is a capture, which states nothing that could be verified.")
        by = self.settings.identity.agent if by is None else by
        marks = self.writer.code_marks(f"{memory['title']}\n{memory['text']}")
        self.send(
            self.writer.envelope(
                "verify", agent=memory["agent"], target=memory["id"], by=by, code_marks=marks
            )
        )
        return Hit(self.ask(self.show_request(memory["ref"])).value)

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

    def entry_envelope(self, *entries: Record, **fields: object) -> Envelope:
        """All entries go to one store, so that they have one order and can commit together."""
        return self.writer.envelope("enter", agent=MAIN, entries=list(entries), **fields)

    def enter(self, *entries: Record, **fields: object) -> None:
        self.send(self.entry_envelope(*entries, **fields))

    def read(self, name: str, **arguments: Any) -> Any:
        """For a read that something is decided by, and that must not miss an earlier write."""
        value, behind = self.ask(Request(name, arguments))
        if behind:
            raise TryLater(f"earlier writes cannot be read yet: {behind}")
        return value

    def outcomes(self, envelopes: list[Envelope]) -> list[str]:
        """Wait for the receipts of envelopes that were sent to one store."""
        request = Request("receipts", {"ids": [envelope.id for envelope in envelopes]})
        receipts, behind = self.reader.ask(request, Identity(envelopes[0].agent))
        if all(envelope.id in receipts for envelope in envelopes):
            return [receipts[envelope.id] for envelope in envelopes]
        if behind:
            raise TryLater(f"the write is queued, but not yet applied: {behind}")
        raise LanememError("the write became a dead letter. `lanemem dead list` gives the reason.")


def flag_changed_code(records: list[Record], home: Home) -> None:
    root = home.checkout() if records else None
    for record in records:
        marks, changes = record.pop("code_marks"), []
        if root and marks is None:
            changes = code_marks.changes_by_time(record["text"], record["verified_at"] or record["at"], root)
        elif root:
            changes = code_marks.changes(marks, root)
        record["code_changes"] = changes
        record["stale"] |= bool(changes)
