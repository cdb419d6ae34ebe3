"""The payloads of Cursor and GitHub Copilot, put into Claude Code's words."""

from __future__ import annotations

import json
import re

# Cursor takes no context at a prompt or for a sub-agent, and does not show a reply to its hook at the end.
_CURSOR_EVENTS = ("SessionStart", "PostToolUse", "PostToolUseFailure", "SessionEnd")
_TOOLS = {
    "Shell": "Bash",
    "bash": "Bash",
    "run_in_terminal": "Bash",
    "create": "Write",
    "create_file": "Write",
    "edit": "Edit",
    "StrReplace": "Edit",
    "replace_string_in_file": "Edit",
    "insert_edit_into_file": "Edit",
}
_ARGUMENTS = {
    "path": "file_path",
    "filePath": "file_path",
    "file_text": "content",
    "contents": "content",
    "old_str": "old_string",
    "oldString": "old_string",
    "new_str": "new_string",
    "newString": "new_string",
    "isBackground": "is_background",
    "working_directory": "workdir",
}
_COPILOT_EXIT = r"<exited with exit code (\d+)>\s*\Z"


def from_cursor(fields: dict[str, object]) -> dict[str, object]:
    event = str(fields.get("hook_event_name"))
    event = event[:1].upper() + event[1:]
    known = _with_tool(fields)
    known["hook_event_name"] = event if event in _CURSOR_EVENTS else None
    known["session_id"] = fields.get("conversation_id") or fields.get("session_id")
    known["error"] = fields.get("error_message")
    known["is_interrupt"] = fields.get("is_interrupt") or fields.get("failure_type") == "permission_denied"
    roots = fields.get("workspace_roots")
    if not fields.get("cwd") and roots and isinstance(roots, list):
        known["cwd"] = roots[0]
    if known["tool_name"] == "Bash":
        result = _parsed(fields.get("tool_output"))
        if isinstance(result, dict):
            streams = [str(result[name]) for name in ("output", "stdout", "stderr") if result.get(name)]
            known["tool_response"] = _shell_response("\n".join(streams), result.get("exitCode"))
        else:
            known["tool_response"] = fields.get("tool_output")
    return known


def from_copilot(fields: dict[str, object]) -> dict[str, object]:
    known = _with_tool(fields)
    # VS Code is not known to take context at a prompt, and what is said in vain is not said again.
    is_in_editor = "copilot-chat" in str(fields.get("transcript_path")).lower()
    if is_in_editor and fields.get("hook_event_name") == "UserPromptSubmit":
        known["hook_event_name"] = None
    result = fields.get("tool_result")
    if not isinstance(result, dict):
        return known
    text = str(result.get("text_result_for_llm") or "")
    known["is_interrupt"] = result.get("result_type") == "denied"
    if result.get("result_type") in ("failure", "error", "denied"):
        known["tool_response"] = {"isError": True, "content": [{"text": text}]}
    elif ending := re.search(_COPILOT_EXIT, text[-100:]):
        known["tool_response"] = _shell_response(text.removesuffix(ending[0]), int(ending[1]))
    else:
        known["tool_response"] = text
    return known


def _with_tool(fields: dict[str, object]) -> dict[str, object]:
    name = str(fields.get("tool_name") or "")
    known = fields | {"tool_name": _TOOLS.get(name, name)}
    if "lanemem" in name:  # Each has a way of its own to put the server into a tool's name.
        known["tool_name"] = "lanemem_tool"
    given = _parsed(fields.get("tool_input"))
    if isinstance(given, dict):
        known["tool_input"] = {_ARGUMENTS.get(key, key): value for key, value in given.items()}
    return known


def _shell_response(output: str, code: object) -> str:
    if isinstance(code, int):
        return f"Exit code: {code}\n{output}"
    return output


def _parsed(value: object) -> object:
    """Both send some objects as JSON in a string."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
