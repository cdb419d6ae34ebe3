"""Gemini CLI, which takes hooks and MCP servers only from its settings file."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from lanemem import children
from lanemem.clients.base import ACCOUNT, BUSY, Client, ClientOutput, Event, Launch
from lanemem.config import Settings

_SETTINGS = ".gemini/settings.json"
_EXIT_FOR_AUTHENTICATION = 41


class Gemini(Client):
    carried_files = (_SETTINGS,)
    # It refuses to start in a new folder such as a worktree. With --skip-trust it starts, but
    # without settings.
    environment = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}  # noqa: RUF012
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    _their_policies = ""

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        self._their_policies = str(
            Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", ""), ".gemini/policies")
        )
        path = checkout / _SETTINGS
        if path.is_file() and b"lanemem" in path.read_bytes():
            return []
        return ["Gemini lanes have neither hooks nor MCP until you run `lanemem connect gemini`."]

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        return [
            *("gemini", "-o", "stream-json", "--approval-mode", "auto_edit"),
            # Naming a policy would otherwise leave the user's out.
            *(
                "--policy",
                str(Path(__file__).with_name("gemini-policy.toml")),
                "--policy",
                self._their_policies,
            ),
            *(("-m", launch.model) if launch.model else ()),
            *launch.args,
        ]

    def starting_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return children.with_spare_copies(env)

    def read(self, event: Event, reading: ClientOutput) -> None:
        if event["type"] != "result":
            return
        if event["status"] != "success":
            said = reading.complaint = str(event["error"]["message"])
            if re.search(r"(?i)api key|unauthenticated|permission_denied|billing account", said):
                reading.trouble = ACCOUNT
            elif re.search(r"(?i)\b(?:429|503)\b|exhausted|quota|overloaded|fetch failed", said):
                reading.trouble = BUSY
        reading.tokens = event["stats"]["total_tokens"] - event["stats"].get("cached", 0)

    def finish(self, code: int | None, tail: str, reading: ClientOutput) -> None:
        if code == _EXIT_FOR_AUTHENTICATION:
            reading.trouble, reading.complaint = ACCOUNT, tail[-500:]

    def readable(self, event: Event) -> str:
        if event["type"] == "tool_use":
            given = event["parameters"]
            return (
                f"> {event['tool_name']} "
                f"{given.get('command') or given.get('file_path') or json.dumps(given)[:200]}"
            )
        if event["type"] == "message":
            return str(event["content"]) if event["role"] == "assistant" else ""
        return f"[{said}]" if (said := event.get("error", event).get("message")) else ""
