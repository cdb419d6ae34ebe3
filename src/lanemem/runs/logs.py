"""A lane's output, attempt after attempt, in bounded memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from lanemem.clients import registry
from lanemem.clients.base import Client, Shell, event_in, whole_lines
from lanemem.redaction import redact
from lanemem.runs import model
from lanemem.runs.records import read_lane, read_run
from lanemem.runs.store import Run

_LOOK_SECONDS = 0.2


def lines(run: Run, lane: str, follow: bool, raw: bool, most_bytes: int | None = None) -> Iterator[str]:
    """With `follow`, until the lane has ended. With `most_bytes`, only so much of the end of each log."""
    record = read_run(run).record
    plan = record.lane(lane)
    client = Shell() if raw else registry.named(plan.launch.client)
    number = 0
    while True:
        is_over = not follow or _has_ended(run, lane)
        attempts = read_lane(run, lane).attempts
        for attempt in attempts[number:]:
            if record.remote and not (is_over or attempt.runner or attempt.ended):
                break  # It is not yet known where it runs.
            number, folder = attempt.number, run.attempt_folder(lane, attempt.number)
            where = f", on {attempt.runner}" if attempt.runner else ""
            yield f"== attempt {number}: {attempt.task} {attempt.feature}{where}"
            yield from _following(run, lane, number, client, follow, _start(folder / "agent.log", most_bytes))
            for path in sorted(folder.glob("check-*.log")):
                if path.stat().st_size:
                    yield f"== {path.stem.replace('-', ' ')}"
                    with open(path, "rb") as log:
                        log.seek(_start(path, most_bytes))
                        yield from _shown(log, Shell(), is_finished=True)
        if is_over:
            return
        time.sleep(_LOOK_SECONDS)


def _start(path: Path, most_bytes: int | None) -> int:
    """At the start of a line, so that no secret is cut in two."""
    if most_bytes is None or not path.exists() or path.stat().st_size <= most_bytes:
        return 0
    with open(path, "rb") as log:
        return log.seek(-most_bytes, 2) + len(log.readline(most_bytes))


def _following(run: Run, lane: str, number: int, client: Client, follow: bool, place: int) -> Iterator[str]:
    while True:
        attempts = read_lane(run, lane).attempts if follow else []
        is_over = not follow or len(attempts) > number or _has_ended(run, lane)
        with suppress(FileNotFoundError), open(run.attempt_folder(lane, number) / "agent.log", "rb") as log:
            log.seek(place)
            yield from _shown(log, client, is_over)
            place = log.tell()
        if is_over:
            return
        time.sleep(_LOOK_SECONDS)


def _shown(log: IO[bytes], client: Client, is_finished: bool) -> Iterator[str]:
    for line in whole_lines(log, is_finished):
        text = line.decode(errors="replace").rstrip("\n")
        if client.has_events and (event := event_in(line)):
            with suppress(AttributeError, LookupError, TypeError, ValueError):  # A later version's shape.
                text = client.readable(event)
            if not text:
                continue
        yield redact(text)


def _has_ended(run: Run, lane: str) -> bool:
    return not run.is_live or read_lane(run, lane).status not in (model.PENDING, model.RUNNING)
