"""Secrets in Markdown tables: in the cell behind their name, or in the column under it."""

import re
from collections.abc import Iterator

from lanemem.redaction import names, values

# In JSON source, a line ends on an escape.
_LINE_BREAK = r"\n|\\n(?=[ |])"
_CELL = r"(?:\\\||[^|])+"
_RULE = r"[\s|:-]*"
_DECORATION = " \t\r*`\"'"
_LONGEST_NAME = 60

Cell = tuple[int, str]


def find(text: str, signs: list[str]) -> list[tuple[int, int, int]]:
    spans = []
    column_kinds: list[int | None] = []
    kinds: list[int | None] = []
    for start, line in _lines(text):
        if "|" not in line:
            column_kinds = []
            kinds = []
            continue
        if "-" in line and re.fullmatch(_RULE, line):  # So the row before was the header.
            column_kinds = kinds
            continue
        lowered = line.lower()
        if not (column_kinds or any(sign in lowered for sign in signs)):
            kinds = []
            continue
        cells = _cells(line, start)
        kinds = [_kind(content) for _, content in cells]
        named = list(zip(column_kinds, cells, strict=False))
        # Without bars around both cells, it is more likely a shell's pipe or a union of types.
        first_bar = start + line.find("|")
        last_bar = start + line.rfind("|")
        for kind, name, value in zip(kinds, cells, cells[1:], strict=False):
            if column_kinds or first_bar < name[0] < value[0] < last_bar:
                named.append((kind, value))
        for kind, (position, content) in named:
            if secret := _secret_in(content, kind):
                spans.append((start, position, position + len(secret)))
    return spans


def _lines(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for line_break in re.finditer(_LINE_BREAK, text):
        yield start, text[start : line_break.start()]
        start = line_break.end()
    yield start, text[start:]


def _cells(line: str, offset: int) -> list[Cell]:
    """The content of each cell, with its place in the text."""
    cells = []
    for cell in re.finditer(_CELL, line):
        indent = len(cell[0]) - len(cell[0].lstrip(_DECORATION))
        cells.append((offset + cell.start() + indent, cell[0].strip(_DECORATION)))
    return cells


def _kind(content: str) -> int | None:
    if len(content) > _LONGEST_NAME:
        return None
    name = content.partition(" (")[0].rstrip(": ")
    signs = names.signs_in(name.lower())
    if not signs:
        return None
    for word in names.PASSWORD_WORDS.intersection(signs):
        if name.lower().endswith(word) or name.lower().startswith((f"{word} for ", f"{word} de ")):
            return names.PASSWORD
    if name.lower() == "pass":  # A column of results is no column of passwords.
        return None
    return names.kind_of(name.replace(" ", "_"))


def _secret_in(content: str, kind: int | None) -> str | None:
    """A value may have a remark in brackets behind it. Any other cell of several words is a description."""
    if kind is None:
        return None
    value = content.partition(" (")[0].rstrip(_DECORATION)
    if " " in value or values.is_unspaced_prose(value) or not values.is_password(value[:200]):
        return None
    if kind == names.PERHAPS and not values.is_random(value[:200]):
        return None
    if kind in (names.KEY, names.TOKEN) and not values.is_token(value):
        return None
    return value
