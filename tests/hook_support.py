"""Feeding `lanemem hook` the payloads that were recorded from the three clients."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from support import ROOT, ask, run

RECORDED = {
    client: json.loads((ROOT / f"tests/agents/recorded/{client}_hooks.json").read_text())
    for client in ("claude", "codex", "gemini")
}
# `python` and `pytest` are the tests' own, and do not mistake an edited file for the one that they compiled.
_SHELL_ENV = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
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


class Agent:
    """One session of a client. Its commands and edits are real, and the hook is told of each."""

    _sessions = itertools.count()

    def __init__(self, name, client="claude", *identity, env=None):
        self.identity = ("--agent", name, "--lane", name, *identity)
        self._client = client
        self._env = env
        self._session = f"session-{next(self._sessions)}"

    def shell(self, command):
        """What the hook injects after it."""
        done = subprocess.run(
            ["bash", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=_SHELL_ENV,
        )
        return self.saw(command, done.stdout, done.returncode)

    def saw(self, command, output="", code=0, **changes):
        fields = failure(self._client, output, command)
        if not code and self._client == "claude":
            response = {"stdout": output, "stderr": ""}
            fields = payload(
                "claude", "PostToolUse-Bash", tool_input={"command": command}, tool_response=response
            )
        elif not code and self._client == "gemini":
            fields["tool_response"] = {"llmContent": f"Output: {output or '(empty)'}\nProcess Group PGID: 5"}
        return self.hook(fields | changes)

    def edit(self, name, old, new):
        path = Path(name).absolute()
        content = path.read_text()
        assert old in content
        path.write_text(content.replace(old, new))
        given = {"file_path": str(path), "old_string": old, "new_string": new}
        if self._client == "codex":
            [line] = [line for line in content.splitlines() if old in line]
            hunk = f"@@\n-{line}\n+{line.replace(old, new)}"
            given = {"command": f"*** Begin Patch\n*** Update File: {name}\n{hunk}\n*** End Patch"}
        return self.hook(payload(self._client, "edit", tool_input=given))

    def write(self, name, content):
        path = Path(name).absolute()
        response = (
            {"type": "update", "originalFile": path.read_text()} if path.exists() else {"type": "create"}
        )
        path.write_text(content)
        given = {"file_path": str(path), "content": content}
        return self.hook(payload("claude", "PostToolUse-Write", tool_input=given, tool_response=response))

    def add(self, text, *options):
        return run("add", "error-solution", text, *self.identity, *options, env=self._env).stdout.strip()

    def hook(self, fields):
        return hook(fields | {"session_id": self._session}, *self.identity, env=self._env)
