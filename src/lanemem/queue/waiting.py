"""Envelopes set aside, in order, while their store cannot be written. Other stores go on."""

import os
from collections.abc import Iterator

from lanemem import files, times
from lanemem.home import Home
from lanemem.queue.envelope import Envelope
from lanemem.queue.jsonl import age_of_line, count_lines
from lanemem.queue.lines import BATCH_BYTES, Batch


class Waiting:
    """One file for each agent. Only the holder of the drain lock changes them."""

    def __init__(self, home: Home) -> None:
        self._folder = home.waiting

    def agents(self) -> list[str]:
        return files.names_in(self._folder, ".jsonl")

    def add(self, agent: str, envelopes: list[Envelope]) -> None:
        lines = [envelope.encode() + b"\n" for envelope in envelopes]
        files.append_synced(self._path(agent), b"".join(lines))

    def read(self, agent: str) -> Iterator[list[Envelope]]:
        with open(self._path(agent), "rb") as file:
            while lines := file.readlines(BATCH_BYTES):
                batch = Batch()
                for line in lines:
                    batch.read(line, times.new_id(), times.now())
                # A torn line here was never acknowledged, so it was written again further on.
                yield batch.envelopes

    def clear(self, agent: str) -> None:
        files.remove(self._path(agent))

    def count(self, agent: str) -> int:
        return count_lines(self._path(agent))

    def lag(self) -> float:
        oldest: float = 0
        for agent in self.agents():
            oldest = max(oldest, age_of_line(self._path(agent), 0))
        return oldest

    def _path(self, agent: str) -> str:
        return os.path.join(self._folder, f"{agent}.jsonl")
