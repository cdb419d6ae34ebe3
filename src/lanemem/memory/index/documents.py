"""Putting memories into the index's tables, and taking them out."""

import json
import sqlite3
from operator import itemgetter

from lanemem import sqlite
from lanemem.identity import GIT_LOG
from lanemem.memory.hits import with_title
from lanemem.memory.index import causes, paths, repository
from lanemem.memory.index.filters import place_key
from lanemem.memory.index.index import IN_PARTITION, PARTITION_BITS
from lanemem.memory.kinds import ERROR_SOLUTION, INBOX, LEARNED_FIX, is_quiet, signature_and_fix
from lanemem.memory.language import languages, signatures
from lanemem.memory.language.words import searchable
from lanemem.sqlite import Row

AGENT_OF_DOC = f"(SELECT agent FROM partitions WHERE partitions.id = docs.rowid >> {PARTITION_BITS})"

# The last places stay empty, so that a memory's neighbours are never in another partition.
_PARTITION_SIZE = (1 << PARTITION_BITS) - 8
# A partition is a conversation once these average 1: a fifth of it asks, or it has speakers and a few do.
_TALK_OF_A_QUESTION, _TALK_OF_A_SPEAKER = 5, 0.9
# Past this, a first line is a paragraph, of which only the start says what it is about.
_LONGEST_HEAD = 120
_OPEN_PARTITION = """
    SELECT id, size FROM partitions
    WHERE agent = ? AND run IS ? AND lane IS ? AND user IS ? AND app IS ? AND visibility = ?
    ORDER BY id DESC LIMIT 1"""
_DOCS = "docs (rowid, asks, seq, id, at, details, paths, stems, kind, origin, tags, title, text)"
_ACROSS_BRIDGES = """
    INSERT INTO replacements
    SELECT DISTINCT new, NULL,
        substr(old_ref, 1, instr(old_ref, '#') - 1), substr(old_ref, instr(old_ref, '#') + 1)
    FROM replacements AS broken CROSS JOIN bridges ON agent = old_agent AND id = old_id
    WHERE old IS NULL AND NOT EXISTS (
        SELECT 1 FROM replacements WHERE new = broken.new AND old_agent || '#' || old_id = old_ref)"""


def add(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> None:
    """Each row is a partition's five fields, and then the memory's own."""
    docs = []
    words = []
    files = []
    detailed = []
    for rowid, asks, memory in _placed(connection, agent, rows):
        seq, memory_id, at, details, extra, kind, origin, tags, title, text = memory
        about, keys = paths.of_memory(title, text, details, extra)
        listed = paths.joined(about)
        content = _content(title, text, details)
        stems = None
        if language := languages.of(content):
            stems = _stems(connection, content, language)
        row = (rowid, asks, seq, memory_id, at, details, listed, stems, kind, origin, tags, title, text)
        docs.append(row)
        words.append(_words(rowid, content, tags, about, stems))
        if (INBOX in tags or LEARNED_FIX in tags) and is_quiet(json.loads(tags), title):
            connection.execute("INSERT INTO quiet VALUES (?)", (rowid,))
        if agent == GIT_LOG and extra and '"reverts"' in extra:
            repository.note_reverts(connection, f"{agent}#{memory_id}", extra)
        for key in keys:
            files.append((key, at, rowid, len(keys)))
        if details or kind == ERROR_SOLUTION:
            detailed.append((rowid, details, _essence(kind, tags, title, text)))
    sqlite.insert(connection, _DOCS, docs)
    connection.executemany("INSERT INTO words (rowid, head, body, paths) VALUES (?, ?, ?, ?)", words)
    connection.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?)", files)
    for rowid, details, essence in detailed:
        _add_details(connection, rowid, details, essence)


def _placed(connection: sqlite3.Connection, agent: str, rows: list[Row]) -> list[tuple[int, int, Row]]:
    """Each memory with its rowid, and whether it asks something."""
    by_partition: dict[Row, list[Row]] = {}
    for row in rows:
        by_partition.setdefault(row[:5], []).append(row[5:])
    placed: list[tuple[int, int, Row]] = []
    for key, memories in by_partition.items():
        asks = []
        talk = 0.0
        for _, _, _, _, _, kind, _, _, _, text in memories:
            asks.append(_asks(kind, text))
            if asks[-1]:
                talk += _TALK_OF_A_QUESTION
            if ": " in text[:24]:
                talk += _TALK_OF_A_SPEAKER
        latest = (memories[-1][0], max(map(itemgetter(2), memories)))
        first = _take_places(connection, (agent, *key), len(memories), talk, latest)
        placed += zip(range(first, first + len(memories)), asks, memories, strict=True)
    placed.sort()  # FTS5 writes a new segment whenever a rowid goes down.
    return placed


