"""A proposal: what someone wants a wrap to change. `schema` reads one from JSON."""

from __future__ import annotations

from dataclasses import dataclass, field

from lanemem.errors import UsageError, unknown
from lanemem.memory.entries.lessons import CRYSTAL, PLACEMENTS, Lesson
from lanemem.memory.index.entries import Affect

SECTIONS = ("state", "decisions", "context")

Traits = dict[str, str | bool | float]


@dataclass
class Edit:
    """What is proposed for one lesson."""

    name: str
    text: str | None = None
    # Each ref with its explanation.
    evidence: list[tuple[str, str]] = field(default_factory=list)
    supersedes: list[str] = field(default_factory=list)
    placement: str | None = None
    # Topic, domain, timeless and the like, as far as they are stated.
    traits: Traits = field(default_factory=dict)
    # The computed measures that it tried to set, as they stood in the JSON.
    claims: dict[str, object] = field(default_factory=dict)
    # Whose lesson is meant, where the evidence does not say.
    user: str | None = None
    app: str | None = None
    # The strictest visibility among what its proposer was shown, where that is known.
    seen_by: str = "team"

    @classmethod
    def of(cls, lesson: Lesson) -> Edit:
        """An edit of this lesson that changes nothing yet."""
        return cls(lesson["name"], user=lesson["user"], app=lesson["app"])


@dataclass
class Proposal:
    token: str | None = None
    edits: list[Edit] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)
    affect: Affect | None = None
    # It lists all working lessons, so one that it lacks was dropped.
    is_whole: bool = False
    # A document has no place for a token, and goes to the newest open wrap.
    is_document: bool = False


def placement(word: object) -> str:
    if word in ("crystallize", "crystallise"):
        return CRYSTAL
    if word not in PLACEMENTS:
        raise UsageError(unknown("placement", word, PLACEMENTS))
    return str(word)
