"""Asking the configured command or client to propose something."""

from __future__ import annotations

import json
import os
import tempfile

from lanemem import children
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.memory.hits import Record
from lanemem.system.shell import run_command

# Each reads the prompt on standard input and prints its answer. It gets as few tools as it allows.
_CLIENTS = {
    "claude": ["claude", "-p", "--tools", "", "--strict-mcp-config", "--no-session-persistence"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--ephemeral", "-s", "read-only"],
    "gemini": ["gemini", "--skip-trust", "-o", "text"],
}


def is_configured(settings: Settings) -> bool:
    return bool(settings["dream.command"] or settings["dream.client"])


def ask(settings: Settings, package: Record) -> str:
    command, client = settings["dream.command"], settings["dream.client"]
    if command and client:
        raise UsageError("[dream] has both a command and a client. Keep one.")
    if client and client not in _CLIENTS:
        raise UsageError(unknown("client", client, _CLIENTS))
    given, env = json.dumps(package, ensure_ascii=False), os.environ | {children.DREAMING: "1"}
    # In an empty folder, a client loads none of the project's hooks or instructions.
    with tempfile.TemporaryDirectory(prefix="lanemem-dream-") as empty:
        if client:
            words = [
                *_CLIENTS[client],
                *(("--model", settings["dream.model"]) if settings["dream.model"] else ()),
            ]
            given = (
                f"Follow the `instructions` in this JSON, and answer with the JSON object alone.\n\n{given}"
            )
        else:
            words = ["/bin/sh", "-c", command]
        ran = run_command(
            words, empty if client else settings.home.workspace(), env, settings["dream.timeout"], given
        )
    if ran.code != 0:
        raise LanememError(f"the proposer {ran.ending}. {ran.errors or ran.output[-1000:]}".strip())
    return ran.answer
