"""Clearing database files of what was forgotten. Only the holder of the drain lock does this.

A deleted row lingers in free space, in FTS5's segments and in the write-ahead log. So each file is
rewritten, and then its log is cut, which has to wait for as long as a reader holds an older snapshot.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing

from lanemem import files, sqlite
from lanemem.errors import Damaged, LanememError
from lanemem.home import Home
from lanemem.memory.index import indexing

_STORE = "store."
_MILLISECONDS_FOR_READERS = 100


def note_due(home: Home, agent: str) -> None:
    """Before the rows go, so that no crash can leave them unscrubbed."""
    for name in (_STORE + agent, "index", "vectors"):
        files.write_state(os.path.join(home.scrubs, name), {}, durable=True)


def scrub(home: Home) -> None:
    """Do what can be done now. What is left stays noted for a later drain."""
    for name in files.names_in(home.scrubs):
        if name.startswith(_STORE):
            _scrub(home, name, home.store(name.removeprefix(_STORE)), None)
    if indexing.catch_up(home):  # A store could not be read, so the index may still hold its rows.
        return
    _scrub(home, "index", home.index, _merge_segments)
    lock = files.Lock(home.vectors_lock)
    if lock.acquire(timeout=1):
        try:
            _scrub(home, "vectors", home.vectors, lambda vectors: _drop_orphans(vectors, home))
        finally:
            lock.release()


def _scrub(home: Home, name: str, path: str, prepare: Callable[[sqlite3.Connection], None] | None) -> None:
    note = os.path.join(home.scrubs, name)
    try:
        if os.path.exists(note) and os.path.exists(path) and not _rewrite(path, note, prepare):
            return
    except LanememError as error:
        if prepare is None or not isinstance(error, Damaged):
            return
        sqlite.discard(path)  # It is derived.
    files.remove(note)


def _rewrite(path: str, note: str, prepare: Callable[[sqlite3.Connection], None] | None) -> bool:
    with sqlite.errors_of(path), closing(sqlite.open_writer(path)) as connection:
        if not files.read_state(note).get("is_rewritten"):
            if prepare:
                prepare(connection)
            connection.execute("VACUUM")
            files.write_state(note, {"is_rewritten": True})
        connection.execute(f"PRAGMA busy_timeout = {_MILLISECONDS_FOR_READERS}")
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy


def _merge_segments(index: sqlite3.Connection) -> None:
    for table in ("words", "errors", "cues"):
        index.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def _drop_orphans(vectors: sqlite3.Connection, home: Home) -> None:
    """A vector tells much of its text. After a rebuild of the index, none can be traced to its memory."""
    vectors.execute("ATTACH ? AS current", (home.index,))
    if vectors.execute("SELECT 1 FROM made_for, current.build WHERE made_for.build = id").fetchone():
        vectors.execute("DELETE FROM vectors WHERE doc IS NULL OR doc NOT IN (SELECT rowid FROM docs)")
        speaks = "SELECT 1 FROM docs WHERE substr(text, 1, length(name) + 2) = name || ': '"
        vectors.execute(f"DELETE FROM speakers WHERE NOT EXISTS ({speaks})")
    else:
        for table in ("vectors", "speakers", "progress"):
            vectors.execute(f"DELETE FROM {table}")
    vectors.execute("DETACH current")
