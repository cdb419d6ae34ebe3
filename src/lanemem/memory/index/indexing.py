"""Copying what is new in the stores into the index. Only the holder of the drain lock does this."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Generator, Iterable
from contextlib import closing

from lanemem import limits, sqlite
from lanemem.errors import Damaged, LanememError, NewerVersion, Unavailable
from lanemem.home import Home
from lanemem.memory.index import captures, documents, entries, index
from lanemem.memory.stores import chain, store
from lanemem.sqlite import Row

_CHUNK_ROWS = 20_000
_CHUNK_CHARACTERS = 8 * limits.MIB

_NEW_MEMORIES = """
    SELECT run, lane, user, app, visibility, seq, id, at, details, kind, origin, tags, title, text
    FROM memories WHERE seq > ? ORDER BY seq"""
_NEW_VERIFICATIONS = """
    SELECT max(at), count(*), verifier, code_marks, memory FROM verifications
    WHERE memory IN (SELECT memory FROM verifications WHERE seq > ?) GROUP BY memory"""
_NEW_USES = "SELECT count(*), memory FROM uses WHERE seq > ? GROUP BY memory"
_NEW_FATES = "SELECT run, lane, state, abandoned FROM fates WHERE seq > ? ORDER BY seq"
_NEW_ERASURES = """
    SELECT target, id, op, (SELECT json_group_array(place) FROM entries WHERE entries.seq = target)
    FROM erasures CROSS JOIN events ON events.seq = target WHERE erasures.seq > ? AND target <= ?"""
_NEW_BRIDGES = """
    SELECT events.id, value FROM erasures CROSS JOIN events ON events.seq = target, json_each(replaced)
    WHERE erasures.seq > ?"""
# With more erasures than this at once, building the index anew is quicker.
_MOST_REMOVED = 5000
_UPDATES = {
    "verifications": "verified_at = ?, verified_count = ?, verified_by = ?, verified_marks = ?",
    "uses": "uses = uses + ?",
}
_SET_CURSOR = """INSERT OR REPLACE INTO cursors
    SELECT :agent, :seq, :link, :stamp, total(size) FROM threads WHERE agent = :agent"""


class _Outdated(Exception):
    """The index is of an older format, or holds something that the stores no longer do."""


class _StoreFailed(Exception):
    """Keeps a store's failure apart from one of the index."""

    def __init__(self, error: LanememError) -> None:
        self.error = error


def catch_up(home: Home, written: Iterable[str] = ()) -> dict[str, LanememError]:
    """Index every store that has changed, and return the problems of those that cannot be read."""
    try:
        return _catch_up(home, set(written))
    except (Damaged, _Outdated):
        return rebuild(home)


def rebuild(home: Home) -> dict[str, LanememError]:
    sqlite.discard(home.index)
    return _catch_up(home, set())


def _catch_up(home: Home, written: set[str]) -> dict[str, LanememError]:
    problems = {}
    with sqlite.errors_of(home.index), closing(sqlite.open_writer(home.index)) as connection:
        # Losing the last commits in a power cut is harmless: the stamps would show it.
        connection.execute("PRAGMA synchronous = NORMAL")
        sqlite.keep_pages(connection)
        indexed = sqlite.run(connection, index.indexed_stamps(home.index))
        if indexed is None:
            _create(connection)
        current = index.stamps(home)
        if indexed and indexed.keys() - current.keys():
            raise _Outdated
        for agent, stamp in current.items():
            if indexed is None or agent in written or indexed.get(agent) != stamp:
                try:
                    _index_store(connection, agent, home.store(agent))
                except _StoreFailed as failure:
                    problems[agent] = failure.error
        if indexed is None:
            connection.execute(f"PRAGMA user_version = {index.VERSION}")
    return problems


def _create(connection: sqlite3.Connection) -> None:
    if connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise _Outdated
    connection.execute("PRAGMA page_size = 8192")
    connection.execute("PRAGMA journal_mode = WAL")
    with sqlite.transaction(connection):
        for statement in index.SCHEMA:
            connection.execute(statement)


