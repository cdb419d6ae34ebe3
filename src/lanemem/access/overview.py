"""The whole contents of a home, counted for `stats` and listed for `export`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, TypedDict

from lanemem.access import account_totals
from lanemem.access.account_totals import Accounts
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.memory.entries import lessons, loops
from lanemem.memory.reading.statistics import MemoryGroup
from lanemem.memory.upkeep import contents
from lanemem.memory.upkeep.contents import ExportedRow


class Statistics(TypedDict):
    memories: int
    stale: int
    replaced: int
    oldest: str | None
    newest: str | None
    by_agent: dict[str, int]
    by_lane: dict[str, int]
    by_kind: dict[str, int]
    by_visibility: dict[str, int]
    lessons_by_level: dict[str, int]
    lessons_by_placement: dict[str, int]
    loops_by_status: dict[str, int]
    # Of the whole home.
    bytes: int
    # Of the last 30 days.
    accounts: Accounts


def statistics(session: Session) -> Statistics:
    """What the caller may see, counted."""
    groups = session.statistics().value
    levels: Counter[str] = Counter()
    placements: Counter[str] = Counter()
    for lesson in lessons.fold(session.entries("lesson")):
        levels[f"{lesson['level']}x"] += 1
        placements[lesson["placement"]] += 1
    statuses: Counter[str] = Counter()
    for loop in loops.fold(session.entries("loop")):
        statuses[loop["status"]] += 1
    return Statistics(
        memories=sum(group["count"] for group in groups),
        stale=sum(group["stale"] for group in groups),
        replaced=sum(group["replaced"] for group in groups),
        oldest=min((group["oldest"] for group in groups), default=None),
        newest=max((group["newest"] for group in groups), default=None),
        by_agent=_count_by("agent", groups),
        by_lane=_count_by("lane", groups),
        by_kind=_count_by("kind", groups),
        by_visibility=_count_by("visibility", groups),
        lessons_by_level=dict(sorted(levels.items())),
        lessons_by_placement=dict(placements),
        loops_by_status=dict(statuses),
        bytes=_size_of(session.settings.home.path),
        accounts=account_totals.of_last_days(session),
    )


def _count_by(
    field: Literal["agent", "lane", "kind", "visibility"], groups: list[MemoryGroup]
) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for group in groups:
        if value := group[field]:
            counts[value] += group["count"]
    return dict(counts.most_common())


def _size_of(root: str) -> int:
    size = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):  # A drain may remove it meanwhile.
                size += os.stat(os.path.join(folder, name)).st_size
    return size


class Export:
    """Iterates over the rows of all stores. Afterwards it knows what it had to leave out."""

    def __init__(self, session: Session, everything: bool) -> None:
        self.hidden = 0
        self.problems: list[str] = []
        self._session = session
        self._everything = everything

    def __iter__(self) -> Iterator[ExportedRow]:
        if behind := self._session.reader.catch_up(with_captures=True):
            self.problems.append(behind)
        for agent in self._session.settings.home.agents():
            try:
                yield from self._rows_of(agent)
            except LanememError as error:
                if str(error) not in "".join(self.problems):
                    self.problems.append(str(error))

    def _rows_of(self, agent: str) -> Iterator[ExportedRow]:
        settings = self._session.settings
        rows = contents.rows(settings.home, agent, settings.identity, settings["recall.stale_days"])
        for is_visible, row in rows:
            if is_visible or self._everything:
                yield row
            else:
                self.hidden += 1