def remove(connection: sqlite3.Connection, agent: str, memory_id: str) -> None:
    """FTS5 keeps no copy of what it indexed, and has to be told that again."""
    sql = f"""SELECT rowid, at, details, paths, stems, kind, tags, title, text FROM docs
        WHERE id = ? AND {AGENT_OF_DOC} = ?"""
    rows = connection.execute(sql, (memory_id, agent)).fetchall()
    for rowid, at, details, listed, stems, kind, tags, title, text in rows:
        causes.remove(connection, rowid, details)
        repository.remove(connection, rowid, f"{agent}#{memory_id}")
        connection.execute(
            "INSERT INTO words (words, rowid, head, body, paths) VALUES ('delete', ?, ?, ?, ?)",
            _words(rowid, _content(title, text, details), tags, paths.split(listed), stems),
        )
        connection.execute("DELETE FROM quiet WHERE doc = ?", (rowid,))
        if (essence := _essence(kind, tags, title, text)) is not None:
            connection.execute(
                "INSERT INTO errors (errors, rowid, body) VALUES ('delete', ?, ?)", (rowid, essence)
            )
        for path in paths.split(listed):
            for key in paths.keys_for(path):
                connection.execute("DELETE FROM files WHERE key = ? AND at = ? AND doc = ?", (key, at, rowid))
        connection.execute("DELETE FROM docs WHERE rowid = ?", (rowid,))
        connection.execute("DELETE FROM replacements WHERE new = ?", (rowid,))
        connection.execute("UPDATE replacements SET old = NULL WHERE old = ?", (rowid,))
        # The partition's id stays taken, but an empty one need not say whose it was.
        connection.execute(
            f"""UPDATE partitions AS t SET run = NULL, lane = NULL, user = NULL, app = NULL
            WHERE id = ? AND NOT EXISTS (SELECT 1 FROM docs AS d WHERE {IN_PARTITION})""",
            (rowid >> PARTITION_BITS,),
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
    if kind == "question":
        return 2
    if "?" not in text and "？" not in text:
        return 0
    if text.rstrip().endswith(("?", "？")):
        return 2
    return int("? " in text or "？" in text)


def _content(title: str, text: str, details: str | None) -> str:
    if not title and not details:
        return text
    return with_title(title, causes.with_key_lines(text, details))


def _words(rowid: int, content: str, tags: str, about: list[str], stems: str | None) -> Row:
    """A row of `words`."""
    head, body = _head_and_body(content)
    if tags != "[]":
        body += f"\n{tags}"
    head, body = searchable(head), searchable(body)
    if stems:
        of_head, _, of_body = stems.partition("\n")
        head += f" {of_head}"
        body += f" {of_body}"
    return rowid, head, body, paths.words_of(about) if about else ""


def _head_and_body(content: str) -> tuple[str, str]:
    end = content.find("\n", 0, _LONGEST_HEAD)
    if end < 0:
        end = content.find(" ", _LONGEST_HEAD)
    if end < 0:
        return content, ""
    return content[:end], content[end:]


def _stems(connection: sqlite3.Connection, content: str, language: str) -> str:
    """A line each for the head and the body. They are kept, since a later stemmer may give others."""
    connection.execute("INSERT OR IGNORE INTO languages VALUES (?)", (language,))
    return "\n".join(" ".join(languages.stems(part, language).values()) for part in _head_and_body(content))


def _essence(kind: str, tags: str, title: str, text: str) -> str | None:
    if f'"{LEARNED_FIX}"' in tags:  # It is found by its key lines.
        return None
    signature = signature_and_fix(kind, title, text)[0]
    return " ".join(signatures.essence(signature)) if signature else None


def _add_details(connection: sqlite3.Connection, rowid: int, stored: str | None, essence: str | None) -> None:
    causes.add(connection, rowid, stored)
    if essence is not None:
        connection.execute("INSERT INTO errors (rowid, body) VALUES (?, ?)", (rowid, essence))
    if not stored or ('"replaces"' not in stored and '"place"' not in stored):
        return
    details = json.loads(stored)
    for ref in details.get("replaces", ()):
        connection.execute("INSERT INTO replacements VALUES (?, NULL, ?, ?)", (rowid, *ref.rsplit("#", 1)))
    if place := details.get("place"):
        keys = "".join(place_key(part.removesuffix("_name"), value) for part, value in place.items())
        connection.execute("UPDATE docs SET place_keys = ? WHERE rowid = ?", (keys, rowid))


def _take_places(connection: sqlite3.Connection, key: Row, count: int, talk: float, latest: Row) -> int:
    """Reserve places at the end of a partition, or of a new one if it is full. Return the first rowid.

    `latest` is the highest seq and the latest time among them.
    """
    partition, size = connection.execute(_OPEN_PARTITION, key).fetchone() or (0, _PARTITION_SIZE)
    if size + count > _PARTITION_SIZE:
        sql = "INSERT INTO partitions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        partition = connection.execute(sql, (*key, count, talk, *latest)).lastrowid or 0
        size = 0
    else:
        sql = """UPDATE partitions SET size = size + ?, talk = talk + ?, last_seq = ?,
            last_at = max(last_at, ?) WHERE id = ?"""
        connection.execute(sql, (count, talk, *latest, partition))
    return int(partition << PARTITION_BITS | size)
