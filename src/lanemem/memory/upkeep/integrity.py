"""Checking that the database files are sound, and that the index agrees with the stores."""

import os
import sqlite3
import zlib
from contextlib import closing

from lanemem import sqlite
from lanemem.errors import Damaged, LanememError
from lanemem.home import Home
from lanemem.memory.index import index
from lanemem.memory.upkeep.contents import snapshot

_INDEXED = f"""
    SELECT agent, seq, stamp, (
        SELECT total(checksum(d.id || title || text)) FROM partitions AS t CROSS JOIN docs AS d
        ON {index.IN_PARTITION}
        WHERE t.agent = cursors.agent
    ) FROM cursors"""


def store_fault(home: Home, agent: str) -> str | None:
    try:
        with snapshot(home.store(agent)) as connection:
            if connection:
                _check_pages(connection)
    except LanememError as error:
        return str(error)
    return None


def index_fault(home: Home) -> str | None:
    """An index that is missing or merely behind has no fault: the next read brings it up to date."""
    if not os.path.exists(home.index):
        return None
    try:
        with sqlite.errors_of(home.index), closing(sqlite.open_reader(home.index)) as connection:
            if sqlite.run(connection, index.indexed_stamps(home.index)) is None:
                return None
            connection.execute("BEGIN")
            _check_pages(connection)
            return _disagreement(home, connection)
    except Damaged:
        return f"{home.index} is damaged."
    except LanememError as error:
        return str(error)


def _check_pages(connection: sqlite3.Connection) -> None:
    [(finding,)] = connection.execute("PRAGMA integrity_check(1)").fetchall()
    if finding != "ok":
        raise sqlite3.DatabaseError(" ".join(finding.split()))


def _disagreement(home: Home, connection: sqlite3.Connection) -> str | None:
    sql = "SELECT (SELECT count(*) FROM docs) = (SELECT count(*) FROM words_docsize)"
    if connection.execute(sql).fetchone() != (1,):
        return "its words and its memories are out of step."
    _teach_checksum(connection)
    for agent, seq, stamp, indexed in connection.execute(_INDEXED).fetchall():
        if stamp == index.stamp(home.store(agent)):
            stored = _stored_up_to(home, agent, seq)
            if stored not in (None, indexed):
                return f"its memories of {agent} differ from those in the store."
    return None


def _stored_up_to(home: Home, agent: str, seq: int) -> int | None:
    try:
        with snapshot(home.store(agent)) as store:
            if store is None:
                return None
            _teach_checksum(store)
            sql = "SELECT total(checksum(id || title || text)) FROM memories WHERE seq <= ?"
            (total,) = store.execute(sql, (seq,)).fetchone()
            return int(total)
    except LanememError:
        return None  # The store's fault, which is reported under its own name.


def _teach_checksum(connection: sqlite3.Connection) -> None:
    # 24 bits, so that a sum over any number of rows is exact.
    connection.create_function("checksum", 1, lambda text: zlib.crc32(text.encode()) >> 8)
