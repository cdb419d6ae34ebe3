"""`lanemem drain`, shared by the fast route and typer, which takes longer to load than most drains do."""

import gc
import sys
from collections.abc import Callable
from typing import TypeVar

from lanemem.api.maintenance import DrainCounts, Incomplete
from lanemem.cli import opening, output
from lanemem.text import count

Counts = TypeVar("Counts")


def drain(who: opening.Who, as_json: bool = False) -> None:
    gc.set_threshold(1_000_000)  # More than a batch has. It makes no cycles, so a search would find nothing.
    with opening.project(who) as project:
        report_counts(project.maintenance.drain, _drained, as_json)


def report_counts(operation: Callable[[], Counts], describe: Callable[[Counts], str], as_json: bool) -> None:
    """Print what an operation did. If that is not all it was asked to do, say why and exit 1."""
    reasons = []
    try:
        counts = operation()
    except Incomplete as incomplete:
        counts = incomplete.result
        reasons = incomplete.reasons
    output.report(as_json, counts, describe(counts))
    for reason in reasons:
        output.notice(reason)
    if reasons:
        sys.exit(1)


def _drained(counts: DrainCounts) -> str:
    duplicates = count(counts["duplicates"], "duplicate")
    return f"Applied {counts['applied']:,}, {duplicates}, {counts['rejected']:,} rejected."
