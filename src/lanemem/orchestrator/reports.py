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
from lanemem.runs import model, needs, states, summaries
from lanemem.runs.model import Evidence, LaneRecord, RunRecord
from lanemem.runs.needs import NeedFields
from lanemem.runs.records import read_run
from lanemem.runs.store import Run
from lanemem.runs.summaries import RunSummary

_LEARNED_KINDS = ("error-solution", "decision", "discovery", "pattern", "workflow")
_MOST_LEARNED = 10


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
    needs_you: list[NeedFields]
    merged: list[MergedFeature]
    # The lanes with work that was sent back after its merge, and so is still on the run's branch.
    merged_but_sent_back: list[str]
    notes: list[Note]
    learned: list[HitFields]
    met_again: list[MetAgain]
    lessons: list[PublicLesson]
    accounts: Accounts
    commands: dict[str, str]


def report(session: Session, run: Run) -> Report:
    _, record, lanes = read_run(run)
    needs_you = [need.fields() for need in needs.of_run(run, record, lanes)]
    merged = _merged(lanes)
    sent_back = [name for name, lane in lanes.items() if _has_merged_what_was_sent_back(lane)]
    return {
        **summaries.of_run(run, record, lanes),
        "needs_you": needs_you,
        "merged": merged,
        "merged_but_sent_back": sent_back,
        "notes": _notes(lanes),
        "learned": _learned(session, run),
        "met_again": met_again.of_run(session, run.id),
        "lessons": _lessons(session, run),
        "accounts": account_totals.of_run(session, run.id),
        "commands": _commands(run, record, needs_you, bool(merged), bool(sent_back)),
    }


def _notes(lanes: dict[str, LaneRecord]) -> list[Note]:
    notes: list[Note] = []
    for name, lane in lanes.items():
        for text in summaries.notes(lane):
            notes.append({"lane": name, "text": text})
    return notes


def _merged(lanes: dict[str, LaneRecord]) -> list[MergedFeature]:
    merged: list[MergedFeature] = []
    for name, lane in lanes.items():
        passes = lane.passes()
        for feature in lane.merged_features:
            evidence = lane.of(feature.id).evidence
            merged.append(
                {
                    "lane": name,
                    "feature": feature.id,
                    "description": feature.description,
                    "evidence": evidence,
                    "summary": passes[feature.id].summary,
                    "paths": passes[feature.id].paths,
                }
            )
    return merged


def _has_merged_what_was_sent_back(lane: LaneRecord) -> bool:
    if not lane.has_changes or lane.status in states.SETTLED:
        return False
    return not lane.merged_features or any(feature.is_sent_back for feature in lane.features.values())


def _commands(
    run: Run, record: RunRecord, needs_you: list[NeedFields], has_merged: bool, has_sent_back: bool
) -> dict[str, str]:
    commands = {}
    if has_merged or has_sent_back:
        commands["review"] = f"git log -p {record.base[:12]}..{run.branch}"
    if record.status == model.RUNNING:
        return commands
    if has_merged:
        commands["accept"] = f"git merge {run.branch}"
    if any(need["kind"] != needs.NO_CHANGES for need in needs_you):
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
