"""`project.workspace`: the files that agents read and write, and the heartbeat that keeps them current."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict

from lanemem.api.part import Part
from lanemem.background import heartbeat
from lanemem.background.heartbeat import Tick
from lanemem.workspace import checks, layout, rendering
from lanemem.workspace.rendering import Rendered

__all__ = ["Initialised", "NotedChecks", "Rendered", "Tick", "Workspace"]


class Initialised(TypedDict):
    home: str
    workspace: str | None
    written: list[str]


class NotedChecks(TypedDict):
    # Unix seconds, by the check's name.
    checks: dict[str, int]


class Workspace(Part):
    def init(self, *, files: bool = True) -> Initialised:
        """Make the home and, with `files`, whatever is missing of MEMORY.md, memory/ and the instructions."""
        home = self._settings.home
        home.make()
        if not files:
            return {"home": home.path, "workspace": None, "written": []}
        return {"home": home.path, "workspace": home.workspace(), "written": layout.create(home)}

    def render(
        self, folder: str | os.PathLike[str] | None = None, *, allow_tracked: bool = False
    ) -> Rendered:
        """Write the daily logs, MEMORY.md and the other files, around what people wrote there.

        `folder` is another than the workspace. `allow_tracked` writes personal and private text even where
        git would commit it. Files that could not be written are named in `problems`.
        """
        if folder is None:
            folder = self._settings.home.workspace()
        rendered = rendering.render(self._session, Path(folder).resolve(), allow_tracked=allow_tracked)
        for omission in rendering.omissions(rendered):
            self._notice(omission)
        return rendered

    def heartbeat(self) -> Tick:
        """Drain, run the jobs that are due, take in files, process the inbox, and say which checks are due.

        A step that fails stops no other, and is named in `problems`.
        """
        return heartbeat.tick(self._session, self._notice)

    def note_check(self, name: str) -> NotedChecks:
        """Note that a check has just been done."""
        return {"checks": {name: checks.note_done(self._settings, name)}}

    def due_checks(self) -> list[str]:
        """The names of the checks whose interval has passed."""
        return checks.due(self._settings, checks.last_done(self._settings))
