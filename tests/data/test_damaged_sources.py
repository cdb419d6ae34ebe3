"""No damage to a transcript, a decision record or a shared file makes a crash, or costs a sound neighbour."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import LanememError, Project
from lanemem.data.sharing.memory_file import MemoryFile

ERROR = "ImportError: libtide.so.4: cannot open shared object file"
INSTRUCTION = "Never deploy on a Friday."
NOTE = """---
id: main#1
kind: error-solution
status: accepted
date: 2021-03-04
paths: [src/rates.py]
tags:
- ledger
---
# 2. Keep rates per mille

The ledger rounds per cent away.
"""


def claude_row(role, part):
    return {"type": role, "timestamp": "2021-03-04T10:00:00Z", "cwd": "/gone", "message": {"content": [part]}}


def claude_call(name, given, **result):
    return [
        claude_row("assistant", {"type": "tool_use", "id": "1", "name": name, "input": given}),
        claude_row("user", {"type": "tool_result", "tool_use_id": "1", **result}),
    ]


def codex_row(kind, **item):
    return {"type": "event_msg", "payload": {"type": "item_completed", "item": {"type": kind, **item}}}


# The first rows of each stay sound, and the others are damaged.
TRANSCRIPTS = {
    "claude": (
        [claude_row("user", {"type": "text", "text": INSTRUCTION})],
        claude_call("Bash", {"command": "make"}, is_error=True, content=f"Exit code 1\n{ERROR}")
        + claude_call("Edit", {"file_path": "/gone/a.conf", "old_string": "a", "new_string": "b"})
        + claude_call("Bash", {"command": "make"}, content="ok"),
    ),
    "codex": (
        [
            {"type": "session_meta", "payload": {"cwd": "/gone"}},
            codex_row("UserMessage", content=[{"text": INSTRUCTION}]),
        ],
        [
            codex_row("CommandExecution", command=["make"], exit_code=1, aggregated_output=ERROR),
            codex_row("FileChange", status="completed", changes={"/gone/a": {"type": "add", "content": "b"}}),
            codex_row("CommandExecution", command=["make"], exit_code=0, aggregated_output="ok"),
        ],
    ),
}
VALUES = st.sampled_from([None, True, -1, 1e300, "", "\0", "\ud800", "'", [], [[]], [{}], {}, {"a": []}])
MARKS = st.sampled_from(
    ["", "---\n", ":", "[", "{", "'", "\n", "- ", "*a", "&a ", "!!x ", "9999", "\0", "\t"]
)
CHANGES = st.lists(st.tuples(st.integers(0, len(NOTE)), st.integers(0, 12), MARKS), min_size=1, max_size=3)


@pytest.fixture
def project(repository):
    with Project() as opened:
        yield opened


def places(value):
    """Each value within this one, as its container and its key."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def would_import(project, rows):
    Path("session.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return project.data.import_("session.jsonl", dry_run=True)["imported"]


def damaged(changes):
    text = NOTE
    for start, length, mark in changes:
        text = text[:start] + mark + text[start + length :]
    return text


@pytest.mark.parametrize("client", TRANSCRIPTS)
def test_the_transcripts_hold_a_fix_before_they_are_damaged(project, client):
    sound, rest = TRANSCRIPTS[client]
    assert would_import(project, sound + rest) == {"instructions": 1, "fixes": 1}


@pytest.mark.parametrize("client", TRANSCRIPTS)
@given(data=st.data())
def test_any_value_in_a_transcript_costs_only_its_own_turn(project, client, data):
    sound, rest = json.loads(json.dumps(TRANSCRIPTS[client]))
    for container, key in data.draw(st.lists(st.sampled_from(list(places(rest))), min_size=1, max_size=3)):
        container[key] = data.draw(VALUES)
    assert would_import(project, sound + rest)["instructions"] == 1


@given(changes=CHANGES)
def test_a_damaged_record_is_taken_or_named(project, changes):
    Path("adr").mkdir(exist_ok=True)
    Path("adr/1.md").write_text("# 1. Use chart datum\n\nThe charts do.\n")
    Path("adr/2.md").write_text(damaged(changes))
    report = project.data.import_("adr", dry_run=True)
    named = sum("2.md" in skipped["first"] for skipped in report["skipped"])
    assert report["imported"]["decision records"] + named == 2


@given(changes=CHANGES)
def test_a_damaged_shared_file_is_read_or_refused_with_a_reason(changes):
    try:
        assert MemoryFile.parse(damaged(changes)).text.strip()
    except LanememError as error:
        assert str(error).endswith(".")
