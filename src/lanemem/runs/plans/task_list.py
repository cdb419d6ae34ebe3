"""The open items of a Markdown list."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lanemem.runs.plans import left_out, marks, titles
from lanemem.runs.plans.markdown import Kind, Line
from lanemem.runs.plans.marks import Box

# A line belongs to the one above it when it is indented by this much more.
NESTING_STEP = 2

_DEEPEST = 50
_NOTE_TITLES = ("notes", "references", "links", "background", "context", "contents", "legend", "nongoals")
_LABEL = re.compile(r".*[:：][*_]*$|(\*\*|__).+\1$|</?\w.*>$")
_TICKET = re.compile(r"#\d")
_LINK_TO_SECTION = re.compile(r"\[[^\]]*\]\(#[^)]*\)$")
_UNCLEAR_LINE = "may be a goal or a remark. Give it a bullet, indent it under its item, or begin it with #."
_UNCLEAR_ITEM = "has no box, though other items have. If it is a goal, put [ ] before it."


@dataclass
class Item:
    line: Line
    # The lines and the items under it, in their order.
    parts: "list[Line | Item]" = field(default_factory=list)

    @property
    def children(self) -> "list[Item]":
        return [part for part in self.parts if isinstance(part, Item)]

    @property
    def own_text(self) -> str:
        lines = [self.line.marks.text]
        for part in self.parts:
            if isinstance(part, Line):
                lines.append(part.content)
        return "\n".join(lines).strip()

    @property
    def has_box(self) -> bool:
        return self.line.marks.box is not Box.NONE

    @property
    def holds_box(self) -> bool:
        """Whether it has a box, or an item under it has."""
        return any(item.has_box for item in self.with_descendants())

    def with_descendants(self) -> "Iterator[Item]":
        yield self
        for child in self.children:
            yield from child.with_descendants()


@dataclass
class TaskList:
    """Items with no heading or prose between them."""

    # Those of the sections that it is in, the nearest last.
    titles: list[Line]
    items: list[Item] = field(default_factory=list)

    @property
    def is_aside(self) -> bool:
        return self.items[0].line.is_quoted or self.items[0].line.is_indented_code

    @property
    def is_notes(self) -> bool:
        return bool(self.titles) and _names_notes(self.titles[-1].content)


class Outline:
    """A file's lists, and the lines of text that are in none."""

    def __init__(self, lines: list[Line], is_markdown: bool) -> None:
        self._is_markdown = is_markdown
        self.lists: list[TaskList] = []
        self.prose: list[Line] = []
        self._headings: list[Line] = []
        self._label: Line | None = None
        # The last item, after those that it is nested in.
        self._parents: list[Item] = []
        self._is_in_list = False
        self._follows_blank = True
        for line in lines:
            self._add(line)
            self._follows_blank = line.kind is Kind.BLANK

    def _add(self, line: Line) -> None:
        if line.kind is Kind.BLANK:
            return
        if self._parents and line.is_quoted != self._parents[0].line.is_quoted:
            self._add_across_quote(line)
        elif line.is_item:
            self._add_item(line)
        elif self._is_under_item(line):
            self._add_to_item(line)
        else:
            self._add_outside(line)

    def _add_across_quote(self, line: Line) -> None:
        if line.is_quoted and line.typed[0].isspace():
            self._parents[-1].parts.append(replace(line, content=line.typed.strip()))
            return
        self._end_list()
        self._add(line)

    def _add_item(self, line: Line) -> None:
        if self._parents and self._parents[0].line.is_indented_code and not line.is_indented_code:
            self._end_list()
        self._leave_items_beside(line)
        item = Item(line)
        if self._parents:
            self._parents[-1].parts.append(item)
        else:
            self._current_list().items.append(item)
        self._parents.append(item)
        if len(self._parents) > _DEEPEST:
            raise line.refusal("is nested too deeply.")

    def _current_list(self) -> TaskList:
        if not self._is_in_list:
            above = list(self._headings)
            if self._label:
                above.append(self._label)
            self.lists.append(TaskList(above))
            self._is_in_list = True
            self._label = None
        return self.lists[-1]

    def _leave_items_beside(self, line: Line) -> None:
        while self._parents and line.indent < self._parents[-1].line.indent + NESTING_STEP:
            self._parents.pop()

    def _is_under_item(self, line: Line) -> bool:
        return bool(self._parents) and line.indent >= self._parents[0].line.indent + NESTING_STEP

    def _add_to_item(self, line: Line) -> None:
        if line.kind in (Kind.HEADING, Kind.RULE):
            return
        self._leave_items_beside(line)
        self._parents[-1].parts.append(line)

    def _add_outside(self, line: Line) -> None:
        is_label = line.kind is Kind.TEXT and _LABEL.match(line.content)
        if line.kind is Kind.TEXT and marks.is_struck_out(line.content):
            return
        if line.kind is Kind.TEXT and not is_label and self._touches_item(line):
            if not self._goes_on_with_sentence(line):
                raise line.refusal(_UNCLEAR_LINE)
            self._parents[-1].parts.append(line)
            return
        self._end_list()
        if line.heading_level:
            while self._headings and self._headings[-1].heading_level >= line.heading_level:
                self._headings.pop()
            self._headings.append(line)
            self._label = None
        elif is_label:
            self._label = line
        elif line.kind is Kind.TEXT and not line.is_quoted and not line.is_indented_code:
            self.prose.append(line)

    def _touches_item(self, line: Line) -> bool:
        return bool(self._parents) and not self._follows_blank and not _TICKET.match(line.content)

    def _goes_on_with_sentence(self, line: Line) -> bool:
        """Markdown lets an item go on without indentation, but a new goal or a remark looks the same."""
        writes_capitals = self._parents[-1].line.marks.text[:1].isupper()
        return line.content[0].islower() and (self._is_markdown or writes_capitals)

    def _end_list(self) -> None:
        self._parents = []
        self._is_in_list = False


