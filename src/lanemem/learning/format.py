"""Wraps and lessons in words, for a terminal and for a model alike."""

from __future__ import annotations

from lanemem import times
from lanemem.access.session import Session
from lanemem.errors import NotFound
from lanemem.learning import catalog, continuity
from lanemem.learning.wraps import Wraps
from lanemem.memory.entries import lessons
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.memory.hits import Record
from lanemem.text import count, one_line

_MOST_DECISIONS = 10


def package(prepared: Record, budget: int) -> str:
    entries = [block.memory_entry("Memories to wrap", memory) for memory in prepared["memories"]]
    for lesson in prepared["lessons"]:
        hints = {
            "stale": lesson["name"] in prepared["stale"],
            "crystal candidate": lesson["name"] in prepared["crystal_candidates"],
        }
        entry = block.lesson_entry("Current lessons", lesson)
        entries.append(
            entry._replace(
                heading=" | ".join([entry.heading, lesson["placement"], *filter(hints.get, hints)])
            )
        )
    entries += [
        Entry("Last wrap", name, name, "", text)
        for name, text in prepared["continuity"].items()
        if text and name != "at"
    ]
    entries += [
        Entry("Associations", "", f"{link['a']} with {link['b']} | {link['strength']:.1f}", "", "")
        for link in prepared["associations"]
    ]
    more = f" {prepared['remaining']:,} more wait for the next wrap." if prepared["remaining"] else ""
    more += "" if prepared["memories"] else " Save only if the state has changed, or else cancel."
    opening = (
        f"Token: {prepared['token']}\n{count(len(prepared['memories']), 'memory', 'memories')} to wrap.{more}"
    )
    data = block.build(entries, budget, asked_for=True).text
    return f"{opening}\n\n{prepared['instructions']}\n{data}".rstrip()


def results(found: list[Record]) -> list[str]:
    lines = []
    for lesson in found:
        lines.append(
            f"{lesson['name']}: "
            + (f"{lesson['level']}x, {lesson['placement']}" if lesson["level"] else "not accepted")
        )
        lines += [
            f"    {code}: {note}" for code, note in zip(lesson["problems"], lesson["notes"], strict=True)
        ]
    return lines


def heading(lesson: Record) -> str:
    parts = [
        lesson["name"],
        f"{lesson['level']}x",
        lesson["placement"],
        f"confidence {lesson['confidence']:.2f}",
    ]
    parts += [
        f"{count(lesson['cites'], 'citation')}, the last {times.age(times.parse(lesson['last_reinforced']))}"
    ]
    parts += [name for name in ("timeless", "fading", "stale", "withdrawn") if lesson[name]]
    parts += [f"{key} {lesson[key]}" for key in ("domain", "user", "app") if lesson[key]]
    return " | ".join(parts + ([lesson["visibility"]] if lesson["visibility"] != "team" else []))


def current(session: Session) -> Record:
    """The continuity. Its decisions are those that a wrap summed up, and the latest that were recorded."""
    sections = Wraps(session).sections()
    patterns = [one for one in catalog.listed(session) if one["placement"] != lessons.CRYSTAL]
    if sections["at"] is None and not patterns and not Wraps(session).status()["saved"]:
        raise NotFound("there is no continuity yet. It begins with the first `lanemem wrap save`.")
    recorded = session.ask(session.request("timeline", _MOST_DECISIONS, {"kind": "decision"})).value
    trusted = [
        hit for hit in recorded if hit["current"] and hit["origin"] == "agent" and not hit["suspicious"]
    ]
    latest = [f"- {one_line(hit['text'], 300)} [recorded: {hit['ref']}]" for hit in trusted]
    sections["decisions"] = "\n".join(filter(None, [sections["decisions"], *latest]))
    shown = [one for one in patterns if block.lesson_entry("", one).is_trusted]
    return sections | {
        "patterns": list(map(lessons.public, patterns)),
        "document": continuity.document(sections, shown),
    }
