"""What happened in a run, in order. An event holds names and statuses, and never an agent's text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Required, TypedDict

from lanemem import files, times
from lanemem.runs import model
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.store import Run

RUN_STARTED, RUN_ENDED = "run_started", "run_ended"

_LOOK_SECONDS = 0.05


class Details(TypedDict, total=False):
    lane: str
    feature: str
    task: str
    attempt: int
    status: str


class Event(Details, total=False):
    type: Required[str]
    at: Required[str]


def make(kind: str, at: float, details: Details) -> Event:
    return {"type": kind, "at": times.iso_of_seconds(at), **details}


def append(run: Run, *events: Event) -> None:
    """For the supervisor. A run does not need its events to go on, so a full disk only leaves a gap."""
    # The line break fences off whatever a crash left half written.
    lines = "".join(f"\n{json.dumps(event)}\n" for event in events)
    with suppress(OSError), open(run.events, "a", encoding="utf-8", opener=files.open_private) as file:
        file.write(lines)


def follow(run: Run) -> Iterator[Event]:
    """All that are written down, and then each new one until the run has no supervisor."""
    position = 0
    while True:
        is_live = run.is_live
        with suppress(FileNotFoundError), open(run.events, "rb") as file:
            file.seek(position)
            whole_lines, line_break, _ = file.read().rpartition(b"\n")
            position += len(whole_lines + line_break)
            yield from _parsed(whole_lines)
        if not is_live:
            return
        time.sleep(_LOOK_SECONDS)


def _parsed(lines: bytes) -> list[Event]:
    events = []
    for line in lines.splitlines():
        with suppress(ValueError):
            events.append(json.loads(line))
    return events


def from_records(record: RunRecord, lanes: dict[str, LaneRecord]) -> list[Event]:
    """Release 0.1.0 wrote no events. These are the ones that its records tell of."""
    timed: list[tuple[float, str, Details]] = [(record.started, RUN_STARTED, {})]
    for name, lane in lanes.items():
        last = record.started
        for attempt in lane.attempts:
            last = attempt.ended or attempt.started
            about: Details = {"lane": name, "feature": attempt.feature}
            timed.append(
                (
                    attempt.started,
                    "attempt_started",
                    {**about, "task": attempt.task, "attempt": attempt.number},
                )
            )
            if attempt.task == model.FEATURE and attempt.outcome == model.PASSED:
                timed.append((last, "feature_passed", about))
        timed.append((last, "lane_ended", {"lane": name, "status": lane.status}))
    timed.sort(key=lambda event: event[0])
    return [make(kind, at, details) for at, kind, details in timed]
