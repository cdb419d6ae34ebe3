"""Adding up memory's accounts, for `stats` and for a run's report."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypedDict

from lanemem import files
from lanemem.access import accounts
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.identity import Identity
from lanemem.memory.format import wording
from lanemem.text import one_line

_MOST_LISTED = 5


class Totals(TypedDict):
    # How often memory could speak, and how often it did.
    chances: int
    spoke: int
    bytes: int
    entries: int


class OpenedMemory(TypedDict):
    ref: str
    times: int
    # Its start.
    text: str


class Accounts(Totals):
    # How many of those entries their reader then opened, and how often any other memory was opened.
    opened: int
    opened_others: int
    most_opened: list[OpenedMemory]
    by_moment: dict[str, Totals]


class _Line(NamedTuple):
    at: int
    user: str
    app: str
    reader: str
    event: str
    bytes: int
    entries: int
    refs: list[str]


def of_run(session: Session, run: str) -> Accounts:
    path = accounts.file_of_run(session.settings.home, run)
    return _added_up(session, _lines(path, session.settings.identity))


def of_last_days(session: Session) -> Accounts:
    """Of all runs and sessions, as far back as `accounts.DAYS_KEPT`."""
    return _added_up(session, _lines_since(session, time.time() - accounts.DAYS_KEPT * 86_400))


def given_to(settings: Settings, agent: str, run: str, lane: str) -> dict[str, list[str]]:
    """The refs that a lane was told of, each with the moments at which it was."""
    reader = accounts.mark_of_reader(agent, run, lane)
    moments: dict[str, list[str]] = {}
    for line in _lines(accounts.file_of_run(settings.home, run), settings.identity):
        if line.reader != reader:
            continue
        for ref in line.refs:
            if line.event not in moments.setdefault(ref, []):
                moments[ref].append(line.event)
    return moments


def _lines_since(session: Session, since: float) -> Iterator[_Line]:
    folder = session.settings.home.accounts
    for name in files.names_in(folder, accounts.SUFFIX):
        path = f"{folder}/{name}{accounts.SUFFIX}"
        with suppress(FileNotFoundError):
            if os.path.getmtime(path) < since:
                continue
        for line in _lines(path, session.settings.identity):
            if line.at >= since:
                yield line


def _lines(path: str, viewer: Identity) -> Iterator[_Line]:
    """Without those of another user or app."""
    user = accounts.mark_of(viewer.user)
    app = accounts.mark_of(viewer.app)
    with suppress(FileNotFoundError), open(path, "rb") as file:
        for data in file:
            line = _parsed(data)
            if line is None:
                continue
            is_other_users = user and line.user not in ("", user)
            is_other_apps = app and line.app not in ("", app)
            if not (is_other_users or is_other_apps):
                yield line


def _parsed(data: bytes) -> _Line | None:
    """None for a line that a crash or a full disk has torn."""
    try:
        return _Line(*json.loads(data)[: len(_Line._fields)])
    except (ValueError, TypeError, KeyError):
        return None


def _added_up(session: Session, lines: Iterable[_Line]) -> Accounts:
    total = _nothing()
    by_moment: dict[str, Totals] = {}
    # For each reader and ref that was given, whether it has been opened since.
    given: dict[tuple[str, str], bool] = {}
    opened: Counter[str] = Counter()
    opened_others = 0
    for line in lines:
        if line.event != accounts.OPENED:
            _add(total, line)
            _add(by_moment.setdefault(line.event, _nothing()), line)
            for ref in line.refs:
                given[line.reader, ref] = False
            continue
        (ref,) = line.refs
        if (line.reader, ref) not in given:
            opened_others += 1
        elif not given[line.reader, ref]:
            given[line.reader, ref] = True
            opened[ref] += 1
    return {
        **total,
        "opened": opened.total(),
        "opened_others": opened_others,
        "most_opened": _most_opened(session, opened),
        "by_moment": by_moment,
    }


def _nothing() -> Totals:
    return {"chances": 0, "spoke": 0, "bytes": 0, "entries": 0}


def _add(totals: Totals, line: _Line) -> None:
    totals["chances"] += 1
    totals["spoke"] += line.bytes > 0
    totals["bytes"] += line.bytes
    totals["entries"] += line.entries


def _most_opened(session: Session, opened: Counter[str]) -> list[OpenedMemory]:
    """Without those that have been forgotten, or that the viewer may not see."""
    listed: list[OpenedMemory] = []
    for ref, times in opened.most_common(_MOST_LISTED):
        with suppress(LanememError):
            text = one_line(wording.content(session.show(ref).value), 100)
            listed.append({"ref": ref, "times": times, "text": text})
    return listed
