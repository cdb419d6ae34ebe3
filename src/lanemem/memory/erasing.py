"""Deleting forgotten rows from a store. `scrubbing` then clears the files of them."""

import os
import sqlite3

from lanemem.memory import chain

# The others hold ids and times, and no text.
_TABLES_WITH_TEXT = ("memories", "verifications", "fates", "captures", "messages", "entries")


def from_store(connection: sqlite3.Connection, targets: list[list[str]]) -> dict[int, str]:
    """Return the digest of what is left of each event that lost rows.

    Its salt is replaced, so that the digest in the chain cannot confirm a guess at the text.
    """
    touched = set()
    for event_id, *entry in targets:
        for (seq,) in connection.execute("SELECT seq FROM events WHERE id = ?", (event_id,)).fetchall():
            condition = "seq = ? AND type = ? AND key = ?" if entry else "seq = ?"
            for table in ("entries",) if entry else _TABLES_WITH_TEXT:
                if connection.execute(f"DELETE FROM {table} WHERE {condition}", (seq, *entry)).rowcount:
                    touched.add(seq)
    return {seq: _seal(connection, seq) for seq in touched}


def _seal(connection: sqlite3.Connection, seq: int) -> str:
    salt = os.urandom(chain.SALT_BYTES)
    connection.execute("UPDATE events SET salt = ? WHERE seq = ?", (salt, seq))
    left = [
        (table, row)
        for table in chain.TABLES
        for row in connection.execute(f"SELECT * FROM {table} WHERE seq = ? ORDER BY 2", (seq,))
    ]
    return chain.digest(salt, left).hex()
