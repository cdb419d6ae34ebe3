"""The drain's end in memory: events go into stores, and then the index catches up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanemem.errors import LanememError
from lanemem.home import Home
from lanemem.memory.index import indexing
from lanemem.memory.stores import anchors, store
from lanemem.memory.stores.effects import Event
from lanemem.memory.upkeep import scrubbing


class Stores:
    def __init__(self, home: Home) -> None:
        self.problems: dict[str, LanememError] = {}
        self.written: set[str] = set()
        self._home = home

    def apply(self, agent: str, envelopes: Sequence[Event]) -> store.Outcome:
        if any(envelope.op == "forget" for envelope in envelopes):
            scrubbing.note_due(self._home, agent)
        # One store is open at a time, so open files stay bounded with any number of agents.
        with store.open_store(self._home.store(agent)) as connection:
            outcome = store.apply(connection, envelopes)
            anchors.advance(self._home, agent, connection)
        self.written.add(agent)
        return outcome

    def scrub(self) -> None:
        scrubbing.scrub(self._home)


@contextmanager
def open_stores(home: Home) -> Iterator[Stores]:
    stores = Stores(home)
    yield stores
    stores.problems = indexing.catch_up(home, stores.written) | stores.problems
