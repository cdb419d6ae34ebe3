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
_SPEAKER = re.compile(r"(\w{2,30}): ")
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
        row = vectors.execute("SELECT model, build FROM made_for").fetchone()
        known_model, known_build = row or (None, None)
        if known_model != model.identity:
            known_build = None
        build, docs = _next_docs(home, vectors, known_build, most)
        if build is None:
            return 0
        with sqlite.transaction(vectors):
            if build != known_build:
                _start_over(vectors, keep=known_model == model.identity)
                vectors.execute("INSERT INTO made_for VALUES (?, ?)", (model.identity, build))
            for rowid, title, text, in_conversation in docs:
                if in_conversation and (speaker := _SPEAKER.match(text)):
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
    if not os.path.exists(home.index):
        return None, []
    try:
        with closing(sqlite.open_reader(home.index)) as index:
            index.execute("BEGIN")
            if not sqlite.version(index):
                return None, []
            [(build,)] = index.execute("SELECT id FROM build").fetchall()
            if build != known_build:
                progress = {}
            return build, _docs_beyond(index, progress, most)
    except sqlite3.Error:
        return None, []


def _docs_beyond(index: sqlite3.Connection, progress: dict[int, int], most: int) -> list[Row]:
    """`progress` says how many memories of each partition have a vector."""
    docs: list[Row] = []
    for partition, size, is_conversation in index.execute(_PARTITIONS).fetchall():
        done = progress.get(partition, 0)
        if done < size and len(docs) < most:
            first = partition << PARTITION_BITS
            docs += index.execute(_DOCS, (is_conversation, first + done, first + size, most - len(docs)))
    return docs


def _start_over(vectors: sqlite3.Connection, keep: bool) -> None:
    if keep:
        vectors.execute("UPDATE vectors SET doc = NULL")
    else:
        vectors.execute("DELETE FROM vectors")
    vectors.execute("DELETE FROM progress")
    vectors.execute("DELETE FROM made_for")


def _add(vectors: sqlite3.Connection, model: Model, rowid: int, text: str) -> None:
    digest = hashlib.sha256(text.encode()).digest()[:16]
    known = vectors.execute("SELECT vector FROM vectors WHERE digest = ?", (digest,)).fetchone()
    if known:
        (vector,) = known
    else:
        vector = model.embed(text).astype(np.float16).tobytes()
    vectors.execute("INSERT INTO vectors VALUES (NULL, ?, ?, ?)", (rowid, digest, vector))
    partition, done = divmod(rowid + 1, 1 << PARTITION_BITS)
    vectors.execute("INSERT OR REPLACE INTO progress VALUES (?, ?)", (partition, done))
