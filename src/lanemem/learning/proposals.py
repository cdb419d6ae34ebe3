"""A proposal: what someone wants a wrap to change, read from JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lanemem import limits
from lanemem.errors import UsageError, unknown
from lanemem.identity import check_label
from lanemem.memory.entries.lessons import CRYSTAL, PLACEMENTS
from lanemem.redaction import redact
from lanemem.text import well_formed

SECTIONS = ("state", "decisions", "context")
MOST_LESSONS = 500

_LONGEST_LESSON = 16 * limits.KIB
_TRAITS = ("topic", "domain", "complexity", "task_type")
_KEYS = ("name", "text", "evidence", "supersedes", "placement", "timeless", "procedure", *_TRAITS)
# A proposer may have copied these from the package. They are computed, so it is told and they are ignored.
_COMPUTED = (
    *("level", "confidence", "date", "at", "last_reinforced", "lastReinforced", "cites", "days"),
    *("stale", "fading", "freshness", "created_at", "updated_at"),
)


@dataclass
class Edit:
    name: str
    text: str | None = None
    # Each ref with its explanation.
    evidence: list[tuple[str, str]] = field(default_factory=list)
    supersedes: list[str] = field(default_factory=list)
    placement: str | None = None
    # Topic, domain, timeless and the like, as far as they are stated.
    traits: dict[str, Any] = field(default_factory=dict)
    # The computed measures that it tried to set.
    claims: dict[str, Any] = field(default_factory=dict)
    # Whose lesson is meant, where the evidence does not say.
    user: str | None = None
    app: str | None = None
    # The strictest visibility among what its proposer was shown, where that is known.
    seen_by: str = "team"

    @classmethod
    def of(cls, lesson: dict[str, Any]) -> Edit:
        return cls(lesson["name"], user=lesson["user"], app=lesson["app"])


@dataclass
class Proposal:
    token: str | None = None
    edits: list[Edit] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)
    affect: dict[str, Any] | None = None
    # It lists all working lessons, so one that it lacks was dropped.
    is_whole: bool = False
    # A document has no place for a token, and goes to the newest open wrap.
    is_document: bool = False


def from_json(document: object) -> Proposal:
    given = _object("the wrap", document, ("token", "lessons", "affect", *SECTIONS))
    lessons = _list("lessons", given.get("lessons"))
    if len(lessons) > MOST_LESSONS:
        raise UsageError(f"the wrap is over the limit of {MOST_LESSONS} lessons.")
    sections = {name: section(name, given[name]) for name in SECTIONS if name in given}
    token = check_label("token", given["token"]) if "token" in given else None
    return Proposal(token, [_edit(lesson) for lesson in lessons], sections, affect(given.get("affect")))


def section(name: str, value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n".join(f"- {item}" for item in value)
    return _text(name, value, limits.TEXT // 4)


def affect(value: object) -> dict[str, Any] | None:
    if value is None:
        return None
    given = _object("affect", value, ("tag", "intensity"))
    intensity = given.get("intensity", 0.5)
    if isinstance(intensity, bool) or not isinstance(intensity, int | float) or not 0 <= intensity <= 1:
        raise UsageError("the affect's intensity must be a number from 0 to 1.")
    return {"tag": check_label("the affect's tag", given.get("tag", "unnamed")), "intensity": intensity}


def placement(word: object) -> str:
    chosen = CRYSTAL if word in ("crystallize", "crystallise") else word
    if chosen not in PLACEMENTS:
        raise UsageError(unknown("placement", word, PLACEMENTS))
    return str(chosen)


def _edit(value: object) -> Edit:
    given = _object("a lesson", value, _KEYS, _COMPUTED)
    if "name" not in given:
        raise UsageError("a lesson has no name. Give each one.")
    name = redact(check_label("a lesson's name", given["name"])).strip()
    try:
        traits: dict[str, Any] = {
            key: check_label(key, given[key]).strip() for key in _TRAITS if given.get(key)
        }
        for key in given.keys() & {"timeless", "procedure"}:
            if not isinstance(given[key], bool):
                raise UsageError(f"{key} must be true or false.")
            traits[key] = given[key]
        return Edit(
            name,
            lesson_text(given.get("text", "")),
            [_citation(item) for item in _list("evidence", given.get("evidence"))],
            [check_label("a superseded ref", ref) for ref in _list("supersedes", given.get("supersedes"))],
            placement(given["placement"]) if "placement" in given else None,
            traits,
            {key: given[key] for key in _COMPUTED if key in given},
        )
    except UsageError as error:
        raise UsageError(f"the lesson {name!r}: {error}") from None


def lesson_text(value: object) -> str | None:
    return _text("a lesson's text", value, _LONGEST_LESSON) or None


def _citation(value: object) -> tuple[str, str]:
    given = _object(
        "a citation", {"ref": value} if isinstance(value, str) else value, ("ref", "why"), _COMPUTED
    )
    return check_label("a citation's ref", given.get("ref")).strip(), _text(
        "why", given.get("why", ""), limits.TITLE
    )


def _object(
    what: str, value: object, keys: tuple[str, ...], tolerated: tuple[str, ...] = ()
) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{what} must be a JSON object, with some of: {', '.join(keys)}.")
    for key in value:
        if key not in keys and key not in tolerated:
            raise UsageError(f"{what} has an {unknown('key', key, keys)}")
    return {key: item for key, item in value.items() if item is not None}


def _list(what: str, value: object) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise UsageError(f"{what} must be a list.")
    return value or []


def _text(what: str, value: object, limit: int) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{what} must be a string.")
    limits.check_size(what, value, limit)
    return redact(well_formed(value)).strip()
