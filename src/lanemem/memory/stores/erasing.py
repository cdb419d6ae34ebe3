"""Deleting forgotten rows from a store. `scrubbing` then clears the files of them."""

import os
import sqlite3

from lanemem.memory.stores import chain

# The others hold ids and times, and no text.
_TABLES_WITH_TEXT = ("memories", "verifications", "fates", "captures", "messages", "entries")


def from_store(connection: sqlite3.Connection, targets: list[list[str]]) -> list[tuple[int, str, str | None]]:
    """For each event that lost rows: its seq, the digest of what is left, and the refs that it replaced.

    Its salt is replaced, so that the digest in the chain cannot confirm a guess at the text.
    """
    touched: dict[int, str | None] = {}
    sql = """SELECT seq, json_extract(details, '$.replaces')
        FROM events LEFT JOIN memories USING (seq) WHERE events.id = ?"""
    for event_id, *place in targets:
        for seq, replaced in connection.execute(sql, (event_id,)).fetchall():
            condition = "seq = ? AND place = ?" if place else "seq = ?"
            for table in ("entries",) if place else _TABLES_WITH_TEXT:
                if connection.execute(f"DELETE FROM {table} WHERE {condition}", (seq, *place)).rowcount:
                    touched[seq] = replaced
    return [(seq, _seal(connection, seq), touched[seq]) for seq in sorted(touched)]


def _seal(connection: sqlite3.Connection, seq: int) -> str:
    salt = os.urandom(chain.SALT_BYTES)
    connection.execute("UPDATE events SET salt = ? WHERE seq = ?", (salt, seq))
    left = [
        (table, row)
        for table in chain.TABLES
        for row in connection.execute(f"SELECT * FROM {table} WHERE seq = ? ORDER BY 2", (seq,))
    ]
    return chain.digest(salt, left).hex()
