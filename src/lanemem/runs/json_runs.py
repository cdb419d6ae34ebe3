"""Runs as release 0.1.0 kept them, in JSON files. They are read as they are, and become rows when changed."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lanemem import files
from lanemem.errors import Damaged, refuse_newer
from lanemem.runs import events, model
from lanemem.runs.events import Details, Event
from lanemem.runs.model import Fields, LaneRecord, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.store import Run

_VERSION = 1


def record_file(run: Run) -> Path:
    return run.folder / "run.json"


def read(run: Run) -> tuple[RunRecord, dict[str, LaneRecord]]:
    with _reading(record_file(run)) as fields:
        record = RunRecord.from_fields(fields)
    lanes = {}
    for plan in record.lanes:
        with _reading(run.lane_folder(plan.name) / "lane.json") as fields:
            checklist = Checklist(fields["checklist"].encode("latin-1"), str(run.checklist(plan.name)))
            lanes[plan.name] = LaneRecord.from_fields(fields, checklist)
    return record, lanes


def commands_of(run: Run) -> list[Fields]:
    """The answers that no supervisor has taken in."""
    commands: list[Fields] = []
    for name in files.names_in(run.folder / "answers"):
        said = files.read_state(run.folder / "answers" / name)
        if "added" in said:
            commands.append({"kind": "add_feature", "lane": said["lane"], "feature": said["added"]})
        elif "lane" in said:
            answer = said["text"] and {"text": said["text"]}
            commands.append(
                {"kind": "unblock", "lane": said["lane"], "features": said["features"], "answer": answer}
            )
    return commands


def events_of(record: RunRecord, lanes: dict[str, LaneRecord]) -> list[Event]:
    """That release wrote none. These are the ones that its records tell of."""
    timed: list[tuple[float, str, Details]] = [(record.started, events.RUN_STARTED, {})]
    for name, lane in lanes.items():
        last = record.started
        for attempt in lane.attempts:
            last = attempt.ended or attempt.started
            about: Details = {"lane": name, "feature": attempt.feature}
            started: Details = {**about, "task": attempt.task, "attempt": attempt.number}
            timed.append((attempt.started, "attempt_started", started))
            if attempt.task == model.FEATURE and attempt.outcome == model.PASSED:
                timed.append((last, "feature_passed", about))
        if lane.status not in (model.PENDING, model.RUNNING):
            timed.append((last, "lane_ended", {"lane": name, "status": lane.status}))
    timed.sort(key=lambda event: event[0])
    if record.ended:
        timed.append((record.ended, events.RUN_ENDED, {"status": record.status}))
    return [events.make(kind, details, at) for at, kind, details in timed]


def remove(run: Run) -> None:
    """Once the rows are on disk. The run's own file goes last, since it tells that there are others."""
    if not record_file(run).exists():
        return
    for lane in run.lane_names():
        files.remove(run.lane_folder(lane) / "lane.json")
    shutil.rmtree(run.folder / "answers", ignore_errors=True)
    files.remove(record_file(run))


@contextmanager
def _reading(path: Path) -> Iterator[Fields]:
    fields = files.read_state(path)
    try:
        refuse_newer(fields["version"], _VERSION, str(path))
        yield fields
    except (KeyError, TypeError, AttributeError):
        raise Damaged(
            f"{path} is missing or damaged, so this run cannot be read. Its branches are still in git."
        ) from None
