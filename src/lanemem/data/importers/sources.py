"""Opening other tools' files without changing them."""

from __future__ import annotations

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from lanemem import files, json_text, limits, text
from lanemem.errors import LanememError

# An object as another tool wrote it, or a line for the queue that is made of one. It is not checked yet.
Row = dict[str, Any]

LARGEST_DOCUMENT = 512 * limits.MIB
_LONGEST_LINE = 4 * limits.LINE


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._tables = self._names("SELECT name FROM sqlite_schema WHERE type = 'table'")

    def columns(self, table: str) -> set[str]:
        return self._names("SELECT name FROM pragma_table_info(?)", table)

    def rows(self, table: str) -> Iterator[Row]:
        """Nothing, if that version has no such table."""
        if table not in self._tables:
            return
        cursor = self._connection.cursor()
        cursor.row_factory = sqlite3.Row
        for row in cursor.execute(f'SELECT * FROM "{table}"'):
            yield dict(row)

    def _names(self, sql: str, *parameters: str) -> set[str]:
        return {name for (name,) in self._connection.execute(sql, parameters)}


def is_database(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(15) == b"SQLite format 3"


@contextmanager
def database(path: Path) -> Iterator[Database]:
    """A copy, with its log. Even a reader would make files beside the original."""
    with tempfile.TemporaryDirectory(prefix="lanemem-import-") as scratch:
        for suffix in ("", "-wal"):
            if Path(f"{path}{suffix}").exists():
                shutil.copyfile(f"{path}{suffix}", f"{scratch}/copy{suffix}")
        try:
            with closing(sqlite3.connect(f"{scratch}/copy")) as connection:
                connection.text_factory = lambda data: data.decode(errors="replace")
                (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if finding != "ok":
                    raise sqlite3.DatabaseError(text.squeezed(finding))
                if not connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
                    raise sqlite3.DatabaseError("it has no tables")
                yield Database(connection)
        except sqlite3.Error as error:
            raise LanememError(
                f"{path} is damaged ({error}). If its tool is running, stop that and try again."
            ) from None


def document(path: Path) -> Row:
    found = json_text.parse(files.read_text(path, LARGEST_DOCUMENT), str(path))
    if not isinstance(found, dict):
        raise LanememError(f"{path} is damaged: it should be a JSON object.")
    return found


def listed(value: object) -> list[Any]:
    """What should be a list, and is taken for an empty one if it is not."""
    if isinstance(value, list):
        return value
    return []


def objects(value: object) -> list[Row]:
    return [item for item in listed(value) if isinstance(item, dict)]


def parsed(value: object) -> Row:
    """An object that may be kept as JSON text. Anything else gives an empty one."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    if isinstance(value, dict):
        return value
    return {}


def first_line(path: Path) -> Row | None:
    for _, row in lines(path):
        return row
    return None


def lines(path: Path) -> Iterator[tuple[str, Row]]:
    """Each line that is not blank, with where it is. One that is too long or no JSON object is empty."""
    with open(path, "rb") as file:
        encoding = text.encoding_of(file.read(4))
    with open(path, encoding=encoding, errors="replace", newline="\n") as source:
        number = 0
        while line := source.readline(_LONGEST_LINE):
            number += 1
            if content := line.strip("\ufeff \t\r\n"):
                yield f"{path.name} line {number}", parsed(content)
            while line and not line.endswith("\n"):  # The rest of a long line is no line of its own.
                line = source.readline(_LONGEST_LINE)
