"""Choosing the few memories, lessons and news that an agent is told without asking."""

from __future__ import annotations

from collections.abc import Sequence

from lanemem import file_paths
from lanemem.access import staleness
from lanemem.access.reads import ReadSeries
from lanemem.context.fixed_sections import LESSONS, lesson_entries
from lanemem.context.news import News
from lanemem.context.session_state import SessionState
from lanemem.memory.entries.lessons import KIND as LESSON
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.format import block, wording
from lanemem.memory.format.block import Entry
from lanemem.memory.hits import HitFields
from lanemem.text import fingerprint, one_line, printable

FIXES = "Recorded fixes for this error"
NEWS = "News from other lanes"
MATCHES = "Related memories"

# Unasked: lessons, memories and news together, and the bytes that their texts share.
_MOST_RELATED = 5
_RELATED_BYTES = 1800
_MOST_LESSONS_BESIDE_MEMORIES = 2
_MOST_OF_A_FILE = 3
_MOST_FILES = 10


class Related:
    def __init__(self, reads: ReadSeries, state: SessionState) -> None:
        self._reads = reads
        self._state = state
        # The refs of the memories that the prompt holds elsewhere.
        self.known: set[str] = set()

    def to_text(self, text: str, paths: list[str], latest: News, meant: Sequence[Lesson] = ()) -> list[Entry]:
        """What passes the test of relevance, and then the memories of the files that the text names."""
        if not text:
            return self.few([], latest)
        named = file_paths.named_in(text)[:_MOST_FILES]
        in_play = list(dict.fromkeys(named + paths))[:_MOST_FILES]
        found = self._reads.related(text, 2 * _MOST_RELATED, in_play).value
        memories = memory_entries(MATCHES, found["memories"])
        for path in named:
            memories += memory_entries(MATCHES, self._reads.of_file(path, _MOST_OF_A_FILE).value)
        lessons = lesson_entries([*found["lessons"], *meant])
        room = max(_MOST_LESSONS_BESIDE_MEMORIES, _MOST_RELATED - len(memories))
        return self.few(lessons[:room] + memories, latest)

    def to_files(self, paths: list[str]) -> list[Entry]:
        """Each file's memories are given once in a session."""
        entries: list[Entry] = []
        for path in self._state.new_files(paths):
            if len(entries) >= _MOST_RELATED:
                break
            hits = self._reads.of_file(path, _MOST_OF_A_FILE).value
            section = f"About {block.inert(one_line(printable(path), 200))}"
            for entry in memory_entries(section, hits):
                if entry.key not in self._state.seen:
                    entries.append(entry)
            if not self._reads.behind:
                self._state.note_files([path])
        return entries

    def few(self, best_first: list[Entry], latest: News) -> list[Entry]:
        """The first few, and news if they leave room, each cut to its share.

        One that was told before keeps its place, so that asking twice does not bring the next best.
        """
        seen = set(self._state.seen)
        chosen: list[Entry] = []
        withheld = []
        for entry in distinct(best_first):
            if not entry.is_trusted:
                withheld.append(entry)
            elif len(chosen) < _MOST_RELATED and entry.ref not in self.known:
                chosen.append(entry)
        chosen = [entry for entry in chosen if entry.key not in seen]
        seen.update(entry.key for entry in chosen)
        for entry in distinct(memory_entries(NEWS, latest.hits)):
            if not entry.is_trusted:
                withheld.append(entry)
            elif entry.key not in seen and len(chosen) < _MOST_RELATED:
                chosen.append(entry)
        return block.shortened(chosen, _RELATED_BYTES) + withheld


def memory_entry(section: str, hit: HitFields) -> Entry:
    """Keyed by content, so that a text is told once, whoever else records it."""
    entry = block.memory_entry(section, hit)
    if hit.get("is_shared") and hit["kind"] == LESSON:  # Its author has the lesson itself too.
        return entry._replace(key=block.lesson_key(hit["title"], hit["text"]))
    # A replacement is news even if it goes back to a text that was told before.
    content = entry.body + "".join(hit["replaces"])
    return entry._replace(key=f"memory {fingerprint(content)}")


def memory_entries(section: str, hits: list[HitFields]) -> list[Entry]:
    """What a person has since deleted from MEMORY.md is left out."""
    return [memory_entry(section, hit) for hit in hits if not staleness.is_dropped(hit)]


def distinct(entries: list[Entry]) -> list[Entry]:
    """The first of each key, unless a later one is trusted and it is not."""
    chosen: dict[str, Entry] = {}
    for entry in entries:
        if entry.key not in chosen or not chosen[entry.key].is_trusted:
            chosen.pop(entry.key, None)
            chosen[entry.key] = entry
    return list(chosen.values())


def repeats_among(entries: list[Entry]) -> dict[str, str]:
    """A dream words a lesson as one of its memories is worded, and a block needs only the first of the two.

    For the key of each entry that is such a repeat, the key of the entry that stands for it.
    """
    repeats: dict[str, str] = {}
    for place, lesson in enumerate(entries):
        if not (lesson.evidence and lesson.is_trusted):
            continue
        for earlier in entries[:place]:
            if lesson.section == LESSONS and _is_worded_from(lesson, earlier.hit) and earlier.is_trusted:
                repeats[lesson.key] = earlier.key
        if lesson.key in repeats:
            continue
        for later in entries[place:]:
            if _is_worded_from(lesson, later.hit) and not _says_more_than_a_lesson(later):
                repeats[later.key] = lesson.key
    return repeats


def _says_more_than_a_lesson(memory: Entry) -> bool:
    """That the owner said it, that its code has changed since, or that it is disputed."""
    hit = memory.hit
    return memory.is_owners or bool(hit and (hit.get("code_changes") or hit["conflicts"]))


def _is_worded_from(lesson: Entry, memory: HitFields | None) -> bool:
    if memory is None or memory["ref"] not in lesson.evidence:
        return False
    return (memory["fix"] or wording.content(memory)) in lesson.body
