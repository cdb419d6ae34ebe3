"""A workspace's layout, `init --workspace`, and what the home remembers of each workspace."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypedDict, Unpack

from lanemem import files
from lanemem.home import Home
from lanemem.workspace import INBOX_FILE

LONG_TERM_FILE = "MEMORY.md"
STRATEGY_FILE = "memory/strategy-notes.md"
CHECKS_FILE = "memory/heartbeat-state.json"
HEADINGS = {LONG_TERM_FILE: "# Memory", STRATEGY_FILE: "# Strategy Notes", INBOX_FILE: "# Cron Inbox"}

NO_CHECKS = '{\n  "lastChecks": {}\n}\n'
_IGNORED = ("/MEMORY.md", "/memory/diary/", "/memory/cron-inbox.md", "/memory/heartbeat-state.json")
_HEARTBEAT = """\
# Heartbeat

On every beat:

1. Run `lanemem heartbeat`. It runs the jobs that are due, files the inbox into the daily log, and lists the
   checks that are due and the messages that need a person.
2. Do each check that is due, then run `lanemem heartbeat done NAME`.
3. When `memory-upkeep` is due: run `lanemem wrap prepare` and follow it, move what lasts from the daily logs
   into MEMORY.md, and take out of MEMORY.md what no longer holds.
"""
_SUBAGENTS = """\
# Instructions for sub-agents

Put both parts into the prompt of every sub-agent and scheduled job.

## First, load context

Run `lanemem context --agent YOUR-NAME`. Without lanemem, read these and change none of them:

1. MEMORY.md, unless strangers can read what you say.
2. memory/YYYY-MM-DD.md for today and the two days before.
3. The skills and tracking files of your task, such as memory/*-posts.md and memory/strategy-notes.md.

Before you post anywhere, run `lanemem post claim PLATFORM TEXT`, and post only if it succeeds.

## Afterwards, write back

1. Record what you learned with `lanemem add`, and each post with `lanemem post done ID URL`. Without lanemem,
   update the tracking files.
2. Report what is worth knowing with `lanemem inbox post TITLE --body TEXT`. Without lanemem, append a
   heading like `## [YYYY-MM-DD HH:MM] Source -- Title` and two or three lines to memory/cron-inbox.md.
"""


class State(TypedDict, total=False):
    """What the home remembers of one workspace."""

    # Whether it has asked to be kept current.
    is_initialised: bool
    is_rendered: bool
    # The stamp that each file had when it was last taken in.
    files: dict[str, str]


def is_long_term(name: str) -> bool:
    return re.fullmatch(r"(?i)memory(?:\.[\w-]+)?\.md", name) is not None


def is_workspace(root: Path) -> bool:
    """A folder named memory may also be a project's code, so it takes one of the known files."""
    for name in (LONG_TERM_FILE, STRATEGY_FILE, CHECKS_FILE, INBOX_FILE, "memory/diary"):
        if (root / name).exists():
            return True
    return any(root.glob("memory/[12][0-9][0-9][0-9]-*.md")) or any(root.glob("memory/*-posts.md"))


def lock(home: Home) -> files.Lock:
    return files.Lock(home.workspace_lock)


def all_states(home: Home) -> dict[str, State]:
    return files.read_state(home.workspace_state)


def state(home: Home, root: Path | str) -> State:
    return all_states(home).get(str(root), {})


def note(home: Home, root: Path, **fields: Unpack[State]) -> None:
    """For the holder of the lock."""
    noted = all_states(home)
    noted.setdefault(str(root), {}).update(fields)
    files.write_state(home.workspace_state, noted, durable=True)


def keep_only(home: Home, root: str) -> None:
    """For a home that has moved, and must leave the workspaces of its original alone."""
    files.write_state(home.workspace_state, {root: state(home, root)}, durable=True)


def is_initialised(home: Home) -> bool:
    return bool(state(home, home.workspace()).get("is_initialised"))


def create(home: Home) -> list[str]:
    """Make what is missing, and return the files that were made or added to."""
    root = Path(home.workspace())
    contents = {name: f"{heading}\n" for name, heading in HEADINGS.items()}
    contents |= {CHECKS_FILE: NO_CHECKS, "HEARTBEAT.md": _HEARTBEAT, "SUBAGENTS.md": _SUBAGENTS}
    for folder in ("memory/diary", "memory/dreams"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    made = []
    for name, content in contents.items():
        if not os.path.lexists(root / name):
            with open(root / name, "a", encoding="utf-8") as file:
                file.write(content)
            made.append(name)
    home.make()
    with lock(home):
        note(home, root, is_initialised=True)
    return made + _ignore_personal_files(root)


def _ignore_personal_files(root: Path) -> list[str]:
    path = root / ".gitignore"
    known = path.read_bytes() if path.exists() else b""
    missing = [line for line in _IGNORED if line.encode() not in known.split()]
    if not missing or not (root / ".git").exists():
        return []
    addition = "\n".join(["# Personal memory, and its intake", *missing, ""])
    if known.strip():
        addition = "\n" + addition
    with open(path, "ab") as file:
        file.write(addition.encode())
    return [path.name]


def exposed(root: Path, names: list[str]) -> set[str]:
    """Those of these files that git would commit."""
    import subprocess

    if not names or not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return set()
    by_real_path = {os.fsencode(os.path.realpath(root / name)): name for name in names}
    environment = dict(os.environ)
    environment.pop("GIT_DIR", None)
    environment.pop("GIT_INDEX_FILE", None)
    command = ["git", "check-ignore", "--stdin", "-z"]
    try:
        asked = b"\0".join(by_real_path)
        ignored = subprocess.run(command, input=asked, cwd=root, env=environment, capture_output=True).stdout
    except OSError:
        return set(names)
    found = set(names)
    for path in ignored.split(b"\0"):
        if path in by_real_path:
            found.discard(by_real_path[path])
    return found