def _index_store(connection: sqlite3.Connection, agent: str, path: str) -> None:
    cursor = connection.execute("SELECT seq, link FROM cursors WHERE agent = ?", (agent,)).fetchone()
    with sqlite.transaction(connection), closing(_news(path, *(cursor or (0, chain.GENESIS)))) as news:
        for what, rows in news:
            if what == "memories":
                documents.add(connection, agent, rows)
            elif what == "fates":
                connection.executemany("INSERT OR REPLACE INTO fates VALUES (?, ?, ?, ?)", rows)
            elif what == "captures":
                captures.add(connection, agent, rows)
            elif what == "entries":
                entries.add(connection, agent, rows)
            elif what == "bridges":
                connection.executemany(
                    "INSERT OR IGNORE INTO bridges VALUES (?, ?, ?)", [(agent, *row) for row in rows]
                )
            elif what == "erasures":
                _remove(connection, agent, rows)
            elif what in _UPDATES:
                sql = f"UPDATE docs SET {_UPDATES[what]} WHERE id = ? AND {documents.AGENT_OF_DOC} = ?"
                connection.executemany(sql, [(*row, agent) for row in rows])
            else:
                [(seq, link)] = rows
                connection.execute(
                    _SET_CURSOR, {"agent": agent, "seq": seq, "link": link, "stamp": index.stamp(path)}
                )
        documents.link_replacements(connection)


def _remove(connection: sqlite3.Connection, agent: str, erasures: list[Row]) -> None:
    # A lane's fate is folded into one row, which cannot be traced to its event.
    if len(erasures) > _MOST_REMOVED or any(op == "fate" for _, _, op, _ in erasures):
        raise _Outdated
    for seq, event_id, _, kept_places in erasures:
        documents.remove(connection, agent, event_id)
        entries.remove(connection, agent, seq, json.loads(kept_places))
    sql = "DELETE FROM captures WHERE agent = ? AND seq IN (SELECT value FROM json_each(?))"
    connection.execute(sql, (agent, json.dumps([row[0] for row in erasures])))


def _news(path: str, seq: int, link: bytes) -> Generator[tuple[str, list[Row]], None, None]:
    """What a store has gained since a point. Its head comes last, once the store is closed."""
    try:
        with store.open_store(path) as connection:
            if not store.has_link(connection, seq, link):
                raise _Outdated
            chunk: list[Row] = []
            characters = 0
            for row in connection.execute(_NEW_MEMORIES, (seq,)):
                chunk.append(row)
                characters += len(row[-1]) + len(row[-2]) + len(row[-3])
                if len(chunk) == _CHUNK_ROWS or characters > _CHUNK_CHARACTERS:
                    yield "memories", chunk
                    chunk, characters = [], 0
            yield "memories", chunk
            yield "verifications", connection.execute(_NEW_VERIFICATIONS, (seq,)).fetchall()
            yield "uses", connection.execute(_NEW_USES, (seq,)).fetchall()
            yield "fates", connection.execute(_NEW_FATES, (seq,)).fetchall()
            yield "captures", []  # Drops those that have expired.
            for table in ("captures", "entries"):
                rows = connection.execute(f"SELECT * FROM {table} WHERE seq > ? ORDER BY 1, 2", (seq,))
                while chunk := rows.fetchmany(_CHUNK_ROWS):
                    yield table, chunk
            yield "bridges", connection.execute(_NEW_BRIDGES, (seq,)).fetchall()
            if erasures := connection.execute(_NEW_ERASURES, (seq, seq)).fetchmany(_MOST_REMOVED + 1):
                yield "erasures", erasures
            head = store.head(connection)
    except (Damaged, NewerVersion, Unavailable) as error:
        raise _StoreFailed(error) from None
    yield "head", [head]