def open_items(lines: list[Line], is_markdown: bool) -> list[str]:
    """The goals of a file that holds a list. `is_markdown` says that prose around it is to be expected."""
    _check_boxes(lines)
    outline = Outline(lines, is_markdown)
    lists = _without_finished(_without_asides(outline.lists))
    if _has_box(lists):
        chosen = _chosen_beside_boxes(lists)
    else:
        chosen = _chosen_without_boxes(lists)
    goals_by_line = {}
    for item in chosen:
        if goal := _goal(item):
            goals_by_line[item.line.number] = goal
    if not is_markdown:
        goals_by_line |= _goals_outside_lists(outline)
    return [goals_by_line[number] for number in sorted(goals_by_line)]


def _all_items(lists: list[TaskList]) -> Iterator[Item]:
    for task_list in lists:
        for item in task_list.items:
            yield from item.with_descendants()


def _without_asides(lists: list[TaskList]) -> list[TaskList]:
    """A list in a quote or in indented code is an example, unless the file has no other."""
    main = [task_list for task_list in lists if not task_list.is_aside]
    if not main:
        return lists
    for item in _all_items(lists):
        if item.line.is_quoted and item.line.marks.box is Box.OPEN:
            raise item.line.refusal("is an open box in a quote. Take it out of the quote, or comment it out.")
    return main


def _without_finished(lists: list[TaskList]) -> list[TaskList]:
    """Drop the sections with titles such as Deferred, and those called Done unless a box in them is open."""
    return [task_list for task_list in lists if not _is_finished(task_list)]


def _is_finished(task_list: TaskList) -> bool:
    doubts = []
    for title in task_list.titles:
        verdict = titles.read(title.content)
        if verdict is None or (verdict.is_done and _has_open_box([task_list])):
            continue
        if verdict.is_certain:
            return True
        doubts.append(title.refusal(titles.doubt(verdict)))
    if doubts and (_has_open_box([task_list]) or _plain_items(task_list)):
        raise doubts[0]
    return False


def _has_box(lists: list[TaskList]) -> bool:
    return any(item.has_box for item in _all_items(lists))


def _has_open_box(lists: list[TaskList]) -> bool:
    return any(item.line.marks.box is Box.OPEN for item in _all_items(lists))


def _names_done(title: str) -> bool:
    verdict = titles.read(title)
    return verdict is not None and verdict.is_certain and verdict.is_done


def _names_left_out(title: str) -> bool:
    verdict = titles.read(title)
    return verdict is not None and verdict.is_certain and not verdict.is_done


def _names_notes(title: str) -> bool:
    return left_out.letters(title) in _NOTE_TITLES


