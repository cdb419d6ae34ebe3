"""Any agent that speaks the Agent Client Protocol. `lanemem.acp` drives it, and writes the log."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanemem.clients.base import (
    ACCOUNT,
    BUSY,
    Client,
    ClientOutput,
    Event,
    Launch,
    require_program,
    trouble_of,
)
from lanemem.config import Settings
from lanemem.errors import UsageError, unknown

_KINDS = ("read", "search", "think", "edit", "delete", "move", "execute", "fetch", "switch_mode", "other")
# The protocol's error for an agent that wants its user to log in.
LOGIN_CODE = -32000
# It has no errors for these. Some agents pass on their model's HTTP status, and others only its words.
_ACCOUNT_WORDS = r"(?i)invalid api key|api key not valid|not logged in|credit balance|insufficient.quota"
_BUSY_WORDS = r"(?i)rate.limit|usage limit|too many requests|overloaded|resource.exhausted"


class Acp(Client):
    # An agent need not say what it spends, so no budget can rest on that. What it does say is reported.
    knows_tokens = False
    # Gemini CLI starts no MCP server in a folder that is new to it, such as a worktree.
    environment = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}  # noqa: RUF012

    def __init__(self, agent: Sequence[str]) -> None:
        """`agent` is how a well-known one is started. The launch's arguments follow it."""
        self._agent = agent

    def check(self, launch: Launch, path: str | None) -> None:
        command = [*self._agent, *launch.args]
        if not command:
            raise UsageError('the client acp needs the agent\'s command, as in --client-args "gemini --acp".')
        if launch.model:
            raise UsageError(
                f"the client {launch.client} takes no --model. Give the agent's own option in --client-args."
            )
        if "/" in command[0] and not os.path.isabs(command[0]):
            raise UsageError(f"the agent starts in a lane's worktree, so give the full path of {command[0]}.")
        require_program(command[0], path)

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        allowed_kinds(settings)
        return []

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        # With -E the worktree's modules, which a lane has on its PYTHONPATH, reach only the agent.
        return [sys.executable, "-E", "-P", "-m", "lanemem.acp", *self._agent, *launch.args]

    def read(self, event: Event, output: ClientOutput) -> None:
        if event["type"] == "error":
            output.complaint = event["message"]
            output.trouble = _trouble(event["code"], event["message"])
        elif event["type"] == "result":
            output.last_message = event["message"]
            if event["refusals"] and not output.complaint:
                output.complaint = f"it was refused: {'; '.join(event['refusals'])}"
        elif "cost" in event:
            output.cost = float(event["cost"])
        else:
            usage = event["tokens"]
            output.tokens = int(usage["totalTokens"]) - int(usage.get("cachedReadTokens") or 0)

    def readable(self, event: Event) -> str:
        if event["type"] == "error":
            return f"[{event['message']}]"
        return ""


def allowed_kinds(settings: Settings) -> list[str]:
    """The kinds of tool that an agent is permitted when it asks."""
    kinds: list[str] = settings["lanes.acp_allow"].replace(",", " ").split()
    for kind in kinds:
        if kind not in _KINDS:
            raise UsageError(f"lanes.acp_allow: {unknown('kind', kind, _KINDS)}")
    return kinds


def _trouble(code: int | None, said: str) -> str | None:
    if code is None:  # No error of the protocol's, so these words may be any noise.
        return None
    if code == LOGIN_CODE or re.search(_ACCOUNT_WORDS, said):
        return ACCOUNT
    if re.search(_BUSY_WORDS, said):
        return BUSY
    return trouble_of(code) if code < 600 else None
