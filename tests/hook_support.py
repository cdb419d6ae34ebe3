"""Feeding `lanemem hook` the payloads that were recorded from the three clients."""

import json
import os

from support import ROOT, ask, run

RECORDED = {
    client: json.loads((ROOT / f"tests/agents/recorded/{client}_hooks.json").read_text())
    for client in ("claude", "codex", "gemini")
}
_NAMES = {
    "start": ("SessionStart-startup",) * 3,
    "prompt": ("UserPromptSubmit", "UserPromptSubmit", "BeforeAgent"),
    "edit": ("PostToolUse-Edit", "PostToolUse-apply_patch-update", "AfterTool-replace"),
    "failure": (
        "PostToolUseFailure-Bash-exit3",
        "PostToolUse-Bash-exit3",
        "AfterTool-run_shell_command-exit3",
    ),
    "stop": ("Stop", "Stop", "AfterAgent"),
}


def payload(client, name, **changes):
    name = _NAMES[name][list(RECORDED).index(client)] if name in _NAMES else name
    here = json.dumps(os.getcwd())[1:-1]
    return json.loads(json.dumps(RECORDED[client][name]).replace("/home/dev/project", here)) | changes


def failure(client, output, command="make test"):
    result = {
        "claude": {"error": f"Exit code 1\n{output}"},
        "codex": {"tool_response": output},
        "gemini": {"tool_response": {"llmContent": f"Output: {output}\nExit Code: 1\nProcess Group PGID: 5"}},
    }
    return payload(client, "failure", tool_input={"command": command}, **result[client])


def reply(client, text, **changes):
    key = "prompt_response" if client == "gemini" else "last_assistant_message"
    return payload(client, "stop", **{key: text}, **changes)


def hook(fields, *arguments, **options):
    """What the hook injects, or its reason for a block. Checks the shape that every client accepts."""
    done = run("hook", *arguments, stdin=json.dumps(fields).encode(), **options)
    assert "internal error" not in done.stderr and len(done.stdout.encode()) < 9000, done.stderr
    answer = json.loads(done.stdout or "{}")
    if "decision" in answer:
        assert answer.keys() == {"decision", "reason"} and answer["decision"] == "block"
        return answer["reason"]
    text = answer.get("hookSpecificOutput", {}).get("additionalContext", "")
    specific = {"hookEventName": fields.get("hook_event_name"), "additionalContext": text}
    assert answer in ({}, {"hookSpecificOutput": specific})
    return text


def captured(*arguments):
    return [hit["text"] for hit in ask("timeline", "--kind", "capture", *arguments)["hits"]][::-1]
