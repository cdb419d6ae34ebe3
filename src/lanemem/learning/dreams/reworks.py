"""Lessons from how often a kind of task needed rework. Each is withdrawn when its statistic stops holding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lanemem.learning.proposals import Edit
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.hits import HitFields
from lanemem.memory.language.likeness import slug
from lanemem.text import fingerprint

SOURCE = "mined"
NAME_PREFIX = "rework-"

_LEAST_REWORKS = 3
# Of each kind of task only the latest count, so that a rate can recover.
_WINDOW = 50
_MOST_CITED = 10
_EASY = ("clear", "simple", "trivial", "easy", "low", "small")


class _Rule(NamedTuple):
    least_rate: float
    wording: str


_RULES = {
    "domain": _Rule(
        0.2, "{redone} of the last {total} {value} tasks needed rework. Run their checks before you finish."
    ),
    "skills": _Rule(
        0.2, "{redone} of the last {total} tasks that used {value} needed rework. Check that part with care."
    ),
    "complexity": _Rule(
        0.3,
        "{redone} of the last {total} tasks judged {value} needed rework. They are harder than they look.",
    ),
}


class _TaskKind(NamedTuple):
    """The tasks of one user and app that have a trait in common, such as the domain backend."""

    user: str | None
    app: str | None
    trait: str
    value: str

    def lesson_name(self) -> str:
        name = f"{NAME_PREFIX}{self.trait.removesuffix('s')}-{slug(self.value)}"
        if slug(self.value) != self.value.replace(" ", "-"):
            name += f"-{fingerprint(self.value)[:4]}"  # C++ is not C#.
        return name


def edits(outcomes: list[HitFields], known: list[Lesson]) -> Iterator[Edit]:
    """`outcomes` come newest first."""
    unconfirmed = {}
    for lesson in known:
        if lesson["source"] == SOURCE:
            unconfirmed[lesson["name"], lesson["user"], lesson["app"]] = lesson
    for kind, tasks in _by_kind(outcomes).items():
        redone = [task for task in tasks if task["capture"].get("result") == "rework"]
        if len(redone) < _LEAST_REWORKS or len(redone) / len(tasks) < _RULES[kind.trait].least_rate:
            continue
        before = unconfirmed.pop((kind.lesson_name(), kind.user, kind.app), None)
        if before and before["placement"] == lessons.COMPOST and not before["withdrawn"]:
            continue  # A person retired it.
        yield _edit(kind, redone, len(tasks), before)
    for lesson in unconfirmed.values():
        if lesson["placement"] != lessons.COMPOST:
            yield withdrawal(lesson)


def withdrawal(lesson: Lesson) -> Edit:
    return replace(Edit.of(lesson), placement=lessons.COMPOST, traits={"withdrawn": True})


def _edit(kind: _TaskKind, redone: list[HitFields], total: int, before: Lesson | None) -> Edit:
    text = _RULES[kind.trait].wording.format(redone=len(redone), total=total, value=kind.value)
    edit = Edit(kind.lesson_name(), text, user=kind.user, app=kind.app)
    edit.traits = {"source": SOURCE, "topic": "rework", "withdrawn": False}
    if kind.trait != "skills":
        edit.traits[kind.trait] = kind.value
    cited: set[str] = set()
    if before is None:
        edit.traits["prior"] = round(min(0.4 + len(redone) / total / 2, 0.9), 3)
    else:
        cited = {citation["ref"] for citation in before["evidence"]}
        if before["withdrawn"]:
            edit.placement = lessons.WORKING
    for task in redone[:_MOST_CITED]:
        if task["ref"] not in cited:
            edit.evidence.append((task["ref"], task["text"]))
    return edit


def _by_kind(outcomes: list[HitFields]) -> dict[_TaskKind, list[HitFields]]:
    grouped: dict[_TaskKind, list[HitFields]] = {}
    for outcome in outcomes:
        for trait, value in _traits(outcome):
            tasks = grouped.setdefault(_TaskKind(outcome["user"], outcome["app"], trait, value), [])
            if len(tasks) < _WINDOW:
                tasks.append(outcome)
    return grouped


def _traits(outcome: HitFields) -> Iterator[tuple[str, str]]:
    facts = outcome["capture"]
    skills = str(facts.get("skills", "")).replace(",", " ").split()
    for skill in dict.fromkeys(skills):
        yield "skills", skill
    if "domain" in facts:
        yield "domain", str(facts["domain"])
    if facts.get("complexity") in _EASY:
        yield "complexity", str(facts["complexity"])
