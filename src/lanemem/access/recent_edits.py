"""The files that an agent has just edited, which are what its next memory is likely to be about."""

from __future__ import annotations

import os
import time
from functools import cached_property

from lanemem import code_marks, files
from lanemem.config import Settings
from lanemem.text import fingerprint

_SECONDS_RECENT = 600
_MOST_FILES = 5
# Past this many changes, a tool made them, such as a formatter.
_MOST_CHANGED = 200
_SECONDS_FOR_GIT = 0.1


class RecentEdits:
    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self._identity = settings.identity
        self._folder = self._home.recent_edits

    @cached_property
    def _path(self) -> str:
        return f"{self._folder}/{fingerprint(repr(self._identity.tags()))}.json"

    def note(self, paths: list[str]) -> None:
        """Hooks call this with the paths of each edit."""
        edited = self._noted() | dict.fromkeys(paths, time.time())
        files.make_folder(self._folder)
        files.write_state(self._path, {path: edited[path] for path in _latest(edited)})

    def latest(self) -> list[str]:
        """The newest first."""
        edited = self._noted()
        if not edited and self._identity.lane:
            edited = self._changed_in_worktree()
        return _latest(edited) if edited else []

    def _noted(self) -> dict[str, float]:
        if not (os.access(self._folder, os.R_OK) and os.access(self._path, os.R_OK)):
            return {}
        return files.read_state(self._path)

    def _changed_in_worktree(self) -> dict[str, float]:
        """A lane's agent may have no hooks. All that is uncommitted in its worktree is its own work."""
        root = self._home.checkout()
        if root is None or not code_marks.is_linked_worktree(root):
            return {}
        listing = ("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        changed = code_marks.ask_git(root, *listing, seconds=_SECONDS_FOR_GIT).split("\0")[:-1]
        if len(changed) > _MOST_CHANGED:
            return {}
        edited = {}
        for path in changed:
            if os.path.isfile(f"{root}/{path}"):
                edited[path] = os.path.getmtime(f"{root}/{path}")
        return edited


def _latest(edited: dict[str, float]) -> list[str]:
    since = time.time() - _SECONDS_RECENT
    recent = [path for path in edited if edited[path] > since]
    return sorted(recent, key=edited.__getitem__, reverse=True)[:_MOST_FILES]
