"""Sending what an importer has read, in batches, and keeping count.

Every id comes from the content, so that a second import adds nothing. An entry's id covers its fields in
their order: an importer that changes that order makes all earlier imports new again.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.data.importers.sources import Row
from lanemem.data.reports import ImportTally
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.memory.hits import HitFields
from lanemem.memory.index.entries import CitationFields, NewEntry
from lanemem.memory.language import likeness
from lanemem.queue.envelope import Envelope
from lanemem.redaction import redact
from lanemem.text import one_line

_ITEMS_AT_ONCE = 1000
_BYTES_AT_ONCE = 4 * limits.MIB
_MOST_REPEATS = 1000
_NO_LIMIT = 2**31


def name_of(prefix: str, *parts: object) -> str:
    """An id that comes out the same whenever the same thing is imported."""
    digest = hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()
    return f"{prefix}-{digest[:16]}"


class _Item(NamedTuple):
    # What the report counts it among, such as "memories". Empty if it is not counted.
    what: str
    envelope: Envelope
    # Such as a memory's verifications. They are sent only if it is new.
    followers: list[Envelope]


class Loader:
    """In its methods, `where` is the place in the source that the report names if something is skipped."""

    def __init__(self, session: Session, tally: ImportTally, progress: Callable[[int], None]) -> None:
        self.session = session
        self.progress = progress
        self.me = session.settings.identity
        self.tally = tally
        # Of a dry run, whose earlier batches no store has seen.
        self._unsent: dict[str, set[str]] = defaultdict(set)
        self._waiting: list[_Item] = []
        self._bytes = 0

    def skip(self, where: str, reason: str) -> None:
        self.tally.skip(where, reason)

    def add(self, what: str, where: str, line: Row, *followers: Row) -> bool:
        """One thing, as lines of the queue. Return whether it can be sent."""
        try:
            item = _Item(what, _envelope(line), list(map(_envelope, followers)))
            size = len(item.envelope.encode())
            if size > limits.LINE:
                raise limits.too_long("it", limits.LINE)
        except LanememError as error:
            self.skip(where, str(error))
            return False
        self._waiting.append(item)
        self._bytes += size
        if len(self._waiting) >= _ITEMS_AT_ONCE or self._bytes >= _BYTES_AT_ONCE:
            self.flush()
        return True

    def tagged(self, tag: str) -> list[HitFields]:
        """Every stored memory that has the tag."""
        return self.session.timeline(_NO_LIMIT, tag=tag).value

    def own_id(self, key: object) -> object:
        """Each user and app may import the same source."""
        if self.me.user or self.me.app:
            return name_of("own", key, self.me.user, self.me.app)
        return key

    def memory(
        self, where: str, fields: Row, verified_count: object = 0, verified_at: object = None
    ) -> CitationFields | None:
        """Another tool's memory. Return what a lesson cites it by, unless it was skipped."""
        line: Row = dict(self.me.tags())
        for name, value in fields.items():
            if value not in (None, ""):
                line[name] = value
        line["id"] = self.own_id(line.get("id"))
        line["replaces"] = [self.own_id(key) for key in line.get("replaces", ())] or None
        verifications = repeated("verify", line, verified_count, at=verified_at, by="import")
        if not self.add("memories", where, line, *verifications):
            return None
        text = str(line["text"])
        return CitationFields(
            ref=f"{self.me.agent}#{line['id']}",
            at=line.get("at") or times.to_iso(times.now()),
            why=one_line(redact(text), 200),
            print=likeness.fingerprint_of(text),
        )

    def entry(
        self, what: str, where: str, fields: Row, *, kind: str, key: str, at: object, seen_by: str = "team"
    ) -> None:
        """A changed one is a new step of its lesson or loop. Its envelope checks the fields."""
        entry = NewEntry(
            type=kind,
            key=key,
            agent=self.me.agent,
            user=self.me.user,
            app=self.me.app,
            visibility=seen_by,
            fields=fields,
        )
        if kind == "link":  # Its gains would add up, so it comes once.
            event_id = name_of("import", key)
        else:
            # What has no time in its source is cited with the time of the import, which is no change.
            cited = [citation["ref"] for citation in fields.get("evidence", ())]
            event_id = name_of("import", {**entry, "fields": fields | {"evidence": cited}})
        self.add(what, where, {"op": "enter", "agent": MAIN, "id": event_id, "at": at, "entries": [entry]})

    def flush(self) -> None:
        seen = self._ids_in_stores()
        sending = []
        for what, envelope, followers in self._waiting:
            # A known id is sent again, so that other text under it is kept as a dead letter.
            sending.append(envelope)
            if envelope.id in seen[envelope.agent] or envelope.id in self._unsent[envelope.agent]:
                self.tally.known += 1
                continue
            seen[envelope.agent].add(envelope.id)
            sending += followers
            if what:
                self.tally.take(what, envelope)
        if self.tally.is_dry_run:
            for envelope in sending:
                self._unsent[envelope.agent].add(envelope.id)
        elif sending:
            self.session.send(*sending)
        if sending:
            self.progress(self.tally.taken.total() + self.tally.known)
        self._waiting = []
        self._bytes = 0

    def _ids_in_stores(self) -> dict[str, set[str]]:
        """Those of the waiting ids that each agent's store has seen."""
        waiting = defaultdict(list)
        for item in self._waiting:
            waiting[item.envelope.agent].append(item.envelope.id)
        return {agent: set(self.session.receipts(agent, ids).value) for agent, ids in waiting.items()}


def _envelope(line: Row) -> Envelope:
    given = {name: value for name, value in line.items() if value is not None}
    return Envelope(given, "", times.now())


def repeated(op: str, memory: Row, count: object, **fields: object) -> list[Row]:
    """So many verifications or uses of a memory."""
    if not isinstance(count, int):
        return []
    lines = []
    for number in range(min(count, _MOST_REPEATS)):
        line = {"op": op, "agent": memory.get("agent"), "target": memory.get("id"), **fields}
        line["id"] = name_of(op, memory.get("id"), number)
        lines.append(line)
    return lines
