"""The continuity document: writing it, and reading it back as a proposal."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import filterfalse

from lanemem import json_text
from lanemem.errors import UsageError
from lanemem.learning import proposals
from lanemem.learning.proposals import Edit, Proposal
from lanemem.memory.hits import Record
from lanemem.text import squeezed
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
_PATTERNS = "patterns"
# Ends a line that shows a memory. Saved as text, it would outlast the memory's correction.
_RECORDED = re.compile(r"\[recorded: [^\]]+\]\s*$")
_DECISIONS_BLOCK = re.compile(r"(?ms)^```crystal-decisions[ \t]*\n(.*?)^```[ \t]*$")


def document(sections: Record, lessons: list[Record]) -> str:
    lines = [
        f"- {one['name']} | {one['level']}x ({one['last_reinforced'][:10]}) — {squeezed(one['text'])}"
        for one in lessons
    ]
    bodies = {
        "State": sections["state"],
        "Patterns": "\n".join(lines),
        "Decisions": sections["decisions"],
        "Context": sections["context"],
    }
    return (
        "\n\n".join(["# Continuity", *(f"## {name}\n{body}".rstrip() for name, body in bodies.items())])
        + "\n"
    )


def read(source: str, name: str) -> Proposal:
    """Edits as JSON, also inside a fence or a model's prose, or a continuity document."""
    source = re.sub(r"\r\n?", "\n", source).strip()
    if source.startswith(("{", "[")):
        return proposals.from_json(json_text.parse(source, name))
    if not re.search(r"(?im)^#{1,3} +\W*(?:state|patterns|decisions|context)\b", source):
        if "{" in source:
            return proposals.from_json(json_text.parse_within(source, name))
        raise UsageError(
            f"{name} is neither JSON nor a document with the sections State, Patterns, Decisions and Context."
        )
    return from_markdown(source)


def _refuse(line: str) -> None:
    raise UsageError(
        f"this pattern cannot be read: {line.strip()[:80]!r}. "
        'Write it like: - name | 1x (2026-09-21) [evidence: REF "why"] — the lesson'
    )


def from_markdown(source: str, on_unreadable: Callable[[str], None] = _refuse) -> Proposal:
    routes = [row for block in _DECISIONS_BLOCK.findall(source) for row in block.splitlines()]
    parts = _sections(_DECISIONS_BLOCK.sub("", source).split("\n"))
    token = re.search(r"(?im)^\W*token\W*([0-9a-z]{16,64})\W*$", "\n".join(parts.pop("", [])))
    is_whole, edits = _PATTERNS in parts, _edits(parts.pop(_PATTERNS, []), on_unreadable)
    for row in routes:
        _route(row, edits)
    sections = {
        name: proposals.section(name, "\n".join(filterfalse(_RECORDED.search, lines)))
        for name, lines in parts.items()
    }
    return Proposal(token[1] if token else None, edits, sections, is_whole=is_whole, is_document=True)


def _sections(lines: list[str]) -> dict[str, list[str]]:
    """A section of another name is kept as part of the context."""
    parts: dict[str, list[str]] = {"": []}
    enclosed, current = fences.enclosed(lines), ""
    for number, line in enumerate(lines):
        heading = re.match(r"(#{1,3}) +\W*(\w+)", line) if number not in enclosed else None
        if (
            heading
            and heading[2].lower() in (*proposals.SECTIONS, _PATTERNS)
            and (len(heading[1]) < 3 or not line[heading.end() :].strip())
        ):
            parts.setdefault(current := heading[2].lower(), [])
        elif heading and heading[1] == "##":
            parts.setdefault(current := "context", []).append(f"#{line}")
        else:
            parts[current].append(line)
    return parts


def _edits(lines: list[str], on_unreadable: Callable[[str], None]) -> list[Edit]:
    edits, topic = list[Edit](), None
    for line in lines:
        if pattern := _PATTERN.fullmatch(line):
            edits.append(_edit(pattern, topic))
        elif group := _TOPIC.match(line):
            topic = squeezed(group[1] or group[2]) or None
        elif "evidence:" in line or re.search(r"\|\s*\d+x|^[-*+] +(?!\W*(?:none|nothing))", line):
            on_unreadable(line)
        elif edits and line.startswith(" ") and line.strip(" }"):
            edits[-1].text = proposals.lesson_text(f"{edits[-1].text or ''} {line.strip()}")
    return edits


def _edit(pattern: re.Match[str], topic: str | None) -> Edit:
    cited = [
        {"ref": ref, "why": why}
        for refs, why in _EVIDENCE.findall(pattern["rest"])
        for ref in refs.replace(",", " ").split()
    ]
    prose = _OTHER_MARKS.sub("", _EVIDENCE.sub("", pattern["rest"])).strip().lstrip("—–-: ")
    fields = {"name": pattern["name"].strip("*` "), "text": prose, "evidence": cited, "topic": topic}
    return proposals.from_json(
        {"lessons": [fields | {"level": int(pattern["level"]), "date": pattern["date"]}]}
    ).edits[0]


def _route(row: str, edits: list[Edit]) -> None:
    cells = [cell.strip() for cell in row.strip("| ").split("|")]
    if len(cells) < 2 or cells[0] == "name" or not cells[0].strip("-: "):
        return
    edit = next((edit for edit in edits if edit.name == cells[0]), None)
    if edit is None:
        edits.append(edit := proposals.from_json({"lessons": [{"name": cells[0]}]}).edits[0])
    edit.placement = proposals.placement(cells[1].lower())
    edit.traits |= {"timeless": True} if cells[2:3] == ["timeless"] else {}
