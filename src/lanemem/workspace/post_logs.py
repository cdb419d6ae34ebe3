"""The posts in a `PLATFORM-posts.md`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from lanemem.memory.hits import Record
from lanemem.memory.language.likeness import slug
from lanemem.text import cut, with_plain_spaces
from lanemem.workspace import dates
from lanemem.workspace.notes import Block

_URL = r"https?://[^\s)>\]]+"
_FIELD = r"(?i)\W*(posted|thread|url|link|view|platform)\b"
_MOST_BYTES = 4000


def posts_in(name: str, blocks: list[Block]) -> Iterator[tuple[int | None, Record]]:
    """Each with its time. A post is a section that has a date or fields, or else an item of a list."""
    for _, group in groupby(blocks, key=lambda block: block.section):
        section = list(group)
        is_one = section[0].event or any(re.match(_FIELD, block.text) for block in section)
        for post in (
            [section]
            if is_one or (len(section) == 1 and section[0].text[0] not in "-*")
            else ([block] for block in section)
        ):
            title = post[0].title if post is section else ""
            yield (
                post[0].at,
                _fields(name, title, [line for block in post for line in block.text.splitlines()]),
            )


def _fields(name: str, title: str, lines: list[str]) -> Record:
    fields = {field[1].lower(): line[field.end() :] for line in lines if (field := re.match(_FIELD, line))}
    url = re.search(
        _URL, " ".join([*(fields.get(key, "") for key in ("thread", "url", "link", "view")), *lines])
    )
    said = [_bare(line) for line in lines if not re.match(_FIELD, line)]
    return {
        "platform": slug(fields.get("platform", ""))
        or slug(Path(name).stem.removesuffix("-posts"))
        or "platform",
        "text": cut("\n".join(filter(None, [title, *said])), _MOST_BYTES),
        "status": "posted",
        "url": url and url[0],
        "file": name,
    }


def _bare(line: str) -> str:
    line = with_plain_spaces(line)
    stamp = dates.find(line)
    line = line[stamp.end :] if stamp and not line[: stamp.start].strip("-*[ ") else line
    return re.sub(_URL, "", line).strip("-*]: ")
