"""What belongs in every context: lessons, loops, the last wrap's state and the workspace."""

from __future__ import annotations

from functools import cached_property

from lanemem import files, times
from lanemem.access.reads import Reads
from lanemem.home import Home
from lanemem.identity import MAIN
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.memory.hits import HitFields

CONSTITUTION = "Constitution"
LESSONS = "Lessons"
LOOPS = "Due loops"
STATE = "State at the last wrap"
LONG_TERM = "Long-term memory"
DAYS = "Recent days"

_MOST_LISTED = 100
_MOST_SUGGESTED = 5
_LEAST_CONFIDENCE = 0.3


class FixedSections:
    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._settings = reads.settings
        self._me = reads.settings.identity

    @cached_property
    def _has_workspace(self) -> bool:
        return has_workspace(self._settings.home)

    def constitution(self) -> list[Entry]:
        return [block.lesson_entry(CONSTITUTION, lesson) for lesson in self._reads.constitution().value]

    def all_lessons(self, query: str | None) -> list[Entry]:
        """For whoever asks: those that a query calls to mind, and then all that are working."""
        fitting = []
        if query:
            fitting = self._reads.cued(query).value[:_MOST_SUGGESTED]
        for lesson in lessons.best_first(lessons.fold(self._reads.entries(lessons.KIND))):
            if lesson["placement"] == lessons.WORKING:
                fitting.append(lesson)
        return lesson_entries(fitting)

    def lessons_for(self, traits: dict[str, str | None]) -> list[Lesson]:
        """Those that say that they are for this kind of task."""
        known = lessons.best_first(lessons.fold(self._reads.entries(lessons.KIND)))
        meant = [lesson for lesson in known if lessons.is_meant_for(lesson, traits)]
        return lessons.suggested(meant, traits, _MOST_SUGGESTED, _LEAST_CONFIDENCE)

    def due_loops(self) -> list[Entry]:
        """Main sees everyone's, since a lane that opened one may be gone."""
        entries = []
        for loop in self._reads.due_loops().value:
            if self._me.agent in (MAIN, loop["agent"]):
                entries.append(block.loop_entry(LOOPS, loop))
        return entries

    def state(self) -> list[Entry]:
        entries = []
        for row in self._reads.last_state().value:
            if row["fields"]["state"]:  # The last wrap may have emptied it.
                heading = f"{times.age(times.parse(row['at']))} | more: lanemem continuity"
                entries.append(Entry(STATE, f"state {row['id']}", heading, "", row["fields"]["state"]))
        return entries

    def long_term(self) -> list[HitFields]:
        return self._reads.kept(_MOST_LISTED, with_personal=self._has_workspace).value

    def recent_days(self, is_subagent: bool) -> list[HitFields]:
        """Today and yesterday, and for a sub-agent a day more."""
        days_back = 1
        if is_subagent or self._me.agent != MAIN:
            days_back = 2
        # Generous, since where the days begin is worked out only if there are hits.
        since = times.to_iso(times.now() - (days_back + 2) * times.DAY)
        hits = self._reads.days(_MOST_LISTED, since, everything=self._has_workspace).value
        if not hits:
            return []
        from lanemem import zones  # Too slow an import for the hooks that never get here.

        zone = zones.local_zone(self._settings)
        start = zones.start_of_day(times.now(), zone, days_back)
        end = zones.start_of_day(times.now(), zone, -1)
        return [hit for hit in hits if start <= times.parse(hit["at"]) < end]


def has_workspace(home: Home) -> bool:
    """Read here, since the package `workspace` is too slow an import for the homes that have none."""
    workspaces = files.read_state(home.workspace_state)
    return any(workspace.get("is_initialised") for workspace in workspaces.values())


def lesson_entries(fitting: list[Lesson]) -> list[Entry]:
    """Each once. Those of the constitution have a section of their own."""
    by_name = {}
    for lesson in fitting:
        if lesson["placement"] != lessons.CONSTITUTION:
            by_name[lesson["name"]] = block.lesson_entry(LESSONS, lesson)
    return list(by_name.values())
