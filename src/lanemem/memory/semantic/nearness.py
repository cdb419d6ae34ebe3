"""Comparing a query with every embedded memory. A reader keeps the vectors in memory, and adds new ones."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanemem import sqlite
from lanemem.home import Home
from lanemem.memory.index.index import PARTITION_BITS
from lanemem.memory.semantic.model import Model, Vectors

_BLOCK_ROWS = 8192


class Nearness:
    """The cosines for one query."""

    def __init__(self, build: str, rowids: NDArray[np.int64], cosines: Vectors) -> None:
        self.build = build
        self._rowids = rowids
        self._cosines = cosines

    def nearest(self, count: int, partitions: list[int], keep: bool, rowids: list[int] | None) -> list[int]:
        allowed = np.isin(self._rowids >> PARTITION_BITS, partitions, invert=not keep)
        if rowids is not None:
            allowed &= np.isin(self._rowids, rowids)
        places = np.flatnonzero(allowed)
        if len(places) > count:
            places = places[np.argpartition(-self._cosines[places], count)[:count]]
        nearest_first = places[np.argsort(-self._cosines[places])]
        return list(self._rowids[nearest_first].tolist())

    def of(self, rowids: list[int]) -> dict[int, float]:
        places = np.flatnonzero(np.isin(self._rowids, rowids))
        return dict(zip(self._rowids[places].tolist(), self._cosines[places].tolist(), strict=True))


class _Source(NamedTuple):
    """What the vectors in memory were read from. When either changes, they are read again."""

    index_build: str
    inode: int


class Matrix:
    def __init__(self, home: Home, model: Model) -> None:
        self._home = home
        self._model = model
        self._lock = threading.Lock()
        self._source: _Source | None = None
        self._last = 0
        self._speakers: set[str] = set()
        # In blocks, so that growing never needs a second copy of the whole.
        self._blocks: list[Vectors] = []
        self._rowids: NDArray[np.int64] = np.empty(0, np.int64)

    def compare(self, query: str) -> Nearness | None:
        """None if nothing has been embedded with this model."""
        with self._lock:
            self._refresh()
            if self._source is None or not self._blocks:
                return None
            vector = self._model.embed(self._without_speakers(query))
            cosines = np.concatenate([block @ vector for block in self._blocks])
            return Nearness(self._source.index_build, self._rowids, cosines)

    def _without_speakers(self, query: str) -> str:
        """A name that half of all turns begin with would outweigh what is asked. Words still find it."""
        rest = re.sub(r"(\w+)(?:['’]s)?", self._unless_speaker, query)
        if any(map(str.isalnum, rest)):
            return rest
        return query

    def _unless_speaker(self, word: re.Match[str]) -> str:
        if word[1] in self._speakers:
            return ""
        return word[0]

    def _refresh(self) -> None:
        path = self._home.vectors
        if not os.path.exists(path):
            self._start_over(None)
            return
        with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
            connection.execute("BEGIN")
            source = self._source_of(connection)
            if source != self._source:
                self._start_over(source)
            if source is not None:
                self._speakers = {name for (name,) in connection.execute("SELECT name FROM speakers")}
                self._read_new_vectors(connection)

    def _source_of(self, connection: sqlite3.Connection) -> _Source | None:
        """None if the file has no tables yet, or was made with another model."""
        if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'progress'").fetchone():
            return None
        sql = "SELECT build FROM made_for WHERE model = ?"
        row = connection.execute(sql, (self._model.identity,)).fetchone()
        if row is None:
            return None
        (build,) = row
        return _Source(build, os.stat(self._home.vectors).st_ino)

    def _read_new_vectors(self, connection: sqlite3.Connection) -> None:
        sql = "SELECT n, doc, vector FROM vectors WHERE n > ? AND +doc IS NOT NULL ORDER BY n"
        cursor = connection.execute(sql, (self._last,))
        while rows := cursor.fetchmany(_BLOCK_ROWS):
            numbers, rowids, vectors = zip(*rows, strict=True)
            block = np.frombuffer(b"".join(vectors), np.float16).reshape(len(rows), -1)
            self._append(block.astype(np.float32))
            self._rowids = np.append(self._rowids, rowids)
            self._last = numbers[-1]

    def _start_over(self, source: _Source | None) -> None:
        self._source = source
        self._last = 0
        self._blocks = []
        self._rowids = np.empty(0, np.int64)

    def _append(self, block: Vectors) -> None:
        if self._blocks and len(self._blocks[-1]) < _BLOCK_ROWS:
            block = np.concatenate([self._blocks.pop(), block])
        self._blocks.append(block)
