"""Splitting a Markdown file into blocks, each with its headings and its time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, tzinfo
from functools import cache
from typing import Any, NamedTuple

from lanemem import text
from lanemem.workspace import dates, fences

_BLOCKS = ("paragraph_open", "fence", "code_block", "table_open", "blockquote_open")
_EDGES = " \t-–—·|:：[]()*"
_WHEN_NOTED = re.compile(
    r"(?i)(?:^\W*|[(\[]|\b(?:learned|learnt|updated|added|noted|decided|as of)\W*(?:on )?)$"
)
_TITLE_OF_A_FILE = re.compile(
    r"(?i)(?:memory(?:\.md)?|diary|dreams?|session|strategy notes|(?:\w+ )?posts)\b"
)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt  # Most commands load this module, and few parse a file.

    unwanted = ["inline", "text_join", "html_block", "lheading", "reference"]
    return MarkdownIt("commonmark").enable("table").disable(unwanted)


class Block(NamedTuple):
    text: str
    title: str
    at: int | None
    # Counts the headings before it.
    section: int
    # The time in its heading, if that has one, as the heading of an event does.
    event: str


class _Heading(NamedTuple):
    level: int
    title: str
    day: date | None
    at: int | None
    event: str


def blocks(source: str, day: date | None, at: int | None, zone: tzinfo) -> Iterator[Block]:
    """`day` and `at` are what the file's name says."""
    lines = [text.mended(line) for line in re.split(r"\r\n|\r|\n", source)]
    path, section, is_bare = [_Heading(0, "", day, at, "")], 0, False
    for level, content in _parts(lines):
        if level:
            if is_bare and level <= path[-1].level and path[-1].event and path[-1].title:
                yield _block(path[-1].title, path, section, zone)
            path = [heading for heading in path if heading.level < level]
            path.append(_heading(content, level, path[-1], zone))
            section, is_bare = section + 1, True
        elif _says_something(content):
            is_bare = False
            yield _block(content, path, section, zone)
    if is_bare and path[-1].event and path[-1].title:
        yield _block(path[-1].title, path, section, zone)


def _parts(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Headings with their levels, and top-level paragraphs, list items, fences and tables with 0."""
    # To Markdown, a no-break space after # or - makes no heading and no item. To its writer, it does.
    plain = [text.with_plain_spaces(line) for line in lines]
    enclosed = fences.enclosed(plain)
    parsed = ("" if _is_noise(line, number in enclosed) else line for number, line in enumerate(plain))
    for token in _parser().parse("\n".join(parsed)):
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and not token.level:
            yield int(token.tag[1]), plain[start].strip().lstrip("#").strip()
        elif (token.type in _BLOCKS and not token.level) or (
            token.type == "list_item_open" and token.level == 1
        ):
            yield 0, "\n".join(lines[start:end]).strip()


def _is_noise(line: str, is_enclosed: bool) -> bool:
    return line.startswith(("<!-- lanemem", "<!-- /lanemem")) or (not is_enclosed and fences.is_fence(line))


def _says_something(content: str) -> bool:
    """A template's empty bullets, tables and comments do not."""
    rows = content.splitlines()
    is_table = len(rows) > 1 and "|" in rows[0] and not rows[1].strip("|-: ")
    said = re.sub(r"(?s)<!--.*?-->|^\d+[.)]", "", "\n".join(rows[2:] if is_table else rows))
    return any(map(str.isalnum, said)) and said.strip("-*_() ").lower() not in ("empty", "none", "none yet")


def _heading(content: str, level: int, parent: _Heading, zone: tzinfo) -> _Heading:
    stamp = dates.find(content) or (dates.find_clock(content) if parent.day else None)
    title = (
        f"{content[: stamp.start].strip(_EDGES)} {content[stamp.end :].lstrip(_EDGES)}" if stamp else content
    )
    title = "" if level == 1 and _TITLE_OF_A_FILE.match(title.strip()) else title.strip()
    if stamp is None or (stamp.clock is None and stamp.day == parent.day):
        return _Heading(level, title, parent.day, parent.at, parent.event)
    return _Heading(
        level,
        title,
        stamp.day or parent.day,
        stamp.moment(zone, parent.day),
        f"{stamp.day} {stamp.clock}" if stamp.clock else "",
    )


def _block(content: str, path: list[_Heading], section: int, zone: tzinfo) -> Block:
    last = path[-1]
    titles = [heading.title for heading in path if heading.title and (heading.level > 1 or heading is last)]
    at, plain = last.at, text.with_plain_spaces(content)
    # Only a date that says when it was noted, and not a birthday or a deadline.
    if last.day is None and (stamp := dates.find(plain)) and _WHEN_NOTED.search(plain[: stamp.start]):
        at = stamp.moment(zone)
    elif last.day and (stamp := dates.find_clock(plain[:24])) and not plain[: stamp.start].strip(_EDGES):
        at = stamp.moment(zone, last.day)
    return Block(content, " / ".join(titles), at, section, last.event)
