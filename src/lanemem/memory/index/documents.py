"""Putting memories into the index's tables, and taking them out."""

import json
import sqlite3

from lanemem.memory.hits import with_title
from lanemem.memory.index.filters import place_key
from lanemem.memory.index.index import IN_THREAD, THREAD_BITS
from lanemem.memory.kinds import ERROR_SOLUTION, signature_and_fix
from lanemem.memory.language import signatures
from lanemem.memory.language.words import searchable
from lanemem.sqlite import Row

AGENT_OF_DOC = f"(SELECT agent FROM threads WHERE threads.id = docs.rowid >> {THREAD_BITS})"

# The last places stay empty, so that a memory's neighbours are never in another thread.
_THREAD_SIZE = (1 << THREAD_BITS) - 8
# A thread is a conversation once these average 1: a fifth of it asks, or it has speakers and a few do.
_TALK_OF_A_QUESTION, _TALK_OF_A_SPEAKER = 5, 0.9
_OPEN_THREAD = """
    SELECT id, size FROM threads
    WHERE agent = ? AND run IS ? AND lane IS ? AND user IS ? AND app IS ? AND visibility = ?
    ORDER BY id DESC LIMIT 1"""
_INSERT = """INSERT INTO docs (rowid, asks, seq, id, at, details, kind, origin, tags, title, text)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_ACROSS_BRIDGES = """
    INSERT INTO replacements
    SELECT DISTINCT new, NULL,
        substr(old_ref, 1, instr(old_ref, '#') - 1), substr(old_ref, instr(old_ref, '#') + 1)
    FROM replacements AS broken CROSS JOIN bridges ON agent = old_agent AND id = old_id
    WHERE old IS NULL AND NOT EXISTS (
        SELECT 1 FROM replacements WHERE new = broken.new AND old_agent || '#' || old_id = old_ref)"""


def add(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    """Each row is a thread's five fields, then those of `_INSERT` from `seq` on."""
    by_thread: dict[Row, list[Row]] = {}
    for row in rows:
        by_thread.setdefault(row[:5], []).append(row[5:])
    docs: list[Row] = []
    for key, members in by_thread.items():
        asks = [_asks(member[4], member[-1]) for member in members]
        with_speaker = sum([": " in member[-1][:24] for member in members])
        talk = _TALK_OF_A_QUESTION * (len(asks) - asks.count(0)) + _TALK_OF_A_SPEAKER * with_speaker
        latest = (members[-1][0], max([member[2] for member in members]))
        first = _take_places(connection, (agent, *key), len(members), talk, latest)
        docs += [(first + place, asks[place], *member) for place, member in enumerate(members)]
    docs.sort()  # FTS5 writes a new segment whenever a rowid goes down.
    connection.executemany(_INSERT, docs)
    connection.executemany(
        "INSERT INTO words (rowid, body) VALUES (?, ?)", ((d[0], _body(*d[-3:])) for d in docs)
    )
    for doc in docs:
        if doc[5] or doc[6] == ERROR_SOLUTION:
            _add_details(connection, doc)


def remove(connection: sqlite3.Connection, agent: str, memory_id: str) -> None:
    """FTS5 keeps no copy of what it indexed, and has to be told that again."""
    sql = f"SELECT rowid, kind, tags, title, text FROM docs WHERE id = ? AND {AGENT_OF_DOC} = ?"
    for rowid, kind, tags, title, text in connection.execute(sql, (memory_id, agent)).fetchall():
        bodies = {"words": _body(tags, title, text), "errors": _essence(kind, title, text)}
        for table, body in bodies.items():
            if body is not None:
                connection.execute(
                    f"INSERT INTO {table} ({table}, rowid, body) VALUES ('delete', ?, ?)", (rowid, body)
                )
        connection.execute("DELETE FROM docs WHERE rowid = ?", (rowid,))
        connection.execute("DELETE FROM replacements WHERE new = ?", (rowid,))
        connection.execute("UPDATE replacements SET old = NULL WHERE old = ?", (rowid,))
        # The thread's id stays taken, but an empty one need not say whose it was.
        connection.execute(
            f"""UPDATE threads AS t SET run = NULL, lane = NULL, user = NULL, app = NULL
            WHERE id = ? AND NOT EXISTS (SELECT 1 FROM docs AS d WHERE {IN_THREAD})""",
            (rowid >> THREAD_BITS,),
        )


def link_replacements(connection: sqlite3.Connection) -> None:
    while connection.execute(_ACROSS_BRIDGES).rowcount:
        pass
    connection.execute(
        f"""UPDATE replacements SET old = (
            SELECT rowid FROM docs WHERE id = old_id AND {AGENT_OF_DOC} = old_agent AND rowid != new
        ) WHERE old IS NULL"""
    )


def _asks(kind: str, text: str) -> int:
    """2 if it ends on a question, 1 if it holds one, and else 0."""
    if "?" not in text and "？" not in text:
        return 2 if kind == "question" else 0
    return (
        2 if kind == "question" or text.rstrip().endswith(("?", "？")) else int("? " in text or "？" in text)
    )


def _body(tags: str, title: str, text: str) -> str:
    content = with_title(title, text)
    return searchable(content if tags == "[]" else f"{content}\n{tags}")


def _essence(kind: str, title: str, text: str) -> str | None:
    signature = signature_and_fix(kind, title, text)[0]
    return " ".join(signatures.essence(signature)) if signature else None


def _add_details(connection: sqlite3.Connection, doc: Row) -> None:
    rowid, details, kind = doc[0], json.loads(doc[5] or "{}"), doc[6]
    if (essence := _essence(kind, *doc[-2:])) is not None:
        connection.execute("INSERT INTO errors (rowid, body) VALUES (?, ?)", (rowid, essence))
    for ref in details.get("replaces", ()):
        connection.execute("INSERT INTO replacements VALUES (?, NULL, ?, ?)", (rowid, *ref.rsplit("#", 1)))
    if place := details.get("place"):
        keys = "".join(place_key(part.removesuffix("_name"), value) for part, value in place.items())
        connection.execute("UPDATE docs SET place_keys = ? WHERE rowid = ?", (keys, rowid))


def _take_places(connection: sqlite3.Connection, key: Row, count: int, talk: float, latest: Row) -> int:
    """Reserve places at the end of a thread, or of a new one if it is full. Return the first rowid.

    `latest` is the highest seq and the latest time among them.
    """
    thread, size = connection.execute(_OPEN_THREAD, key).fetchone() or (0, _THREAD_SIZE)
    if size + count > _THREAD_SIZE:
        sql = "INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        thread, size = connection.execute(sql, (*key, count, talk, *latest)).lastrowid or 0, 0
    else:
        sql = """UPDATE threads SET size = size + ?, talk = talk + ?, last_seq = ?, last_at = max(last_at, ?)
            WHERE id = ?"""
        connection.execute(sql, (count, talk, *latest, thread))
    return int(thread << THREAD_BITS | size)
