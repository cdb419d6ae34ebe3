"""Runs as their records tell them: the summary and the report."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lanemem import times
from lanemem.access.session import Session
from lanemem.clients import registry
from lanemem.clients.base import ClientOutput, read_log
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.runs import model, store, summaries
from lanemem.runs.model import AttemptRecord, LaneRecord, RunRecord
from lanemem.runs.store import Run

_LEARNED_KINDS = ("error-solution", "decision", "discovery", "pattern", "workflow")
_MOST_LEARNED = 10
_URGENCY = ("question", model.CONFLICT, model.FAILED, "blocked")


def read_run(run: Run, is_live: bool | None = None) -> tuple[RunRecord, dict[str, LaneRecord]]:
    """The records, completed with what a crash kept the supervisor from writing."""
    is_live = run.is_live if is_live is None else is_live
    record = RunRecord.read(run)
    lanes = {plan.name: LaneRecord.read(run, plan.name) for plan in record.lanes}
    if record.status == model.RUNNING and not is_live:
        record.status, record.reason = model.CRASHED, "its supervisor was killed, or the machine went down"
    for plan in record.lanes if not is_live else ():
        lane = lanes[plan.name]
        if lane.status == model.RUNNING:
            lane.status = model.INTERRUPTED
        for attempt in lane.attempts:
            if attempt.outcome is None:
                _complete(attempt, run, plan.name, plan.launch.client)
    return record, lanes


def _complete(attempt: AttemptRecord, run: Run, lane: str, client: str | None) -> None:
    attempt.outcome, attempt.ended, reading = model.INTERRUPTED, attempt.started, ClientOutput()
    path = run.attempt_folder(lane, attempt.number) / "agent.log"
    with suppress(OSError), open(path, "rb") as log:
        read_log(registry.named(client), log, reading, is_finished=True)
        attempt.tokens, attempt.cost, attempt.ended = reading.tokens, reading.cost, path.stat().st_mtime


def summary(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> dict[str, Any]:
    return {
        "run": run.id,
        "status": record.status,
        "reason": record.reason,
        "branch": run.branch,
        "base": record.base,
        "started": times.iso_of_seconds(record.started),
        "ended": record.ended and times.iso_of_seconds(record.ended),
        "unverified": sum(lane.unverified for lane in lanes.values()),
        **summaries.spending(attempt for lane in lanes.values() for attempt in lane.attempts),
        "warnings": record.warnings,
        "lanes": [summaries.summary(run, plan, lanes[plan.name]) for plan in record.lanes],
    }


def all_readable(settings: Settings) -> Iterator[tuple[Run, RunRecord, dict[str, LaneRecord]] | str]:
    """Newest first, with a complaint in the place of a run that cannot be read."""
    for run in store.all_runs(settings):
        try:
            yield run, *read_run(run)
        except LanememError as error:
            yield str(error)


def report(session: Session, run: Run) -> dict[str, Any]:
    record, lanes = read_run(run)
    needs = [need for plan in record.lanes for need in summaries.needs(run, plan, lanes[plan.name])]
    needs.sort(key=lambda need: _URGENCY.index(need["kind"]) if need["kind"] in _URGENCY else len(_URGENCY))
    if way_on := _way_on(run, record, lanes):
        needs.insert(0, {"kind": record.status, "lane": None, "feature": None, "lines": way_on})
    merged = [
        {
            "lane": name,
            "feature": feature.id,
            "description": feature.description,
            "evidence": lane.of(feature.id).evidence,
        }
        for name, lane in lanes.items()
        for feature in lane.checklist.features
        if lane.of(feature.id).is_merged and feature.passes
    ]
    return summary(run, record, lanes) | {
        "needs_you": needs,
        "merged": merged,
        "notes": [
            {"lane": name, "text": note} for name, lane in lanes.items() for note in summaries.notes(lane)
        ],
        "learned": _learned(session, run),
        "lessons": _lessons(session, run),
        "commands": _commands(
            run,
            record,
            has_merged=bool(merged),
            can_go_on=any(need["kind"] != summaries.NO_CHANGES for need in needs),
        ),
    }


def _commands(run: Run, record: RunRecord, has_merged: bool, can_go_on: bool) -> dict[str, str]:
    is_over = record.status != model.RUNNING
    offers = {
        "review": (f"git log -p {record.base[:12]}..{run.branch}", has_merged),
        "accept": (f"git merge {run.branch}", has_merged and is_over),
        "retry": (f"lanemem resume {run.id}", can_go_on and is_over),
        "tidy": ("lanemem clean", is_over),
    }
    return {name: command for name, (command, is_of_use) in offers.items() if is_of_use}


def _way_on(run: Run, record: RunRecord, lanes: dict[str, LaneRecord]) -> list[str]:
    resume = f"$ lanemem resume {run.id}"
    if record.reason and record.status != model.RUNNING:
        has_limit = "budget" in record.reason or "--until" in record.reason
        return [
            f"The run is {record.status}: {record.reason}",
            resume + " --budget none --until none" * has_limit,
        ]
    is_unblocked = record.status in (model.FAILED, model.PASSED) and any(
        lane.status == model.PENDING for lane in lanes.values()
    )
    return ["Something has been unblocked or added.", resume] if is_unblocked else []


def _learned(session: Session, run: Run) -> list[dict[str, Any]]:
    """A report is needed most when something is broken, so it does without memory if it must."""
    try:
        requests = (
            session.request("timeline", _MOST_LEARNED, {"run": run.id, "kind": kind})
            for kind in _LEARNED_KINDS
        )
        hits = [hit for request in requests for hit in session.ask(request).value if hit["current"]]
        return list(
            {
                hit["text"]: hit for hit in sorted(hits, key=lambda hit: hit.get("lane_state") != "abandoned")
            }.values()
        )[::-1]
    except LanememError:
        return []


def _lessons(session: Session, run: Run) -> list[dict[str, Any]]:
    with suppress(LanememError):
        return [
            lessons.public(one) for topic in catalog.topics(session, run=run.id) for one in topic["lessons"]
        ]
    return []
