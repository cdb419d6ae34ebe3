"""Reading a home: catch up with the queue, then ask the index or a store."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from lanemem.client import pipeline
from lanemem.config import Settings
from lanemem.errors import Damaged, NewerVersion, TryLater
from lanemem.identity import Identity
from lanemem.memory import database, index, reads
from lanemem.memory.database import Steps, T
from lanemem.memory.reads import Request


class Answer(NamedTuple):
    value: Any
    # Why earlier writes may be missing from it, or None.
    behind: str | None


def inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def reading(path: str) -> Iterator[int | None]:
    """Translate the driver's errors, and distrust any outcome if the file was replaced meanwhile."""
    opened = inode(path)
    try:
        with database.errors_of(path):
            yield opened
    finally:
        if opened is None or inode(path) != opened:
            raise index.Unfinished


class Reader:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._home = settings.home
        self._drain = pipeline.make_drain(settings)
        self._draining = threading.Lock()
        self._reading = threading.Lock()
        self._index: sqlite3.Connection | None = None
        self._index_inode: int | None = None

    def ask(self, request: Request, viewer: Identity) -> Answer:
        path = reads.file_for(request, self._home, viewer)
        failures = 0
        while True:
            behind = self.catch_up()
            try:
                if self.is_empty(path, behind):
                    return Answer(reads.without_file(request), behind)
                return Answer(self._run(path, reads.steps(request, viewer, path)), behind)
            except Damaged as error:
                failures += 1
                self.recover(error, path, failures)

    def is_empty(self, path: str, behind: str | None) -> bool:
        if inode(path) is not None:
            return False
        if path == self._home.index and not behind and self._home.agents():
            raise index.Unfinished
        return True

    def recover(self, error: Damaged, path: str, failures: int) -> None:
        """Make way for another try after a read has failed, if the fault is one that can be mended."""
        if failures > 3 or path != self._home.index:
            raise error
        if not isinstance(error, index.Unfinished):
            pipeline.rebuild_index(self._home)

    def catch_up(self) -> str | None:
        """Wait until earlier writes can be read. Return the reason if they cannot."""
        if inode(self._home.path) is None:
            return None
        drain = self._drain
        with self._draining:
            is_current = drain.is_idle() and self._indexed_stamps() == index.stamps(self._home)
            if is_current:
                return None
            try:
                self._home.make()
                tally = drain.run(self._settings["recall.wait"], readable=self._has_index)
            except TryLater as error:
                return str(error)
        for problem in tally.problems.values():
            if isinstance(problem, NewerVersion):
                raise problem
        if not tally.finished:
            return "the queue could not be drained in time. Try again, or run `lanemem drain`."
        if tally.problems or drain.waiting.agents():
            return " ".join(map(str, tally.problems.values())) or "some writes wait; see `lanemem status`."
        return None

    def close(self) -> None:
        with self._reading:
            self._close_index()

    def _has_index(self) -> bool:
        return self._indexed_stamps() is not None

    def _indexed_stamps(self) -> dict[str, str] | None:
        if inode(self._home.index) is None:
            return None
        try:
            return self._run(self._home.index, index.indexed_stamps(self._home.index))
        except (Damaged, TryLater):
            return None

    def _run(self, path: str, steps: Steps[T]) -> T:
        if path != self._home.index:
            with reading(path), closing(database.open_reader(path)) as connection:
                return database.run(connection, steps)
        with self._reading, reading(path) as opened:
            if self._index is None or self._index_inode != opened:
                self._close_index()
                self._index, self._index_inode = database.open_reader(path), opened
            return database.run(self._index, steps)

    def _close_index(self) -> None:
        if self._index is not None:
            self._index.close()
            self._index = None
