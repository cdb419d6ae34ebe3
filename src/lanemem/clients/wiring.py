"""How each client is told of lanemem's hooks and MCP server, in its files or for one invocation."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from typing import Any

from lanemem import children
from lanemem.config import KEYS, variable

SERVER = "lanemem"
CLIENTS = ("claude", "codex", "gemini")
SKILL_FOLDERS = {"claude": ".claude/skills", "codex": ".agents/skills", "gemini": ".gemini/skills"}
# Tells lanemem's hooks from the user's own.
HOOK_COMMAND = r"""(?:^|[\s/])lanemem['"]? hook(?:\s|$)"""

_SHARED_EVENTS = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PostToolUse", "Stop", "SubagentStop")
_EVENTS = {
    "claude": (*_SHARED_EVENTS, "PostToolUseFailure", "SessionEnd"),
    "codex": (*_SHARED_EVENTS, "SessionEnd"),
    "gemini": ("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"),
}
_HOOK_SECONDS = 10


def program() -> list[str]:
    """This lanemem: by its bare name if every shell is likely to find it so, or else by its path."""
    script = os.path.join(os.path.dirname(sys.executable), "lanemem")
    found = shutil.which("lanemem")
    if not os.path.isfile(script):
        return children.python("lanemem")
    # Found in its own environment's folder, it is on the PATH only while that environment is active.
    is_lasting = found and (
        sys.prefix == sys.base_prefix or os.path.dirname(found) != os.path.dirname(script)
    )
    return ["lanemem"] if found and is_lasting and os.path.samefile(found, script) else [script]


def hooks(client: str, command: list[str]) -> dict[str, dict[str, Any]]:
    """For each event, the group that runs `command`."""
    timeout = _HOOK_SECONDS * (1000 if client == "gemini" else 1)
    handler = {"type": "command", "command": shlex.join(command), "timeout": timeout}
    groups = {event: {"hooks": [handler]} for event in _EVENTS[client]}
    # Codex allows no more at the end of a session.
    return groups | {"SessionEnd": {"hooks": [handler | {"timeout": 3}]}} if client == "codex" else groups


def server(client: str, command: list[str]) -> dict[str, Any]:
    entry: dict[str, Any] = {"command": command[0], "args": command[1:]}
    if client == "claude":  # Otherwise the model has to search for the tools first.
        return entry | {"alwaysLoad": True}
    if client == "codex":
        # Codex passes on only the variables that are named, and begins without a server that is not required.
        names = [
            "LANEMEM_HOME",
            children.SUPERVISED,
            "LANEMEM_FEATURE",
            "LANEMEM_FEATURES",
            "LANEMEM_TASK",
            *map(variable, KEYS),
        ]
        return entry | {"env_vars": names, "required": True, "startup_timeout_sec": 30}
    return entry
