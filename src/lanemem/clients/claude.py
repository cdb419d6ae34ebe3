"""Claude Code."""

import json
import re
import signal

from lanemem.clients import wiring
from lanemem.clients.base import ACCOUNT, BUSY, CAPPED, Client, ClientOutput, Event, Launch, trouble_of


class Claude(Client):
    knows_cost = True
    # After SIGTERM it would not say what it had spent.
    stop_signal = signal.SIGINT
    # Its own memory is one for all worktrees, and would pass between lanes unseen.
    environment = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}  # noqa: RUF012
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

    def command(self, launch: Launch, most_dollars: float | None) -> list[str]:
        program = wiring.program()
        hooks = {event: [group] for event, group in wiring.hooks("claude", [*program, "hook"]).items()}
        servers = {wiring.SERVER: wiring.server("claude", [*program, "mcp"])}
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            *("--permission-mode", "acceptEdits", "--permission-prompts", "none"),
            *("--allowedTools", f"Bash,mcp__{wiring.SERVER}", "--settings", json.dumps({"hooks": hooks})),
            *("--mcp-config", json.dumps({"mcpServers": servers}), "--strict-mcp-config"),
            *(("--model", launch.model) if launch.model else ()),
            *(("--max-budget-usd", f"{most_dollars:.4f}") if most_dollars else ()),
            *launch.args,
        ]

    def read(self, event: Event, reading: ClientOutput) -> None:
        if event["type"] == "assistant":
            # A message comes once for each of its blocks.
            message, names = (
                event["message"],
                ("input_tokens", "cache_creation_input_tokens", "output_tokens"),
            )
            reading.counts[message["id"]] = sum(message["usage"].get(name) or 0 for name in names)
            reading.tokens = max(reading.tokens or 0, sum(reading.counts.values()))
            reading.trouble = None
        elif event["type"] == "rate_limit_event" and event["rate_limit_info"]["status"] == "rejected":
            reading.trouble, reading.complaint = BUSY, "the plan's usage limit is reached"
            reading.reset = float(event["rate_limit_info"]["resetsAt"])
        elif event.get("subtype") == "api_retry":
            reading.trouble = trouble_of(event["error_status"]) or BUSY
            reading.complaint = f"{event['error']} (status {event['error_status']})"
            reading.is_stuck = reading.trouble == ACCOUNT and event["attempt"] > 1
        elif event["type"] == "result":
            self._read_result(event, reading)

    def _read_result(self, result: Event, reading: ClientOutput) -> None:
        """Its subtype is "success" even after an error of the API. `usage` leaves sub-agents out."""
        said = str(result.get("result") or result.get("subtype"))
        if not result.get("is_error"):
            denied = sorted({denial["tool_name"] for denial in result.get("permission_denials", ())})
            reading.trouble = None
            reading.complaint = f"it was denied these tools: {', '.join(denied)}" if denied else ""
            reading.complaint = said if result.get("num_turns") == 0 else reading.complaint
        elif not reading.is_stuck:
            reading.trouble, reading.complaint = _trouble(result, said), said
        reading.cost = float(result["total_cost_usd"])
        names = ("inputTokens", "cacheCreationInputTokens", "outputTokens")
        reading.tokens = sum(
            usage.get(name) or 0 for usage in result["modelUsage"].values() for name in names
        )

    def readable(self, event: Event) -> str:
        if event["type"] == "result":
            return (
                f"[ended: {event.get('terminal_reason') or event['subtype']}, ${event['total_cost_usd']:.4f}]"
            )
        if event.get("subtype") == "api_retry":
            return f"[retrying after {event['error']}]"
        blocks = event["message"]["content"] if event["type"] in ("assistant", "user") else []
        return "\n".join(filter(None, map(_readable_block, blocks)))


def _trouble(result: Event, said: str) -> str | None:
    if result.get("subtype") == "error_max_budget_usd":
        return CAPPED
    if result.get("subtype") != "success":
        return None
    status = result.get("api_error_status")
    if re.search(r"(?i)credit balance|not logged in|invalid api key|run /login", said):
        return ACCOUNT
    is_away = status is None and re.search(r"(?i)connect|timed out|hit your .{0,20}limit|usage limit", said)
    return BUSY if is_away else trouble_of(status)


def _readable_block(block: Event) -> str:
    if block["type"] == "tool_use":
        given = block["input"]
        return (
            f"> {block['name']} {given.get('command') or given.get('file_path') or json.dumps(given)[:200]}"
        )
    if block["type"] == "tool_result":
        return str(block["content"])[-2000:] if block.get("is_error") else ""
    return str(block.get("text", ""))
