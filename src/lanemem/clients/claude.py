"""Claude Code."""

import json
import re
import signal

from lanemem.clients import wiring
from lanemem.clients.base import (
    ACCOUNT,
    BUSY,
    CAPPED,
    Client,
    ClientOutput,
    Event,
    Launch,
    readable_tool_call,
    trouble_of,
)

# Tokens that were read from the cache do not count.
_MESSAGE_TOKENS = ("input_tokens", "cache_creation_input_tokens", "output_tokens")
_RESULT_TOKENS = ("inputTokens", "cacheCreationInputTokens", "outputTokens")


class Claude(Client):
    knows_cost = True
    # After SIGTERM it would not say what it had spent.
    stop_signal = signal.SIGINT
    # Its own memory is one for all worktrees, and would pass between lanes unseen.
    environment = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}  # noqa: RUF012
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        settings = {"hooks": wiring.lane_hooks("claude")}
        servers = {wiring.SERVER: wiring.server("claude", [*wiring.program(), "mcp"])}
        command = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
        command += ["--permission-mode", "acceptEdits", "--permission-prompts", "none"]
        command += ["--allowedTools", f"Bash,mcp__{wiring.SERVER}", "--settings", json.dumps(settings)]
        command += ["--mcp-config", json.dumps({"mcpServers": servers}), "--strict-mcp-config"]
        if launch.model:
            command += ["--model", launch.model]
        if most_dollars:
            command += ["--max-budget-usd", f"{most_dollars:.4f}"]
        return [*command, *launch.args]

    def read(self, event: Event, output: ClientOutput) -> None:
        if event["type"] == "assistant":
            # A message comes once for each of its blocks.
            message = event["message"]
            output.message_tokens[message["id"]] = _tokens(message["usage"], _MESSAGE_TOKENS)
            output.tokens = max(output.tokens or 0, sum(output.message_tokens.values()))
            output.trouble = None
        elif event["type"] == "rate_limit_event" and event["rate_limit_info"]["status"] == "rejected":
            output.trouble = BUSY
            output.complaint = "the plan's usage limit is reached"
            output.reset = float(event["rate_limit_info"]["resetsAt"])
        elif event.get("subtype") == "api_retry":
            output.trouble = trouble_of(event["error_status"]) or BUSY
            output.complaint = f"{event['error']} (status {event['error_status']})"
            output.is_stuck = output.trouble == ACCOUNT and event["attempt"] > 1
        elif event["type"] == "result":
            self._read_result(event, output)

    def _read_result(self, result: Event, output: ClientOutput) -> None:
        """Its subtype is "success" even after an error of the API. `usage` leaves sub-agents out."""
        said = str(result.get("result") or result.get("subtype"))
        if not result.get("is_error"):
            output.trouble = None
            output.complaint = _complaint_without_error(result, said)
            if result.get("num_turns") != 0:
                output.last_message = str(result.get("result") or "")
        elif not output.is_stuck:
            output.trouble = _trouble(result, said)
            output.complaint = said
        output.cost = float(result["total_cost_usd"])
        output.tokens = sum(_tokens(usage, _RESULT_TOKENS) for usage in result["modelUsage"].values())

    def readable(self, event: Event) -> str:
        if event["type"] == "result":
            reason = event.get("terminal_reason") or event["subtype"]
            return f"[ended: {reason}, ${event['total_cost_usd']:.4f}]"
        if event.get("subtype") == "api_retry":
            return f"[retrying after {event['error']}]"
        if event["type"] not in ("assistant", "user"):
            return ""
        lines = []
        for block in event["message"]["content"]:
            if line := _readable_block(block):
                lines.append(line)
        return "\n".join(lines)


def _tokens(usage: Event, names: tuple[str, ...]) -> int:
    return sum(usage.get(name) or 0 for name in names)


def _complaint_without_error(result: Event, said: str) -> str:
    if result.get("num_turns") == 0:
        return said
    denied = {denial["tool_name"] for denial in result.get("permission_denials", ())}
    if denied:
        return f"it was denied these tools: {', '.join(sorted(denied))}"
    return ""


def _trouble(result: Event, said: str) -> str | None:
    if result.get("subtype") == "error_max_budget_usd":
        return CAPPED
    if result.get("subtype") != "success":
        return None
    status = result.get("api_error_status")
    if re.search(r"(?i)credit balance|not logged in|invalid api key|run /login", said):
        return ACCOUNT
    if status is None and re.search(r"(?i)connect|timed out|hit your .{0,20}limit|usage limit", said):
        return BUSY
    return trouble_of(status)


def _readable_block(block: Event) -> str:
    if block["type"] == "tool_use":
        return readable_tool_call(block["name"], block["input"])
    if block["type"] != "tool_result":
        return str(block.get("text", ""))
    if block.get("is_error"):
        return str(block["content"])[-2000:]
    return ""
