"""Comparing a query with every embedded memory. A client keeps the vectors in memory, and adds new ones."""

from __future__ import annotations

import os
import re
import threading
from contextlib import closing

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
        places = np.flatnonzero(allowed if rowids is None else allowed & np.isin(self._rowids, rowids))
        if len(places) > count:
            places = places[np.argpartition(-self._cosines[places], count)[:count]]
        return [int(rowid) for rowid in self._rowids[places[np.argsort(-self._cosines[places])]]]

    def of(self, rowids: list[int]) -> dict[int, float]:
        places = np.flatnonzero(np.isin(self._rowids, rowids))
        return dict(zip(self._rowids[places].tolist(), self._cosines[places].tolist(), strict=True))


class Matrix:
    def __init__(self, home: Home, model: Model) -> None:
        self._home = home
        self._model = model
        self._lock = threading.Lock()
        self._made_for: tuple[str, int] | None = None
        self._last = 0
        self._speakers: set[str] = set()
        # In blocks, so that growing never needs a second copy of the whole.
        self._blocks: list[Vectors] = []
        self._rowids: NDArray[np.int64] = np.empty(0, np.int64)

    def compare(self, query: str) -> Nearness | None:
        """None if nothing has been embedded with this model."""
        with self._lock:
            self._refresh()
            if self._made_for is None or not self._blocks:
                return None
            vector = self._model.embed(self._without_speakers(query))
            return Nearness(
                self._made_for[0], self._rowids, np.concatenate([b @ vector for b in self._blocks])
            )

    def _without_speakers(self, query: str) -> str:
        """A name that half of all turns begin with would outweigh what is asked. Words still find it."""
        rest = re.sub(r"(\w+)(?:['’]s)?", lambda word: "" if word[1] in self._speakers else word[0], query)
        return rest if any(map(str.isalnum, rest)) else query

    def _refresh(self) -> None:
        path, made_for = self._home.vectors, None
        if not os.path.exists(path):
            self._start_over(None)
            return
        with sqlite.errors_of(path), closing(sqlite.open_reader(path)) as connection:
            connection.execute("BEGIN")
            if connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'progress'").fetchone():
                row = connection.execute(
                    "SELECT build FROM made_for WHERE model = ?", (self._model.identity,)
                ).fetchone()
                made_for = row and (row[0], os.stat(path).st_ino)
                self._speakers = {name for (name,) in connection.execute("SELECT name FROM speakers")}
            if made_for != self._made_for:
                self._start_over(made_for)
            sql = "SELECT n, doc, vector FROM vectors WHERE n > ? AND +doc IS NOT NULL ORDER BY n"
            cursor = connection.execute(sql, (self._last,)) if made_for else None
            while cursor and (rows := cursor.fetchmany(_BLOCK_ROWS)):
                block = np.frombuffer(b"".join(row[2] for row in rows), np.float16).reshape(len(rows), -1)
                self._append(block.astype(np.float32))
                self._rowids = np.append(self._rowids, [row[1] for row in rows])
                self._last = rows[-1][0]

    def _start_over(self, made_for: tuple[str, int] | None) -> None:
        self._made_for, self._last, self._blocks, self._rowids = made_for, 0, [], np.empty(0, np.int64)

    def _append(self, block: Vectors) -> None:
        if self._blocks and len(self._blocks[-1]) < _BLOCK_ROWS:
            block = np.concatenate([self._blocks.pop(), block])
        self._blocks.append(block)
