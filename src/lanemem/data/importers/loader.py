"""Sending what an importer has read, in batches, and keeping count."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.identity import MAIN, Identity
from lanemem.memory.hits import Record
from lanemem.memory.index.entries import NewEntry
from lanemem.memory.language import likeness
from lanemem.memory.reading.reads import Request
from lanemem.queue.envelope import Envelope
from lanemem.redaction import redact
from lanemem.text import one_line

_ITEMS_AT_ONCE = 2000
_BYTES_AT_ONCE = 4 * limits.MIB
_MOST_REPEATS = 1000


def name_of(prefix: str, *parts: object) -> str:
    """An id that comes out the same whenever the same thing is imported."""
    return f"{prefix}-{hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]}"


class Loader:
    def __init__(self, session: Session, progress: Callable[[int], None]) -> None:
        self.session = session
        self.me = session.settings.identity
        self.taken: Counter[str] = Counter()
        self.known = 0
        # Each reason, with how often it came up and where it first did.
        self.skipped: dict[str, tuple[int, str]] = {}
        self._progress = progress
        self._waiting: list[tuple[str, list[Envelope]]] = []
        self._bytes = 0

    def skip(self, where: str, reason: str) -> None:
        count, first = self.skipped.get(reason, (0, where))
        self.skipped[reason] = (count + 1, first)

    def add(self, what: str, where: str, *records: Record) -> bool:
        """One thing, as queue lines. Those after the first are sent only if the first is new."""
        try:
            envelopes = [
                Envelope({k: v for k, v in r.items() if v is not None}, "", times.now()) for r in records
            ]
            size = len(envelopes[0].encode())
            if size > limits.LINE:
                raise limits.too_long("it", limits.LINE)
        except LanememError as error:
            self.skip(where, str(error))
            return False
        self._waiting.append((what, envelopes))
        self._bytes += size
        if len(self._waiting) >= _ITEMS_AT_ONCE or self._bytes >= _BYTES_AT_ONCE:
            self.flush()
        return True

    def own_id(self, key: object) -> object:
        """Each user and app may import the same source."""
        return name_of("own", key, self.me.user, self.me.app) if self.me.user or self.me.app else key

    def memory(
        self, where: str, fields: Record, verified: tuple[object, object] = (0, None)
    ) -> Record | None:
        """Another tool's memory, with how often and when it was last verified. Return it as a citation."""
        record: Record = self.me.tags() | {
            key: value for key, value in fields.items() if value not in (None, "")
        }
        record["id"] = self.own_id(record.get("id"))
        record["replaces"] = [self.own_id(key) for key in record.get("replaces", ())] or None
        checks = repeated("verify", record, verified[0], at=verified[1], by="import")
        if not self.add("memories", where, record, *checks):
            return None
        text = str(record["text"])
        at = record.get("at") or times.to_iso(times.now())
        return {
            "ref": f"{self.me.agent}#{record['id']}",
            "at": at,
            "why": one_line(redact(text), 200),
            "print": likeness.print_of(text),
        }

    def entry(
        self, what: str, where: str, kind: str, key: str, at: object, seen_by: str = "team", /, **fields: Any
    ) -> None:
        """A changed one is a new step of its lesson or loop.

        A link's gains would add up, so it comes once.
        """
        me = self.me
        row = NewEntry(
            type=kind, key=key, agent=me.agent, user=me.user, app=me.app, visibility=seen_by, fields=fields
        )
        # What has no time in its source is cited with the time of the import, which is no change.
        timeless = fields | {"evidence": [citation["ref"] for citation in fields.get("evidence", ())]}
        version = key if kind == "link" else {**row, "fields": timeless}
        self.add(
            what,
            where,
            {
                "op": "enter",
                "agent": MAIN,
                "id": name_of("import", version),
                "at": at,
                "entries": [row],
            },
        )

    def flush(self) -> None:
        ids: dict[str, list[str]] = {}
        for _, (first, *_) in self._waiting:
            ids.setdefault(first.agent, []).append(first.id)
        seen = {(agent, known) for agent in ids for known in self._receipts(agent, ids[agent])}
        sending = []
        for what, envelopes in self._waiting:
            is_known = (envelopes[0].agent, envelopes[0].id) in seen
            seen.add((envelopes[0].agent, envelopes[0].id))
            self.known += is_known
            self.taken.update([what] if what and not is_known else [])
            # A known id is sent again, so that other text under it is kept as a dead letter.
            sending += envelopes[:1] if is_known else envelopes
        if sending:
            self.session.send(*sending)
            self._progress(self.taken.total() + self.known)
        self._waiting, self._bytes = [], 0

    def _receipts(self, agent: str, ids: list[str]) -> list[str]:
        return list(self.session.reader.ask(Request("receipts", {"ids": ids}), Identity(agent)).value)


def repeated(op: str, memory: Record, count: object, **fields: object) -> list[Record]:
    """So many verifications or uses of a memory."""
    about = {"op": op, "agent": memory.get("agent"), "target": memory.get("id"), **fields}
    times_over = min(count, _MOST_REPEATS) if isinstance(count, int) else 0
    return [about | {"id": name_of(op, memory.get("id"), number)} for number in range(times_over)]
