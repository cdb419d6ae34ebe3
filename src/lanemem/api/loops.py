"""`project.loops`: tasks, questions and thoughts that must be closed."""

from __future__ import annotations

from lanemem.api.part import Part
from lanemem.errors import UsageError
from lanemem.inbox import loops
from lanemem.memory.entries.loops import Loop

__all__ = ["Loop", "Loops"]


class Loops(Part):
    """A priority is high, normal, low or parked. `due` is a day, a local time, tomorrow or a wait (3d)."""

    def open(
        self,
        text: str,
        kind: str = "task",
        *,
        priority: str = "normal",
        due: str | None = None,
        visibility: str = "team",
    ) -> Loop:
        """Open a task, a question or a thought."""
        return loops.open_loop(self._session, text, kind, priority, due, visibility)

    def touch(
        self, id: str, *, priority: str | None = None, due: str | None = None, note: str | None = None
    ) -> Loop:
        """Keep a loop warm, or change it. `due="none"` takes its date away."""
        return loops.touch(self._session, id, priority, due, note)

    def close(self, id: str, *, dropped: bool = False, note: str | None = None) -> Loop:
        """Close a loop as done, or as dropped."""
        return loops.close(self._session, id, dropped, note)

    def promote(
        self,
        id: str,
        *,
        kind: str = "episode",
        text: str | None = None,
        feature_of: str | None = None,
        check: str | None = None,
    ) -> Loop:
        """Close a loop by making a memory of it, whose `text` may say what came of it.

        With `feature_of`, which is a lane or a checklist file, it becomes a feature with this `check`.
        """
        if (check and not feature_of) or (text and feature_of):
            raise UsageError("--check goes with --feature-of, and --text with a memory.")
        if feature_of:
            return loops.to_feature(self._session, id, feature_of, check)
        return loops.to_memory(self._session, id, kind, text)

    def surface(self) -> list[Loop]:
        """The loops that are due, or that have no date and were not touched for a week."""
        return loops.surface(self._session)

    def list(self, *, include_closed: bool = False) -> list[Loop]:
        """The open loops: the due ones first, then by priority."""
        return loops.listed(self._session, include_closed)
