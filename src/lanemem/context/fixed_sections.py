"""What belongs in every context: lessons, loops, the last wrap's state and the workspace."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any

from lanemem import files, text, times
from lanemem.access.session import Session
from lanemem.identity import MAIN
from lanemem.memory.entries import lessons, loops
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.memory.hits import Record
from lanemem.memory.reading.reads import Request

CONSTITUTION = "Constitution"
LESSONS = "Lessons"
LOOPS = "Due loops"
STATE = "State at the last wrap"
LONG_TERM = "Long-term memory"
DAYS = "Recent days"

_MOST_LISTED = 100
_MOST_SUGGESTED = 5


class FixedSections:
    def __init__(self, session: Session, ask: Callable[[Request], Any]) -> None:
        self._session, self._ask = session, ask
        self._me = session.settings.identity

    @cached_property
    def _workspaces(self) -> Record:
        return files.read_state(self._session.settings.home.join("workspace.json"))

    @property
    def has_workspace(self) -> bool:
        return any(workspace.get("is_initialised") for workspace in self._workspaces.values())

    def _entries(self, kind: str, keys: list[str] | None = None) -> list[Record]:
        return list(self._ask(Request("entries", {"kind": kind, "keys": keys})))

    def lessons(self, query: str | None, traits: dict[str, str | None] | None = None) -> list[list[Entry]]:
        """The constitution; then those that fit the query or the task, and all that are working."""
        known = lessons.by_standing(lessons.fold(self._entries(lessons.KIND)))
        fitting = self._cued(query) if known else []
        fitting += lessons.suggested(known, traits, _MOST_SUGGESTED, 0.3) if traits else []
        working = [one for one in known if one["placement"] == lessons.WORKING]
        rest = {one["name"]: one for one in (*fitting, *working) if one["placement"] != lessons.CONSTITUTION}
        always = [one for one in known if one["placement"] == lessons.CONSTITUTION]
        return [
            [block.lesson_entry(CONSTITUTION, one) for one in always],
            [block.lesson_entry(LESSONS, one) for one in rest.values()],
        ]

    def cued(self, query: str) -> list[Entry]:
        return [block.lesson_entry(LESSONS, lesson) for lesson in self._cued(query)]

    def _cued(self, query: str | None) -> list[Record]:
        return list(self._ask(Request("cued", {"query": query})))[:_MOST_SUGGESTED] if query else []

    def due_loops(self) -> list[Entry]:
        """Main sees everyone's, since a lane that opened one may be gone."""
        found = loops.fold(self._entries("loop"))
        return [
            block.loop_entry(LOOPS, one)
            for one in found
            if one["is_due"] and self._me.agent in (MAIN, one["agent"])
        ]

    def state(self) -> list[Entry]:
        rows = self._entries("continuity", [self._me.agent])
        own = [
            row
            for row in rows
            if (row["user"], row["app"]) == (self._me.user, self._me.app) and "state" in row["fields"]
        ]
        return [
            Entry(
                STATE,
                f"state {row['id']}",
                f"{times.age(times.parse(row['at']))} | more: lanemem continuity",
                "",
                row["fields"]["state"],
            )
            for row in own[-1:]
            if row["fields"]["state"]
        ]

    def long_term(self) -> list[Record]:
        """What a person has since deleted from MEMORY.md is long-term no more."""
        hits = self._ask(self._session.request("kept", _MOST_LISTED, {}, with_personal=self.has_workspace))
        root = self._session.settings.home.workspace() if hits else ""
        taken = self._workspaces.get(root, {}).get("files", {})
        contents = {f"file:{name}": _squeezed_file(f"{root}/{name}") for name in taken if "/" not in name}
        return [
            hit
            for hit in hits
            if not contents.get(hit["made_of"])
            or all(
                text.squeezed(line) in contents[hit["made_of"]]
                for line in hit["text"].splitlines()
                if "[REDACTED]" not in line
            )
        ]

    def recent_days(self, is_subagent: bool) -> list[Record]:
        """Today and yesterday, and for a sub-agent a day more."""
        settings, before = self._session.settings, 2 if is_subagent or self._me.agent != MAIN else 1
        since = times.to_iso(times.now() - (before + 2) * times.DAY)
        hits = self._ask(
            self._session.request("days", _MOST_LISTED, {"since": since}, everything=self.has_workspace)
        )
        if not hits:
            return []
        from lanemem import zones  # Too slow an import for the hooks that never get here.

        zone = zones.local_zone(settings)
        first, end = (zones.start_of_day(times.now(), zone, days) for days in (before, -1))
        return [hit for hit in hits if first <= times.parse(hit["at"]) < end]


def _squeezed_file(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    lines = files.read_workspace_file(path).split("\n")
    return text.squeezed(" ".join(map(text.mended, lines))) or " "
