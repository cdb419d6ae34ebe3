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
from lanemem.memory.entries.lessons import Lesson, Topic
from lanemem.memory.entries.posts import Post
from lanemem.memory.hits import with_title
from lanemem.memory.kinds import INBOX, LONG_TERM
from lanemem.memory.language.likeness import slug
from lanemem.memory.reading.browsing import JournalMemory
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
    if path.parent.name == "topics":
        return ""
    return HEADINGS.get(name, f"# {path.stem}")


def source_file(made_of: str | None) -> str | None:
    """The file that something was imported from. Any program can set that, so it is not taken on trust."""
    name = (made_of or "").removeprefix("file:")
    if not re.fullmatch(r"MEMORY[\w.-]*\.md|memory(?:/[^./\\][^/\\]*)+\.md", name):
        return None
    if "cron-inbox" in name or name.startswith("memory/skills/"):
        return None
    return name


def of_memory(memory: JournalMemory, zone: tzinfo) -> Iterator[Placed]:
    """Sub-agents read the daily logs, so the personal goes to MEMORY.md, and the private to the diary."""
    source = source_file(memory["made_of"])
    if source and "post" in memory["tags"]:
        return
    at = zones.in_zone(memory["at"], zone)
    day = f"{at:%Y-%m-%d}"
    seen_by = memory["visibility"]
    if memory["kind"] == "diary" or seen_by == "private":
        yield f"memory/diary/{day}.md", _as_event(memory, f"{at:%I:%M %p}")
    elif memory["kind"] == "dream":
        yield f"memory/dreams/{day}.md", _as_event(memory, f"{at:%H:%M}")
    elif source and not dates.find(source):
        yield source, _as_item(memory, day)
    else:
        if seen_by == "team":
            yield f"memory/{day}.md", _as_event(memory, f"{at:%H:%M}")
        if seen_by == "personal" or LONG_TERM in memory["tags"]:
            yield LONG_TERM_FILE, _as_item(memory, day)


def _as_event(memory: JournalMemory, clock: str) -> Section:
    title = one_line(memory["title"] or memory["kind"].capitalize(), 300)
    body = ""
    if memory["text"] != title:
        body = _inert(memory["text"].removeprefix(f"{memory['title']}\n"))
    # A memory that was a message has its source as its second tag.
    tags = memory["tags"]
    if len(tags) > 1 and tags[0] == INBOX and tags[1] not in (MAIN, "cron-inbox"):
        title = f"{one_line(tags[1], 80)}: {title}"
    return Section(memory["ref"], f"## {clock} -- {title}\n{body}", memory["visibility"])


def _as_item(memory: JournalMemory, day: str) -> Section:
    content = _item(with_title(memory["title"], memory["text"]), day)
    return Section(memory["ref"], content, memory["visibility"])


def of_post(post: Post, zone: tzinfo) -> Placed:
    at = zones.in_zone(times.parse(post["at"]), zone)
    lines = [
        f"## [{at:%Y-%m-%d %H:%M}] {one_line(post['text'], 80)}",
        f"- **Posted:** {at:%Y-%m-%d %I:%M %p %Z}",
    ]
    if post["url"]:
        lines.append(f"- **Thread/URL:** {one_line(post['url'], 2000)}")
    lines.append(_item(post["text"]))
    name = f"memory/{slug(post['platform']) or 'platform'}-posts.md"
    return name, Section(post["ref"], "\n".join(lines))


def of_topic(topic: Topic) -> Iterator[Placed]:
    name = f"memory/topics/{slug(topic['name']) or 'untitled'}.md"
    yield name, _front_matter(topic)
    for lesson in topic["lessons"]:
        key = f"{lesson['ref']}/{lesson['name']}"
        yield name, Section(key, _with_evidence(lesson), lesson["visibility"])

        summary = f"**{topic['name']}** ({lesson['level']}x): {lesson['text']}"
        item = Section(key, _item(summary, f"learned {lesson['last_reinforced'][:10]}"), lesson["visibility"])
        placement = lesson["placement"]
        if placement != lessons.CRYSTAL:
            yield STRATEGY_FILE, item
        if placement == lessons.CONSTITUTION or (placement == lessons.WORKING and lesson["level"] > 1):
            yield LONG_TERM_FILE, item


def _front_matter(topic: Topic) -> Section:
    first = topic["lessons"][0]
    lines = [
        "---",
        f"heading: {_yaml(one_line(first['text'], 200))}",
        f"cites: {topic['cites']}",
        f"days: {topic['days']}",
        f"lastReinforced: {topic['last_reinforced'][:10]}",
        "---",
    ]
    seen_by = visibility.strictest(lesson["visibility"] for lesson in topic["lessons"])
    return Section(f"{first['ref']}/{first['name']}/front", "\n".join(lines), seen_by)


def _with_evidence(lesson: Lesson) -> str:
    lines = [f"## {lesson['name']} ({lesson['level']}x, {lesson['placement']})", _inert(lesson["text"]), ""]
    for citation in lesson["evidence"]:
        cited = citation["ref"]
        if citation["superseded"]:
            cited += " (superseded)"
        lines.append(f"- {cited}: {one_line(citation['why'], 200)}")
    return "\n".join(lines)


def _yaml(value: str) -> str:
    if re.fullmatch(r"\w[^:#]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _item(content: str, remark: str = "") -> str:
    content = content.strip().removeprefix("- ")
    if remark:
        content += f" ({remark})"
    return "- " + _inert(content).replace("\n", "\n  ")


def _inert(content: str) -> str:
    """A stored line must not pass for the heading of an entry."""
    return re.sub(r"(?m)^(?= {0,3}#{1,6}[ \[])", r"\\", content)
