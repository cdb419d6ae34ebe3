"""A fix in words: what was changed and run, and how it has fared."""

from __future__ import annotations

from lanemem.memory.kinds import LEARNED_FIX
from lanemem.text import count, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.memory.hits import HitFields, SolvedError

_MOST_NAMED = 8


def learned_text(solved: SolvedError) -> str:
    """The text of a fix that nobody wrote down, in the form of any error-solution."""
    error = one_line(solved["key_lines"][0], 300).replace(" :: ", "::")
    return f"{error} :: {account(solved)}"


def account(solved: SolvedError) -> str:
    sentences = []
    if changed := solved["changed"]:
        names = ", ".join(changed[:_MOST_NAMED])
        if len(changed) > _MOST_NAMED:
            names += f" and {count(len(changed) - _MOST_NAMED, 'more file')}"
        sentences.append(f"Changed {names}.")
    if solved["ran"]:
        sentences.append(f"Ran {_quoted(solved['ran'], ', ')}.")
    if sentences and not set(solved["passed"]) <= set(solved["ran"]):
        sentences.append(f"Then {_quoted(solved['passed'], ' and ')} passed.")
    return " ".join(sentences)


def seen(hit: HitFields, with_diff: bool = True) -> list[str]:
    """The lines that follow a fix's text: what lanemem saw being done about its error."""
    if "solved_error" not in hit:
        return []
    solved = hit["solved_error"]
    lines = []
    if LEARNED_FIX not in hit["tags"] and (done := account(solved)):
        lines.append(done)
    if with_diff:
        lines += solved["diff"]
    return lines


def in_full(hit: HitFields) -> list[str]:
    """The same for a reader who does not have the error in front of them."""
    lines = []
    if "solved_error" in hit:
        for line in hit["solved_error"]["key_lines"]:
            if one_line(line, 200).removesuffix("...") not in hit["text"]:
                lines.append(f"Seen as: {one_line(line, 300)}")
    return lines + seen(hit)


def _quoted(commands: list[str], between: str) -> str:
    return between.join(f"`{command}`" for command in commands)
