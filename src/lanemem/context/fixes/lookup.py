"""Looking up the fixes for an error, as entries of a block."""

from __future__ import annotations

from lanemem.access.reads import Reads
from lanemem.access.staleness import is_dropped
from lanemem.context.related import FIXES, memory_entry
from lanemem.memory.format import fixes
from lanemem.memory.format.block import Block, Entry
from lanemem.memory.hits import HitFields
from lanemem.memory.kinds import ERROR_SOLUTION
from lanemem.memory.language import signatures

_MOST_FIXES = 3


class Fixes:
    """What one block is to say of a command's output."""

    def __init__(self, lines: list[str], has_failed: bool = True, own_note: str | None = None) -> None:
        self._lines = lines
        self._has_failed = has_failed
        self._own_note = own_note

    def entries(self, reads: Reads) -> list[Entry]:
        """Each with what was done. Only the best has its diff."""
        if not self._lines:
            return []
        entries: list[Entry] = []
        for hit in reads.fixes(self._lines, _MOST_FIXES).value:
            if hit["ref"] == self._own_note or is_dropped(hit) or not self._is_sure(hit):
                continue
            entry = memory_entry(FIXES, hit)
            body = "\n".join([entry.body, *fixes.seen(hit, with_diff=not entries)])
            entries.append(entry._replace(body=body))
        return entries

    def without_others(self, news: list[HitFields]) -> list[HitFields]:
        """At an error, the fix for a look-alike, or one that is retired, would be taken for the answer."""
        if not (self._lines and self._has_failed):
            return news
        return [hit for hit in news if hit["kind"] != ERROR_SOLUTION]

    def _is_sure(self, hit: HitFields) -> bool:
        """Where nothing says that the command failed, only the very line of an error will do."""
        if self._has_failed:
            return True
        known = [hit["signature"] or ""]
        if "solved_error" in hit:
            known += hit["solved_error"]["key_lines"]
        return any(signatures.is_whole_line(one, line) for one in known for line in self._lines)


def fixes_in(block: Block) -> list[HitFields]:
    return [entry.hit for entry in block.shown if entry.section == FIXES and entry.hit]
