"""How a task turned out, in the terms that learning counts by."""

import re
from collections.abc import Mapping
from typing import Any

from lanemem.memory.language import words
from lanemem.redaction import redact
from lanemem.text import count, one_line

RESULTS = ("success", "rework", "partial", "blocked")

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


def outcome(
    task: str, result: str, traits: Mapping[str, Any], **measures: float | str | None
) -> dict[str, Any]:
    """The fields of an outcome's envelope. `traits` may name a domain, complexity, type and skills."""
    stated = {key: _trait(traits.get(key)) for key in ("domain", "complexity", "type", "skills")}
    domain = stated["domain"] or domain_of(task)
    facts = stated | {
        "result": result,
        "domain": domain,
        "complexity": stated["complexity"] or "unknown",
        **measures,
    }
    attempts = measures.get("attempts")
    effort = f", {count(attempts, 'attempt')}" if isinstance(attempts, int) else ""
    return {
        "event": "outcome",
        "text": f"{result} ({domain}{effort}): {one_line(redact(task), 300)}",
        "tags": ["outcome", result, domain],
        "facts": {key: value for key, value in facts.items() if value is not None},
    }


def error_in(output: str) -> str | None:
    """The last line that reads like an error, or else the only line. Others are a tool's summary."""
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [
        line
        for line in lines
        if re.search(r"(?i)error\b|exception|fatal|not found|no such|cannot|missing", line)
    ]
    chosen = telling[-1] if telling else lines[0] if len(lines) == 1 else ""
    return "".join(filter(str.isprintable, one_line(chosen, 200))).strip() or None


def traits_of(task: str, stated: Mapping[str, Any]) -> dict[str, str | None]:
    """What lessons are suggested by."""
    traits = {key: _trait(stated.get(key)) for key in ("domain", "complexity", "type")}
    return {
        "domain": traits["domain"] or domain_of(task),
        "complexity": traits["complexity"],
        "task_type": traits["type"],
    }


def domain_of(task: str) -> str:
    found = {word.removesuffix("s") for word in words.split(task[:2000])}
    scores = {
        domain: len(found & {name.removesuffix("s") for name in names.split()})
        for domain, names in _DOMAINS.items()
    }
    best = max(scores, key=lambda domain: scores[domain])
    return best if scores[best] else "general"


def _trait(value: object) -> str | None:
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return "".join(filter(str.isprintable, one_line(text.lower(), 100))) or None
