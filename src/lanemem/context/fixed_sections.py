"""What belongs in every context: lessons, loops, the last wrap's state and the workspace."""

from __future__ import annotations

import os
from functools import cached_property

from lanemem import files, text, times
from lanemem.access.session import Reads
from lanemem.home import Home
from lanemem.identity import MAIN
from lanemem.memory.entries import lessons, loops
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

    def lessons(
        self, query: str | None, traits: dict[str, str | None] | None = None
    ) -> tuple[list[Entry], list[Entry]]:
        """The constitution; then those that fit the query or the task, and all that are working."""
        known = lessons.best_first(lessons.fold(self._reads.entries(lessons.KIND)))
        if not known:
            return [], []
        fitting = self._cued(query)
        if traits:
            fitting += lessons.suggested(known, traits, _MOST_SUGGESTED, _LEAST_CONFIDENCE)
        constitution = []
        for lesson in known:
            if lesson["placement"] == lessons.CONSTITUTION:
                constitution.append(block.lesson_entry(CONSTITUTION, lesson))
            elif lesson["placement"] == lessons.WORKING:
                fitting.append(lesson)
        by_name = {}
        for lesson in fitting:
            if lesson["placement"] != lessons.CONSTITUTION:
                by_name[lesson["name"]] = block.lesson_entry(LESSONS, lesson)
        return constitution, list(by_name.values())

    def cued(self, query: str) -> list[Entry]:
        return [block.lesson_entry(LESSONS, lesson) for lesson in self._cued(query)]

    def _cued(self, query: str | None) -> list[Lesson]:
        if not query:
            return []
        return self._reads.cued(query).value[:_MOST_SUGGESTED]

    def due_loops(self) -> list[Entry]:
        """Main sees everyone's, since a lane that opened one may be gone."""
        entries = []
        for loop in loops.fold(self._reads.entries("loop")):
            if loop["is_due"] and self._me.agent in (MAIN, loop["agent"]):
                entries.append(block.loop_entry(LOOPS, loop))
        return entries

    def state(self) -> list[Entry]:
        for row in reversed(self._reads.entries("continuity", [self._me.agent])):
            is_own = row["user"] == self._me.user and row["app"] == self._me.app
            if not is_own or "state" not in row["fields"]:
                continue
            if not row["fields"]["state"]:  # The last wrap emptied it.
                return []
            heading = f"{times.age(times.parse(row['at']))} | more: lanemem continuity"
            return [Entry(STATE, f"state {row['id']}", heading, "", row["fields"]["state"])]
        return []

    def long_term(self) -> list[HitFields]:
        """What a person has since deleted from MEMORY.md is long-term no more."""
        hits = self._reads.kept(_MOST_LISTED, with_personal=self._has_workspace).value
        if not hits:
            return []
        contents = _contents_of_curated_files(self._settings.home)
        kept = []
        for hit in hits:
            content = contents.get(hit["made_of"] or "")
            if content is None or _is_still_in(content, hit):
                kept.append(hit)
        return kept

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


def _contents_of_curated_files(home: Home) -> dict[str, str]:
    """What the imported files at the workspace's root hold now, by the `made_of` of their memories."""
    root = home.workspace()
    workspace = files.read_state(home.workspace_state).get(root, {})
    contents = {}
    for name in workspace.get("files", {}):
        path = f"{root}/{name}"
        if "/" not in name and os.path.isfile(path):
            lines = [text.mended(line) for line in files.read_workspace_file(path).split("\n")]
            contents[f"file:{name}"] = text.squeezed(" ".join(lines))
    return contents


def _is_still_in(content: str, hit: HitFields) -> bool:
    for line in hit["text"].splitlines():
        if "[REDACTED]" not in line and text.squeezed(line) not in content:
            return False
    return True
