"""How a task turned out, in the terms that learning counts by."""

import re
from collections.abc import Mapping
from typing import TypedDict

from lanemem.memory.hits import Facts
from lanemem.memory.language import words
from lanemem.redaction import redact
from lanemem.text import count, one_line, without_colours

RESULTS = ("success", "rework", "partial", "blocked")

_SIGNS_OF_ERROR = r"(?i)error\b|exception|fatal|not found|no such|cannot|missing"
# For a task that does not name its domain. The one with the most words in it wins.
_DOMAINS = {
    "frontend": "ui page button css html react vue layout component form screen frontend browser style",
    "backend": "api endpoint server service handler route request webhook queue backend post get",
    "data": "database schema migration table sql query column index csv import export",
    "infra": "ci deploy docker build pipeline release terraform kubernetes infra config dependency",
    "docs": "docs document documentation readme changelog guide",
    "tests": "test tests coverage fixture flaky",
    "security": "auth login permission token password security",
}


class Outcome(TypedDict):
    """The fields of an outcome's envelope."""

    event: str
    text: str
    tags: list[str]
    facts: Facts


def outcome(task: str, result: str, traits: Mapping[str, object], **measures: float | str | None) -> Outcome:
    """`traits` may name a domain, complexity, type and skills."""
    domain = _trait(traits.get("domain")) or domain_of(task)
    facts: Facts = {
        "domain": domain,
        "complexity": _trait(traits.get("complexity")) or "unknown",
        "type": _trait(traits.get("type")),
        "skills": _trait(traits.get("skills")),
        "result": result,
        **measures,
    }
    summary = domain
    attempts = measures.get("attempts")
    if isinstance(attempts, int):
        summary += f", {count(attempts, 'attempt')}"
    return {
        "event": "outcome",
        "text": f"{result} ({summary}): {one_line(redact(task), 300)}",
        "tags": ["outcome", result, domain],
        "facts": {key: value for key, value in facts.items() if value is not None},
    }


def error_in(output: str) -> str | None:
    """The last line that reads like an error, or else the only line. Others are a tool's summary."""
    lines = [line for line in without_colours(output).splitlines() if line.strip()]
    for line in reversed(lines):
        if len(lines) == 1 or re.search(_SIGNS_OF_ERROR, line):
            return _printable_part(one_line(line, 200)).strip() or None
    return None


def traits_of(task: str, stated: Mapping[str, object]) -> dict[str, str | None]:
    """What lessons are suggested by."""
    return {
        "domain": _trait(stated.get("domain")) or domain_of(task),
        "complexity": _trait(stated.get("complexity")),
        "task_type": _trait(stated.get("type")),
    }


def domain_of(task: str) -> str:
    found = _singulars(words.split(task[:2000]))
    best = "general"
    most = 0
    for domain, names in _DOMAINS.items():
        shared = len(found & _singulars(names.split()))
        if shared > most:
            best = domain
            most = shared
    return best


def _singulars(nouns: list[str]) -> set[str]:
    return {noun.removesuffix("s") for noun in nouns}


def _trait(value: object) -> str | None:
    if isinstance(value, list):
        value = " ".join(str(item) for item in value)
    if not value:
        return None
    return _printable_part(one_line(str(value).lower(), 100)) or None


def _printable_part(text: str) -> str:
    return "".join(character for character in text if character.isprintable())
