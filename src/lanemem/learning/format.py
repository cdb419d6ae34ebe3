"""Wraps and lessons in words, for a terminal and for a model alike."""

from __future__ import annotations

from lanemem import times
from lanemem.learning.wraps import LessonResult, PreparedWrap
from lanemem.memory.entries.lessons import LessonBase
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.text import count


def package(prepared: PreparedWrap, budget: int) -> str:
    """An open wrap as its proposer reads it: the token, the instructions, and data of `budget` bytes."""
    memories = count(len(prepared["memories"]), "memory", "memories")
    opening = f"Token: {prepared['token']}\n{memories} to wrap."
    if prepared["remaining"]:
        opening += f" {prepared['remaining']:,} more wait for the next wrap."
    if not prepared["memories"]:
        opening += " Save only if the state has changed, or else cancel."
    data = block.build(_entries(prepared), budget, asked_for=True).text
    return f"{opening}\n\n{prepared['instructions']}\n{data}".rstrip()


def _entries(prepared: PreparedWrap) -> list[Entry]:
    entries = [block.memory_entry("Memories to wrap", memory) for memory in prepared["memories"]]
    for lesson in prepared["lessons"]:
        entry = block.lesson_entry("Current lessons", lesson)
        parts = [entry.heading, lesson["placement"]]
        if lesson["name"] in prepared["stale"]:
            parts.append("stale")
        if lesson["name"] in prepared["crystal_candidates"]:
            parts.append("crystal candidate")
        entries.append(entry._replace(heading=" | ".join(parts)))
    for name in ("state", "decisions", "context"):
        if prepared["continuity"][name]:
            entries.append(Entry("Last wrap", name, name, "", prepared["continuity"][name]))
    for link in prepared["associations"]:
        entries.append(
            Entry("Associations", "", f"{link['a']} with {link['b']} | {link['strength']:.1f}", "", "")
        )
    return entries


def results(found: list[LessonResult]) -> list[str]:
    """A line for each lesson of a wrap or a dream, and one for each of its problems."""
    lines = []
    for lesson in found:
        if lesson["level"]:
            lines.append(f"{lesson['name']}: {lesson['level']}x, {lesson['placement']}")
        else:
            lines.append(f"{lesson['name']}: not accepted")
        for code, note in zip(lesson["problems"], lesson["notes"], strict=True):
            lines.append(f"    {code}: {note}")
    return lines


def heading(lesson: LessonBase) -> str:
    age = times.age(times.parse(lesson["last_reinforced"]))
    parts = [
        lesson["name"],
        f"{lesson['level']}x",
        lesson["placement"],
        f"confidence {lesson['confidence']:.2f}",
        f"{count(lesson['cites'], 'citation')}, the last {age}",
    ]
    for mark in ("timeless", "fading", "stale", "withdrawn"):
        if lesson[mark]:
            parts.append(mark)
    for key in ("domain", "user", "app"):
        if lesson[key]:
            parts.append(f"{key} {lesson[key]}")
    if lesson["visibility"] != "team":
        parts.append(lesson["visibility"])
    return " | ".join(parts)
