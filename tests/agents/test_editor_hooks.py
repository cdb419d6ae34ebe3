"""The hooks of Cursor and GitHub Copilot. Their payloads are written from their documentation."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hook_support import captured
from lanemem import Project
from support import PATIENT_HOOKS, ask, run

ERROR, FIX = "ImportError: libtide.so.4: cannot open shared object file", "export TIDE_PREFIX first"
COMMAND = {"command": "make test"}


def cursor(event, **fields):
    common = {"conversation_id": "c", "cursor_version": "2.5", "workspace_roots": [os.getcwd()]}
    return {"hook_event_name": event, **common, **fields}


def copilot(event, **fields):
    common = {"session_id": "c", "timestamp": "2026-01-01T10:00:00Z", "cwd": os.getcwd()}
    return {"hook_event_name": event, **common, **fields}


def commands(event):
    """lanemem's own hook for the client, and the one for Claude Code that the client runs too."""
    own = ".cursor/hooks.json" if event[0].islower() else ".github/hooks/lanemem.json"
    with open(own) as theirs, open(".claude/settings.json") as claudes:
        [handler] = json.load(theirs)["hooks"][event]
        [group] = json.load(claudes)["hooks"][event[0].upper() + event[1:]]
    return [handler["command"], group["hooks"][0]["command"]]


def fire(payload):
    """The answers of both hooks, which run at once."""

    def one(command):
        given, env = json.dumps(payload), os.environ | PATIENT_HOOKS
        done = subprocess.run(command, shell=True, input=given, env=env, capture_output=True, text=True)
        assert not done.stderr
        return done.stdout

    with ThreadPoolExecutor() as pool:
        return [json.loads(said) for said in pool.map(one, commands(payload["hook_event_name"])) if said]


def context(client, answer):
    if client == "cursor":
        assert answer.keys() == {"additional_context"}
        return answer["additional_context"]
    assert answer["hookSpecificOutput"]["additionalContext"] == answer["additionalContext"]
    return answer["additionalContext"]


@pytest.fixture
def connected(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    with Project() as project:
        for client in ("claude", "cursor", "copilot"):
            project.connections.connect(client)
        project.memory.add(f"{ERROR} :: {FIX}", kind="error-solution")


FAILURES = {
    "cursor, exit code": lambda: cursor(
        "postToolUse",
        tool_name="Shell",
        tool_input=COMMAND,
        tool_output=json.dumps({"exitCode": 1, "stdout": ERROR}),
    ),
    "cursor, failure": lambda: cursor(
        "postToolUseFailure", tool_name="Shell", tool_input=COMMAND, error_message=ERROR
    ),
    "copilot, command line": lambda: copilot(
        "PostToolUse",
        tool_name="bash",
        tool_input=COMMAND,
        tool_result={"result_type": "success", "text_result_for_llm": f"{ERROR}\n<exited with exit code 1>"},
    ),
    "copilot, editor": lambda: copilot(
        "PostToolUse", tool_name="run_in_terminal", tool_input=COMMAND, tool_response=ERROR
    ),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_is_captured_and_answered_once(name, connected):
    [answer] = fire(FAILURES[name]())
    assert FIX in context(name.partition(",")[0], answer)
    assert captured() == [f"make test failed: {ERROR}"]
    assert ask("stats")["accounts"]["chances"] == 1


@pytest.mark.parametrize("client", ["cursor", "copilot"])
def test_a_session_starts_once_and_its_edits_are_captured(client, connected):
    run("inbox", "post", "Hurry")
    if client == "cursor":
        start = cursor("sessionStart")
        edit = cursor("postToolUse", tool_name="Write", tool_input={"file_path": "a.py", "content": "x"})
    else:
        start = copilot("SessionStart", source="new")
        edit = copilot("PostToolUse", tool_name="edit", tool_input={"path": "a.py", "new_str": "x"})
    [answer] = fire(start)
    assert "Hurry" in context(client, answer) and fire(edit) == []
    assert captured() == [f"A {client} session started", "Edited a.py (code, impact 0.5)"]


def test_nothing_is_spent_on_a_moment_at_which_cursor_takes_no_context(connected):
    run("inbox", "post", "Hurry")
    prompt = cursor("beforeSubmitPrompt", prompt="Go on")
    assert run("hook", stdin=json.dumps(prompt).encode()).stdout == ""
    [answer] = fire(cursor("postToolUse", tool_name="Grep", tool_input={}))
    assert "Hurry" in context("cursor", answer)
