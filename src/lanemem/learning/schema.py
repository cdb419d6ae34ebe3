"""The JSON that proposers write. This loads pydantic, which is slow, so import it only to parse some."""

from __future__ import annotations

from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from lanemem import limits
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.identity import check_label
from lanemem.learning import proposals
from lanemem.learning.proposals import SECTIONS, Edit, Proposal
from lanemem.memory.index.entries import Affect
from lanemem.redaction import redact
from lanemem.text import well_formed
from lanemem.validation import Model, parse

_MOST_LESSONS = 500
_LONGEST_LESSON = 16 * limits.KIB
_LONGEST_SECTION = limits.TEXT // 4
_TRAITS = ("timeless", "procedure", "topic", "domain", "complexity", "task_type")
# A proposer may have copied these from the package. They are computed, so it is told and they are ignored.
_COMPUTED = (
    *("level", "confidence", "date", "at", "last_reinforced", "lastReinforced", "cites", "days"),
    *("stale", "fading", "freshness", "created_at", "updated_at"),
)


def lesson_text(text: str) -> str | None:
    return _cleaned("a lesson's text", text, _LONGEST_LESSON) or None


def section(name: str, text: str) -> str:
    return _cleaned(name, text, _LONGEST_SECTION)


def _cleaned(what: str, text: str, limit: int) -> str:
    limits.check_size(what, text, limit)
    return redact(well_formed(text)).strip()


def _label(what: str) -> BeforeValidator:
    return BeforeValidator(lambda value: check_label(what, value))


class _Object(Model):
    """Models write null for what they mean to leave out, so it stands for the default."""

    called: ClassVar[str]
    ignored_keys: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _stated(cls, data: object) -> object:
        keys = cls.model_fields
        if not isinstance(data, dict):
            raise UsageError(f"{cls.called} must be a JSON object, with some of: {', '.join(keys)}.")
        for key in data:
            if key not in keys and key not in cls.ignored_keys:
                raise UsageError(f"{cls.called} has an {unknown('key', key, keys)}")
        return {key: value for key, value in data.items() if key in keys and value is not None}


class _Affect(_Object):
    called = "affect"

    tag: Annotated[str, _label("the affect's tag")] = "unnamed"
    intensity: float = 0.5

    @field_validator("intensity")
    @classmethod
    def _within_range(cls, intensity: float) -> float:
        if not 0 <= intensity <= 1:
            raise UsageError("the affect's intensity must be a number from 0 to 1.")
        return intensity


class _Citation(_Object):
    called = "a citation"
    ignored_keys = _COMPUTED

    ref: Annotated[str, _label("a citation's ref"), AfterValidator(str.strip)]
    why: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_ref(cls, data: object) -> object:
        if isinstance(data, str):
            return {"ref": data}
        return data

    @field_validator("why")
    @classmethod
    def _clean(cls, why: str) -> str:
        return _cleaned("why", why, limits.TITLE)


class _Lesson(_Object):
    called = "it"
    ignored_keys = _COMPUTED

    name: Annotated[str, _label("its name"), AfterValidator(lambda name: redact(name).strip())]
    text: str = ""
    evidence: list[_Citation] = Field(default_factory=list)
    supersedes: list[Annotated[str, _label("a superseded ref")]] = Field(default_factory=list)
    placement: Annotated[str | None, BeforeValidator(proposals.placement)] = None
    timeless: bool | None = None
    procedure: bool | None = None
    topic: str | None = None
    domain: str | None = None
    complexity: str | None = None
    task_type: str | None = None

    @field_validator("topic", "domain", "complexity", "task_type", mode="before")
    @classmethod
    def _label_unless_empty(cls, value: object, info: ValidationInfo) -> str | None:
        if not value:
            return None
        return check_label(str(info.field_name), value).strip()


class _Wrap(_Object):
    called = "the wrap"

    token: Annotated[str | None, _label("token")] = None
    # Each is parsed by itself, so that a complaint can name the lesson.
    lessons: list[object] = Field(default_factory=list)
    affect: _Affect | None = None
    state: str | None = None
    decisions: str | None = None
    context: str | None = None

    @field_validator(*SECTIONS, mode="before")
    @classmethod
    def _from_list(cls, value: object) -> object:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return "\n".join(f"- {item}" for item in value)
        return value


class ProposedMemory(Model, extra="ignore"):
    kind: object = None
    text: str


class _Memories(Model, extra="ignore"):
    memories: list[ProposedMemory]


def memories(data: object) -> list[ProposedMemory]:
    """What a proposer has made of a transcript."""
    try:
        return parse(_Memories, data).memories
    except UsageError:
        raise LanememError(
            'the proposer\'s answer should look like {"memories": [{"kind": "decision", "text": "..."}]}.'
        ) from None


def proposal(data: object) -> Proposal:
    wrap = parse(_Wrap, data)
    if len(wrap.lessons) > _MOST_LESSONS:
        raise UsageError(f"the wrap is over the limit of {_MOST_LESSONS} lessons.")
    parsed = Proposal(wrap.token)
    for name in SECTIONS:
        text = getattr(wrap, name)
        if text is not None:
            parsed.sections[name] = section(name, text)
    for number, lesson in enumerate(wrap.lessons, start=1):
        parsed.edits.append(edit(lesson, f"lesson {number}"))
    if wrap.affect:
        parsed.affect = Affect(tag=wrap.affect.tag, intensity=wrap.affect.intensity)
    return parsed


def affect(data: object) -> Affect:
    parsed = parse(_Affect, data)
    return Affect(tag=parsed.tag, intensity=parsed.intensity)


def edit(data: object, if_unnamed: str = "a lesson") -> Edit:
    """A complaint calls the lesson by its name, or else `if_unnamed`."""
    if not isinstance(data, dict):
        keys = ", ".join(_Lesson.model_fields)
        raise UsageError(f"{if_unnamed} must be a JSON object, with some of: {keys}.")
    try:
        lesson = parse(_Lesson, data)
    except UsageError as error:
        name = data.get("name")
        if isinstance(name, str) and name.strip():
            raise UsageError(f"the lesson {redact(name).strip()[: limits.LABEL]!r}: {error}") from None
        raise UsageError(f"{if_unnamed}: {error}") from None
    return Edit(
        lesson.name,
        lesson_text(lesson.text),
        evidence=[(citation.ref, citation.why) for citation in lesson.evidence],
        supersedes=lesson.supersedes,
        placement=lesson.placement,
        traits=lesson.model_dump(include=set(_TRAITS), exclude_none=True),
        claims={key: data[key] for key in _COMPUTED if data.get(key) is not None},
    )
