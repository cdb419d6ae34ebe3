"""What the repository says of memories: which commits were undone, and what its shared files now hold."""

import json
import sqlite3
from typing import TypedDict

from lanemem.identity import GIT_LOG, SHARED_FILES, Identity
from lanemem.memory.index.index import PARTITION_BITS
from lanemem.sqlite import Steps

SHARED_ENTRY = "shared"
# For partitions. What the repository holds did not happen here: it is no news, and waits for no wrap.
HAPPENED_HERE = f"agent NOT IN ('{GIT_LOG}', '{SHARED_FILES}')"
_MOST_REVERTS_OF_REVERTS = 20


class Holding(TypedDict):
    """A memory or a lesson that a shared file holds, or once held."""

    ref: str
    # The digest of the file that held it last.
    version: str
    is_held: bool
    # False for a lesson, and for a memory that was forgotten.
    is_stored: bool


def note_holdings(connection: sqlite3.Connection, fields: str) -> None:
    """Apply an entry of the type `shared`."""
    change = json.loads(fields)
    for ref in change.get("dropped", ()):
        sql = "INSERT INTO shared VALUES (?, '', 0, NULL) ON CONFLICT (ref) DO UPDATE SET is_held = 0"
        connection.execute(sql, (ref,))
    for held in change.get("held", ()):
        connection.execute("REPLACE INTO shared VALUES (?, ?, 1, NULL)", (held["ref"], held["version"]))


def link_holdings(connection: sqlite3.Connection) -> None:
    """An entry may be indexed before the store of the memory that it names."""
    connection.execute(
        f"""UPDATE shared SET doc = (
            SELECT d.rowid FROM docs AS d CROSS JOIN partitions AS t ON t.id = d.rowid >> {PARTITION_BITS}
            WHERE d.id = substr(ref, instr(ref, '#') + 1) AND agent || '#' || d.id = ref
        ) WHERE doc IS NULL"""
    )


def note_reverts(connection: sqlite3.Connection, ref: str, extra: str) -> None:
    reverted = json.loads(extra).get("reverts")
    if isinstance(reverted, list):
        for old in reverted:
            connection.execute("INSERT OR IGNORE INTO reverts VALUES (?, ?)", (str(old), ref))


def remove(connection: sqlite3.Connection, rowid: int, ref: str) -> None:
    connection.execute("UPDATE shared SET doc = NULL WHERE doc = ?", (rowid,))
    if ref.startswith(f"{GIT_LOG}#"):
        connection.execute("DELETE FROM reverts WHERE new = ?", (ref,))


def holdings(viewer: Identity) -> Steps[list[Holding]]:
    """It gives no text."""
    found = []
    for ref, version, is_held, doc in (yield "SELECT ref, version, is_held, doc FROM shared", ()):
        found.append(Holding(ref=ref, version=version, is_held=bool(is_held), is_stored=doc is not None))
    return found


def undoing(ref: str, depth: int = 0) -> Steps[str | None]:
    """The ref of a commit that reverts this memory's work, and that has not been reverted itself."""
    if depth == _MOST_REVERTS_OF_REVERTS:
        return None
    for (revert,) in (yield "SELECT new FROM reverts WHERE old = ?", (ref,)):
        if not (yield from undoing(revert, depth + 1)):
            return str(revert)
    return None
