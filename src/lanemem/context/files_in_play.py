"""The files that an agent has just read or edited."""

from __future__ import annotations

import os

from lanemem import file_paths, limits
from lanemem.context.tool_calls import ToolCall
from lanemem.home import Home

_MOST_READ = 5
# Codex has no tool for reading, and the others often use the shell too.
_READERS = frozenset(("cat", "sed", "head", "tail", "nl", "less", "bat"))
_SHELL_SIGNS = str.maketrans("|;&()'\"", "\n\n\n\n\n  ")


def edited(call: ToolCall, home: Home) -> list[str]:
    return _in_repository(list(call.edited_files), home)


def touched(call: ToolCall, home: Home) -> list[str]:
    """Read or edited, from the repository's root."""
    paths = list(call.edited_files)
    if call.path and not call.failed:
        paths.append(call.path)
    return _in_repository(paths + _printed_by(call.command), home)


def _printed_by(command: str) -> list[str]:
    found: list[str] = []
    for part in command[:2000].partition("<<")[0].translate(_SHELL_SIGNS).split("\n"):
        program, *arguments = part.partition(">")[0].split() or [""]
        if program in _READERS:
            found += filter(os.path.isfile, arguments)
    return found[:_MOST_READ]


def _in_repository(paths: list[str], home: Home) -> list[str]:
    inside = []
    for path in paths:
        found = file_paths.from_root(os.path.abspath(path.replace("\0", "")), home)
        if found and len(found) <= limits.LABEL and found not in inside:
            inside.append(found)
    return inside
