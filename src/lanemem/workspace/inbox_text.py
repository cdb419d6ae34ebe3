"""Reading `cron-inbox.md`: which of its lines are entries, and which have to stay."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from lanemem import text
from lanemem.workspace import dates, fences
from lanemem.workspace.dates import Stamp

_HEADING = re.compile(r"(#{1,6})(?:\s+|(?=\[))(.*)")
_RULE = re.compile(r"\s*([-*_=])\1{2,}\s*")
_FOOTER = re.compile(r"(?i)(\*[^*].*\*|_.*_|<!--.*-->|\W*last (?:processed|cleared|checked|updated)\b.*)")
_SETTLED = re.compile(
    r"(?i)\W*(?:handled|processed|done|archived?|completed|resolved|examples?|format|template)\b"
)
_SEPARATOR = re.compile(r"\s+(?:--+|[–—]+|\||::)\s+|\s*(?:——|—)\s*")
# Day and month could be either way round.
_SLASHED = r"(\d\d?/\d\d?/\d{2,4}(?:,? \d\d?:\d\d(?: ?[AP]M)?)?)(.*)"
_EDGES = " \t-–—·•|:：*"
# An append to a file that lacks its last line break.
_GLUED = re.compile(r"(?<=[^\s#`'\"(])(?=##\s\[\d{4}-\d\d-\d\d\s\d)")


@dataclass
class Entry:
    stamp: Stamp | None
    source: str | None
    title: str
    # Of its heading. 0 for an entry on a line of its own.
    level: int
    lines: list[str] = field(default_factory=list)
    # The entry whose heading gave this one its day.
    parent: Entry | None = field(default=None, repr=False)

    @property
    def body(self) -> str:
        lines = list(self.lines)
        while lines and (not lines[-1].strip() or _RULE.fullmatch(lines[-1])):
            lines.pop()
        return "\n".join(lines).strip("\n")


@dataclass
class ParsedInbox:
    entries: list[Entry] = field(default_factory=list)
    # Exactly as it was in the file.
    kept: str = ""
    # Whether the last entry runs to the end, so that its writer may have more to say.
    is_open: bool = False


def read(source: str, going_on: Entry | None = None) -> ParsedInbox:
    """`going_on` is an entry without lines, which text at the very start belongs to."""
    raw = [part for line in re.findall(r"[^\n]*\n|[^\n]+", source) for part in _GLUED.split(line)]
    written = [text.mended(line).rstrip("\r\n") for line in raw]
    # The structure is read from these, while a body keeps its spaces as they were written.
    lines = [text.with_plain_spaces(line) for line in written]
    enclosed = fences.enclosed(lines, lambda line: line.startswith("#") and dates.find(line))
    kept = ["\ufeff"] if source.startswith("\ufeff") else []
    entries, current, settled_at = [going_on] if going_on else [], going_on, None
    for number, line in enumerate(lines):
        if number not in enclosed:
            heading = _HEADING.match(line)
            level = len(heading[1]) if heading else 7
            settled_at = settled_at if settled_at and level > settled_at else None
            if not settled_at and (entry := _entry(lines, number, heading, current)):
                entries.append(current := entry)
                continue
            if current and (_ends_entry(lines, number, level, current) or _begins_footer(lines, number)):
                current = None
            if heading and not current and not settled_at and level > 1 and _SETTLED.match(heading[2]):
                settled_at = level
        if current:
            current.lines.append(written[number])
        else:
            kept.append(raw[number] if number else raw[0].removeprefix("\ufeff"))
    # A day's heading with nothing but timed entries under it is no entry itself.
    parents = {id(entry.parent) for entry in entries} | {id(going_on)}
    whole = [e for e in entries if id(e) not in parents or e.body or (e.title and e is not going_on)]
    return ParsedInbox(whole, "".join(kept), current is not None)


def _ends_entry(lines: list[str], number: int, level: int, current: Entry) -> bool:
    """A heading in the midst of a body, such as a shell's comment, is part of it."""
    stands_apart = not number or not lines[number - 1].strip() or _RULE.fullmatch(lines[number - 1])
    return level <= (current.level or 6) and bool(stands_apart or _SETTLED.match(lines[number]))


def _entry(
    lines: list[str], number: int, heading: re.Match[str] | None, current: Entry | None
) -> Entry | None:
    line = lines[number]
    if heading:
        entry = _from_heading(heading[2].strip(), len(heading[1]))
        day = current and (current.parent or current)
        if (
            entry
            and day
            and day.stamp
            and not day.stamp.clock
            and day.level < entry.level
            and entry.stamp
            and not entry.stamp.day
        ):
            return replace(entry, stamp=entry.stamp._replace(day=day.stamp.day), parent=day)
        is_part = entry and current and 0 < current.level < entry.level
        is_timed = entry and entry.stamp and entry.stamp.day and entry.stamp.clock
        return None if is_part and not is_timed else entry
    # In an entry's body, such a line is more likely a line of some log.
    if current and current.level and lines[number - 1].strip() and " -- " not in line:
        return None
    stamp = (
        dates.find(line)
        if re.match(r"[-*\s]{0,4}\[|(?:[-*] )?\**\d", line) and line[0] not in " \t"
        else None
    )
    if stamp is None or line[: stamp.start].strip("-* [") or not (stamp.clock or "[" in line[: stamp.start]):
        return None
    if current and current.level and not line.lstrip("*").startswith("["):
        return None
    return _titled(stamp, _after(line, stamp), 0)


def _from_heading(content: str, level: int) -> Entry | None:
    stamp = dates.find(content) or dates.find_clock(content)
    bracket = re.match(r"\**\[([^\]]*)\](.*)", content) or re.match(_SLASHED, content)
    if stamp and not any(map(str.isalnum, content[: stamp.start])) and (stamp.day or level > 1):
        return _titled(stamp, _after(content, stamp), level)
    if stamp and stamp.day and level > 1 and not re.search(r"(?i)\blast\b", content[: stamp.start]):
        before, after = content[: stamp.start].rstrip(_EDGES + "[(@"), _after(content, stamp)
        return _titled(stamp, " -- ".join(filter(None, (before, after))), level)
    # A date that cannot be read, or that the shell never filled in, but not the format itself.
    if bracket and "YYYY" not in bracket[1].upper() and re.search(r"\d|date", bracket[1]):
        return _titled(None, bracket[2].strip(_EDGES), level, [f"[{bracket[1]}]"])
    return None


def _after(line: str, stamp: Stamp) -> str:
    rest = re.sub(r"^(?:\)|[^\[\]]{0,12}\])", "", line[stamp.end :].lstrip()).lstrip(_EDGES).rstrip()
    return rest.removesuffix("**") if rest.count("**") == 1 else rest


def _titled(stamp: Stamp | None, rest: str, level: int, lines: list[str] | None = None) -> Entry:
    parts = _SEPARATOR.split(rest, maxsplit=1)
    has_source = len(parts) == 2 and all(parts) and len(parts[0]) <= 80
    return Entry(
        stamp, parts[0] if has_source else None, parts[1] if has_source else rest, level, lines or []
    )


def _begins_footer(lines: list[str], number: int) -> bool:
    if not _RULE.fullmatch(lines[number]):
        return False
    following = next((line.strip() for line in lines[number + 1 : number + 4] if line.strip()), "")
    return _FOOTER.fullmatch(following) is not None
