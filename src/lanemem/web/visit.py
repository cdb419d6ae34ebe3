"""One request for a page: what it asks for, and what could not be read for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from lanemem.api.project import Project
from lanemem.errors import Damaged, NewerVersion, TryLater, UsageError

T = TypeVar("T")

# These are about the one request, and belong in no link.
_NOT_FOR_LINKS = ("token", "done")


@dataclass
class Rows(Generic[T]):
    """One screen of a longer list."""

    shown: Sequence[T]
    total: int
    # The places in the whole list, from 1.
    first: int
    last: int
    # Links, where there are such rows.
    earlier: str | None
    later: str | None


class Visit:
    def __init__(self, project: Project, path: str, query: dict[str, str], names: dict[str, str]) -> None:
        """`names` are the parts of the path that its route names."""
        self.problems: list[str] = []
        self.project = project.tolerant(self.note)
        self.names = names
        self.query = {key: value for key, value in query.items() if key not in _NOT_FOR_LINKS}
        self._path = path

    def note(self, problem: str | None) -> None:
        if problem and problem not in self.problems:
            self.problems.append(problem)

    def part(self, read: Callable[[], T], instead: T) -> T:
        """One part of a page. If it cannot be read, the page says so and shows the rest."""
        try:
            return read()
        except (Damaged, NewerVersion, TryLater) as error:
            self.note(str(error))
            return instead

    def listed(self, read: Callable[[], Sequence[T]]) -> Sequence[T]:
        return self.part(read, ())

    def link(self, **changes: object) -> str:
        """To this page."""
        query = urlencode(self.query | changes)
        return f"{self._path}?{query}" if query else self._path

    def screen(self, name: str) -> int:
        """Which screen of a list is asked for. Each list of a page has a name of its own."""
        typed = self.query.get(name, "1")
        if not (typed.isascii() and typed.isdigit() and len(typed) < 8 and int(typed)):
            raise UsageError(f"{name} must be a whole number, 1 or more.")
        return int(typed)

    def rows(self, rows: Sequence[T], size: int, name: str = "page", total: int | None = None) -> Rows[T]:
        """With `total`, the rows need only reach to the end of the screen."""
        if total is None:
            total = len(rows)
        screens = max(math.ceil(total / size), 1)
        screen = min(self.screen(name), screens)
        start = (screen - 1) * size
        shown = rows[start : start + size]
        earlier = later = None
        if screen > 1:
            earlier = self.link(**{name: screen - 1})
        if screen < screens:
            later = self.link(**{name: screen + 1})
        return Rows(shown, total, start + 1, start + len(shown), earlier, later)
