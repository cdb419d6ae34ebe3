"""Reading the hook payloads of Claude Code, Codex and Gemini CLI into one shape."""

from __future__ import annotations

import re

from lanemem.text import well_formed, without_blocks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

START, PROMPT, TOOL, STOP, END = "start", "prompt", "tool", "stop", "end"

_MOMENTS = {
    "SessionStart": START,
    "SubagentStart": START,
    "UserPromptSubmit": PROMPT,
    "BeforeAgent": PROMPT,
    "PostToolUse": TOOL,
    "PostToolUseFailure": TOOL,
    "AfterTool": TOOL,
    "Stop": STOP,
    "SubagentStop": STOP,
    "AfterAgent": STOP,
    "SessionEnd": END,
}
_SHELLS = ("Bash", "run_shell_command")
_EDITORS = ("Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace", "apply_patch")
_PATCH_VERBS = {
    "Add File": "Created",
    "Update File": "Edited",
    "Delete File": "Deleted",
    "Move to": "Created",
}


class Payload:
    """A field of the wrong type reads as a missing one."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.event = self.text("hook_event_name")
        self.moment = _MOMENTS.get(self.event)

    def text(self, key: str) -> str:
        return _text(self.fields, key)

    @property
    def client(self) -> str:
        """By what only one of them sends."""
        transcript = self.text("transcript_path")
        if "timestamp" in self.fields:
            return "gemini"
        return "codex" if "turn_id" in self.fields or "/rollout-" in transcript else "claude"

    @property
    def prompt(self) -> str:
        """The user's own words, without what the client or a hook put around them."""
        wrapped = r"(?s)<(hook_context|task-notification)>.*?(?:</\1>|\Z)"
        prompt = without_blocks(self.text("prompt"))
        return (re.sub(wrapped, "", prompt) if "<" in prompt else prompt).strip()

    @property
    def reply(self) -> str:
        """Empty if it has been blocked before, or is no reply but a summary for compaction."""
        is_compaction = self.event == "SubagentStop" and not self.text("agent_type")
        if is_compaction or self.fields.get("stop_hook_active"):
            return ""
        return self.text("last_assistant_message") or self.text("prompt_response")


class ToolCall:
    def __init__(self, payload: Payload) -> None:
        self._payload, self._fields = payload, payload.fields
        self.name, given = payload.text("tool_name"), payload.fields.get("tool_input")
        self.command = _text(given, "command") if self.name in _SHELLS else ""
        # The file that it was aimed at.
        self.path = _text(given, "file_path") or _text(given, "notebook_path")
        # `failed` is None where the client does not say. Output that may be a file's contents is left out.
        output, self.failed = self._result(is_shell=self.name in _SHELLS)
        if self.name in _EDITORS:  # After its first sentence, such an error quotes the file.
            output = re.split(r"\n|: |\. ", output.strip()[:300])[0] if self.failed else ""
        self.output = without_blocks(output)
        # A verb and a path for each file that it changed.
        self.edits = self._edits(self.path) if self.name in _EDITORS and not self.failed else []

    def _result(self, is_shell: bool) -> tuple[str, bool | None]:
        response = self._fields.get("tool_response")
        if self._payload.event == "PostToolUseFailure":
            return ("", False) if self._fields.get("is_interrupt") else (self._payload.text("error"), True)
        if self._payload.event == "AfterTool":
            return _gemini_result(response, is_shell)
        if isinstance(response, str) and (is_shell or self.name == "apply_patch"):
            code = re.match(r"Exit code: (\d+)", response)
            return well_formed(response), code[1] != "0" if code else None
        if isinstance(response, dict) and response.get("isError"):
            parts = response.get("content")
            return _text(parts[0], "text") if parts and isinstance(parts, list) else "", True
        return f"{_text(response, 'stdout')}\n{_text(response, 'stderr')}" if is_shell else "", False

    def _edits(self, path: str) -> list[tuple[str, str]]:
        response = self._fields.get("tool_response")
        if path:
            is_new = _text(response, "type") == "create" or "created" in _text(response, "llmContent")[:24]
            return [("Created" if is_new else "Edited", path)]
        patch = _text(self._fields.get("tool_input"), "command")
        found = re.findall(rf"(?m)^\*\*\* ({'|'.join(_PATCH_VERBS)}): (.+)$", patch)
        return [(_PATCH_VERBS[header], name.strip()) for header, name in found]


def _gemini_result(response: object, is_shell: bool) -> tuple[str, bool]:
    error = response.get("error") if isinstance(response, dict) else None
    said = _text(response, "llmContent") if is_shell else ""
    code = re.search(r"(?m)^Exit Code: ([1-9]\d*)$", said[-300:])
    framing = r"(?m)^(?:</?untrusted_context>|Exit Code: \d+|Process Group PGID: \d+)$|^Output: "
    said = re.sub(framing, "", said).strip() if said else _text(error, "message")
    return (f"Exit code {code[1]}\n{said}" if code else said), bool(code or error)


def _text(fields: object, key: str) -> str:
    value = fields.get(key) if isinstance(fields, dict) else None
    return well_formed(value) if isinstance(value, str) else ""
