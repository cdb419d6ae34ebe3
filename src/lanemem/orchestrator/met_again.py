"""The errors that a run's lanes met again: who had solved each before, and whether that helped."""

from __future__ import annotations

from typing import TypedDict

from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound
from lanemem.memory.entries import trials
from lanemem.memory.hits import HitFields
from lanemem.text import one_line


class MetAgain(TypedDict):
    error: str
    # The lane that met it.
    lane: str | None
    # The fix that it was shown, and who supplied that.
    fix: str
    from_agent: str
    from_lane: str | None
    from_run: str | None
    # shown, helped or failed
    result: str


def of_run(session: Session, run_id: str) -> list[MetAgain]:
    """A report is needed most when something is broken, so it does without memory if it must."""
    found: list[MetAgain] = []
    try:
        own = [entry for entry in session.entries("trial") if entry["run"] == run_id]
    except LanememError:
        return []
    for trial in trials.settled(own):
        try:
            fix = session.show(trial["key"]).value
        except NotFound:  # It has been pruned, or is not for this reader.
            continue
        met: MetAgain = {
            "error": _error_of(fix),
            "lane": trial["lane"],
            "fix": fix["ref"],
            "from_agent": fix["agent"],
            "from_lane": fix["lane"],
            "from_run": fix["run"],
            "result": trial["fields"]["result"],
        }
        if met not in found:
            found.append(met)
    return found


def _error_of(fix: HitFields) -> str:
    if "solved_error" in fix and fix["solved_error"]["key_lines"]:
        return one_line(fix["solved_error"]["key_lines"][0], 200)
    return one_line(fix["signature"] or "", 200)
