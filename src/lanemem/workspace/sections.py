"""Rendered sections in a file that people write in too.

A checksum tells whether one is still as we wrote it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lanemem import files, limits, text
from lanemem.errors import TryLater
from lanemem.queue.open_files import open_for_writing

_OPEN = "<!-- lanemem -->"
_CLOSE = "<!-- /lanemem "
# Front matter has to come first in its file, so it does without the opening mark.
_SECTION = re.compile(
    r"(?ms)(?:^<!-- lanemem -->\r?\n|\A(?=---\r?\n))((?:(?!<!-- /?lanemem ).)*)"
    r"<!-- /lanemem ([^\n]+) ([0-9a-f]{8}) -->(?:\r?\n){0,2}"
)


class Section(NamedTuple):
    # The ref of what it shows, and after a slash whatever else tells it from others.
    key: str
    content: str
    visibility: str = "team"

    @property
    def is_front(self) -> bool:
        return self.content.startswith("---\n")

    def marked(self) -> str:
        content = text.printable(self.content)
        content = content.replace("<!-- lanemem", "&lt;!-- lanemem").replace("<!-- /", "&lt;!-- /")
        closed = f"{content.strip()}\n{_CLOSE}{self.key} {_checksum(content)} -->\n\n"
        if self.is_front:
            return closed
        return f"{_OPEN}\n{closed}"


class Found(NamedTuple):
    key: str
    is_edited: bool

    @property
    def ref(self) -> str:
        return self.key.partition("/")[0]


def found_in(source: str) -> Iterator[Found]:
    if _CLOSE in source:
        for match in _SECTION.finditer(source):
            yield _found(match)


def without(source: str, is_unwanted: Callable[[Found], bool]) -> str:
    def rest(match: re.Match[str]) -> str:
        return "" if is_unwanted(_found(match)) else match[0]

    return _rewritten(source, rest)


def written_by_people(source: str) -> str:
    return without(source, lambda found: True)


def without_lines(source: str, is_ours: Callable[[Found, str], bool]) -> str:
    """Of edited sections, keep only the lines that are a person's."""

    def rest(match: re.Match[str]) -> str:
        found = _found(match)
        return "".join(line for line in match[1].splitlines(keepends=True) if not is_ours(found, line)) + "\n"

    return _rewritten(source, rest)


def merged(source: str, heading: str, wanted: list[Section], may_remove: bool) -> str:
    """Update and remove our sections where they stand, and add new ones at the end. Edited ones stay."""
    left = {section.key: section for section in wanted}
    newline = "\r\n" if "\r\n" in source else "\n"

    def updated(match: re.Match[str]) -> str:
        found = _found(match)
        section = left.pop(found.key, None)
        if found.is_edited or (section is None and not may_remove):
            return match[0]
        if section is None:
            return ""
        marked = section.marked()
        if f" {match[3]} -->" in marked:  # It has the same checksum.
            return match[0]
        return marked.replace("\n", newline)

    result = _rewritten(source, updated)
    is_blank = not result.strip()
    new = "".join(section.marked() for section in left.values() if is_blank or not section.is_front)
    if not new:
        return result
    if is_blank:
        if heading:
            new = f"{heading}\n\n{new}"
    elif not result.endswith("\n"):
        new = "\n\n" + new
    elif not result.endswith(newline * 2):
        new = "\n" + new
    return result + new.replace("\n", newline)


def _rewritten(source: str, rewrite: Callable[[re.Match[str]], str]) -> str:
    if _CLOSE not in source:  # This is much quicker than the pattern.
        return source
    return _SECTION.sub(rewrite, source)


def change(path: str, edit: Callable[[str], str]) -> bool:
    """Apply an edit to a file that others may be appending to. Say whether it changed."""
    while True:
        stamp = files.stamp(path)
        data = files.read_bytes(path, limits.WORKSPACE_FILE) if stamp else b""
        before = text.decode_exactly(data)
        after = edit(before)
        if after == before:
            return False
        if after.startswith(before):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab", buffering=0) as file:
                files.write_once(file.fileno(), text.encode_as(data, after[len(before) :]))
            return True
        if open_for_writing([path]):
            _shorten_in_place(path, data, after)
            return True
        if files.stamp(path) == stamp:
            _replace(path, len(data), text.encode_as(data, after))
            return True


def _shorten_in_place(path: str, data: bytes, after: str) -> None:
    """A job has it open, and would go on writing into a file that was replaced."""
    new = text.encode_as(data, after)
    space = text.encode_as(data, " ")
    newline = text.encode_as(data, "\n")
    if len(new) + len(newline) > len(data):
        raise TryLater(f"{path} is open in another program, and is brought up to date later.")
    room = (len(data) - len(new)) // len(space)
    with open(path, "r+b") as file:
        file.write(new + space * (room - 1) + newline)


def _replace(path: str, size: int, data: bytes) -> None:
    """What was appended beyond `size` meanwhile is carried over."""
    with open(path, "rb") as old:
        files.overwrite(path, data)
        old.seek(size)
        late = old.read()
    with open(path, "ab") as new:
        new.write(late)
    if not (data + late).strip():
        os.unlink(path)


def _found(match: re.Match[str]) -> Found:
    return Found(match[2], _checksum(match[1]) != match[3])


def _checksum(content: str) -> str:
    """Editors that change line ends or strip spaces have not edited it."""
    return text.fingerprint("".join(content.split()))[:8]
