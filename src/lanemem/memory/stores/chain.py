"""The hashes of the audit chain, and the columns that they cover.

An event's digest is a salted hash of the rows that it made, and its link is a hash of the link
before, its receipt and its digest. So text can later be erased, with its salt, and the chain still holds.
"""

import json
from hashlib import sha256

from lanemem.memory.stores import migrations
from lanemem.sqlite import Row

GENESIS = bytes(32)
SALT_BYTES = 16
EVENT_COLUMNS = "seq, id, op, outcome, at, salt, digest, link"

# The rows that an event made, each with its table.
Effect = list[tuple[str, Row]]

# What `json.dumps` calls with compact separators. Setting it up for each event would double its cost.
_canonical = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, repr, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


class Layout:
    """The tables that hold effects, with their columns, in a store of one version.

    A row is hashed without the nulls at its end in columns that were added to its table. So a row from
    before a migration keeps its digest, and a value that is put into its new column is still found out.
    """

    def __init__(self, version: int) -> None:
        # In the order in which an event's rows are hashed.
        self.tables: dict[str, list[str]] = {}
        # For each table that has gained columns, how many it began with.
        self._first_widths: dict[str, int] = {}
        for number in range(1, version + 1):
            for table, columns in migrations.HASHED_COLUMNS.get(number, {}).items():
                if table in self.tables:
                    self._first_widths.setdefault(table, len(self.tables[table]))
                self.tables.setdefault(table, []).extend(columns.split())

    def select(self, table: str) -> str:
        return f"SELECT {', '.join(self.tables[table])} FROM {table}"

    def with_columns(self, table: str) -> str:
        return f"{table} ({', '.join(self.tables[table])})"

    def padded(self, table: str, rows: list[Row]) -> list[Row]:
        """The rows for `insert`. An effect may leave out the added columns that it has no value for."""
        if table not in self._first_widths:
            return rows
        width = len(self.tables[table])
        return [row + (None,) * (width - len(row)) for row in rows]

    def digest(self, salt: bytes, effect: Effect) -> bytes:
        if self._first_widths:
            effect = [(table, self._trimmed(table, row)) for table, row in effect]
        return sha256(salt + "".join(_canonical(effect, 0)).encode()).digest()

    def _trimmed(self, table: str, row: Row) -> Row:
        first_width = self._first_widths.get(table, len(row))
        while len(row) > first_width and row[-1] is None:
            row = row[:-1]
        return row


def link(
    previous: bytes, seq: int, event_id: str, op: str, outcome: str, at: int, effect_digest: bytes
) -> bytes:
    return sha256(previous + effect_digest + f"{seq} {event_id} {op} {outcome} {at}".encode()).digest()
