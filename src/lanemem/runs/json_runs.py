"""Runs as release 0.1.0 kept them, in JSON files. They are read as they are, and become rows when changed."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lanemem import files, limits
from lanemem.errors import Damaged, refuse_newer
from lanemem.runs import events, field_types, model
from lanemem.runs.events import Details, Event
from lanemem.runs.model import Fields, LaneRecord, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import check_order
from lanemem.runs.store import Run

_VERSION = 1
# In Unix seconds. It is in the year 5138, and dates end with 9999.
_LATEST_TIME = 1e11


def record_file(run: Run) -> Path:
    return run.folder / "run.json"


def heading_fields(run: Run) -> Fields:
    """Empty if they cannot be read."""
    with suppress(Damaged), _reading(record_file(run)) as fields:
        return dict(fields)
    return {}


def read(run: Run) -> tuple[RunRecord, dict[str, LaneRecord]]:
    with _reading(record_file(run)) as fields:
        refuse_newer(fields["version"], _VERSION, str(record_file(run)))
        record = RunRecord.from_fields(fields)
        field_types.check(record, RunRecord, "the run")
        if not record.lanes:
            raise damaged(record_file(run))
        check_order({plan.name: plan.after for plan in record.lanes}, "lane")
        _check_times(record.started, record.ended)
    return record, {plan.name: _read_lane(run, plan.name) for plan in record.lanes}


def _read_lane(run: Run, name: str) -> LaneRecord:
    path = run.lane_folder(name) / "lane.json"
    with _reading(path) as fields:
        refuse_newer(fields["version"], _VERSION, str(path))
        checklist = Checklist(fields["checklist"].encode("latin-1"), str(run.checklist(name)))
        lane = LaneRecord.from_fields(fields, checklist)
        field_types.check(lane, LaneRecord, "the lane")
        for attempt in lane.attempts:
            _check_times(attempt.started, attempt.ended)
    return lane


def _check_times(*moments: float | None) -> None:
    for moment in moments:
        if moment is not None and not 0 <= moment < _LATEST_TIME:
            raise ValueError("a time is out of range")


def commands_of(run: Run) -> list[Fields]:
    """The answers that no supervisor has taken in."""
    commands: list[Fields] = []
    for name in files.names_in(run.folder / "answers", ".json"):
        with _reading(run.folder / "answers" / f"{name}.json") as said:
            commands.append(_command_of(said))
    return commands


def _command_of(said: Fields) -> Fields:
    field_types.check(said["lane"], str, "lane")
    if "added" in said:
        field_types.check(said["added"], dict, "added")
        return {"kind": "add_feature", "lane": said["lane"], "feature": said["added"]}
    field_types.check(said["features"], list[str], "features")
    field_types.check(said["text"], str | None, "text")
    answer = {"text": said["text"]} if said["text"] else None
    return {"kind": "unblock", "lane": said["lane"], "features": said["features"], "answer": answer}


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


def damaged(path: Path, problem: str = "is missing or damaged") -> Damaged:
    return Damaged(f"{path} {problem}, so this run cannot be read. Its branches are still in git.")


@contextmanager
def _reading(path: Path) -> Iterator[Fields]:
    try:
        if os.path.getsize(path) > limits.RUN_RECORD:
            raise damaged(path, f"is over the limit of {limits.size_name(limits.RUN_RECORD)}")
        yield json.loads(path.read_bytes())
    except (FileNotFoundError, *field_types.WRONG_SHAPE):
        raise damaged(path) from None
    except OSError as error:
        raise damaged(path, f"does not open ({error.strerror})") from None
