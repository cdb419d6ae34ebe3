"""A run's records as a whole: reading them, also after a crash, and following its events."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lanemem.clients import registry
from lanemem.clients.base import ClientOutput, read_log
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.runs import events, finding, model, states
from lanemem.runs.database import RunDatabase
from lanemem.runs.events import Event
from lanemem.runs.model import AttemptRecord, LaneRecord, RunRecord
from lanemem.runs.store import Run

_LOOK_SECONDS = 0.05


class Records(NamedTuple):
    run: Run
    record: RunRecord
    lanes: dict[str, LaneRecord]


def read_run(run: Run) -> Records:
    was_live = run.is_live
    with RunDatabase.open(run) as database:
        records = Records(run, *database.load())
    if not (was_live or run.is_live):
        complete(records)
    return records


def read_lane(run: Run, name: str) -> LaneRecord:
    with RunDatabase.open(run) as database:
        return database.lane(name)


def readable_runs(settings: Settings, complain: Callable[[str], None]) -> Iterator[Records]:
    """The newest first."""
    for run in finding.all_runs(settings):
        try:
            yield read_run(run)
        except LanememError as error:
            complain(str(error))


def complete(records: Records) -> None:
    """For a run with no supervisor: add what a crash kept that from writing."""
    run, record, lanes = records
    if record.status == model.RUNNING:
        states.take(states.FIND_CRASHED, record)
        record.reason = "its supervisor was killed, or the machine went down"
    for plan in record.lanes:
        lane = lanes[plan.name]
        lane.is_queued = False
        if lane.status == model.RUNNING:
            states.take(states.CUT, lane, model.INTERRUPTED)
        for attempt in lane.attempts:
            if attempt.outcome is None:
                _complete_attempt(attempt, run, plan.name, plan.launch.client)


def _complete_attempt(attempt: AttemptRecord, run: Run, lane: str, client: str | None) -> None:
    attempt.outcome, attempt.ended = model.INTERRUPTED, attempt.started
    path = run.attempt_folder(lane, attempt.number) / "agent.log"
    output = ClientOutput()
    with suppress(OSError), open(path, "rb") as log:
        read_log(registry.named(client), log, output, is_finished=True)
        attempt.tokens, attempt.cost = output.tokens, output.cost
        attempt.ended = path.stat().st_mtime


def follow_events(run: Run) -> Iterator[Event]:
    """All that are written down, and then each new one until the run has no supervisor."""
    seen, last, is_live = 0, None, True
    while is_live:
        is_live = run.is_live
        with RunDatabase.open(run) as database:
            new = database.events(after=seen)
        seen += len(new)
        for last in new:
            yield last
        if is_live:
            time.sleep(_LOOK_SECONDS)
    # A supervisor that is killed says nothing, and a person may have steered since the end.
    if last is None or last["type"] != events.RUN_ENDED:
        record = read_run(run).record
        yield events.make(events.RUN_ENDED, {"status": record.status}, record.ended)
