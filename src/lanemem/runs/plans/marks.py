"""The marks that people put on a task in a text file: bullets, boxes, ticks and strokes."""

import re
from enum import Enum, auto
from typing import NamedTuple

from lanemem.runs.plans import left_out

DONE_WORDS = ("done", "complete", "completed", "finished", "shipped")

_TICKS = "✓✔✅☑🗸🗹√"
_CROSSES = "☒⊠✗✘🗷"
_BULLET = re.compile(
    r"(?:[-*+–—−‐→]|\d{1,9}[.)]|\(\d{1,3}\)|[a-z][.)]|[A-Z]\))(?:\s+|$|(?=\[[ xX]\]))"
    # Word writes its bullets with characters of the private use area.
    r"|(?:[•◦‣⁃∙·・●○▪▫■◆◇▸▹►▶➢➤\uf0b7\uf0a7]\ufe0f?|\d{1,3}[、）])\s*"
)
_BRACKETS = re.compile(r"\\?[\[［]\s*+(?P<sign>[^\s\[\]］\\]?)\ufe0f?\s*\\?[\]］](?![(\[:])\s*")
_SYMBOL = re.compile(rf"(?P<sign>[☐□▢◻⬜🔲❏❑❌{_TICKS}{_CROSSES}])[\ufe0e\ufe0f]?\s*")
_TICK_AT_END = re.compile(rf"(?:[{_TICKS}]\ufe0f?[\s\d-]*|[(\[](?:{'|'.join(DONE_WORDS)})[)\]])$", re.I)
_STROKE = re.compile(r"[*_]{0,3}(?:~~.+?~~|<(s|del|strike)>.+?</\1>|~[^~\s][^~]*~$)[*_]*\s*", re.S | re.I)
_COMBINING_STROKE = "\u0336"


class Box(Enum):
    NONE = auto()
    OPEN = auto()
    TICKED = auto()
    CANCELLED = auto()
    # Such as [/] or [?], which mean one thing to one person and another to the next.
    UNCLEAR = auto()


class Marks(NamedTuple):
    has_bullet: bool
    box: Box
    # What follows the marks.
    text: str


def read(content: str) -> Marks:
    """Take the bullet and the box off a line that has no indentation."""
    bullet = _BULLET.match(content)
    if bullet is None:
        return Marks(False, *_box(content))
    rest = content[bullet.end() :]
    if second_bullet := _BULLET.match(rest):
        box, text = _box(rest[second_bullet.end() :])
        if box is not Box.NONE:
            return Marks(True, box, text)
    return Marks(True, *_box(rest))


def _box(text: str) -> tuple[Box, str]:
    found = _BRACKETS.match(text) or _SYMBOL.match(text)
    if found is None:
        return Box.NONE, text
    sign = left_out.in_plain_letters(found["sign"])
    rest = text[found.end() :]
    if found[0] == "[]" and rest:  # As in `[]byte`.
        return Box.NONE, text
    if sign in "_☐□▢◻⬜🔲❏❑":
        return Box.OPEN, rest
    if sign in "xXхХ×" + _TICKS + _CROSSES:
        return Box.TICKED, rest
    if sign in "->–—":
        return Box.CANCELLED, rest
    if sign.isalnum():  # A tag or a footnote, such as [P] or [1].
        return Box.NONE, text
    return Box.UNCLEAR, rest


def ends_with_tick(text: str) -> bool:
    return _TICK_AT_END.search(left_out.in_plain_letters(text[-40:])) is not None


def begins_with_stroke(text: str) -> bool:
    return _STROKE.match(text) is not None


def is_struck_out(text: str) -> bool:
    """Whether all of a task is struck out, apart from a remark on why."""
    if text[1:2] == _COMBINING_STROKE:
        return True
    position = 0
    while stroke := _STROKE.match(text, position):
        position = stroke.end()
        if "\n" in stroke[0][len(stroke[0].rstrip()) :]:
            return True
    if position == 0:
        return False
    remark = text[position:]
    if remark.startswith(("->", "=>", "→")):  # What follows takes its place.
        return False
    if not remark[:1].isalnum():
        return not remark.startswith(("`", "*", '"'))
    return bool(left_out.in_status(remark)) or left_out.letters(remark.split()[0]) in DONE_WORDS
