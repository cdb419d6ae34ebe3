"""Putting memories into the index's tables."""

import json
import sqlite3

from lanemem.memory import signatures
from lanemem.memory.database import Row
from lanemem.memory.filters import place_key
from lanemem.memory.hits import with_title
from lanemem.memory.index import THREAD_BITS
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.words import searchable

AGENT_OF_DOC = f"(SELECT agent FROM threads WHERE threads.id = docs.rowid >> {THREAD_BITS})"

# The last places stay empty, so that a memory's neighbours are never in another thread.
_THREAD_SIZE = (1 << THREAD_BITS) - 8
_OPEN_THREAD = """
    SELECT id, size FROM threads
    WHERE agent = ? AND run IS ? AND lane IS ? AND user IS ? AND app IS ? AND visibility = ?
    ORDER BY id DESC LIMIT 1"""
_INSERT = """INSERT INTO docs (rowid, asks, seq, id, at, details, kind, origin, tags, title, text)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""


def add(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    """Each row is a thread's five fields, then those of `_INSERT` from `seq` on."""
    by_thread: dict[Row, list[Row]] = {}
    for row in rows:
        by_thread.setdefault(row[:5], []).append(row[5:])
    docs: list[Row] = []
    for key, members in by_thread.items():
        asks = [_asks(member[4], member[-1]) for member in members]
        talk = 5 * (len(asks) - asks.count(0)) + 0.9 * sum([": " in member[-1][:24] for member in members])
        first = _take_places(connection, (agent, *key), len(members), talk, members[-1][0])
        docs += [(first + place, asks[place], *member) for place, member in enumerate(members)]
    docs.sort()  # FTS5 writes a new segment whenever a rowid goes down.
    connection.executemany(_INSERT, docs)
    connection.executemany(
        "INSERT INTO words (rowid, body) VALUES (?, ?)", ((d[0], _body(*d[-3:])) for d in docs)
    )
    for doc in docs:
        if doc[5] or doc[6] == ERROR_SOLUTION:
            _add_details(connection, doc)


def link_replacements(connection: sqlite3.Connection) -> None:
    connection.execute(
        f"""UPDATE replacements SET old = (
            SELECT rowid FROM docs WHERE id = old_id AND {AGENT_OF_DOC} = old_agent AND rowid != new
        ) WHERE old IS NULL"""
    )


def _asks(kind: str, text: str) -> int:
    if "?" not in text and "？" not in text:
        return 2 if kind == "question" else 0
    return (
        2 if kind == "question" or text.rstrip().endswith(("?", "？")) else int("? " in text or "？" in text)
    )


def _body(tags: str, title: str, text: str) -> str:
    content = with_title(title, text)
    return searchable(content if tags == "[]" else f"{content}\n{tags}")


def _add_details(connection: sqlite3.Connection, doc: Row) -> None:
    rowid, details, kind = doc[0], json.loads(doc[5] or "{}"), doc[6]
    if signature := signature_and_fix(kind, *doc[-2:])[0]:
        essence = " ".join(signatures.essence(signature))
        connection.execute("INSERT INTO errors (rowid, body) VALUES (?, ?)", (rowid, essence))
    for ref in details.get("replaces", ()):
        connection.execute("INSERT INTO replacements VALUES (?, NULL, ?, ?)", (rowid, *ref.rsplit("#", 1)))
    if place := details.get("place"):
        keys = "".join(place_key(part.removesuffix("_name"), value) for part, value in place.items())
        connection.execute("UPDATE docs SET place_keys = ? WHERE rowid = ?", (keys, rowid))


def _take_places(connection: sqlite3.Connection, key: Row, count: int, talk: float, last_seq: int) -> int:
    """Reserve places at the end of a thread, or of a new one if it is full. Return the first rowid."""
    thread, size = connection.execute(_OPEN_THREAD, key).fetchone() or (0, _THREAD_SIZE)
    if size + count > _THREAD_SIZE:
        sql = "INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        thread, size = connection.execute(sql, (*key, count, talk, last_seq)).lastrowid or 0, 0
    else:
        sql = "UPDATE threads SET size = size + ?, talk = talk + ?, last_seq = ? WHERE id = ?"
        connection.execute(sql, (count, talk, last_seq, thread))
    return int(thread << THREAD_BITS | size)
