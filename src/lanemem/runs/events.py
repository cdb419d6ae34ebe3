"""What happens in a run. An event holds names and statuses, and never an agent's text."""

from __future__ import annotations

import time
from typing import Required, TypedDict

from lanemem import times

RUN_STARTED, RUN_ENDED = "run_started", "run_ended"


class Details(TypedDict, total=False):
    lane: str
    # Of a batch in the merge queue.
    lanes: list[str]
    feature: str
    task: str
    attempt: int
    status: str
    runner: str


class Event(Details, total=False):
    type: Required[str]
    at: Required[str]


def make(kind: str, details: Details, at: float | None = None) -> Event:
    return {"type": kind, "at": times.iso_of_seconds(at or time.time()), **details}