def _chosen_without_boxes(lists: list[TaskList]) -> list[Item]:
    tasks = [task_list for task_list in lists if not task_list.is_notes]
    chosen = []
    for task_list in tasks or lists:
        chosen += _plain_items(task_list)
    return chosen


def _chosen_beside_boxes(lists: list[TaskList]) -> list[Item]:
    """The open boxes, and plain items that are in one list with boxes. Other lists are remarks."""
    boxes: list[Item] = []
    beside_boxes: list[Item] = []
    apart: list[Item] = []
    for task_list in lists:
        boxes += _open_boxes(task_list.items)
        plain = _plain_items(task_list)
        if any(item.has_box for item in task_list.items):
            beside_boxes += plain
        elif plain and _has_box([task_list]):
            raise plain[0].line.refusal(_UNCLEAR_ITEM)
        elif not task_list.is_notes:
            apart += plain
    if boxes:
        return boxes + beside_boxes
    # With no open box, either all is done or the writer gives an item its box only to tick it.
    if apart and not beside_boxes:
        raise apart[0].line.refusal(_UNCLEAR_ITEM)
    return beside_boxes + apart


def _plain_items(task_list: TaskList) -> list[Item]:
    plain = []
    for item in task_list.items:
        text = item.line.marks.text
        if item.holds_box or _LINK_TO_SECTION.match(text):
            continue
        is_label = bool(item.children) and (_names_notes(text) or _names_done(text))
        if not is_label and not _is_ticked(item) and not _is_cancelled(item):
            plain.append(item)
    return plain


def _open_boxes(items: list[Item]) -> list[Item]:
    """The outermost ones: the boxes under an open box are the steps of its goal."""
    found = []
    for item in items:
        if _is_cancelled(item):
            continue
        if item.line.marks.box is Box.OPEN:
            found.append(item)
        else:
            found += _open_boxes(item.children)
    return found


def _is_ticked(item: Item) -> bool:
    if item.has_box:
        return item.line.marks.box is Box.TICKED
    return marks.ends_with_tick(item.line.marks.text)


def _is_cancelled(item: Item) -> bool:
    if item.line.marks.box is Box.CANCELLED or marks.is_struck_out(item.own_text):
        return True
    return bool(item.children) and not item.has_box and _names_left_out(item.own_text)


def _goal(item: Item) -> str:
    if marks.begins_with_stroke(item.own_text):
        raise item.line.refusal("is partly struck out. Strike out all of it, or delete the struck part.")
    return "\n".join([item.line.marks.text, *_details(item)]).strip()


def _details(item: Item) -> list[str]:
    details = []
    margin = _margin_of_code(item)
    for part in item.parts:
        if isinstance(part, Line):
            details.append(_detail(part, margin))
        elif _is_ticked(part):
            for step in _open_boxes(part.children):
                details += [step.line.content, *_details(step)]
        elif not _is_cancelled(part):
            details += [part.line.content, *_details(part)]
    return details


def _detail(line: Line, margin_of_code: int) -> str:
    if line.kind is not Kind.FENCE:
        return line.content
    # Indentation is part of code.
    return " " * (line.indent - margin_of_code) + line.content


def _margin_of_code(item: Item) -> int:
    for part in item.parts:
        if isinstance(part, Line) and part.kind is Kind.FENCE:
            return part.indent
    return 0


def _goals_outside_lists(outline: Outline) -> dict[int, str]:
    """In a text file, a line beside a list is prose, or a goal whose bullet was forgotten."""
    if all(_TICKET.match(line.content) for line in outline.prose):
        return {line.number: line.content for line in outline.prose}
    if _has_open_box(outline.lists):
        return {}
    numbers = {line.number for line in outline.prose}
    for line in outline.prose:
        ends_paragraph = line.number + 1 not in numbers
        if ends_paragraph and not ends_sentence(line.content):
            raise line.refusal(_UNCLEAR_LINE)
    return {}


def ends_sentence(text: str) -> bool:
    return text.rstrip("*_)\"'”").endswith((".", "!", "?", "。"))


def _check_boxes(lines: list[Line]) -> None:
    for line in lines:
        if line.is_item and line.marks.box is Box.UNCLEAR:
            raise line.refusal("has a mark that is neither open nor ticked. Write [ ] or [x].")
