"""What each line of a goals file is in Markdown: text, a heading, code, or nothing to read."""

import re
import textwrap
from dataclasses import dataclass
from enum import Enum, auto

from markdown_it import MarkdownIt

from lanemem.errors import LanememError
from lanemem.runs.plans import marks

_FRONT_MATTER = re.compile(
    r"\s*(?:---[ \t]*\n(?:#.*\n|\n)*[\w-]+:.*\n(?:.*\n)*?(?:---|\.\.\.)|\+\+\+\n(?:.*\n)*?\+\+\+)[ \t]*$",
    re.M,
)
# Code comes first, so that a comment inside it is left alone.
_CODE_OR_COMMENT = re.compile(
    r"^[ \t>]*(?P<fence>`{3,}|~{3,})[^`~\n]*\n.*?(?:^[ \t>]*(?P=fence)|\Z)"
    r"|``[^\n]{1,500}?``|`[^`\n]*`"
    r"|(?P<comment><!--(?:(?!<!--).)*?-->)"
    r"|(?P<unclosed><!--)",
    re.M | re.S,
)
_INVISIBLE = "\ufeff\u200b\u200e\u200f"
_QUOTE = re.compile(r"(?:\s*>\s?)+")
_RULE = re.compile(r"[-*_=]{3,}$|([-*_])(?: +\1){2,}$")
# `#12` is the number of a ticket.
_HEADING = re.compile(r"#(?!\d)#*")
_TAB_WIDTH = 4


class Kind(Enum):
    BLANK = auto()
    TEXT = auto()
    # A comment that begins with # is a heading too.
    HEADING = auto()
    UNDERLINED_HEADING = auto()
    RULE = auto()
    FENCE = auto()
    TABLE = auto()


@dataclass
class Line:
    number: int
    typed: str
    # Without indentation and the signs of a quote.
    content: str
    indent: int
    marks: marks.Marks
    kind: Kind
    is_quoted: bool
    is_indented_code: bool = False
    heading_level: int = 0

    @property
    def is_item(self) -> bool:
        return self.kind is Kind.TEXT and (self.marks.has_bullet or self.marks.box is not marks.Box.NONE)

    def refusal(self, problem: str) -> LanememError:
        return LanememError(f"line {self.number} ({self.typed.strip()[:60]!r}) {problem}")


def read_lines(source: str, keep_inline_comments: bool = False) -> list[Line]:
    """Every line of the file. Those of front matter and of comments are blank."""
    source = "\n".join(line.lstrip(_INVISIBLE).rstrip() for line in source.splitlines())
    if front_matter := _FRONT_MATTER.match(source):
        source = "\n" * front_matter[0].count("\n") + source[front_matter.end() :]
    source = _CODE_OR_COMMENT.sub(lambda found: _without_comment(found, keep_inline_comments), source)
    lines = [_line(number, typed.rstrip()) for number, typed in enumerate(source.split("\n"), start=1)]
    _mark_blocks(lines)
    return lines


def _without_comment(found: re.Match[str], keep_inline: bool) -> str:
    if not (found["comment"] or found["unclosed"]):
        return found[0]
    source = found.string
    before = source[max(0, found.start() - 80) : found.start()].rpartition("\n")[2]
    begins_line = not marks.read(before.lstrip()).text
    if found["unclosed"] and begins_line:
        number = source.count("\n", 0, found.start()) + 1
        raise LanememError(f"line {number} begins a comment that does not end. Close it with -->.")
    ends_line = source[found.end() : found.end() + 1] in ("", "\n")
    hides_lines = begins_line or ("\n" in found[0] and ends_line)
    if found["unclosed"] or (keep_inline and not hides_lines):
        return found[0]
    return "\n" * found[0].count("\n")


def _line(number: int, typed: str) -> Line:
    quote = _QUOTE.match(typed)
    unquoted = typed
    if quote:
        unquoted = typed[quote.end() :]
    content = unquoted.lstrip()
    indent = len(unquoted[: len(unquoted) - len(content)].expandtabs(_TAB_WIDTH))
    line = Line(number, typed, content, indent, marks.read(content), Kind.TEXT, quote is not None)
    if not content:
        line.kind = Kind.BLANK
    elif _RULE.match(content):
        line.kind = Kind.RULE
    elif heading := _HEADING.match(content):
        line.kind = Kind.HEADING
        line.heading_level = len(heading[0])
    return line


def _mark_blocks(lines: list[Line]) -> None:
    """Let the parser find the blocks that span lines. Lists are not among them: people indent loosely."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
    source = textwrap.dedent("\n".join(map(_as_commonmark, lines)))
    for token in parser.parse(source + "\n"):
        if not token.map:
            continue
        block = lines[token.map[0] : token.map[1]]
        if token.type == "fence":
            _check_closed(block, token.markup)
            _set_kind(block, Kind.FENCE)
        elif token.type == "table_open":
            _set_kind(block, Kind.TABLE)
        elif token.type == "code_block":
            for line in block:
                line.is_indented_code = True
        elif token.type == "heading_open" and _is_underlined_title(block):
            block[0].kind = Kind.UNDERLINED_HEADING
            block[0].heading_level = int(token.tag[1])
            block[1].kind = Kind.RULE


def _is_underlined_title(block: list[Line]) -> bool:
    return len(block) == 2 and block[0].kind is Kind.TEXT and not block[0].is_item


def _as_commonmark(line: Line) -> str:
    content = line.content
    if line.is_item:
        content = f"- {line.marks.text or '.'}"
    indented = " " * line.indent + content
    if line.is_quoted:
        return f"> {indented}"
    return indented


def _set_kind(block: list[Line], kind: Kind) -> None:
    if block[0].is_item:  # It begins on the line of a bullet, which is still an item.
        block = block[1:]
    for line in block:
        line.kind = kind


def _check_closed(fence: list[Line], markup: str) -> None:
    is_closed = len(fence) > 1 and fence[-1].content.startswith(markup)
    if not is_closed and any(line.content for line in fence[1:]):
        raise fence[0].refusal(f"begins code that does not end. Close it with {markup}.")
