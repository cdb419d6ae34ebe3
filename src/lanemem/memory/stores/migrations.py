"""A store's schema, as numbered steps that only move forward. `PRAGMA user_version` is the last one run."""

import sqlite3

from lanemem import sqlite
from lanemem.errors import refuse_newer

# Rows are never edited. Each row's `seq` is that of the event that made it, and times are microseconds.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        # An envelope's receipt and its link in the audit chain. It holds no text.
        """CREATE TABLE events (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, op TEXT NOT NULL, outcome TEXT NOT NULL,
            at INTEGER NOT NULL, salt BLOB NOT NULL, digest BLOB NOT NULL, link BLOB NOT NULL
        )""",
        """CREATE TABLE memories (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL, at INTEGER NOT NULL,
            run TEXT, lane TEXT, user TEXT, app TEXT, visibility TEXT NOT NULL,
            kind TEXT NOT NULL, title TEXT NOT NULL, text TEXT NOT NULL, tags TEXT NOT NULL,
            origin TEXT NOT NULL, details TEXT, extra TEXT
        )""",
        """CREATE TABLE verifications (
            seq INTEGER PRIMARY KEY, memory TEXT NOT NULL, at INTEGER NOT NULL, verifier TEXT NOT NULL,
            code_marks TEXT NOT NULL
        )""",
        "CREATE INDEX verifications_by_memory ON verifications (memory, at)",
        "CREATE TABLE uses (seq INTEGER PRIMARY KEY, memory TEXT NOT NULL, at INTEGER NOT NULL)",
        """CREATE TABLE fates (
            seq INTEGER PRIMARY KEY, run TEXT, lane TEXT, state TEXT NOT NULL, abandoned TEXT NOT NULL
        )""",
        # What hooks saw, and the outcomes of tasks, which never expire.
        """CREATE TABLE captures (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL, at INTEGER NOT NULL,
            run TEXT, lane TEXT, user TEXT, app TEXT, expires INTEGER,
            event TEXT NOT NULL, text TEXT NOT NULL, tags TEXT NOT NULL, facts TEXT NOT NULL
        )""",
        "CREATE INDEX captures_by_expiry ON captures (expires)",
        """CREATE TABLE messages (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at INTEGER NOT NULL,
            run TEXT, lane TEXT, user TEXT, app TEXT,
            sender TEXT NOT NULL, source TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL,
            significant INTEGER NOT NULL, needs_person INTEGER NOT NULL, fold TEXT, count INTEGER NOT NULL
        )""",
        "CREATE INDEX messages_by_fold ON messages (fold) WHERE fold IS NOT NULL",
        "CREATE TABLE acks (seq INTEGER PRIMARY KEY, message TEXT NOT NULL UNIQUE, at INTEGER NOT NULL)",
        # Steps of lessons, wraps, loops and posts. `agent` is their author, and `fields` is JSON.
        """CREATE TABLE entries (
            seq INTEGER NOT NULL, place INTEGER NOT NULL, id TEXT NOT NULL, at INTEGER NOT NULL,
            run TEXT, lane TEXT, user TEXT, app TEXT, visibility TEXT NOT NULL, agent TEXT NOT NULL,
            type TEXT NOT NULL, key TEXT NOT NULL, fields TEXT NOT NULL, PRIMARY KEY (seq, place)
        )""",
        # An event whose rows were erased, the digest of what is left of them, and the refs that it replaced.
        """CREATE TABLE erasures (
            seq INTEGER NOT NULL, target INTEGER NOT NULL, digest TEXT NOT NULL, replaced TEXT,
            PRIMARY KEY (seq, target)
        )""",
        "CREATE INDEX erasures_by_target ON erasures (target)",
    ),
]

# The columns that the audit chain covers, under the version that brought them and in the order of an
# effect's row. What is here never changes, since stored digests rest on it. A migration that adds a column
# names it under its own number, and gives it no default, so that it is null in the rows from before.
HASHED_COLUMNS: dict[int, dict[str, str]] = {
    1: {
        "memories": "seq id at run lane user app visibility kind title text tags origin details extra",
        "verifications": "seq memory at verifier code_marks",
        "uses": "seq memory at",
        "fates": "seq run lane state abandoned",
        "captures": "seq id at run lane user app expires event text tags facts",
        "messages": (
            "seq id at run lane user app sender source title body significant needs_person fold count"
        ),
        "acks": "seq message at",
        "entries": "seq place id at run lane user app visibility agent type key fields",
        "erasures": "seq target digest replaced",
    },
}


def check_version(connection: sqlite3.Connection, path: str) -> int:
    found = sqlite.version(connection)
    refuse_newer(found, len(MIGRATIONS), path)
    return found


def migrate(connection: sqlite3.Connection, path: str) -> None:
    """Bring a store up to date. Only the holder of the drain lock calls this."""
    found = check_version(connection, path)
    connection.execute("PRAGMA journal_mode = WAL")
    for number in range(found + 1, len(MIGRATIONS) + 1):
        with sqlite.transaction(connection):
            for statement in MIGRATIONS[number - 1]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")
