"""Asking the configured command or client to propose something."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping

from lanemem import children
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.system.shell import run_command

# Each reads the prompt on standard input and prints its answer. It gets as few tools as it allows.
_CLIENTS = {
    "claude": ["claude", "-p", "--tools", "", "--strict-mcp-config", "--no-session-persistence"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--ephemeral", "-s", "read-only"],
    "gemini": ["gemini", "--skip-trust", "-o", "text"],
}
_PROMPT = "Follow the `instructions` in this JSON, and answer with the JSON object alone."


def is_configured(settings: Settings) -> bool:
    return bool(settings["dream.command"] or settings["dream.client"])


def name(settings: Settings) -> str | None:
    """A command is not spelt out, since it may hold a key."""
    if settings["dream.client"]:
        return str(settings["dream.client"])
    if settings["dream.command"]:
        return "command"
    return None


def ask(settings: Settings, package: Mapping[str, object]) -> str:
    command = settings["dream.command"]
    client = settings["dream.client"]
    if command and client:
        raise UsageError("[dream] has both a command and a client. Keep one.")
    given = json.dumps(package, ensure_ascii=False)
    if not client:
        return _answer(settings, ["/bin/sh", "-c", command], settings.home.workspace(), given)
    if client not in _CLIENTS:
        raise UsageError(unknown("client", client, _CLIENTS))
    words = list(_CLIENTS[client])
    if settings["dream.model"]:
        words += ["--model", settings["dream.model"]]
    # In an empty folder, a client loads none of the project's hooks or instructions.
    with tempfile.TemporaryDirectory(prefix="lanemem-dream-") as empty:
        return _answer(settings, words, empty, f"{_PROMPT}\n\n{given}")


def _answer(settings: Settings, words: list[str], folder: str, given: str) -> str:
    environment = os.environ | {children.DREAMING: "1"}
    result = run_command(words, folder, environment, settings["dream.timeout"], given)
    if result.code != 0:
        raise LanememError(f"the proposer {result.ending}. {result.errors or result.output[-1000:]}".strip())
    return result.answer
