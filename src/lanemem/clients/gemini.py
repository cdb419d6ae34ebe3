"""Gemini CLI, which takes hooks and MCP servers only from its settings file."""

import re
from collections.abc import Mapping
from pathlib import Path

from lanemem import children
from lanemem.clients.base import ACCOUNT, BUSY, Client, ClientOutput, Event, Launch, readable_tool_call
from lanemem.config import Settings

_SETTINGS = ".gemini/settings.json"
_POLICY = Path(__file__).with_name("gemini-policy.toml")
_EXIT_FOR_AUTHENTICATION = 41


class Gemini(Client):
    carried_files = (_SETTINGS,)
    # It refuses to start in a new folder such as a worktree. With --skip-trust it starts, but
    # without settings.
    environment = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}  # noqa: RUF012
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    _their_policies = ""

    async def prepare(self, settings: Settings, checkout: Path, env: Mapping[str, str]) -> list[str]:
        user_folder = env.get("GEMINI_CLI_HOME") or env.get("HOME", "")
        self._their_policies = str(Path(user_folder, ".gemini/policies"))
        path = checkout / _SETTINGS
        if path.is_file() and b"lanemem" in path.read_bytes():
            return []
        return ["Gemini lanes have neither hooks nor MCP until you run `lanemem connect gemini`."]

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        command = ["gemini", "-o", "stream-json", "--approval-mode", "auto_edit"]
        # Naming a policy would otherwise leave the user's out.
        command += ["--policy", str(_POLICY), "--policy", self._their_policies]
        if launch.model:
            command += ["-m", launch.model]
        return [*command, *launch.args]

    def starting_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return children.with_spare_copies(env)

    def read(self, event: Event, output: ClientOutput) -> None:
        if event["type"] == "tool_use":
            output.last_message = ""
        elif event["type"] == "message" and event["role"] == "assistant":  # It comes in pieces.
            output.last_message += str(event["content"])
        elif event["type"] == "result":
            self._read_result(event, output)

    def _read_result(self, event: Event, output: ClientOutput) -> None:
        if event["status"] != "success":
            said = str(event["error"]["message"])
            output.complaint = said
            if re.search(r"(?i)api key|unauthenticated|permission_denied|billing account", said):
                output.trouble = ACCOUNT
            elif re.search(r"(?i)\b(?:429|503)\b|exhausted|quota|overloaded|fetch failed", said):
                output.trouble = BUSY
        output.tokens = event["stats"]["total_tokens"] - event["stats"].get("cached", 0)

    def finish(self, code: int | None, tail: str, output: ClientOutput) -> None:
        if code == _EXIT_FOR_AUTHENTICATION:
            output.trouble = ACCOUNT
            output.complaint = tail[-500:]

    def readable(self, event: Event) -> str:
        if event["type"] == "tool_use":
            return readable_tool_call(event["tool_name"], event["parameters"])
        if event["type"] == "message":
            return str(event["content"]) if event["role"] == "assistant" else ""
        if said := event.get("error", event).get("message"):
            return f"[{said}]"
        return ""
