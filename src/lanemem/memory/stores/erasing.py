"""Deleting forgotten rows from a store. `scrubbing` then clears the files of them."""

import os
import sqlite3

from lanemem import sqlite
from lanemem.memory.stores import chain

# The others hold ids and times, and no text.
_TABLES_WITH_TEXT = ("memories", "verifications", "fates", "captures", "messages", "entries")


def from_store(connection: sqlite3.Connection, targets: list[list[str]]) -> list[tuple[int, str, str | None]]:
    """For each event that lost rows: its seq, the digest of what is left, and the refs that it replaced.

    A target is an event's id, and then the place of one of its entries if only that is to go.
    """
    touched: dict[int, str | None] = {}
    sql = """SELECT seq, json_extract(details, '$.replaces')
        FROM events LEFT JOIN memories USING (seq) WHERE events.id = ?"""
    for event_id, *place in targets:
        for seq, replaced in connection.execute(sql, (event_id,)).fetchall():
            if _delete(connection, seq, *place):
                touched[seq] = replaced
    layout = chain.Layout(sqlite.version(connection))
    return [(seq, _seal(connection, layout, seq), touched[seq]) for seq in sorted(touched)]


def _delete(connection: sqlite3.Connection, seq: int, place: str | None = None) -> int:
    """Return how many rows went."""
    if place is not None:
        return connection.execute("DELETE FROM entries WHERE seq = ? AND place = ?", (seq, place)).rowcount
    deleted = 0
    for table in _TABLES_WITH_TEXT:
        deleted += connection.execute(f"DELETE FROM {table} WHERE seq = ?", (seq,)).rowcount
    return deleted


def _seal(connection: sqlite3.Connection, layout: chain.Layout, seq: int) -> str:
    """The event's salt is replaced, so that the digest in the chain cannot confirm a guess at the text."""
    salt = os.urandom(chain.SALT_BYTES)
    connection.execute("UPDATE events SET salt = ? WHERE seq = ?", (salt, seq))
    left: chain.Effect = []
    for table in layout.tables:
        for row in connection.execute(f"{layout.select(table)} WHERE seq = ? ORDER BY 2", (seq,)):
            left.append((table, row))
    return layout.digest(salt, left).hex()
