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


class Codex(Client):
    # It takes the second only for a provider whose `env_key` names it.
    key_variables = ("CODEX_API_KEY", "OPENAI_API_KEY")

    def __init__(self) -> None:
        self._hook_options: list[str] = []

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        """Codex skips untrusted hooks in silence, so it has to be asked."""
        groups = wiring.hooks("codex", [*wiring.program(), "hook"])
        options = _option("hooks", {event: [group] for event, group in groups.items()})
        may_trust = settings["lanes.trust_hooks"]
        listed = await _list_hooks(options, checkout, env) if may_trust or _has_reviewed_any(env) else []
        ours = [hook for hook in listed if re.search(wiring.HOOK_COMMAND, str(hook.get("command")))]
        if any(hook.get("trustStatus") in ("trusted", "managed") and hook.get("enabled") for hook in ours):
            return []
        passed = [hook for hook in ours if hook.get("source") == "sessionFlags"]
        if not (may_trust and passed):
            self._hook_options = options  # They run if the user's own arguments waive the review.
            return [_UNTRUSTED]
        trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in passed}
        self._hook_options = options + _option("hooks.state", trust)
        return []

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        server = wiring.server("codex", [*wiring.program(), "mcp"])
        return [
            *("codex", "exec", "--json", "-s", "workspace-write", *_option("approval_policy", "never")),
            *_option(f"mcp_servers.{wiring.SERVER}", server),
            *self._hook_options,
            *(("-m", launch.model) if launch.model else ()),
            *launch.args,
            "-",
        ]

    def read(self, event: Event, reading: ClientOutput) -> None:
        if event["type"] == "turn.completed":
            usage, reading.trouble, reading.complaint = event["usage"], None, ""
            reading.tokens = (
                usage["input_tokens"] - usage.get("cached_input_tokens", 0) + usage["output_tokens"]
            )
        elif event["type"] in ("turn.failed", "error"):
            said = reading.complaint = str(event.get("error", event)["message"])
            reading.trouble, reading.reset = _trouble(said), reset_in(said, datetime.now())
            # It waits for the network for ever, and is not silent while it does.
            reading.counts["waits"] = reading.counts.get("waits", 0) + ("waiting for network" in said)
            reading.is_stuck = reading.counts["waits"] >= 8
        elif event["type"].startswith("item.") and event["item"]["type"] != "error":
            reading.trouble, reading.counts["waits"] = None, 0

    def readable(self, event: Event) -> str:
        if event["type"] in ("turn.failed", "error"):
            return f"[{event.get('error', event)['message']}]"
        item = event["item"] if event["type"] == "item.completed" else {}
        if item.get("type") == "command_execution":
            return f"> {item['command']}" + (
                f"\n{item['aggregated_output'][-2000:]}" if item["exit_code"] else ""
            )
        if item.get("type") == "file_change":
            return f"> edit {' '.join(change['path'] for change in item['changes'])}"
        return f"> {item['tool']}" if "tool" in item else str(item.get("text", ""))


def _trouble(said: str) -> str | None:
    if re.search(
        r"(?i)quota exceeded|insufficient.quota|out of credits|not logged "
        r"in|(?:log|sign) in again|missing env",
        said,
    ):
        return ACCOUNT
    if re.search(
        r"(?i)usage limit|rate limit|waiting for network|high demand|at capacity|stream disconnected", said
    ):
        return BUSY
    status = re.search(r"status:? (\d{3})\b", said)
    return trouble_of(int(status[1])) if status else None


def reset_in(said: str, now: datetime) -> float | None:
    """Codex gives a reset only as prose, in local time: "at 8:43 AM", or "at Dec 26th, 2026 8:43 AM"."""
    found = re.search(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", said)
    if found is None:
        return None
    hour = int(found[3]) % 12 + 12 * (found[5] == "P")
    day = datetime(*time.strptime(f"{found[1]} {found[2]}", "%b %d %Y")[:3]) if found[1] else now
    # The seconds are cut off, so the minute's end is the safe side.
    reset = day.replace(hour=hour, minute=int(found[4]), second=59)
    is_tomorrow = not found[1] and reset < now - timedelta(minutes=5)
    return (reset + timedelta(days=is_tomorrow)).timestamp()


def _option(key: str, value: object) -> list[str]:
    return ["-c", f"{key}={_inline(value)}"]


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_inline(key)}={_inline(inner)}" for key, inner in value.items()) + "}"
    return (
        f"[{','.join(map(_inline, value))}]" if isinstance(value, list) else tomlkit.item(value).as_string()
    )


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
            await server.stdin.send("".join(json.dumps(message) + "\n" for message in messages).encode())
            lines = BufferedByteReceiveStream(server.stdout)
            answer: Event = {}
            while answer.get("id") != 2:
                answer = event_in(await lines.receive_until(b"\n", limits.CHECKLIST)) or {}
            server.terminate()
            return list(answer["result"]["data"][0]["hooks"])
    return []
