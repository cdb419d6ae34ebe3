"""Codex CLI. Its sandbox lets it write only the worktree, so memory reaches it by MCP and hooks."""

import json
import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import anyio
import tomlkit
from anyio.streams.buffered import BufferedByteReceiveStream

import lanemem
from lanemem import limits
from lanemem.clients import wiring
from lanemem.clients.base import ACCOUNT, BUSY, Client, ClientOutput, Event, Launch, event_in, trouble_of
from lanemem.config import Settings

_UNTRUSTED = (
    "Codex's hooks are not trusted, so its lanes work by their prompts "
    "and MCP alone, and get no fixes unasked. "
    "Run `lanemem connect codex` and review the hooks in Codex, or set trust_hooks = true under [lanes]."
)
_SECONDS_TO_LIST = 10
_MOST_WAITS_FOR_NETWORK = 8
_ACCOUNT_WORDS = (
    r"(?i)quota exceeded|insufficient.quota|out of credits|not logged in|(?:log|sign) in again|missing env"
)
_BUSY_WORDS = r"(?i)usage limit|rate limit|waiting for network|high demand|at capacity|stream disconnected"


class Codex(Client):
    # It takes the second only for a provider whose `env_key` names it.
    key_variables = ("CODEX_API_KEY", "OPENAI_API_KEY")

    def __init__(self) -> None:
        self._hook_options: list[str] = []

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        """Codex skips untrusted hooks in silence, so it has to be asked."""
        options = _option("hooks", wiring.lane_hooks("codex"))
        may_trust = settings["lanes.trust_hooks"]
        listed = []
        if may_trust or _has_reviewed_any(env):
            listed = await _list_hooks(options, checkout, env)
        trust = {}
        for hook in listed:
            if not re.search(wiring.HOOK_COMMAND, str(hook.get("command"))):
                continue
            if hook.get("trustStatus") in ("trusted", "managed") and hook.get("enabled"):
                return []
            if may_trust and hook.get("source") == "sessionFlags":
                trust[hook["key"]] = {"trusted_hash": hook["currentHash"]}
        if not trust:
            self._hook_options = options  # They run if the user's own arguments waive the review.
            return [_UNTRUSTED]
        self._hook_options = options + _option("hooks.state", trust)
        return []

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        server = wiring.server("codex", [*wiring.program(), "mcp"])
        command = ["codex", "exec", "--json", "-s", "workspace-write"]
        command += _option("approval_policy", "never")
        command += _option(f"mcp_servers.{wiring.SERVER}", server)
        command += self._hook_options
        if launch.model:
            command += ["-m", launch.model]
        return [*command, *launch.args, "-"]

    def read(self, event: Event, output: ClientOutput) -> None:
        if event["type"] == "turn.completed":
            usage = event["usage"]
            output.trouble = None
            output.complaint = ""
            uncached = usage["input_tokens"] - usage.get("cached_input_tokens", 0)
            output.tokens = uncached + usage["output_tokens"]
        elif event["type"] in ("turn.failed", "error"):
            self._read_error(str(event.get("error", event)["message"]), output)
        elif event["type"].startswith("item.") and event["item"]["type"] != "error":
            output.trouble = None
            output.network_waits = 0
            if event["item"]["type"] == "agent_message":
                output.last_message = str(event["item"]["text"])

    def _read_error(self, said: str, output: ClientOutput) -> None:
        output.complaint = said
        output.trouble = _trouble(said)
        output.reset = reset_in(said, datetime.now())
        # It waits for the network for ever, and is not silent while it does.
        if "waiting for network" in said:
            output.network_waits += 1
        output.is_stuck = output.network_waits >= _MOST_WAITS_FOR_NETWORK

    def readable(self, event: Event) -> str:
        if event["type"] in ("turn.failed", "error"):
            return f"[{event.get('error', event)['message']}]"
        if event["type"] == "item.completed":
            return _readable_item(event["item"])
        return ""


def _readable_item(item: Event) -> str:
    if item.get("type") == "command_execution":
        if item["exit_code"]:
            return f"> {item['command']}\n{item['aggregated_output'][-2000:]}"
        return f"> {item['command']}"
    if item.get("type") == "file_change":
        paths = [change["path"] for change in item["changes"]]
        return f"> edit {' '.join(paths)}"
    if "tool" in item:
        return f"> {item['tool']}"
    return str(item.get("text", ""))


def _trouble(said: str) -> str | None:
    if re.search(_ACCOUNT_WORDS, said):
        return ACCOUNT
    if re.search(_BUSY_WORDS, said):
        return BUSY
    if status := re.search(r"status:? (\d{3})\b", said):
        return trouble_of(int(status[1]))
    return None


def reset_in(said: str, now: datetime) -> float | None:
    """Codex gives a reset only as prose, in local time: "at 8:43 AM", or "at Dec 26th, 2026 8:43 AM"."""
    found = re.search(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", said)
    if found is None:
        return None
    date, year, clock_hour, minute, half = found.groups()
    hour = int(clock_hour) % 12
    if half == "P":
        hour += 12
    day = now
    if date:
        day = datetime(*time.strptime(f"{date} {year}", "%b %d %Y")[:3])
    # The seconds are cut off, so the minute's end is the safe side.
    reset = day.replace(hour=hour, minute=int(minute), second=59)
    if not date and reset < now - timedelta(minutes=5):
        reset += timedelta(days=1)
    return reset.timestamp()


def _option(key: str, value: object) -> list[str]:
    return ["-c", f"{key}={_inline(value)}"]


def _inline(value: object) -> str:
    """A value as TOML on one line."""
    if isinstance(value, dict):
        members = [f"{_inline(key)}={_inline(inner)}" for key, inner in value.items()]
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_inline(item) for item in value) + "]"
    return tomlkit.item(value).as_string()


def _has_reviewed_any(env: Mapping[str, str]) -> bool:
    folder = env.get("CODEX_HOME") or os.path.join(env.get("HOME", ""), ".codex")
    try:
        return b"trusted_hash" in Path(folder, "config.toml").read_bytes()
    except OSError:
        return False


async def _list_hooks(options: list[str], checkout: Path, env: Mapping[str, str]) -> list[Event]:
    """Empty if Codex does not answer: the method is experimental."""
    about = {
        "clientInfo": {"name": "lanemem", "version": lanemem.__version__},
        "capabilities": {"experimentalApi": True},
    }
    messages = (
        {"id": 1, "method": "initialize", "params": about},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(checkout)]}},
    )
    failures = (OSError, LookupError, TypeError, anyio.IncompleteRead, anyio.BrokenResourceError)
    with suppress(*failures), anyio.move_on_after(_SECONDS_TO_LIST):
        command = ["codex", "app-server", *options]
        async with await anyio.open_process(command, cwd="/", env=env, stderr=subprocess.DEVNULL) as server:
            assert server.stdin and server.stdout
            for message in messages:
                await server.stdin.send(f"{json.dumps(message)}\n".encode())
            lines = BufferedByteReceiveStream(server.stdout)
            answer: Event = {}
            while answer.get("id") != 2:
                answer = event_in(await lines.receive_until(b"\n", limits.CHECKLIST)) or {}
            server.terminate()
            return list(answer["result"]["data"][0]["hooks"])
    return []
