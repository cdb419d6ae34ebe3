"""The state of a home and its whole contents: `status`, `stats` and `export`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from lanemem import files
from lanemem.access.session import Session
from lanemem.access.status import status as status
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.memory.entries import lessons, loops
from lanemem.memory.hits import Record
from lanemem.memory.upkeep import contents

if TYPE_CHECKING:
    pass


def statistics(session: Session) -> dict[str, Any]:
    """What the caller may see, counted."""
    groups = session.ask(session.request("statistics", 2**31, {})).value
    known, all_loops = (
        fold(session.read("entries", kind=kind))
        for kind, fold in (("lesson", lessons.fold), ("loop", loops.fold))
    )
    counted = {name: Counter[str]() for name in ("agent", "lane", "kind", "visibility")}
    for group in groups:
        for name, counter in counted.items():
            counter.update({group[name]: group["count"]} if group[name] else {})
    paths = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(session.settings.home.path)
        for name in names
    )
    return {
        **{
            name: sum(group[key] for group in groups)
            for name, key in (("memories", "count"), ("stale", "stale"), ("replaced", "replaced"))
        },
        "oldest": min((group["oldest"] for group in groups), default=None),
        "newest": max((group["newest"] for group in groups), default=None),
        **{f"by_{name}": dict(counter.most_common()) for name, counter in counted.items()},
        "lessons_by_level": dict(sorted(Counter(f"{one['level']}x" for one in known).items())),
        "lessons_by_placement": dict(Counter(one["placement"] for one in known)),
        "loops_by_status": dict(Counter(one["status"] for one in all_loops)),
        "bytes": sum(int(stamp.split()[1]) for stamp in map(files.stamp, paths) if stamp),
    }


class Export:
    """Iterates over the rows of all stores. Afterwards it knows what it had to leave out."""

    def __init__(self, session: Session, everything: bool) -> None:
        self.hidden = 0
        self.problems: list[str] = []
        self._session = session
        self._everything = everything
        self._lasting = lru_cache(maxsize=4096)(partial(contents.lasting_cursor, session.settings.home))

    def __iter__(self) -> Iterator[Record]:
        settings = self._session.settings
        if behind := self._session.reader.catch_up(with_captures=True):
            self.problems.append(behind)
        for agent in settings.home.agents():
            try:
                yield from self._rows_of(agent, settings)
            except LanememError as error:
                self.problems += [] if str(error) in "".join(self.problems) else [str(error)]

    def _rows_of(self, agent: str, settings: Settings) -> Iterator[Record]:
        for visible, row in contents.rows(
            settings.home, agent, settings.identity, settings["recall.stale_days"]
        ):
            if row["type"] == "wrap" and "cursors" in row["fields"]:
                cursors = row["fields"]["cursors"]
                row["fields"]["cursors"] = [self._lasting(c["agent"], c["id"], c["seq"]) for c in cursors]
            if visible or self._everything:
                yield row
            else:
                self.hidden += 1
