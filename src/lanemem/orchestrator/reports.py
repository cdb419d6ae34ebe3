"""Reading runs back, also after a crash, and the report on one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypedDict

from lanemem.access import account_totals
from lanemem.access.account_totals import Accounts
from lanemem.access.session import Session
from lanemem.clients import registry
from lanemem.clients.base import ClientOutput, read_log
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import PublicLesson
from lanemem.memory.hits import HitFields
from lanemem.orchestrator import met_again
from lanemem.orchestrator.met_again import MetAgain
from lanemem.runs import model, store, summaries
from lanemem.runs.model import AttemptRecord, Evidence, LaneRecord, RunRecord
from lanemem.runs.store import Run
from lanemem.runs.summaries import Need, RunSummary

_LEARNED_KINDS = ("error-solution", "decision", "discovery", "pattern", "workflow")
_MOST_LEARNED = 10
_URGENCY = {summaries.QUESTION: 0, model.CONFLICT: 1, model.FAILED: 2, model.BLOCKED: 3}


class Records(NamedTuple):
    run: Run
    record: RunRecord
    lanes: dict[str, LaneRecord]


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


def read_run(run: Run, is_live: bool | None = None) -> Records:
    """The records, completed with what a crash kept the supervisor from writing."""
    if is_live is None:
        is_live = run.is_live
    record = RunRecord.read(run)
    lanes = record.read_lanes(run)
    if is_live:
        return Records(run, record, lanes)
    if record.status == model.RUNNING:
        record.status = model.CRASHED
        record.reason = "its supervisor was killed, or the machine went down"
    for plan in record.lanes:
        lane = lanes[plan.name]
        if lane.status == model.RUNNING:
            lane.status = model.INTERRUPTED
        for attempt in lane.attempts:
            if attempt.outcome is None:
                _complete(attempt, run, plan.name, plan.launch.client)
    return Records(run, record, lanes)


def _complete(attempt: AttemptRecord, run: Run, lane: str, client: str | None) -> None:
    attempt.outcome, attempt.ended = model.INTERRUPTED, attempt.started
    path = run.attempt_folder(lane, attempt.number) / "agent.log"
    output = ClientOutput()
    with suppress(OSError), open(path, "rb") as log:
        read_log(registry.named(client), log, output, is_finished=True)
        attempt.tokens, attempt.cost = output.tokens, output.cost
        attempt.ended = path.stat().st_mtime


def readable_runs(settings: Settings, complain: Callable[[str], None]) -> Iterator[Records]:
    """The newest first."""
    for run in store.all_runs(settings):
        try:
            yield read_run(run)
        except LanememError as error:
            complain(str(error))


def report(session: Session, run: Run) -> Report:
    _, record, lanes = read_run(run)
    needs = _needs(run, record, lanes)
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


def _needs(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> list[Need]:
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
    if record.reason and record.status != model.RUNNING:
        if "budget" in record.reason or "--until" in record.reason:
            resume += " --budget none --until none"
        return [f"The run is {record.status}: {record.reason}", resume]
    has_ended = record.status in (model.FAILED, model.PASSED)
    if has_ended and any(lane.status == model.PENDING for lane in lanes.values()):
        return ["Something has been unblocked or added.", resume]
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
