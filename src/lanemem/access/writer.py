"""Writing as one identity. `lanemem add` needs nothing more than this, so it imports little."""

from __future__ import annotations

from lanemem import authority, code_marks, file_paths, times
from lanemem.access.recent_edits import RecentEdits
from lanemem.config import Settings
from lanemem.memory.kinds import check_kind
from lanemem.queue.append import Appender, append_lazily, not_saved
from lanemem.queue.envelope import Envelope, not_a_person

# The states of a write: on disk and waiting to be forwarded to Redis, or in the queue that is drained.
SPOOLED = "spooled"
QUEUED = "queued"


class Writer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._uses_redis = settings.uses_redis
        self._tags = settings.identity.tags()
        self._appender = Appender(settings.home)
        self._edits = RecentEdits(settings)
        self._reserved: set[str] = set()

    def envelope(self, op: str, **fields: object) -> Envelope:
        """Make an envelope tagged with our identity, except where `fields` say otherwise."""
        return self._envelope(op, fields)

    def memory(self, text: str, kind: str, **fields: object) -> Envelope:
        return self.memory_of({"text": text, "kind": kind, **fields})

    def memory_of(self, fields: dict[str, object]) -> Envelope:
        """The same for a caller who has the fields together, and gives them up."""
        text = fields["text"]
        title = fields.get("title")
        check_kind(str(fields["kind"]), self._settings["memory.kinds"])
        if fields["kind"] == "diary" and fields.get("visibility") is None:
            fields["visibility"] = "private"
        if isinstance(text, str):  # Anything else is refused as the envelope is made.
            if title:
                text = f"{title}\n{text}"
            self._tie_to_code(fields, text)
        if fields.get("origin") == authority.PERSON:
            if authority.acting_agent(self._settings.identity):
                raise not_a_person()
            fields["code_marks"] = {}  # What a person says does not go stale as the code changes.
        return self._envelope("add", fields)

    def _tie_to_code(self, fields: dict[str, object], text: str) -> None:
        given = fields.get("paths")
        paths = []
        if given is not None:
            paths = file_paths.checked(given, self._settings.home)
        marks = self.code_marks(text, paths)
        # The files that a text names need no field, since the index finds them again.
        names_files = marks is not None and (marks or file_paths.named_in(text))
        if given is None and not names_files:
            paths = self._edits.latest()  # These get no marks, as their author is likely to go on editing.
        fields["code_marks"] = marks
        fields["paths"] = paths or None

    def code_marks(self, text: str, paths: list[str]) -> dict[str, str] | None:
        if self._settings.is_global:
            return {}
        return code_marks.take(text, self._settings.home, paths)

    def append(self, *envelopes: Envelope) -> None:
        """Put envelopes on disk."""
        lines = []
        for envelope in envelopes:
            if envelope.agent not in self._reserved:
                self._reserve(envelope.agent)
            lines.append(envelope.encode())
        self._appender.append(lines)

    def append_lazily(self, envelope: Envelope) -> None:
        """For what is too slight to cost the next reader a drain. It is not synced."""
        self._reserve(envelope.agent)
        try:
            # Only the queue file is forwarded to Redis.
            if not self._uses_redis and append_lazily(self._settings.home, envelope.encode()):
                return
        except OSError as error:
            raise not_saved(error) from None
        self.append(envelope)
        self.leave_to_forwarder()

    def leave_to_forwarder(self) -> str:
        """Have what is appended forwarded in the background, if Redis is set. Return its state."""
        if not self._uses_redis:
            return QUEUED
        from lanemem.access.detaching import ensure_forwarder

        ensure_forwarder(self._settings)
        return SPOOLED

    def _envelope(self, op: str, fields: dict[str, object]) -> Envelope:
        record: dict[str, object] = {"op": op, **self._tags}
        for key, value in fields.items():
            if value is not None:
                record[key] = value
        return Envelope(record, times.new_id(), times.now())

    def _reserve(self, agent: str) -> None:
        self._settings.home.make()
        try:
            self._settings.home.reserve_name(agent)
        except OSError as error:
            raise not_saved(error) from None
        self._reserved.add(agent)


def ref_of(envelope: Envelope) -> str:
    return f"{envelope.agent}#{envelope.id}"
