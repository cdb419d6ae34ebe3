"""What all clients have in common, and the plain shell command."""

from __future__ import annotations

import json
import shutil
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from lanemem import limits
from lanemem.config import Settings
from lanemem.errors import LanememError

# One line of a client's output. Its shape is the client's, and changes with its version.
Event = dict[str, Any]

# Troubles that are not the agent's fault, and so cost no attempt.
BUSY, ACCOUNT, CAPPED = "busy", "account", "capped"

_LONGEST_LINE = 4 * limits.MIB


@dataclass
class Launch:
    """Which agent a lane runs: a client or a shell command."""

    client: str | None = None
    command: str | None = None
    model: str | None = None
    args: list[str] = field(default_factory=list)


@dataclass
class ClientOutput:
    """What a client's output has said so far. None is unknown."""

    tokens: int | None = None
    cost: float | None = None
    trouble: str | None = None
    # When a rate limit ends, in Unix seconds.
    reset: float | None = None
    # The client's own account of an error.
    complaint: str = ""
    # The last that the agent said, outside its tools.
    last_message: str = ""
    # It would go on retrying in vain.
    is_stuck: bool = False
    # Claude Code's tokens by the id of each message, which count until its result gives the sum.
    message_tokens: dict[str, int] = field(default_factory=dict)
    # How often in a row Codex has said that it waits for the network.
    network_waits: int = 0


class Client:
    """How one agent program is started, and how its output is read. `registry` lists the subclasses."""

    knows_cost = False
    knows_tokens = True
    # Whether a line of JSON in its output is an event to read.
    has_events = True
    stop_signal = signal.SIGTERM
    environment: Mapping[str, str] = {}
    # Files of the checkout that the client needs in a worktree, whether or not git tracks them.
    carried_files: tuple[str, ...] = ()
    # Variables with a key that the client may use, and bill, in place of the user's subscription.
    key_variables: tuple[str, ...] = ()

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        """Once for each run. Return what the user should know."""
        return []

    def check(self, launch: Launch, path: str | None) -> None:
        """Refuse a launch that cannot work."""
        require_program(launch.client or "sh", path)

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        raise NotImplementedError

    def starting_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """What to start the client with, so that its children get lanemem's variables from `env`."""
        return dict(env)

    def read(self, event: Event, output: ClientOutput) -> None:
        """Take in one line of output."""

    def finish(self, code: int | None, tail: str, output: ClientOutput) -> None:
        """Take in what only the exit tells."""

    def readable(self, event: Event) -> str:
        """One line of output for a person, or nothing."""
        return json.dumps(event, ensure_ascii=False)


class Shell(Client):
    """Its output is nobody's protocol, so nothing in it can pass for a rate limit."""

    knows_tokens = False
    has_events = False

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        return ["/bin/sh", "-c", launch.command or ""]


def require_program(program: str, path: str | None) -> None:
    if not shutil.which(program, path=path):
        raise LanememError(
            f"the client {program} is not on the PATH. Install it, or choose another with --client."
        )


def trouble_of(status: object) -> str | None:
    """What an HTTP status of the model's server means for a run."""
    if status in (401, 402, 403):
        return ACCOUNT
    if isinstance(status, int) and (status == 429 or status >= 500):
        return BUSY
    return None


def readable_tool_call(name: str, arguments: Event) -> str:
    subject = arguments.get("command") or arguments.get("file_path") or json.dumps(arguments)[:200]
    return f"> {name} {subject}"


def whole_lines(log: IO[bytes], is_finished: bool) -> Iterator[bytes]:
    """Go on from where the file was left. A longer line than the limit comes in pieces."""
    while line := log.readline(_LONGEST_LINE):
        if not (line.endswith(b"\n") or is_finished or len(line) == _LONGEST_LINE):
            log.seek(-len(line), 1)
            return
        yield line


def event_in(line: bytes) -> Event | None:
    if not line.startswith(b"{"):
        return None
    try:
        event: Event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return event


def read_log(client: Client, log: IO[bytes], output: ClientOutput, is_finished: bool) -> None:
    if not client.has_events:
        return
    for line in whole_lines(log, is_finished):
        event = event_in(line)
        if not event:
            continue
        try:
            client.read(event, output)
        except (AttributeError, LookupError, TypeError, ValueError):  # A later version's shape.
            continue
