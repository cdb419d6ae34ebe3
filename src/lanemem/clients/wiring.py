"""How each client is told of lanemem's hooks and MCP server, in its files or for one invocation."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from typing import NamedTuple, TypedDict

from lanemem import children
from lanemem.config import KEYS, variable

SERVER = "lanemem"
# Tells lanemem's hooks from the user's own.
HOOK_COMMAND = r"""(?:^|[\s/])lanemem['"]? hook(?:\s|$)"""


class HookHandler(TypedDict):
    type: str
    command: str
    timeout: int


class HookGroup(TypedDict):
    hooks: list[HookHandler]


class _Wiring(NamedTuple):
    skill_folder: str
    # The events that get a hook, each with its time limit in the client's own unit.
    hook_timeouts: dict[str, int]
    # What the MCP server's entry needs beside its command.
    server_options: dict[str, object]


_SHARED_EVENTS = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PostToolUse", "Stop", "SubagentStop")
_GEMINI_EVENTS = ("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd")
_CURSOR_EVENTS = ("sessionStart", "postToolUse", "postToolUseFailure", "sessionEnd")
# With capitals, VS Code and the command line both send a payload that names its event.
_COPILOT_EVENTS = (
    *("SessionStart", "SubagentStart", "UserPromptSubmit"),
    *("PostToolUse", "PostToolUseFailure", "SessionEnd"),
)
_HOOK_SECONDS = 10
_LANE_VARIABLES = (
    "LANEMEM_HOME",
    "XDG_DATA_HOME",  # Where the global home is.
    children.SUPERVISED,
    children.NO_MEMORY,
    "LANEMEM_FEATURE",
    "LANEMEM_FEATURES",
    "LANEMEM_TASK",
)

_WIRINGS = {
    "claude": _Wiring(
        skill_folder=".claude/skills",
        hook_timeouts=dict.fromkeys((*_SHARED_EVENTS, "PostToolUseFailure", "SessionEnd"), _HOOK_SECONDS),
        # Otherwise the model has to search for the tools first.
        server_options={"alwaysLoad": True},
    ),
    "codex": _Wiring(
        skill_folder=".agents/skills",
        # Codex allows no more at the end of a session.
        hook_timeouts=dict.fromkeys(_SHARED_EVENTS, _HOOK_SECONDS) | {"SessionEnd": 3},
        # It passes on only the variables that are named, and begins without a server that is not required.
        server_options={
            "env_vars": [*_LANE_VARIABLES, *(variable(key) for key in KEYS)],
            "required": True,
            "startup_timeout_sec": 30,
        },
    ),
    "gemini": _Wiring(
        skill_folder=".gemini/skills",
        hook_timeouts=dict.fromkeys(_GEMINI_EVENTS, _HOOK_SECONDS * 1000),
        server_options={},
    ),
    "cursor": _Wiring(
        skill_folder=".cursor/skills",
        hook_timeouts=dict.fromkeys(_CURSOR_EVENTS, _HOOK_SECONDS),
        server_options={},
    ),
    "copilot": _Wiring(
        skill_folder=".github/skills",
        hook_timeouts=dict.fromkeys(_COPILOT_EVENTS, _HOOK_SECONDS),
        # It shares the entry in .mcp.json with Claude Code, whichever of them is connected first.
        server_options={"alwaysLoad": True},
    ),
    # Its hooks are plugins, whose interface changes between its versions.
    "opencode": _Wiring(skill_folder=".opencode/skills", hook_timeouts={}, server_options={}),
}
# Those that `connect` knows. Lanes can run those in `registry.NAMES`.
CLIENTS = tuple(_WIRINGS)
SKILL_FOLDERS = {client: wiring.skill_folder for client, wiring in _WIRINGS.items()}


def program() -> list[str]:
    """This lanemem: by its bare name if every shell is likely to find it so, or else by its path."""
    script = os.path.join(os.path.dirname(sys.executable), "lanemem")
    if not os.path.isfile(script):
        return children.python("lanemem")
    found = shutil.which("lanemem")
    if found is None or not os.path.samefile(found, script):
        return [script]
    # Found in its own environment's folder, it is on the PATH only while that environment is active.
    if sys.prefix != sys.base_prefix and os.path.dirname(found) == os.path.dirname(script):
        return [script]
    return ["lanemem"]


def hooks(client: str, command: list[str]) -> dict[str, HookGroup]:
    """For each event, the group that runs `command`."""
    groups: dict[str, HookGroup] = {}
    for event, timeout in _WIRINGS[client].hook_timeouts.items():
        groups[event] = {"hooks": [{"type": "command", "command": shlex.join(command), "timeout": timeout}]}
    return groups


def lane_hooks(client: str) -> dict[str, list[HookGroup]]:
    """The whole `hooks` setting of one invocation."""
    return {event: [group] for event, group in hooks(client, [*program(), "hook"]).items()}


def server(client: str, command: list[str]) -> dict[str, object]:
    if client == "opencode":
        return {"type": "local", "command": command}
    return {"command": command[0], "args": command[1:], **_WIRINGS[client].server_options}
