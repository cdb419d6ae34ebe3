"""Embedding what is new in the index. It has its own file and lock, so the drain never waits for it."""

from __future__ import annotations

import hashlib
import os
import re
import sqlite3
from contextlib import closing

import numpy as np

from lanemem import files, sqlite
from lanemem.errors import Damaged
from lanemem.home import Home
from lanemem.memory.hits import with_title
from lanemem.memory.index.index import IS_CONVERSATION, PARTITION_BITS
from lanemem.memory.semantic.model import Model
from lanemem.sqlite import Row

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS made_for (model TEXT, build TEXT);
    -- `doc` is a rowid of that build of the index. After a rebuild it is null, until the digest is met.
    CREATE TABLE IF NOT EXISTS vectors (
        n INTEGER PRIMARY KEY AUTOINCREMENT, doc INTEGER, digest BLOB, vector BLOB
    );
    CREATE INDEX IF NOT EXISTS vectors_by_digest ON vectors (digest);
    CREATE INDEX IF NOT EXISTS vectors_unplaced ON vectors (n) WHERE doc IS NULL;
    CREATE TABLE IF NOT EXISTS speakers (name TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS progress (thread INTEGER PRIMARY KEY, size INTEGER);
"""
_PARTITIONS = f"SELECT id, size, {IS_CONVERSATION} FROM partitions ORDER BY id DESC"
_DOCS = "SELECT rowid, title, text, ? FROM docs WHERE rowid >= ? AND rowid < ? LIMIT ?"


def embed_some(home: Home, model: Model, most: int) -> int | None:
    """Embed up to `most` memories. Return how many, or None if another process is at it."""
    lock = files.Lock(home.vectors_lock)
    if not lock.acquire():
        return None
    try:
        try:
            return _embed_some(home, model, most)
        except Damaged:
            sqlite.discard(home.vectors)
            return _embed_some(home, model, most)
    finally:
        lock.release()


def _embed_some(home: Home, model: Model, most: int) -> int:
    with sqlite.errors_of(home.vectors), closing(sqlite.open_writer(home.vectors)) as vectors:
        vectors.executescript(_SCHEMA)
        made_for = vectors.execute("SELECT model, build FROM made_for").fetchone() or (None, None)
        build, docs = _next_docs(home, vectors, made_for[1] if made_for[0] == model.identity else None, most)
        if build is None:
            return 0
        with sqlite.transaction(vectors):
            if made_for != (model.identity, build):
                _start_over(vectors, keep=made_for[0] == model.identity)
                vectors.execute("INSERT INTO made_for VALUES (?, ?)", (model.identity, build))
            for rowid, title, text, in_conversation in docs:
                if speaker := in_conversation and re.match(r"(\w{2,30}): ", text):
                    vectors.execute("INSERT OR IGNORE INTO speakers VALUES (?)", (speaker[1],))
                _add(vectors, model, rowid, with_title(title, text))
            if len(docs) < most:
                vectors.execute("DELETE FROM vectors WHERE doc IS NULL")
        return len(docs)


def _next_docs(
    home: Home, vectors: sqlite3.Connection, known_build: str | None, most: int
) -> tuple[str | None, list[Row]]:
    """The index's build, and memories of it that have no vector. No build while it cannot be read."""
    progress = dict(vectors.execute("SELECT thread, size FROM progress"))
    docs: list[Row] = []
    if not os.path.exists(home.index):
        return None, docs
    try:
        with closing(sqlite.open_reader(home.index)) as index:
            index.execute("BEGIN")
            if not sqlite.version(index):
                return None, docs
            [(build,)] = index.execute("SELECT id FROM build").fetchall()
            for partition, size, is_talk in index.execute(_PARTITIONS).fetchall():
                done = progress.get(partition, 0) if build == known_build else 0
                if done < size and len(docs) < most:
                    start = partition << PARTITION_BITS
                    docs += index.execute(_DOCS, (is_talk, start + done, start + size, most - len(docs)))
    except sqlite3.Error:
        return None, []
    return build, docs


def _start_over(vectors: sqlite3.Connection, keep: bool) -> None:
    vectors.execute("UPDATE vectors SET doc = NULL" if keep else "DELETE FROM vectors")
    vectors.execute("DELETE FROM progress")
    vectors.execute("DELETE FROM made_for")


def _add(vectors: sqlite3.Connection, model: Model, rowid: int, text: str) -> None:
    digest = hashlib.sha256(text.encode()).digest()[:16]
    known = vectors.execute("SELECT vector FROM vectors WHERE digest = ?", (digest,)).fetchone()
    vector = known[0] if known else model.embed(text).astype(np.float16).tobytes()
    vectors.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", (rowid, digest, vector))
    vectors.execute("INSERT OR REPLACE INTO progress VALUES (?, ?)", divmod(rowid + 1, 1 << PARTITION_BITS))
