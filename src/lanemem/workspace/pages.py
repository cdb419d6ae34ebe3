"""What goes into which workspace file, and how it reads there."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import PurePosixPath

from lanemem import times, zones
from lanemem.identity import MAIN
from lanemem.memory import visibility
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record, with_title
from lanemem.memory.kinds import INBOX, LONG_TERM
from lanemem.memory.language.likeness import slug
from lanemem.text import one_line
from lanemem.workspace import dates
from lanemem.workspace.layout import HEADINGS, LONG_TERM_FILE, STRATEGY_FILE
from lanemem.workspace.sections import Section

# A file's name, and a section for it.
Placed = tuple[str, Section]


def heading_of(name: str) -> str:
    path = PurePosixPath(name)
    if path.parent.name in ("diary", "dreams"):
        return f"# {path.parent.name.capitalize()} -- {path.stem}"
    if path.stem.endswith("-posts"):
        return f"# {path.stem.removesuffix('-posts').capitalize()} Posts"
    return HEADINGS.get(name, f"# {path.stem}") if path.parent.name != "topics" else ""


def file_of(memory: Record) -> str | None:
    """The file that it was imported from. Any program can set that, so it is not taken on trust."""
    name = (memory["made_of"] or "").removeprefix("file:")
    is_plain = (
        re.fullmatch(r"MEMORY[\w.-]*\.md|memory(?:/[^./\\][^/\\]*)+\.md", name) and "cron-inbox" not in name
    )
    return name if is_plain and not name.startswith("memory/skills/") else None


def of_memory(memory: Record, zone: tzinfo) -> Iterator[Placed]:
    """Sub-agents read the daily logs, so what is personal goes to MEMORY.md and what is private to
    the diary.
    """
    at, seen_by, source = zones.in_zone(memory["at"], zone), memory["visibility"], file_of(memory)
    title = one_line(memory["title"] or memory["kind"].capitalize(), 300)
    body = _inert(memory["text"].removeprefix(f"{memory['title']}\n") if memory["text"] != title else "")
    if memory["tags"][:1] == [INBOX] and memory["tags"][1:] and memory["tags"][1] not in (MAIN, "cron-inbox"):
        title = f"{one_line(memory['tags'][1], 80)}: {title}"
    item = Section(
        memory["ref"], _item(with_title(memory["title"], memory["text"]), f"{at:%Y-%m-%d}"), seen_by
    )
    event = Section(memory["ref"], f"## {at:%H:%M} -- {title}\n{body}", seen_by)
    if "post" in memory["tags"] and source:
        return
    if memory["kind"] == "diary" or seen_by == "private":
        yield f"memory/diary/{at:%Y-%m-%d}.md", event._replace(content=f"## {at:%I:%M %p} -- {title}\n{body}")
    elif memory["kind"] == "dream":
        yield f"memory/dreams/{at:%Y-%m-%d}.md", event
    elif source and not dates.find(source):
        yield source, item
    else:
        if seen_by == "team":
            yield f"memory/{at:%Y-%m-%d}.md", event
        if seen_by == "personal" or LONG_TERM in memory["tags"]:
            yield LONG_TERM_FILE, item


def of_post(post: Record, zone: tzinfo) -> Placed:
    at = zones.in_zone(times.parse(post["at"]), zone)
    lines = [
        f"## [{at:%Y-%m-%d %H:%M}] {one_line(post['text'], 80)}",
        f"- **Posted:** {at:%Y-%m-%d %I:%M %p %Z}",
    ]
    lines += [f"- **Thread/URL:** {one_line(post['url'], 2000)}"] if post["url"] else []
    return f"memory/{slug(post['platform']) or 'platform'}-posts.md", Section(
        post["ref"], "\n".join([*lines, _item(post["text"])])
    )


def of_topic(topic: Record) -> Iterator[Placed]:
    name, members = f"memory/topics/{slug(topic['name']) or 'untitled'}.md", topic["lessons"]
    front = {
        "heading": one_line(members[0]["text"], 200),
        **{key: topic[key] for key in ("cites", "days")},
        "lastReinforced": topic["last_reinforced"][:10],
    }
    matter = "\n".join(["---", *(f"{key}: {_yaml(value)}" for key, value in front.items()), "---"])
    yield (
        name,
        Section(
            f"{members[0]['ref']}/{members[0]['name']}/front",
            matter,
            visibility.strictest(m["visibility"] for m in members),
        ),
    )
    for lesson in members:
        key, seen_by = f"{lesson['ref']}/{lesson['name']}", lesson["visibility"]
        cited = [
            f"- {c['ref']}{' (superseded)' * c['superseded']}: {one_line(c['why'], 200)}"
            for c in lesson["evidence"]
        ]
        title = f"## {lesson['name']} ({lesson['level']}x, {lesson['placement']})"
        yield name, Section(key, "\n".join([title, _inert(lesson["text"]), "", *cited]), seen_by)
        item = _item(
            f"**{topic['name']}** ({lesson['level']}x): {lesson['text']}",
            f"learned {lesson['last_reinforced'][:10]}",
        )
        if lesson["placement"] != lessons.CRYSTAL:
            yield STRATEGY_FILE, Section(key, item, seen_by)
        if lesson["placement"] == lessons.CONSTITUTION or (
            lesson["placement"] == lessons.WORKING and lesson["level"] > 1
        ):
            yield LONG_TERM_FILE, Section(key, item, seen_by)


def _yaml(value: object) -> str:
    is_plain = not isinstance(value, str) or re.fullmatch(r"\w[^:#]*", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _item(content: str, remark: str = "") -> str:
    lines = _inert(content.strip().removeprefix("- ") + (f" ({remark})" if remark else "")).split("\n")
    return "- " + "\n  ".join(lines)


def _inert(content: str) -> str:
    """A stored line must not pass for the heading of an entry."""
    return re.sub(r"(?m)^(?= {0,3}#{1,6}[ \[])", r"\\", content)
