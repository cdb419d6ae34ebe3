"""Opening SQLite files, transactions, and turning the driver's errors into ours."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

from lanemem import files
from lanemem.errors import Damaged, LanememError, TryLater, Unavailable
from lanemem.files import read_only_uri

T = TypeVar("T")
Row = tuple[Any, ...]
Query = tuple[str, Mapping[str, Any] | Sequence[Any]]
# A read, written once for both drivers: it yields queries, is sent their rows, and returns its answer.
Steps = Generator[Query, list[Row], T]

# Only the holder of the drain lock writes, so a longer wait would mean a stranger is at the file.
BUSY_SECONDS = 1.0

_ROWS_AT_ONCE = 50

# For `AS MATERIALIZED`. Ubuntu 22.04 has 3.37, so nothing newer may be used, such as `->>`.
_OLDEST_SQLITE = (3, 35)
# The parts that a build of SQLite may leave out, each with a statement that needs it.
_OPTIONAL_PARTS = {
    "FTS5": "CREATE VIRTUAL TABLE probe USING fts5(body)",
    "JSON": "SELECT value FROM json_each('[]')",
}


# For each None and bytes that it binds, the driver searches for an adapter. Finding none takes a twentieth of
# a drain's time, and these change no value.
for _type in (type(None), bytes):
    if (_type, sqlite3.PrepareProtocol) not in sqlite3.adapters:
        sqlite3.register_adapter(_type, lambda value: value)


def open_reader(path: str) -> sqlite3.Connection:
    return sqlite3.connect(
        read_only_uri(path), uri=True, timeout=BUSY_SECONDS * 5, isolation_level=None, check_same_thread=False
    )


def keep_pages(connection: sqlite3.Connection) -> None:
    """For the index, whose pages are needed again and again: cache up to 32 MB, not SQLite's 2."""
    connection.execute("PRAGMA cache_size = -32000")


def open_writer(path: str) -> sqlite3.Connection:
    if not os.path.exists(path):
        # SQLite would make it readable by all. Its side files take the mode of this one.
        files.make_folder(os.path.dirname(path))
        files.touch(path)
        files.sync_folder(os.path.dirname(path))
    return sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)


def open_existing(path: str) -> sqlite3.Connection:
    """To read and write, from any thread. Unlike a reader, it takes its log away when it is the last."""
    uri = read_only_uri(path).removesuffix("ro") + "rw"
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS * 5, isolation_level=None, check_same_thread=False
    )


def discard(path: str) -> None:
    """Delete a derived database with its side files."""
    for suffix in ("", "-wal", "-shm"):
        files.remove(path + suffix)


def version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            with suppress(sqlite3.Error):
                connection.execute("ROLLBACK")


def insert(connection: sqlite3.Connection, into: str, rows: Sequence[Row]) -> None:
    """`into` is a table with its columns. Call it in a transaction, since a failure leaves earlier rows in.

    Many rows go into each statement, because starting one costs a quarter as much as a row does.
    """
    if not rows:
        return
    places = f"({','.join('?' * len(rows[0]))})"
    in_full_statements = len(rows) - len(rows) % _ROWS_AT_ONCE
    if in_full_statements:
        starts = range(0, in_full_statements, _ROWS_AT_ONCE)
        values = (list(chain.from_iterable(rows[start : start + _ROWS_AT_ONCE])) for start in starts)
        # With OR FAIL, SQLite keeps no journal by which to undo the statement.
        connection.executemany(
            f"INSERT OR FAIL INTO {into} VALUES {','.join([places] * _ROWS_AT_ONCE)}", values
        )
    connection.executemany(f"INSERT INTO {into} VALUES {places}", rows[in_full_statements:])


def run(connection: sqlite3.Connection, steps: Steps[T]) -> T:
    """Run a read on one snapshot."""
    connection.execute("BEGIN")
    try:
        query = next(steps)
        while True:
            query = steps.send(connection.execute(*query).fetchall())
    except StopIteration as end:
        answer: T = end.value
        return answer
    finally:
        connection.rollback()


@contextmanager
def errors_of(path: str) -> Iterator[None]:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise LanememError(sqlite_fault())
    try:
        yield
    except sqlite3.Error as error:
        raise _translate(error, path) from None


def sqlite_fault() -> str | None:
    """Why this Python's SQLite will not do, if it will not."""
    found = f"this Python has SQLite {sqlite3.sqlite_version}"
    oldest = ".".join(map(str, _OLDEST_SQLITE))
    advice = (
        f"lanemem needs SQLite {oldest} or newer, with FTS5 and JSON. "
        "Install it with a Python that has one, such as conda's or uv's."
    )
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        return f"{found}, and {advice}"
    with closing(sqlite3.connect(":memory:")) as connection:
        for part, statement in _OPTIONAL_PARTS.items():
            try:
                connection.execute(statement)
            except sqlite3.Error:
                return f"{found} without {part}, and {advice}"
    return None


def _translate(error: sqlite3.Error, path: str) -> LanememError:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
        return Unavailable(f"{path} is locked by another program. Close that program and try again.")
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return TryLater(f"{path}: {error}. Check that the disk is not full; the writes stay queued.")
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM):
        return Unavailable(f"{path}: {error}. Check its permissions and the free space on its disk.")
    # Asked only after a failure, so that a read that works does not pay for it.
    if fault := sqlite_fault():
        return LanememError(fault)
    return Damaged(f"{path} is damaged ({error}). Restore it from a backup, or move it out of its folder.")
