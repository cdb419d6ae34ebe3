"""The state of a home and its whole contents: `status` and `export`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from lanemem import files
from lanemem.client import pipeline
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.memory import contents
from lanemem.memory.hits import Record


def status(settings: Settings) -> dict[str, Any]:
    """Count what is stored and queued, without draining."""
    home = settings.home
    drain = pipeline.make_drain(settings)
    last_drain = files.read_state(home.last_drain)
    waiting = {agent: drain.waiting.count(agent) for agent in drain.waiting.agents()}
    pending = drain.file.pending() + sum(waiting.values())
    problems = {agent: last_drain.get("problems", {}).get(agent, "its writes wait.") for agent in waiting}
    totals: Counter[str] = Counter()
    stores = {}
    for agent in home.agents():
        try:
            stores[agent] = contents.counts(home, agent)
            totals.update(stores[agent])
        except LanememError as error:
            problems[agent] = str(error)
    dead_letters = drain.dead_letters.count()
    return {
        "home": home.path,
        "memories": totals["memories"],
        "messages": totals["messages"],
        "pending": pending,
        "dead_letters": dead_letters,
        "last_drain": last_drain.get("at"),
        "stores": stores,
        "problems": problems,
        "healthy": not problems and not dead_letters,
    }


class Export:
    """Iterates over the rows of all stores. Afterwards it knows what it had to leave out."""

    def __init__(self, session: Session, everything: bool) -> None:
        self.hidden = 0
        self.problems: list[str] = []
        self._session = session
        self._everything = everything

    def __iter__(self) -> Iterator[Record]:
        settings = self._session.settings
        if behind := self._session.reader.catch_up():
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
            if visible or self._everything:
                yield row
            else:
                self.hidden += 1
