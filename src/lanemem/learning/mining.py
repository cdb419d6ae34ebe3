"""Lessons from the statistics of outcomes. Each is withdrawn when its statistic stops holding."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lanemem.learning.proposals import Edit
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.language.likeness import slug
from lanemem.text import fingerprint

SOURCE = "mined"

_LEAST_OCCURRENCES = 3
# Of each kind of task only the latest count, so that a rate can recover.
_WINDOW = 50
_MOST_CITED = 10
_EASY = ("clear", "simple", "trivial", "easy", "low", "small")
# For each trait: the least rate of rework, and how the lesson reads.
_RULES = {
    "domain": (
        0.2,
        "{redone} of the last {total} {value} tasks needed rework. Run their checks before you finish.",
    ),
    "skills": (
        0.2,
        "{redone} of the last {total} tasks that used {value} needed rework. Check that part with care.",
    ),
    "complexity": (
        0.3,
        "{redone} of the last {total} tasks judged {value} needed rework. They are harder than they look.",
    ),
}


def edits(outcomes: list[Record], known: list[Record]) -> Iterator[Edit]:
    """`outcomes` come newest first."""
    mined = {(one["name"], one["user"], one["app"]): one for one in known if one["source"] == SOURCE}
    for (user, app, trait, value), tasks in _by_trait(outcomes).items():
        least_rate, wording = _RULES[trait]
        redone = [task for task in tasks if task["capture"].get("result") == "rework"]
        name = f"rework-{trait.removesuffix('s')}-{slug(value)}"
        name += (
            "" if slug(value) == value.replace(" ", "-") else f"-{fingerprint(value)[:4]}"
        )  # C++ is not C#.
        before = mined.get((name, user, app))
        if len(redone) < _LEAST_OCCURRENCES or len(redone) / len(tasks) < least_rate:
            continue
        mined.pop((name, user, app), None)
        if before and before["placement"] == lessons.COMPOST and not before["withdrawn"]:
            continue  # A person retired it.
        cited = {citation["ref"] for citation in before["evidence"]} if before else set()
        evidence = [(task["ref"], task["text"]) for task in redone[:_MOST_CITED] if task["ref"] not in cited]
        text = wording.format(redone=len(redone), total=len(tasks), value=value)
        traits: Record = {"source": SOURCE, "topic": "rework", "withdrawn": False} | (
            {} if trait == "skills" else {trait: value}
        )
        traits |= {} if before else {"prior": round(min(0.4 + len(redone) / len(tasks) / 2, 0.9), 3)}
        revived = lessons.WORKING if before and before["withdrawn"] else None
        yield Edit(name, text, evidence, placement=revived, traits=traits, user=user, app=app)
    for lesson in mined.values():
        if lesson["placement"] != lessons.COMPOST:
            yield withdrawal(lesson)


def withdrawal(lesson: Record) -> Edit:
    return replace(Edit.of(lesson), placement=lessons.COMPOST, traits={"withdrawn": True})


def _by_trait(outcomes: list[Record]) -> dict[tuple[str | None, str | None, str, str], list[Record]]:
    grouped: dict[tuple[str | None, str | None, str, str], list[Record]] = {}
    for task in outcomes:
        facts = {key: str(value) for key, value in task["capture"].items()}
        values = [
            ("skills", skill) for skill in dict.fromkeys(facts.get("skills", "").replace(",", " ").split())
        ]
        values += [("domain", facts["domain"])] if "domain" in facts else []
        values += [("complexity", facts["complexity"])] if facts.get("complexity") in _EASY else []
        for trait, value in values:
            tasks = grouped.setdefault((task["user"], task["app"], trait, value), [])
            tasks += [task] if len(tasks) < _WINDOW else []
    return grouped
