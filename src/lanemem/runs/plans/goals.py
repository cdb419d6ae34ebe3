"""The goals in a `--goals-file`: one on each line, or the open items of a Markdown list."""

import json
import re
from pathlib import Path

from lanemem import files, limits
from lanemem.config import parse_toml
from lanemem.errors import LanememError
from lanemem.runs.plans import markdown, marks, task_list, titles
from lanemem.runs.plans.markdown import Kind, Line
from lanemem.runs.plans.marks import Box
from lanemem.runs.plans.task_list import NESTING_STEP

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx", ".mdown", ".mkd")
_LEADING_COMMENTS = re.compile(r"(?:[\s\ufeff]+|(?://|#(?!\d))[^\r\n]*|/\*.*?\*/)*", re.S)
# Also of JSON that is cut short, has comments, or has its keys quoted as in Python or JavaScript.
_JSON_OPENING = re.compile(
    r"""[\[{][ \t]*(?:[\r\n]|//|/\*)"""
    r"""|\{\s*(?:"[^"\n]*"|'[^'\n]*')\s*:"""
    r"""|\[\s*\{|\[\s*(["']).*?\1\s*,"""
)
_JSON_STRING_OR_BLANK = re.compile(r'\s*(?:"(?:[^"\\]|\\.)*",?\s*)?')
_LANE_TABLE = re.compile(r"^[^\S\n]*\[\[\s*lanes?\s*\]\]", re.M)
_TOML_OPENING = re.compile(r"\[\[|[\w-]+\s*=")
_HEADING_OR_COMMENT = (
    "may be a comment, or say that the lines under it are not to be built. "
    "Delete it, or begin each of those lines with #."
)
_INSTEAD_OF_JSON = (
    "Write one goal on each line. To work through a JSON checklist, "
    'name it in a lane of a --plan: checklist = "features.json".'
)


def read_goals(path: Path) -> list[str]:
    source = files.read_text(path, limits.SETTINGS_FILE)
    start = _LEADING_COMMENTS.sub("", source, count=1)
    if _is_json(start):
        raise LanememError(f"{path} is JSON or JSON Lines, not a list of goals. {_INSTEAD_OF_JSON}")
    if _is_toml(start):
        raise LanememError(f"{path} is TOML, not a list of goals. Pass a plan with --plan.")
    try:
        goals = _goals(source, path.suffix.lower() in _MARKDOWN_SUFFIXES)
    except LanememError as error:
        raise LanememError(f"{path}: {error}") from None
    if not goals:
        raise LanememError(f"{path} holds no goals that are open. Write one on each line.")
    return goals


def _is_json(text: str) -> bool:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        return _JSON_OPENING.match(text) is not None
    if isinstance(value, str):
        lines = text.strip().splitlines()
        return len(lines) > 1 and all(_JSON_STRING_OR_BLANK.fullmatch(line) for line in lines)
    # A goal may begin with JSON, as `[1] Fix the login` does.
    rest_of_line = re.split(r"[\r\n]", text[end:], maxsplit=1)[0].strip(" \t,;")
    return isinstance(value, dict | list) and (not rest_of_line or rest_of_line.startswith(("{", "//")))


def _is_toml(text: str) -> bool:
    if _TOML_OPENING.match(text) and _LANE_TABLE.search(text):
        return True
    try:
        document = parse_toml(text, "the goals")
    except LanememError:
        return False
    if len(document) > 1:
        return True
    # One line such as `timeout = 30` may be a goal.
    return any(value and isinstance(value, dict | list) for value in document.values())


def _goals(source: str, is_markdown: bool) -> list[str]:
    lines = markdown.read_lines(source)
    if _holds_list(lines, is_markdown):
        has_sections = any(line.heading_level > 1 or line.kind is Kind.FENCE for line in lines)
        return task_list.open_items(lines, is_markdown or has_sections)
    lines = markdown.read_lines(source, keep_inline_comments=True)
    lines = _without_finished_sections(lines, is_markdown)
    if is_markdown:
        _check_no_prose(lines)
        lines = [line for line in lines if line.kind is not Kind.UNDERLINED_HEADING]
    return _one_goal_a_line(lines)


def _holds_list(lines: list[Line], is_markdown: bool) -> bool:
    """In a text file, plain bullets that are indented right under a goal are its details, not a list."""
    goal = None
    for line in lines:
        if line.kind is Kind.BLANK:
            goal = None
        elif line.is_item and (is_markdown or _begins_list(line, goal)):
            return True
        elif line.kind is Kind.TEXT and (goal is None or line.indent < goal.indent + NESTING_STEP):
            goal = line
    return False


def _begins_list(item: Line, goal: Line | None) -> bool:
    if item.marks.box is Box.OPEN:
        return True
    if not item.marks.has_bullet:
        return False
    return goal is None or goal.content.endswith(":") or item.indent < goal.indent + NESTING_STEP


def _without_finished_sections(lines: list[Line], is_markdown: bool) -> list[Line]:
    """In a text file, `# Done` may be a heading or a comment on one line, so there it is refused."""
    kept = []
    headings: list[Line] = []
    for line in lines:
        if line.heading_level:
            headings = [above for above in headings if above.heading_level < line.heading_level]
            headings.append(line)
        is_goal = line.kind is Kind.TEXT and not _is_closed(line)
        if not is_goal or not _are_finished(headings, is_markdown):
            kept.append(line)
    return kept


def _are_finished(headings: list[Line], is_markdown: bool) -> bool:
    for heading in headings:
        verdict = titles.read(heading.content)
        if verdict is None:
            continue
        if is_markdown and verdict.is_certain:
            return True
        if is_markdown:
            raise heading.refusal(titles.doubt(verdict))
        if verdict.is_certain:
            raise heading.refusal(_HEADING_OR_COMMENT)
    return False


def _check_no_prose(lines: list[Line]) -> None:
    if not any(line.heading_level for line in lines):
        return
    for line in lines:
        if line.kind is Kind.TEXT and task_list.ends_sentence(line.content):
            raise line.refusal("may be prose, and the file has no list. Give each goal a bullet.")


def _one_goal_a_line(lines: list[Line]) -> list[str]:
    """A line that is indented further goes on with the goal above."""
    goals: list[list[Line]] = []
    for line in lines:
        if line.kind in (Kind.BLANK, Kind.HEADING, Kind.RULE):
            continue
        if goals and _depth(line) >= _depth(goals[-1][0]) + NESTING_STEP:
            goals[-1].append(line)
        else:
            _check_is_goal(line)
            goals.append([line])
    texts = []
    for goal in goals:
        if not _is_closed(goal[0]):
            texts.append("\n".join(line.typed.strip() for line in goal if not _is_closed(line)))
    return texts


def _depth(line: Line) -> int:
    if line.is_item:
        return line.indent
    # A single tab before a goal is what a spreadsheet leaves for an empty first column.
    return len(line.typed) - len(line.typed.lstrip())


def _check_is_goal(line: Line) -> None:
    if line.kind in (Kind.FENCE, Kind.TABLE):
        raise line.refusal("is code or a table, and the file has no list. Give each goal a bullet.")
    if line.content.startswith("{") and _is_json(line.content):
        raise line.refusal(f"is JSON, not a goal. {_INSTEAD_OF_JSON}")


def _is_closed(line: Line) -> bool:
    if line.kind is Kind.FENCE:
        return False
    return line.marks.box in (Box.TICKED, Box.CANCELLED) or marks.is_struck_out(line.marks.text)
