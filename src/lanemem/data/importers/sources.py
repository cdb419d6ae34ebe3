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

Row = dict[str, Any]

LARGEST_DOCUMENT = 512 * limits.MIB


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._tables = {
            row[0] for row in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        }

    def columns(self, table: str) -> set[str]:
        return {row[0] for row in self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}

    def rows(self, table: str) -> Iterator[Row]:
        """Nothing, if that version has no such table."""
        if table in self._tables:
            cursor = self._connection.execute(f'SELECT * FROM "{table}"')
            yield from (
                dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor
            )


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
                if (finding := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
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


def objects(value: object) -> list[Row]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def parsed(value: object) -> Row:
    """An object that may be kept as JSON text."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def lines(path: Path) -> Iterator[tuple[str, Row]]:
    """Each line that is not blank, with where it is. One that is no JSON object is empty."""
    with open(path, "rb") as file:
        encoding = text.encoding_of(file.read(4))
    with open(path, encoding=encoding, errors="replace", newline="\n") as source:
        number = 0
        while line := source.readline(4 * limits.LINE):
            number += 1
            if line := line.strip("\ufeff \t\r\n"):
                yield f"{path.name} line {number}", parsed(line)
