"""The continuity document: writing it, and reading it back as a proposal.

The readers import `schema` when they are called, since it loads pydantic.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lanemem import json_text
from lanemem.access.session import Session
from lanemem.errors import NotFound, UsageError
from lanemem.learning import catalog, proposals
from lanemem.learning.proposals import Edit, Proposal
from lanemem.learning.wraps import Sections, Wraps
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson, PublicLesson
from lanemem.memory.format import block
from lanemem.text import one_line, squeezed
from lanemem.workspace import fences

_PATTERN = re.compile(
    r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:[!?✓*]{1,2}\s+)?(?P<name>[^|\n]{1,200}?)\s*\|\s*(?P<level>\d{1,3})x"
    r"(?:\s*\((?P<date>\d{4}-\d\d-\d\d)\))?(?P<rest>.*)"
)
_EVIDENCE = re.compile(r'\[evidence:\s*([^\]"“]*)(?:["“](.*?)["”])?\s*\]')
_OTHER_MARKS = re.compile(
    r"\[(?:no-contradicts|contradicts:[^\]]*|provenance:[^\]]*)\]"
    r"|\((?:ungrounded|cross-session-overlap|carried-forward|needs-evidence)\)"
)
_TOPIC = re.compile(r"\s*(?:[-*]\s+)?\{(?:topic:\s*)?([^{}:]{1,200}):?[^{}]*\}?\s*$|#{3,6}\s+(.{1,200})$")
# Ends a line that shows a memory. Saved as text, it would outlast the memory's correction.
_RECORDED = re.compile(r"\[recorded: [^\]]+\]\s*$")
_DECISIONS_BLOCK = re.compile(r"(?ms)^```crystal-decisions[ \t]*\n(.*?)^```[ \t]*$")

_PATTERNS = "patterns"
# Stands for a section's name where there is none yet.
_PREAMBLE = ""
_MOST_DECISIONS = 10


class Continuity(Sections):
    patterns: list[PublicLesson]
    document: str


def current(session: Session) -> Continuity:
    """Its decisions are those that a wrap summed up, and the latest that were recorded."""
    wraps = Wraps(session)
    sections = wraps.sections()
    patterns = [lesson for lesson in catalog.listed(session) if lesson["placement"] != lessons.CRYSTAL]
    if sections["at"] is None and not patterns and not wraps.status()["saved"]:
        raise NotFound("there is no continuity yet. It begins with the first `lanemem wrap save`.")
    decisions = _recorded_decisions(session)
    if sections["decisions"]:
        decisions.insert(0, sections["decisions"])
    sections["decisions"] = "\n".join(decisions)
    return {
        **sections,
        "patterns": [lessons.public(lesson) for lesson in patterns],
        "document": _document(sections, patterns),
    }


def _recorded_decisions(session: Session) -> list[str]:
    lines = []
    for hit in session.timeline(_MOST_DECISIONS, kind="decision").value:
        if hit["current"] and hit["origin"] != "external" and not hit["suspicious"]:
            lines.append(f"- {one_line(hit['text'], 300)} [recorded: {hit['ref']}]")
    return lines


def _document(sections: Sections, patterns: list[Lesson]) -> str:
    lines = []
    for lesson in patterns:
        if block.lesson_entry("", lesson).is_trusted:
            day = lesson["last_reinforced"][:10]
            lines.append(f"- {lesson['name']} | {lesson['level']}x ({day}) — {squeezed(lesson['text'])}")
    bodies = {
        "State": sections["state"],
        "Patterns": "\n".join(lines),
        "Decisions": sections["decisions"],
        "Context": sections["context"],
    }
    parts = ["# Continuity"]
    for name, body in bodies.items():
        parts.append(f"## {name}\n{body}".rstrip())
    return "\n\n".join(parts) + "\n"


def read(source: str, name: str) -> Proposal:
    """Edits as JSON, also inside a fence or a model's prose, or a continuity document."""
    from lanemem.learning import schema

    source = re.sub(r"\r\n?", "\n", source).strip()
    if source.startswith(("{", "[")):
        return schema.proposal(json_text.parse(source, name))
    if re.search(r"(?im)^#{1,3} +\W*(?:state|patterns|decisions|context)\b", source):
        return from_markdown(source)
    if "{" in source:
        return schema.proposal(json_text.parse_within(source, name))
    raise UsageError(
        f"{name} is neither JSON nor a document with the sections State, Patterns, Decisions and Context."
    )


