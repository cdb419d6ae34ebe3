"""The least that the same work can cost, with none of lanemem's guarantees."""

import hashlib
import itertools
import json
import os
import re
import sqlite3

from lanemem.memory.language.english import STOP_WORDS


def raw_append(path, texts):
    for text in texts:
        fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(fd, json.dumps({"text": text}).encode() + b"\n")
        getattr(os, "fdatasync", os.fsync)(fd)
        os.close(fd)


def raw_drain(lines_path, database_path):
    """json, a sha256 chain, one table and FTS5, in batches of 1,000 with synchronous=FULL."""
    connection = sqlite3.connect(database_path, isolation_level=None)
    connection.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        CREATE TABLE memories (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, text TEXT, link BLOB);
        CREATE VIRTUAL TABLE words USING fts5(text, content=memories, tokenize='porter unicode61');
    """)
    link, seq = b"", 0
    with open(lines_path, "rb") as file:
        while lines := list(itertools.islice(file, 1000)):
            rows, first = [], seq
            for line in lines:
                record = json.loads(line)
                link, seq = hashlib.sha256(link + line).digest(), seq + 1
                rows.append((seq, record["id"], record["text"], link))
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("INSERT INTO memories VALUES (?, ?, ?, ?)", rows)
            connection.execute(
                "INSERT INTO words (rowid, text) SELECT seq, text FROM memories WHERE seq > ?", (first,)
            )
            connection.execute("COMMIT")
    connection.close()


def raw_recall(connection, query, limit=50, stop_words=STOP_WORDS):
    """FTS5's best matches for any of the words, with their ids and texts."""
    words = [word for word in dict.fromkeys(re.findall(r"[^\W_]+", query.lower())) if word not in stop_words]
    sql = """SELECT id, text FROM (
        SELECT rowid AS seq, bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY score LIMIT ?
    ) CROSS JOIN memories USING (seq) ORDER BY score"""
    return connection.execute(sql, (" OR ".join(f'"{word}"' for word in words) or '""', limit)).fetchall()


def words_only():
    """What `raw_recall` needs, for memories that arrive bit by bit."""
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE memories (seq INTEGER PRIMARY KEY, id TEXT, text TEXT)")
    connection.execute("CREATE VIRTUAL TABLE words USING fts5(text, tokenize='porter unicode61')")
    return connection


def add_words(connection, memories):
    for memory in memories:
        added = connection.execute(
            "INSERT INTO memories VALUES (NULL, ?, ?)", (memory["key"], memory["text"])
        )
        connection.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (added.lastrowid, memory["text"]))
