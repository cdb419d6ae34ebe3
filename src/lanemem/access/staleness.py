"""Whether what a memory speaks of has changed since, as the reader's own checkout shows it."""

from __future__ import annotations

import os
from functools import cached_property

from lanemem import code_marks, file_paths, files, text, times
from lanemem.config import Settings
from lanemem.home import Home
from lanemem.memory.hits import HitFields

# The state of a file from which a person has removed the memory's text.
DROPPED = "no longer says this"
_MOST_OWN_MARKS = 5000


class Checkout:
    """For the hits of one read."""

    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self._reader = settings.identity
        self._contents: dict[str, str | None] = {}

    @cached_property
    def _root(self) -> str | None:
        return self._home.checkout()

    def flag(self, hits: list[HitFields]) -> None:
        """Turn each hit's marks into its changes."""
        for hit in hits:
            marks = hit.pop("code_marks")
            changes = []
            speaks_of_code = file_paths.possible_in(hit["text"]) if marks is None else marks
            if speaks_of_code and self._root and not self._is_still_being_edited(hit):
                changes = self._changes(hit, marks, self._root)
            if hit["made_of"] and (name := self._dropped_from(hit)):
                changes.append({"name": name, "state": DROPPED})
            hit["code_changes"] = changes
            if changes:
                hit["stale"] = True

    def _is_still_being_edited(self, hit: HitFields) -> bool:
        """Within a run, a lane's files differ from its notes by its own edits, or until it is merged."""
        if not hit["lane"] or not hit["run"] or hit["run"] != self._reader.run:
            return False
        return hit["lane"] == self._reader.lane or hit.get("lane_state") == "working"

    def _changes(self, hit: HitFields, marks: dict[str, str] | None, root: str) -> list[dict[str, str]]:
        written = hit["verified_at"] or hit["at"]
        if marks is None:
            return code_marks.changes_by_time(hit["text"], written, root)
        changes = code_marks.changes(marks, root)
        if not changes or not hit["lane"] or not hit["run"]:
            return changes
        own = _own_marks(self._home, hit["run"], hit["lane"])
        by_others = []
        for change in changes:
            name = change["name"]
            if _fingerprint(name, root) not in own and not _is_older(name, written, root):
                by_others.append(change)
        return by_others

    def _dropped_from(self, hit: HitFields) -> str | None:
        """The name of the file, such as MEMORY.md, that the memory was read from and is no longer in."""
        source, _, name = (hit["made_of"] or "").partition(":")
        if source != "file" or "/" in name:
            return None
        if name not in self._contents:
            self._contents[name] = self._content_of(name)
        content = self._contents[name]
        if content is None:
            return None
        for line in hit["text"].splitlines():
            words = text.squeezed(line).strip(".")  # A search gives an excerpt, with dots where it is cut.
            if "[REDACTED]" not in line and words not in content:
                return name
        return None

    def _content_of(self, name: str) -> str | None:
        root = self._home.workspace()
        imported = files.read_state(self._home.workspace_state).get(root, {}).get("files", {})
        path = f"{root}/{name}"
        if name not in imported or not os.path.isfile(path):
            return None
        lines = [text.mended(line) for line in files.read_workspace_file(path).split("\n")]
        return text.squeezed(" ".join(lines))


def is_dropped(hit: HitFields) -> bool:
    return any(change["state"] == DROPPED for change in hit.get("code_changes", []))


def note_own_edits(settings: Settings, notes: list[HitFields]) -> None:
    """Record how a lane has left the code that its notes speak of, so that this never counts against them.

    The settings are the lane's, in its worktree, and the notes still have their marks.
    """
    run, lane = settings.identity.run, settings.identity.lane
    root = settings.home.checkout()
    if not run or not lane or not root:
        return
    known = _own_marks(settings.home, run, lane)
    names: set[str] = set()
    for note in notes:
        names.update(note.get("code_marks") or ())
    new = {_fingerprint(name, root) for name in names}.difference(known)
    if new:
        files.make_folder(settings.home.lane_marks)
        marks = [*known, *sorted(new)][-_MOST_OWN_MARKS:]
        files.write_state(_path(settings.home, run, lane), {"marks": marks})


def _own_marks(home: Home, run: str, lane: str) -> list[str]:
    return list(files.read_state(_path(home, run, lane)).get("marks", []))


def _path(home: Home, run: str, lane: str) -> str:
    return f"{home.lane_marks}/{text.fingerprint(repr((run, lane)))}.json"


def _fingerprint(name: str, root: str) -> str:
    return text.fingerprint(f"{name} {code_marks.current(name, root)}")


def _is_older(name: str, written: str, root: str) -> bool:
    """A file that is older than a lane's note has not changed since. It has yet to get the lane's work."""
    path = os.path.join(root, name.partition("::")[0])
    return os.path.isfile(path) and os.path.getmtime(path) < times.parse(written) / times.SECOND - 0.01
