"""Reading `cron-inbox.md`: which of its lines are entries, and which have to stay."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from lanemem import text
from lanemem.workspace import dates, fences
from lanemem.workspace.dates import Stamp

# With its ending, which may be CR alone.
_LINE = re.compile(r"[^\r\n]*(?:\r{0,3}\n|\r)|[^\r\n]+")
_HEADING = re.compile(r"(#{1,6})(?:\s+|(?=\[))(.*)")
_RULE = re.compile(r"\s*([-*_=])\1{2,}\s*")
_FOOTER = re.compile(r"(?i)(\*[^*].*\*|_.*_|<!--.*-->|\W*last (?:processed|cleared|checked|updated)\b.*)")
_SETTLED = re.compile(
    r"(?i)\W*(?:handled|processed|done|archived?|completed|resolved|examples?|format|template)\b"
)
_SEPARATOR = re.compile(r"\s+(?:--+|[–—]+|\||::)\s+|\s*(?:——|—)\s*")
# Day and month could be either way round.
_SLASHED = r"(\d\d?/\d\d?/\d{2,4}(?:,? \d\d?:\d\d(?: ?[AP]M)?)?)(.*)"
# The level of a line that is no heading.
_PLAIN = 7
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
    raw = []
    for line in _LINE.findall(source):
        raw.extend(_GLUED.split(line))
    written = [text.mended(line).rstrip("\r\n") for line in raw]
    # The structure is read from these, while a body keeps its spaces as they were written.
    lines = [text.with_plain_spaces(line) for line in written]
    enclosed = fences.enclosed(lines, _is_dated_heading)

    kept = []
    if source.startswith("\ufeff"):
        kept.append("\ufeff")
        raw[0] = raw[0].removeprefix("\ufeff")
    outline = _Outline(lines, going_on)
    for number in range(len(lines)):
        if number not in enclosed and outline.follow(number):
            continue
        if outline.current:
            outline.current.lines.append(written[number])
        else:
            kept.append(raw[number])
    entries = _with_content(outline.entries, going_on)
    return ParsedInbox(entries, "".join(kept), is_open=outline.current is not None)


class _Outline:
    """Follows, line by line, where entries begin and end."""

    def __init__(self, lines: list[str], going_on: Entry | None) -> None:
        self.entries: list[Entry] = []
        if going_on:
            self.entries.append(going_on)
        self.current = going_on
        self._lines = lines
        # The level of a heading such as "Handled" or "Example", under which nothing is an entry.
        self._settled_level: int | None = None

    def follow(self, number: int) -> bool:
        """Say whether this line begins an entry."""
        heading = _HEADING.match(self._lines[number])
        level = len(heading[1]) if heading else _PLAIN
        if self._settled_level and level <= self._settled_level:
            self._settled_level = None
        if self._settled_level:
            return False

        if heading:
            entry = _entry_at_heading(heading[2].strip(), level, self.current)
        else:
            entry = _entry_on_line(self._lines, number, self.current)
        if entry:
            self.entries.append(entry)
            self.current = entry
            return True

        if self.current and _ends_entry(self._lines, number, level, self.current):
            self.current = None
        if heading and not self.current and level > 1 and _SETTLED.match(heading[2]):
            self._settled_level = level
        return False


def _is_dated_heading(line: str) -> bool:
    return line.startswith("#") and dates.find(line) is not None


def _with_content(entries: list[Entry], going_on: Entry | None) -> list[Entry]:
    """A day's heading with nothing but timed entries under it is no entry itself."""
    parents = {id(entry.parent) for entry in entries}
    whole = []
    for entry in entries:
        if entry is going_on:
            has_content = bool(entry.body)
        else:
            has_content = id(entry) not in parents or bool(entry.body or entry.title)
        if has_content:
            whole.append(entry)
    return whole


def _ends_entry(lines: list[str], number: int, level: int, current: Entry) -> bool:
    """A heading in the midst of a body, such as a shell's comment, is part of it."""
    if level > (current.level or 6):
        return _begins_footer(lines, number)
    stands_apart = number == 0 or not lines[number - 1].strip() or _RULE.fullmatch(lines[number - 1])
    return bool(stands_apart or _SETTLED.match(lines[number]))


def _begins_footer(lines: list[str], number: int) -> bool:
    if not _RULE.fullmatch(lines[number]):
        return False
    for line in lines[number + 1 : number + 4]:
        if line.strip():
            return _FOOTER.fullmatch(line.strip()) is not None
    return False


def _entry_at_heading(content: str, level: int, current: Entry | None) -> Entry | None:
    entry = _from_heading(content, level)
    if entry is None or current is None:
        return entry
    stamp = entry.stamp
    outer = current.parent or current
    if stamp and not stamp.day and outer.stamp and not outer.stamp.clock and outer.level < level:
        # A time under a day's heading.
        return replace(entry, stamp=stamp._replace(day=outer.stamp.day), parent=outer)
    is_subheading = 0 < current.level < level
    if is_subheading and not (stamp and stamp.day and stamp.clock):
        return None
    return entry


def _entry_on_line(lines: list[str], number: int, current: Entry | None) -> Entry | None:
    """One without a heading, such as `[2026-03-02 06:10] Backup -- done`."""
    line = lines[number]
    if current and current.level:
        # In an entry's body, such a line is more likely a line of some log.
        stands_out = not lines[number - 1].strip() or " -- " in line
        if not stands_out or not line.lstrip("*").startswith("["):
            return None
    if line.startswith((" ", "\t")) or not re.match(r"[-*\s]{0,4}\[|(?:[-*] )?\**\d", line):
        return None
    stamp = dates.find(line)
    if stamp is None:
        return None
    before = line[: stamp.start]
    if before.strip("-* [") or not (stamp.clock or "[" in before):
        return None
    return _titled(stamp, _after(line, stamp), 0)


def _from_heading(content: str, level: int) -> Entry | None:
    if stamp := dates.find(content) or dates.find_clock(content):
        before = content[: stamp.start]
        after = _after(content, stamp)
        comes_first = not any(character.isalnum() for character in before)
        if comes_first and (stamp.day or level > 1):
            return _titled(stamp, after, level)
        if stamp.day and level > 1 and not re.search(r"(?i)\blast\b", before):
            before = before.rstrip(_EDGES + "[(@")
            if before and after:
                return _titled(stamp, f"{before} -- {after}", level)
            return _titled(stamp, before or after, level)
    # A date that cannot be read, or that the shell never filled in, but not the format itself.
    bracket = re.match(r"\**\[([^\]]*)\](.*)", content) or re.match(_SLASHED, content)
    if bracket and "YYYY" not in bracket[1].upper() and re.search(r"\d|date", bracket[1]):
        entry = _titled(None, bracket[2].strip(_EDGES), level)
        entry.lines.append(f"[{bracket[1]}]")
        return entry
    return None


def _after(line: str, stamp: Stamp) -> str:
    """What follows a stamp and the bracket that closes it."""
    rest = re.sub(r"^(?:\)|[^\[\]]{0,12}\])", "", line[stamp.end :].lstrip()).lstrip(_EDGES).rstrip()
    if rest.count("**") == 1:
        return rest.removesuffix("**")
    return rest


def _titled(stamp: Stamp | None, rest: str, level: int) -> Entry:
    """`rest` is a title, perhaps after a source."""
    parts = _SEPARATOR.split(rest, maxsplit=1)
    if len(parts) == 2 and all(parts) and len(parts[0]) <= 80:
        return Entry(stamp, parts[0], parts[1], level)
    return Entry(stamp, None, rest, level)
