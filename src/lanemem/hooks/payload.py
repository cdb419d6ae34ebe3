"""Reading the hook payloads of all clients into one shape."""

from __future__ import annotations

import os
import re

from lanemem.context.tool_calls import Edit, ToolCall, edits_of_editor, member, sides_of_diff, text_in
from lanemem.text import own_words, well_formed, without_blocks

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
_ONLY_GEMINIS_EVENTS = ("BeforeAgent", "AfterTool", "AfterAgent")
# These may run the hooks in .claude/settings.json beside their own.
RUN_CLAUDES_HOOKS = ("cursor", "copilot")
# Together, these tell one event from the next.
_DISTINCTIVE_FIELDS = (
    *("session_id", "agent_id", "generation_id", "source", "prompt"),
    *("tool_use_id", "tool_name", "tool_input", "tool_response", "error"),
)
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

    def __init__(self, fields: dict[str, object]) -> None:
        self.client = _client_of(fields)
        if self.client in RUN_CLAUDES_HOOKS:
            from lanemem.hooks import dialects

            translate = dialects.from_cursor if self.client == "cursor" else dialects.from_copilot
            fields = translate(fields)
        self._fields = fields
        self.event = self.text("hook_event_name")
        self.moment = _MOMENTS.get(self.event)

    def text(self, key: str) -> str:
        return text_in(self._fields, key)

    @property
    def occasion(self) -> str:
        """The same for each hook that a client runs for one event."""
        return repr([self.event, *(self._fields.get(key) for key in _DISTINCTIVE_FIELDS)])

    @property
    def prompt(self) -> str:
        """The user's own words, without what the client or a hook put around them."""
        return own_words(self.text("prompt"))

    @property
    def reply(self) -> str:
        """Empty if it has been blocked before, or is no reply but a summary for compaction."""
        is_compaction = self.event == "SubagentStop" and not self.text("agent_type")
        if is_compaction or self._fields.get("stop_hook_active"):
            return ""
        return self.text("last_assistant_message") or self.text("prompt_response")

    def tool_call(self) -> ToolCall:
        call = ToolCall(self.text("tool_name"))
        given = self._fields.get("tool_input")
        if call.name in _SHELLS:
            call.command = text_in(given, "command")
            call.folder = os.path.join(
                self.text("cwd"), text_in(given, "dir_path") or text_in(given, "workdir")
            )
            call.folder = call.folder.replace("\0", "").rstrip("/")
            call.has_ended = self._has_ended()
        call.path = text_in(given, "file_path") or text_in(given, "notebook_path")
        output, call.failed = self._result(call.name)
        if call.name not in _EDITORS:
            call.output = without_blocks(output)
        elif call.failed:  # After its first sentence, such an error quotes the file.
            call.output = without_blocks(re.split(r"\n|: |\. ", output.strip()[:300])[0])
        else:
            call.edits = self._edits(call.path)
        return call

    def _result(self, tool: str) -> tuple[str, bool | None]:
        """A tool's output, and whether it failed. Output that may be a file's contents is left out."""
        response = self._fields.get("tool_response")
        is_shell = tool in _SHELLS
        if self.event == "PostToolUseFailure":
            if self._fields.get("is_interrupt"):
                return "", False
            return self.text("error"), True
        if self.event == "AfterTool":
            return _gemini_result(response, is_shell)
        if isinstance(response, str) and (is_shell or tool == "apply_patch"):
            return _codex_result(response)
        if isinstance(response, dict) and response.get("isError"):
            return _mcp_error(response.get("content")), True
        if is_shell:
            return f"{text_in(response, 'stdout')}\n{text_in(response, 'stderr')}", False
        return "", False

    def _has_ended(self) -> bool:
        given, response = self._fields.get("tool_input"), self._fields.get("tool_response")
        if isinstance(response, str) and "Process running with session ID" in response[:300]:
            return False
        signs = (
            self._fields.get("is_interrupt"),
            member(given, "run_in_background"),
            member(given, "is_background"),
            member(response, "interrupted"),
            member(response, "backgroundTaskId"),
        )
        return not any(signs)

    def _edits(self, path: str) -> list[Edit]:
        given, response = self._fields.get("tool_input"), self._fields.get("tool_response")
        if not path:
            return _edits_of_patch(text_in(given, "command"))
        verb = "Edited"
        if text_in(response, "type") == "create" or "created" in text_in(response, "llmContent")[:24]:
            verb = "Created"
        display = member(response, "returnDisplay")
        original = text_in(response, "originalFile") or text_in(display, "originalContent")
        return edits_of_editor(verb, path, given, original)


def _client_of(fields: dict[str, object]) -> str:
    """By what only one of them sends."""
    event, transcript = text_in(fields, "hook_event_name"), fields.get("transcript_path")
    if "cursor_version" in fields or "conversation_id" in fields:
        return "cursor"
    if "timestamp" in fields:
        has_geminis_transcript = transcript == "" or "/chats/session-" in str(transcript)
        return "gemini" if event in _ONLY_GEMINIS_EVENTS or has_geminis_transcript else "copilot"
    if "turn_id" in fields or "/rollout-" in str(transcript):
        return "codex"
    return "claude"


def _edits_of_patch(patch: str) -> list[Edit]:
    edits: list[Edit] = []
    for section in f"\n{patch}".split("\n*** "):
        header, _, body = section.partition("\n")
        action, _, name = header.partition(": ")
        if action not in _PATCH_VERBS or not name.strip():
            continue
        before, after = sides_of_diff(body)
        edits.append(Edit(_PATCH_VERBS[action], name.strip(), before, after, is_part=True))
    return edits


def _codex_result(response: str) -> tuple[str, bool | None]:
    code = re.match(r"Exit code: (\d+)", response)
    if code is None:
        return well_formed(response), None
    return well_formed(response), code[1] != "0"


def _gemini_result(response: object, is_shell: bool) -> tuple[str, bool]:
    error = member(response, "error")
    said = text_in(response, "llmContent")
    if not is_shell or not said:
        return text_in(error, "message"), bool(error)
    framing = r"(?m)^(?:</?untrusted_context>|Exit Code: \d+|Process Group PGID: \d+)$|^Output: "
    output = re.sub(framing, "", said).strip()
    if code := re.search(r"(?m)^Exit Code: ([1-9]\d*)$", said[-300:]):
        return f"Exit code {code[1]}\n{output}", True
    return output, bool(error)


def _mcp_error(content: object) -> str:
    if content and isinstance(content, list):
        return text_in(content[0], "text")
    return ""
