"""Reading a Markdown file of notes: its blocks, each with its headings and its time, and its posts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date, tzinfo
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lanemem import text
from lanemem.memory.language.likeness import slug
from lanemem.workspace import dates, fences

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_BLOCKS = ("paragraph_open", "fence", "code_block", "table_open", "blockquote_open")
_EDGES = " \t-–—·|:：[]()*"
_WHEN_NOTED = re.compile(
    r"(?i)(?:^\W*|[(\[]|\b(?:learned|learnt|updated|added|noted|decided|as of)\W*(?:on )?)$"
)
_TITLE_OF_A_FILE = re.compile(
    r"(?i)(?:memory(?:\.md)?|diary|dreams?|session|strategy notes|(?:\w+ )?posts)\b"
)
_URL = re.compile(r"https?://[^\s)>\]]+")
_POST_FIELD = re.compile(r"(?i)\W*(posted|thread|url|link|view|platform)\b")
_MOST_POST_BYTES = 4000


@cache
def _parser() -> MarkdownIt:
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


class LoggedPost(NamedTuple):
    at: int | None
    platform: str
    text: str
    url: str | None


class _Heading(NamedTuple):
    level: int
    title: str
    day: date | None
    at: int | None
    event: str


def blocks(source: str, day: date | None, at: int | None, zone: tzinfo) -> Iterator[Block]:
    """`day` and `at` are what the file's name says."""
    lines = [text.mended(line) for line in re.split(r"\r\n|\r|\n", source)]
    # The headings that the text stands under, from the file's own inwards.
    path = [_Heading(0, "", day, at, "")]
    section = 0
    # An event's heading says something even if no text follows it.
    is_bare_event = False
    for level, content in _parts(lines):
        if level:
            if is_bare_event and level <= path[-1].level:
                yield _block(path[-1].title, path, section, zone)
            while path[-1].level >= level:
                path.pop()
            heading = _heading(content, level, path[-1], zone)
            path.append(heading)
            section += 1
            is_bare_event = bool(heading.event and heading.title)
        elif _says_something(content):
            is_bare_event = False
            yield _block(content, path, section, zone)
    if is_bare_event:
        yield _block(path[-1].title, path, section, zone)


def _parts(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Headings with their levels, and top-level paragraphs, list items, fences and tables with 0."""
    # To Markdown, a no-break space after # or - makes no heading and no item. To its writer, it does.
    plain = [text.with_plain_spaces(line) for line in lines]
    for token in _parser().parse(_without_noise(plain)):
        start, end = token.map or (0, 0)
        is_top = token.level == 0
        if is_top and token.type == "heading_open":
            yield int(token.tag[1]), plain[start].strip().lstrip("#").strip()
        elif (is_top and token.type in _BLOCKS) or (token.level == 1 and token.type == "list_item_open"):
            yield 0, "\n".join(lines[start:end]).strip()


def _without_noise(lines: list[str]) -> str:
    """Our own marks, and fences that are never closed, become empty lines."""
    enclosed = fences.enclosed(lines)
    cleaned = list(lines)
    for number, line in enumerate(lines):
        is_mark = line.startswith(("<!-- lanemem", "<!-- /lanemem"))
        if is_mark or (number not in enclosed and fences.is_fence(line)):
            cleaned[number] = ""
    return "\n".join(cleaned)


def _says_something(content: str) -> bool:
    """A template's empty bullets, tables and comments do not."""
    rows = content.splitlines()
    is_table = len(rows) > 1 and "|" in rows[0] and not rows[1].strip("|-: ")
    if is_table:
        del rows[:2]
    said = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->|^\d+[.)]", "", "\n".join(rows))
    if said.strip("-*_() ").lower() in ("empty", "none", "none yet"):
        return False
    return any(character.isalnum() for character in said)


def _heading(content: str, level: int, parent: _Heading, zone: tzinfo) -> _Heading:
    stamp = dates.find(content)
    if stamp is None and parent.day:
        stamp = dates.find_clock(content)
    if stamp:
        content = f"{content[: stamp.start].strip(_EDGES)} {content[stamp.end :].lstrip(_EDGES)}"
    title = content.strip()
    if level == 1 and _TITLE_OF_A_FILE.match(title):
        title = ""
    if stamp is None or (stamp.clock is None and stamp.day == parent.day):
        return _Heading(level, title, parent.day, parent.at, parent.event)
    event = f"{stamp.day} {stamp.clock}" if stamp.clock else ""
    return _Heading(level, title, stamp.day or parent.day, stamp.moment(zone, parent.day), event)


def _block(content: str, path: list[_Heading], section: int, zone: tzinfo) -> Block:
    last = path[-1]
    titles = []
    for heading in path:
        if heading.title and (heading.level > 1 or heading is last):
            titles.append(heading.title)
    return Block(content, " / ".join(titles), _time_of(content, last, zone), section, last.event)


def _time_of(content: str, heading: _Heading, zone: tzinfo) -> int | None:
    plain = text.with_plain_spaces(content)
    if heading.day:
        stamp = dates.find_clock(plain[:24])
        if stamp and not plain[: stamp.start].strip(_EDGES):
            return stamp.moment(zone, heading.day)
    else:
        # Only a date that says when it was noted, and not a birthday or a deadline.
        stamp = dates.find(plain)
        if stamp and _WHEN_NOTED.search(plain[: stamp.start]):
            return stamp.moment(zone)
    return heading.at


def posts_in(name: str, found: list[Block]) -> Iterator[LoggedPost]:
    """In a `PLATFORM-posts.md`, a post is a section that has a date or fields, or else an item of a list."""
    for _, group in groupby(found, key=lambda block: block.section):
        section = list(group)
        if _is_one_post(section):
            yield _post(name, section[0].title, section)
        else:
            for block in section:
                yield _post(name, "", [block])


def _is_one_post(section: list[Block]) -> bool:
    if section[0].event or any(_POST_FIELD.match(block.text) for block in section):
        return True
    return len(section) == 1 and section[0].text[0] not in "-*"


def _post(name: str, title: str, found: list[Block]) -> LoggedPost:
    lines = []
    for block in found:
        lines.extend(block.text.splitlines())
    fields = {}
    said = []
    if title:
        said.append(title)
    for line in lines:
        if field := _POST_FIELD.match(line):
            fields[field[1].lower()] = line[field.end() :]
        elif bare := _without_date_and_links(line):
            said.append(bare)
    # A link in a field is the post's own, while one in its text may be any.
    named = [fields.get(key, "") for key in ("thread", "url", "link", "view")]
    url = _URL.search(" ".join(named + lines))
    platform = slug(fields.get("platform", "")) or slug(Path(name).stem.removesuffix("-posts"))
    return LoggedPost(
        at=found[0].at,
        platform=platform or "platform",
        text=text.cut("\n".join(said), _MOST_POST_BYTES),
        url=url[0] if url else None,
    )


def _without_date_and_links(line: str) -> str:
    line = text.with_plain_spaces(line)
    stamp = dates.find(line)
    if stamp and not line[: stamp.start].strip("-*[ "):
        line = line[stamp.end :]
    return _URL.sub("", line).strip("-*]: ")
