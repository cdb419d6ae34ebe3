"""Trials of fixes: each time that one was shown at a failure, and whether the error then went away."""

from __future__ import annotations

from lanemem import times
from lanemem.memory.hits import Standing
from lanemem.memory.index.entries import TrialEntry

KIND = "trial"
SHOWN = "shown"
HELPED = "helped"
FAILED = "failed"

_FAILURES_TO_RETIRE = 3


def settled(entries: list[TrialEntry]) -> list[TrialEntry]:
    """For each fix and failure the last word, the oldest first."""
    last: dict[tuple[str, str], TrialEntry] = {}
    for entry in sorted(entries, key=lambda entry: times.parse(entry["at"])):
        trial = (entry["key"], entry["fields"]["failure"])
        if trial not in last or entry["fields"]["result"] != SHOWN:
            last[trial] = entry
    return sorted(last.values(), key=lambda entry: times.parse(entry["at"]))


def standing(trials: list[TrialEntry], verified_at: str | None) -> Standing:
    """Of one fix, from its settled trials."""
    results = [trial["fields"]["result"] for trial in trials]
    retired = _is_retired(trials, verified_at)
    return {"helped": results.count(HELPED), "failed": results.count(FAILED), "retired": retired}


def promise(record: Standing) -> float:
    """The chance that it helps next time. One that is untried stands at a half."""
    return (record["helped"] + 1) / (record["helped"] + record["failed"] + 2)


def _is_retired(trials: list[TrialEntry], verified_at: str | None) -> bool:
    """Whether its last few trials all failed. Verifying it gives it a new start."""
    since = times.parse(verified_at) if verified_at else 0
    results = []
    for trial in trials:
        if trial["fields"]["result"] != SHOWN and times.parse(trial["at"]) > since:
            results.append(trial["fields"]["result"])
    return results[-_FAILURES_TO_RETIRE:] == [FAILED] * _FAILURES_TO_RETIRE