def _refuse(line: str) -> None:
    raise UsageError(
        f"this pattern cannot be read: {line.strip()[:80]!r}. "
        'Write it like: - name | 1x (2026-09-21) [evidence: REF "why"] — the lesson'
    )


def from_markdown(source: str, on_unreadable: Callable[[str], None] = _refuse) -> Proposal:
    proposal = Proposal(is_document=True)
    if not source:  # As in an import that has no continuity.
        return proposal
    from lanemem.learning import schema

    parts = _split(_DECISIONS_BLOCK.sub("", source).split("\n"))
    token = re.search(r"(?im)^\W*token\W*([0-9a-z]{16,64})\W*$", "\n".join(parts.pop(_PREAMBLE)))
    if token:
        proposal.token = token[1]
    if _PATTERNS in parts:
        proposal.is_whole = True
        proposal.edits = _edits(parts.pop(_PATTERNS), on_unreadable)
    for rows in _DECISIONS_BLOCK.findall(source):
        for row in rows.splitlines():
            _route(row, proposal.edits)
    for name, lines in parts.items():
        written = [line for line in lines if not _RECORDED.search(line)]
        proposal.sections[name] = schema.section(name, "\n".join(written))
    return proposal


def _split(lines: list[str]) -> dict[str, list[str]]:
    """The lines of each section. One of another name is kept as part of the context."""
    section = _PREAMBLE
    parts: dict[str, list[str]] = {section: []}
    fenced = fences.enclosed(lines)
    for number, line in enumerate(lines):
        heading = re.match(r"(#{1,3}) +\W*(\w+)", line)
        if heading is None or number in fenced:
            parts[section].append(line)
        elif _begins_section(heading):
            section = heading[2].lower()
            parts.setdefault(section, [])
        elif heading[1] == "##":
            section = "context"
            parts.setdefault(section, []).append(f"#{line}")
        else:
            parts[section].append(line)
    return parts


def _begins_section(heading: re.Match[str]) -> bool:
    """At the third level, a heading such as "State machines" is a topic."""
    if heading[2].lower() not in (*proposals.SECTIONS, _PATTERNS):
        return False
    rest = heading.string[heading.end() :]
    return heading[1] != "###" or not rest.strip()


def _edits(lines: list[str], on_unreadable: Callable[[str], None]) -> list[Edit]:
    from lanemem.learning import schema

    edits: list[Edit] = []
    topic = None
    for line in lines:
        if pattern := _PATTERN.fullmatch(line):
            edits.append(schema.edit(_as_json(pattern, topic)))
        elif group := _TOPIC.match(line):
            topic = squeezed(group[1] or group[2]) or None
        elif "evidence:" in line or re.search(r"\|\s*\d+x|^[-*+] +(?!\W*(?:none|nothing))", line):
            on_unreadable(line)
        elif edits and line.startswith(" ") and line.strip(" }"):
            edits[-1].text = schema.lesson_text(f"{edits[-1].text or ''} {line.strip()}")
    return edits


def _as_json(pattern: re.Match[str], topic: str | None) -> dict[str, object]:
    evidence = []
    for refs, why in _EVIDENCE.findall(pattern["rest"]):
        for ref in refs.replace(",", " ").split():
            evidence.append({"ref": ref, "why": why})
    prose = _OTHER_MARKS.sub("", _EVIDENCE.sub("", pattern["rest"]))
    return {
        "name": pattern["name"].strip("*` "),
        "text": prose.strip().lstrip("—–-: "),
        "evidence": evidence,
        "topic": topic,
        "level": int(pattern["level"]),
        "date": pattern["date"],
    }


def _route(row: str, edits: list[Edit]) -> None:
    """Apply a row `name | placement | timeless` to the edit of that name."""
    cells = [cell.strip() for cell in row.strip("| ").split("|")]
    name = cells[0]
    is_table_head = name == "name" or not name.strip("-: ")
    if len(cells) < 2 or is_table_head:
        return
    edit = _find_or_add(name, edits)
    edit.placement = proposals.placement(cells[1].lower())
    if cells[2:3] == ["timeless"]:
        edit.traits["timeless"] = True


def _find_or_add(name: str, edits: list[Edit]) -> Edit:
    from lanemem.learning import schema

    for edit in edits:
        if edit.name == name:
            return edit
    edits.append(schema.edit({"name": name}))
    return edits[-1]
