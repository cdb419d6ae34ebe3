"""The errors that fixes were seen to mend. Each key line is found again by its fingerprint."""

import json
import sqlite3

from lanemem.memory.language import signatures


def key_lines(details: str | None) -> list[str]:
    if not details or '"solved_error"' not in details:
        return []
    return list(json.loads(details).get("solved_error", {}).get("key_lines", ()))


def with_key_lines(text: str, details: str | None) -> str:
    """So that a note in an agent's own words is recalled by the error that it is about."""
    if not details:
        return text
    return "\n".join([text, *(line for line in key_lines(details) if line not in text)])


def add(connection: sqlite3.Connection, rowid: int, details: str | None) -> None:
    for line in key_lines(details):
        connection.execute("INSERT OR IGNORE INTO causes VALUES (?, ?)", (signatures.key_of(line), rowid))


def remove(connection: sqlite3.Connection, rowid: int, details: str | None) -> None:
    for line in key_lines(details):
        connection.execute("DELETE FROM causes WHERE key = ? AND doc = ?", (signatures.key_of(line), rowid))
