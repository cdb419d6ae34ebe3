"""The report on a run."""

from __future__ import annotations

from contextlib import suppress
from typing import TypedDict

from lanemem.access import account_totals
from lanemem.access.account_totals import Accounts
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import PublicLesson
from lanemem.memory.hits import HitFields
from lanemem.orchestrator import met_again
from lanemem.orchestrator.met_again import MetAgain
from lanemem.runs import model, summaries
from lanemem.runs.model import Evidence, LaneRecord, RunRecord
from lanemem.runs.records import read_run
from lanemem.runs.store import Run
from lanemem.runs.summaries import Need, RunSummary

_LEARNED_KINDS = ("error-solution", "decision", "discovery", "pattern", "workflow")
_MOST_LEARNED = 10
_URGENCY = {summaries.QUESTION: 0, model.CONFLICT: 1, model.FAILED: 2, model.BLOCKED: 3}


class MergedFeature(TypedDict):
    lane: str
    feature: str
    description: str
    evidence: Evidence | None
    # The agent's account of its work, and the first of the files that it changed.
    summary: str | None
    paths: list[str]


class Note(TypedDict):
    lane: str
    text: str


class Report(RunSummary):
    needs_you: list[Need]
    merged: list[MergedFeature]
    notes: list[Note]
    learned: list[HitFields]
    met_again: list[MetAgain]
    lessons: list[PublicLesson]
    accounts: Accounts
    commands: dict[str, str]


def report(session: Session, run: Run) -> Report:
    _, record, lanes = read_run(run)
    needs = needs_of(run, record, lanes)
    merged = _merged(lanes)
    return {
        **summaries.of_run(run, record, lanes),
        "needs_you": needs,
        "merged": merged,
        "notes": _notes(lanes),
        "learned": _learned(session, run),
        "met_again": met_again.of_run(session, run.id),
        "lessons": _lessons(session, run),
        "accounts": account_totals.of_run(session, run.id),
        "commands": _commands(run, record, needs, has_merged=bool(merged)),
    }


def needs_of(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> list[Need]:
    needs = []
    for name, lane in lanes.items():
        needs += summaries.needs(run, name, lane)
    needs.sort(key=lambda need: _URGENCY.get(need["kind"], len(_URGENCY)))
    if way_on := _way_on(run, record, lanes):
        needs.insert(0, {"kind": record.status, "lane": None, "feature": None, "lines": way_on})
    return needs


def _notes(lanes: dict[str, LaneRecord]) -> list[Note]:
    notes: list[Note] = []
    for name, lane in lanes.items():
        for text in summaries.notes(lane):
            notes.append({"lane": name, "text": text})
    return notes


def _way_on(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> list[str]:
    resume = f"$ lanemem resume {run.id}"
    if record.reason and record.status != model.RUNNING and record.reason != model.LANE_WAS_STOPPED:
        if "budget" in record.reason or "--until" in record.reason:
            resume += " --budget none --until none"
        verb = "has" if record.status in (model.CRASHED, model.FAILED) else "is"
        return [f"The run {verb} {record.status}: {record.reason}", resume]
    has_ended = record.status in (model.FAILED, model.PASSED, model.STOPPED)
    if has_ended and any(lane.status == model.PENDING for lane in lanes.values()):
        return ["Since it ended, something has been unblocked, sent back or added.", resume]
    return []


def _merged(lanes: dict[str, LaneRecord]) -> list[MergedFeature]:
    merged: list[MergedFeature] = []
    for name, lane in lanes.items():
        for feature in lane.merged_features:
            evidence = lane.of(feature.id).evidence
            merged.append(
                {
                    "lane": name,
                    "feature": feature.id,
                    "description": feature.description,
                    "evidence": evidence,
                    "summary": lane.summary_of(feature.id),
                    "paths": lane.paths_of(feature.id),
                }
            )
    return merged


def _commands(run: Run, record: RunRecord, needs: list[Need], has_merged: bool) -> dict[str, str]:
    commands = {}
    if has_merged:
        commands["review"] = f"git log -p {record.base[:12]}..{run.branch}"
    if record.status == model.RUNNING:
        return commands
    if has_merged:
        commands["accept"] = f"git merge {run.branch}"
    if any(need["kind"] != summaries.NO_CHANGES for need in needs):
        commands["retry"] = f"lanemem resume {run.id}"
    commands["tidy"] = "lanemem clean"
    return commands


def _learned(session: Session, run: Run) -> list[HitFields]:
    """A report is needed most when something is broken, so it does without memory if it must."""
    hits: list[HitFields] = []
    try:
        for kind in _LEARNED_KINDS:
            request = session.request("timeline", _MOST_LEARNED, {"run": run.id, "kind": kind})
            hits += session.ask(request).value
    except LanememError:
        return []
    # Of the same text from several lanes, the one that was not abandoned stands.
    by_text = {}
    for hit in sorted(hits, key=lambda hit: hit.get("lane_state") != "abandoned"):
        if hit["current"]:
            by_text[hit["text"]] = hit
    return list(reversed(by_text.values()))


def _lessons(session: Session, run: Run) -> list[PublicLesson]:
    found = []
    with suppress(LanememError):
        for topic in catalog.topics(session, run=run.id):
            for lesson in topic["lessons"]:
                found.append(lessons.public(lesson))
    return found
