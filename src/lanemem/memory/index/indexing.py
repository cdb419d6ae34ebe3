"""Copying what is new in the stores into the index. Only the holder of the drain lock does this."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from lanemem import limits, sqlite
from lanemem.errors import Damaged, LanememError, NewerVersion, Unavailable
from lanemem.home import Home
from lanemem.memory.index import captures, documents, entries, index, repository
from lanemem.memory.stores import chain, store
from lanemem.sqlite import Row

_CHUNK_ROWS = 20_000
_CHUNK_CHARACTERS = 8 * limits.MIB

_NEW_MEMORIES = """
    SELECT run, lane, user, app, visibility, seq, id, at, details, extra, kind, origin, tags, title, text
    FROM memories WHERE seq > ? ORDER BY seq"""
_NEW_VERIFICATIONS = """
    SELECT max(at), count(*), verifier, code_marks, memory FROM verifications
    WHERE memory IN (SELECT memory FROM verifications WHERE seq > ?) GROUP BY memory"""
_NEW_USES = "SELECT count(*), memory FROM uses WHERE seq > ? GROUP BY memory"
_NEW_FATES = "SELECT run, lane, state, abandoned FROM fates WHERE seq > ? ORDER BY seq"
_NEW_CAPTURES = f"SELECT {captures.COPIED} FROM captures WHERE seq > ? ORDER BY seq"
_NEW_ENTRIES = f"SELECT {entries.COPIED} FROM entries WHERE seq > ? ORDER BY seq, place"
_NEW_ERASURES = """
    SELECT target, id, op, (SELECT json_group_array(place) FROM entries WHERE entries.seq = target)
    FROM erasures CROSS JOIN events ON events.seq = target WHERE erasures.seq > ? AND target <= ?"""
_NEW_BRIDGES = """
    SELECT events.id, value FROM erasures CROSS JOIN events ON events.seq = target, json_each(replaced)
    WHERE erasures.seq > ?"""
# With more erasures than this at once, building the index anew is quicker.
_MOST_REMOVED = 5000
_OF_MEMORY = f"id = ? AND {documents.AGENT_OF_DOC} = ?"
_SET_CURSOR = """INSERT OR REPLACE INTO cursors (agent, seq, link, stamp, memories, latest)
    SELECT :agent, :seq, :link, :stamp, total(size), max(last_at) FROM partitions WHERE agent = :agent"""

# Puts some rows of an agent's store into the index.
_Copier = Callable[[sqlite3.Connection, str, list[Row]], None]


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
    seq, link = cursor or (0, chain.GENESIS)
    with sqlite.transaction(connection), closing(_news(path, seq, link)) as news:
        for copy, rows in news:
            copy(connection, agent, rows)
        captures.drop_expired(connection)
        documents.link_replacements(connection)
        repository.link_holdings(connection)


def _news(path: str, seq: int, link: bytes) -> Generator[tuple[_Copier, list[Row]], None, None]:
    """What a store has gained since a point, with what copies it.

    It is a generator so that an error of the index is raised outside it, and is not laid at the store's door.
    """
    try:
        with store.open_store(path) as connection:
            if not store.has_link(connection, seq, link):
                raise _Outdated
            for chunk in _new_memories(connection, seq):
                yield documents.add, chunk
            yield _set_verifications, connection.execute(_NEW_VERIFICATIONS, (seq,)).fetchall()
            yield _add_uses, connection.execute(_NEW_USES, (seq,)).fetchall()
            yield _set_fates, connection.execute(_NEW_FATES, (seq,)).fetchall()
            for chunk in _chunks(connection.execute(_NEW_CAPTURES, (seq,))):
                yield captures.add, chunk
            for chunk in _chunks(connection.execute(_NEW_ENTRIES, (seq,))):
                yield entries.add, chunk
            yield _add_bridges, connection.execute(_NEW_BRIDGES, (seq,)).fetchall()
            if erasures := connection.execute(_NEW_ERASURES, (seq, seq)).fetchmany(_MOST_REMOVED + 1):
                yield _remove, erasures
            head = store.head(connection)
    except (Damaged, NewerVersion, Unavailable) as error:
        raise _StoreFailed(error) from None
    # Only now, since closing the store changes its files.
    yield _set_cursor, [(*head, index.stamp(path))]


def _new_memories(connection: sqlite3.Connection, seq: int) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    characters = 0
    for row in connection.execute(_NEW_MEMORIES, (seq,)):
        chunk.append(row)
        characters += len(row[-1]) + len(row[-2]) + len(row[-3])  # Its text, title and tags.
        if len(chunk) == _CHUNK_ROWS or characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk = []
            characters = 0
    yield chunk


def _chunks(rows: sqlite3.Cursor) -> Iterator[list[Row]]:
    while chunk := rows.fetchmany(_CHUNK_ROWS):
        yield chunk


def _set_verifications(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    sql = f"""UPDATE docs SET verified_at = ?, verified_count = ?, verified_by = ?, verified_marks = ?
        WHERE {_OF_MEMORY}"""
    connection.executemany(sql, [(*row, agent) for row in rows])


def _add_uses(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    sql = f"UPDATE docs SET uses = uses + ? WHERE {_OF_MEMORY}"
    connection.executemany(sql, [(*row, agent) for row in rows])


def _set_fates(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    sql = "INSERT OR REPLACE INTO fates (run, lane, state, abandoned) VALUES (?, ?, ?, ?)"
    connection.executemany(sql, rows)


def _add_bridges(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    sql = "INSERT OR IGNORE INTO bridges (id, old_ref, agent) VALUES (?, ?, ?)"
    connection.executemany(sql, [(*row, agent) for row in rows])


def _set_cursor(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    [(seq, link, stamp)] = rows
    connection.execute(_SET_CURSOR, {"agent": agent, "seq": seq, "link": link, "stamp": stamp})


def _remove(connection: sqlite3.Connection, agent: str, erasures: list[Row]) -> None:
    # A lane's fate is folded into one row, which cannot be traced to its event.
    if len(erasures) > _MOST_REMOVED or any(op == "fate" for _, _, op, _ in erasures):
        raise _Outdated
    for seq, event_id, _, kept_places in erasures:
        documents.remove(connection, agent, event_id)
        entries.remove(connection, agent, seq, json.loads(kept_places))
    sql = "DELETE FROM captures WHERE agent = ? AND seq IN (SELECT value FROM json_each(?))"
    connection.execute(sql, (agent, json.dumps([row[0] for row in erasures])))
