"""The fixes for an error, as entries of a block."""

from __future__ import annotations

from lanemem.access.reads import Reads
from lanemem.memory.format import fixes
from lanemem.memory.format.block import Entry
from lanemem.memory.hits import HitFields
from lanemem.memory.kinds import ERROR_SOLUTION
from lanemem.memory.language import signatures

_MOST_FIXES = 3


class Fixes:
    """The fixes that are asked for with one block, and those of them that it shows."""

    def __init__(self, lines: list[str], has_failed: bool = True, own_note: str | None = None) -> None:
        self._lines = lines
        self._has_failed = has_failed
        self._own_note = own_note
        self._hits: list[HitFields] = []

    def find(self, reads: Reads) -> list[HitFields]:
        if self._lines:
            found = reads.fixes(self._lines, _MOST_FIXES).value
            self._hits = [hit for hit in found if hit["ref"] != self._own_note and self._is_sure(hit)]
        return self._hits

    def told(self, entries: list[Entry]) -> list[Entry]:
        """The entries of what was found, with what was done. Only the best has its diff."""
        told: list[Entry] = []
        for hit, entry in zip(self._hits, entries, strict=True):
            body = "\n".join([entry.body, *fixes.seen(hit, with_diff=not told)])
            told.append(entry._replace(body=body))
        return told

    def without_others(self, news: list[HitFields]) -> list[HitFields]:
        """At an error, the fix for a look-alike, or one that is retired, would be taken for the answer."""
        if not (self._lines and self._has_failed):
            return news
        return [hit for hit in news if hit["kind"] != ERROR_SOLUTION]

    def among(self, shown: list[Entry]) -> list[HitFields]:
        return [hit for hit in self._hits if any(hit["ref"] == entry.ref for entry in shown)]

    def _is_sure(self, hit: HitFields) -> bool:
        """Where nothing says that the command failed, only the very line of an error will do."""
        if self._has_failed:
            return True
        known = [hit["signature"] or ""]
        if "solved_error" in hit:
            known += hit["solved_error"]["key_lines"]
        return any(signatures.is_whole_line(one, line) for one in known for line in self._lines)
