"""Keeping accounts of what memory tells agents, and of what they open. `account_totals` adds them up.

Each event is one unsynced line, with numbers, refs and fingerprints but no text. A run has a file of its
own, which lasts as the run does. The rest goes into a file for each day.
"""

from __future__ import annotations

import json
import os
import time

from lanemem import files
from lanemem.config import Settings
from lanemem.home import Home
from lanemem.text import fingerprint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.memory.format.block import Block

# The moments at which memory may speak, beside those of hooks.
LANE_PROMPT = "lane prompt"
CONTEXT = "context"
# An agent has read one memory whole.
OPENED = "opened"

DAYS_KEPT = 30
SUFFIX = ".jsonl"
_DAY = "day-"


def note_chance(settings: Settings, moment: str, block: Block | None) -> None:
    """Memory could speak, and gave this block. Silence is counted too."""
    if block is None or not block.text:
        _append(settings, moment, 0, 0, [])
        return
    refs = [entry.ref for entry in block.shown if entry.ref]
    _append(settings, moment, len(block.text.encode(errors="replace")), len(block.shown), refs)


def note_opened(settings: Settings, ref: str) -> None:
    _append(settings, OPENED, 0, 0, [ref])


def file_of_run(home: Home, run: str) -> str:
    return f"{home.accounts}/run-{fingerprint(run)}{SUFFIX}"


def mark_of(name: str | None) -> str:
    """Stands for a user, an app or a reader."""
    if name is None:
        return ""
    return fingerprint(name)


def mark_of_reader(agent: str, run: str | None, lane: str | None) -> str:
    return mark_of(f"{agent} {run} {lane}")


def _append(settings: Settings, event: str, size: int, entries: int, refs: list[str]) -> None:
    if settings.no_memory:
        return
    me = settings.identity
    who = (mark_of(me.user), mark_of(me.app), mark_of_reader(me.agent, me.run, me.lane))
    line = json.dumps([int(time.time()), *who, event, size, entries, refs], separators=(",", ":"))
    if me.run:
        path = file_of_run(settings.home, me.run)
    else:
        path = f"{settings.home.accounts}/{_DAY}{time.strftime('%Y-%m-%d', time.gmtime())}{SUFFIX}"
    try:
        fd = _open(settings.home, path)
        try:
            os.write(fd, f"{line}\n".encode())
        finally:
            os.close(fd)
    except OSError:  # A home that is missing or cannot be written only goes without accounts.
        pass


def _open(home: Home, path: str) -> int:
    try:
        return os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        if not os.path.isdir(home.path):
            raise
    files.make_folder(home.accounts)
    _remove_old_days(home)
    return files.open_private(path, os.O_WRONLY | os.O_APPEND)


def _remove_old_days(home: Home) -> None:
    oldest = time.strftime("%Y-%m-%d", time.gmtime(time.time() - DAYS_KEPT * 86_400))
    for name in files.names_in(home.accounts, SUFFIX):
        if name.startswith(_DAY) and name < _DAY + oldest:
            files.remove(f"{home.accounts}/{name}{SUFFIX}")
