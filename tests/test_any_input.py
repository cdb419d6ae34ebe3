"""Seeded inputs for the readers of what people, git and clients write, and inputs of odd sizes."""

import io
import json
import os
import subprocess
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from unittest import mock

import anyio
import pytest
from acp import schema
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lane_support import write
from lanemem import LanememError, Project, limits
from lanemem.acp.tools import Tool
from lanemem.config import parse_toml
from lanemem.connect.parts import Instructions
from lanemem.context.tool_calls import Result
from lanemem.data.history.log import Log
from lanemem.data.importers import sources
from lanemem.git import included
from lanemem.git.repository import open_repository
from lanemem.hooks.payload import Payload
from lanemem.lanes.editable import pythonpath
from lanemem.mcp.input_lines import InputLines
from lanemem.runs.plans import plan
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.goals import read_goals

LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
FULL_WIDTH = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}
WIDTHS = st.sampled_from([{}, FULL_WIDTH])


def pieced(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=4), max_size=10).map("".join)


IGNORED = [".env", ".env.prod", "Zoë.env", "my key.pem", ":colon.pem"]
PATTERNS = st.sampled_from([*IGNORED, ".env*", "*.pem", "*", "!.env.prod", "!*.pem", "draft", "# .env", ""])


def test_worktreeinclude_names_the_same_ignored_files_however_it_was_saved(repository):
    for name in (*IGNORED, "draft"):
        write(name, "secret")
    write(".gitignore", "*.env*\n*.pem\nREADME\n")
    opened = anyio.run(open_repository, repository, os.environ)

    @settings(max_examples=25)
    @given(st.lists(PATTERNS, max_size=5), LINE_ENDS, ENCODINGS)
    @example(["# ours", ".env", "*.pem"], "\r", "utf-8")
    def check(patterns, line_end, encoding):
        Path(".worktreeinclude").write_bytes(line_end.join(patterns).encode(encoding))
        wanted = {}
        for pattern in patterns:  # The last one that matches decides.
            for name in IGNORED:
                if fnmatchcase(name, pattern.removeprefix("!")):
                    wanted[name] = not pattern.startswith("!")
        assert set(anyio.run(included.find, opened)) == {name for name in wanted if wanted[name]}

    check()


# Each with whether its items are to be built.
BOXES = {"[ ]": True, "☐": True, "[x]": False, "[X]": False, "[-]": False, "✅": False}
HEADINGS = {"Tonight": True, "Deferred loading": True, "Deferred": False, "Search (cancelled)": False}
SECTIONS = st.tuples(st.sampled_from(list(HEADINGS)), st.lists(st.sampled_from(list(BOXES)), max_size=4))


@given(st.lists(SECTIONS, max_size=4), st.sampled_from(["-", "*", "1.", "•"]), WIDTHS, LINE_ENDS, ENCODINGS)
def test_the_goals_of_a_task_list_are_its_open_boxes(sections, bullet, width, line_end, encoding):
    lines, wanted = [f"{bullet} [ ] First"], ["First"]
    for heading, boxes in sections:
        lines += ["", f"## {heading.translate(width)}"]
        for box in boxes:
            goal = f"Café {len(lines)}".translate(width)
            lines.append(f"{bullet} {box.translate(width)} {goal}")
            if HEADINGS[heading] and BOXES[box]:
                wanted.append(goal)
    Path("goals.md").write_bytes(line_end.join(lines).encode(encoding))
    assert read_goals(Path("goals.md")) == wanted


STATUSES = {"pending": "open", "Done": "passes", "blocked": "blocked"}
STATUSES |= dict.fromkeys(["deferred", "Won't do", "duplicate (see 4)"], "left out")


def state_of(feature):
    signs = {"passes": feature.passes, "blocked": feature.blocker, "left out": feature.left_out}
    return "".join(state for state, sign in signs.items() if sign) or "open"


@given(st.lists(st.sampled_from(list(STATUSES)), min_size=1, max_size=5), WIDTHS, st.booleans())
@example(["deferred"], FULL_WIDTH, False)
def test_a_checklist_is_worked_off_in_letters_of_any_width(statuses, width, is_in_phase):
    document = {"tasks": [{"title": "Café", "status": status.translate(width)} for status in statuses]}
    if is_in_phase:
        later = {"name": "Deferred to v2".translate(width), "tasks": [{"title": "Zoë", "passes": False}]}
        document = {"phases": [document, later]}
    checklist = Checklist(json.dumps(document, ensure_ascii=False).encode(), "test")
    states = [STATUSES[status] for status in statuses] + ["left out"] * is_in_phase
    assert list(map(state_of, checklist.features)) == states
    for _ in range(states.count("open")):
        checklist = checklist.passed(checklist.next.id)
    assert list(map(state_of, checklist.features)) == [state.replace("open", "passes") for state in states]


def test_lists_within_lists_are_searched_once():
    """Searching each twice would take hours."""
    with pytest.raises(LanememError, match="no list of features"):
        Checklist(b'{"items":' * limits.NESTING + b"1" + b"}" * limits.NESTING, "test")


@given(st.lists(st.sampled_from(["a", "A", "a 2", "a 3", "a 2 2", "main", "!"]), max_size=12))
def test_goals_that_are_alike_get_lanes_of_their_own(goals):
    names = [lane.name for lane in plan.from_goals(goals).lanes]
    assert len({"main", *names}) == len(goals) + 1


def commits_read_back(made):
    """Each is a message and the files that it changes."""
    stream = b""
    for number, (message, paths) in enumerate(made):
        data = message.encode()
        stream += b"commit refs/heads/made\ncommitter A <a@b> 1 +0000\ndata %d\n%s\n" % (len(data), data)
        for path in paths:
            quoted = json.dumps(path, ensure_ascii=False).encode()
            stream += b"M 644 inline %s\ndata 1\n%d\n" % (quoted, number)
    subprocess.run(["git", "fast-import", "--quiet", "--force"], input=stream, check=True)
    return [(commit.message, commit.paths) for commit in Log(".").commits(["made"])]


MESSAGES = pieced("\n", "\r\n", "commit ", "a b c\n").map(lambda message: message.replace("\0", ""))
PATHS = st.sets(st.sampled_from(["a", "Zoë's b", "\nc", 'd/"e"', "-f"])).map(sorted)


@settings(max_examples=15)
@given(made=st.lists(st.tuples(MESSAGES, PATHS), min_size=1, max_size=5))
def test_any_commits_are_read_as_they_were_made(repository, made):
    assert commits_read_back(made) == made


def test_of_a_huge_commit_the_start_is_kept_and_its_neighbours_are_whole(repository):
    paths = [f"file{number:03}" for number in range(limits.PATHS + 5)]
    read = commits_read_back([("Before", ["a"]), ("x" * 3 * limits.MIB, paths), ("After", [])])
    assert read == [("Before", ["a"]), ("x" * 32_000, paths[: limits.PATHS]), ("After", [])]


def test_a_line_over_the_limit_counts_once_and_no_part_of_it_is_read():
    write("a.jsonl", "x" * 8 * limits.MIB + '{"within": 1}\n{"after": 2}')
    assert list(sources.lines(Path("a.jsonl"))) == [("a.jsonl line 1", {}), ("a.jsonl line 2", {"after": 2})]


NOTES = pieced("\n", "---\n", "name: a\n", "type: user\n", "metadata:\n", "# ", "- [a](a.md)", "```", "<!--")


@pytest.mark.parametrize("name", ["MEMORY.md", "other.md"])
def test_any_note_of_claudes_costs_no_other(repository, name):
    write("notes/0.md", "---\nname: datum\ntype: project\n---\nUse chart datum.\n")
    with Project() as project:

        @settings(max_examples=30)
        @given(NOTES)
        def check(text):
            write(f"notes/{name}", text)
            report = project.data.import_("notes", dry_run=True)
            assert report["imported"]["notes"] >= 1
            assert all(name in skipped["first"] for skipped in report["skipped"])

        check()


@given(pieced("\n", "\r\n", "# Ours", "@AGENTS.md", "<!-- a -->", "```", "---\n"))
def test_our_section_comes_and_goes_without_touching_any_instructions(own):
    section = Instructions("CLAUDE.md", "Recall first.\n")
    connected = section.put(own, force=False)
    assert connected.startswith(own) and "Recall first." in connected
    assert section.put(connected, force=False) == connected and section.take(connected, []) == own


KEYS = st.sampled_from(
    """command cmd cwd path file_path content old_str new_string edits output stdout exitCode exit_code
    metadata result_type text_result_for_llm""".split()
)
TEXTS = pieced("\n", "\0", "\ud800", "make test", "Error: no tide", "<exited with exit code 1>", "{", "'")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=4,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=3)


def can_be_stored(call):
    texts = [call.command, call.output, call.folder, *Result(call).lines]
    for edit in call.edits:
        texts += [edit.path, edit.before, edit.after]
    return not any("\ud800" in text for text in texts) and "\0" not in call.folder


@given(
    st.sampled_from([("cursor", "conversation_id"), ("copilot", "timestamp")]),
    st.sampled_from(["Shell", "bash", "create", "StrReplace", "Read"]),
    OBJECTS | OBJECTS.map(json.dumps),
    VALUES | OBJECTS | OBJECTS.map(json.dumps),
)
def test_any_payload_of_cursor_or_copilot_gives_a_call(client_and_sign, tool, asked, result):
    client, sign = client_and_sign
    fields = {"hook_event_name": "PostToolUse", sign: "1", "tool_name": tool, "tool_input": asked}
    payload = Payload(fields | dict.fromkeys(["tool_output", "tool_result", "workspace_roots"], result))
    assert payload.client == client and can_be_stored(payload.tool_call())


@given(
    st.sampled_from(["execute", "edit", "delete", "other"]),
    st.sampled_from(["completed", "failed"]),
    OBJECTS,
    VALUES | OBJECTS,
)
def test_any_update_of_an_acp_agent_gives_a_call(kind, status, asked, result):
    tool = Tool("1")
    tool.update(schema.ToolCallUpdate(tool_call_id="1", kind=kind, raw_input=asked))
    tool.update(schema.ToolCallUpdate(tool_call_id="1", status=status, raw_output=result))
    assert tool.has_ended and can_be_stored(tool.as_call())


def lines_and_errors(data):
    """What the MCP server is handed of its input, and the ids of the errors that answer the rest."""
    errors = []

    async def reply(sent):
        errors.append(sent.message.id)

    async def read():
        lines = InputLines(io.BytesIO(data))
        lines.reply = reply
        return [line async for line in lines]

    return anyio.run(read), errors


def request_with(request_id, is_id_first, size):
    members = [("id", request_id), ("method", "ping"), ("params", {"text": "x" * size, "id": 8})]
    return json.dumps(dict(members if is_id_first else reversed(members))).encode(), request_id


REQUESTS = st.builds(
    request_with, st.sampled_from([0, -3, 10**17, "", "a-7"]), st.booleans(), st.sampled_from([0, 100, 3000])
)
NOISE = st.sampled_from([b"", b"\r", b"\xff\0", "\u2028".encode(), b"[" * 100, b"[" * 101, b'"id":' * 30])


@given(st.lists(REQUESTS | st.tuples(NOISE, st.none()), max_size=5), st.booleans())
def test_each_line_of_mcp_is_passed_on_whole_or_answered_by_its_id(sent, has_last_line_end):
    sent = [(line + b"\n", request_id) for line, request_id in sent]
    data = b"".join(line for line, _ in sent) + b"{}" + b"\n" * has_last_line_end
    with mock.patch.object(limits, "MCP_LINE", 100):
        lines, errors = lines_and_errors(data)
    assert lines[:-1] == [line.decode(errors="replace") for line, _ in sent if len(line) <= 101]
    assert errors == [request_id for line, request_id in sent if len(line) > 101]
    assert lines[-1].strip() == "{}"


def test_a_byte_order_mark_is_no_part_of_an_mcp_request():
    assert lines_and_errors("{}\r\n".encode("utf-8-sig")) == (["{}\r\n"], [])


# Each with whether it loses the path.
MAKE_LINES = {
    "\tpytest": False,
    "\tPYTHONPATH=src pytest": False,
    "\tPYTHONPATH=$(CURDIR)/src:tests python -m unittest": False,
    "\tPYTHONPATH=tests:$$PYTHONPATH pytest": False,
    "\tPYTHONPATH=docs sphinx": False,
    "\tpytest # not with PYTHONPATH=.": False,
    "# PYTHONPATH=. pytest": False,
    "export PYTHONPATH := src": False,
    "export PYTHONPATH ?= tests": False,
    "\tPYTHONPATH=. pytest": True,
    "\tPYTHONPATH= pytest": True,
    "\tPYTHONPATH=. \\\n\t\tpytest": True,
    "\tpython3 -B -I -m pytest": True,
    "\tenv -i pytest": True,
    "export PYTHONPATH:=tests": True,
    "export PYTHONPATH   =  tests": True,
}


def losing_line(makefile):
    Path("Makefile").write_bytes(makefile)
    return pythonpath.line_that_loses_it("make test", Path(), "", ["src"])


@given(
    st.lists(st.sampled_from(list(MAKE_LINES)), max_size=3),
    st.binary(max_size=8),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_the_first_line_of_a_makefile_that_loses_the_path_is_found(lines, noise, line_end, encoding):
    makefile = "\n".join([*lines, ""]).replace("\n", line_end).encode(encoding) + noise
    losing = [line.replace("\\\n", "").strip() for line in lines if MAKE_LINES[line]]
    assert losing_line(makefile) == next(iter(losing), None)


@pytest.mark.parametrize("piece", [b"-python ", b"$"])
def test_a_long_line_of_a_makefile_is_searched_once(piece):
    """Searching on from each piece would take many minutes. What follows the limit is not read."""
    line = b"pytest PYTHONPATH=src:" + piece * (limits.SETTINGS_FILE // len(piece))
    assert losing_line(line + b"\nenv -i pytest") is None


def test_a_pipe_that_a_check_names_is_not_opened():
    os.mkfifo("results")
    assert pythonpath.line_that_loses_it("pytest > ./results", Path(), "", ["src"]) is None


KEY_PARTS = st.lists(st.sampled_from(["a", " b-1\t", '"c.\\"d"', "'e.f'", '""']), min_size=1, max_size=3)
KEY_PLACES = st.sampled_from(["%s = 1", "[%s]", " [[%s]]", "x = {%s = 1}", "x = [{y = 1, %s = 1}]"])


@given(KEY_PARTS, st.sampled_from([1, limits.NESTING, limits.NESTING + 1]), KEY_PLACES)
def test_a_key_of_toml_is_read_up_to_its_limit(parts, count, place):
    source = "# Ours\n" + place % ".".join((parts * count)[:count])
    if count <= limits.NESTING:
        assert parse_toml(source, "a.toml") == tomllib.loads(source)
    else:
        with pytest.raises(LanememError, match="more than 32 parts, on line 2"):
            parse_toml(source, "a.toml")


def test_a_huge_key_or_number_is_not_parsed():
    """Parsing the key would take gigabytes."""
    write("goals.txt", "a." * 20_000 + "a = 1")
    assert len(read_goals(Path("goals.txt"))) == 1
    with pytest.raises(LanememError, match="not valid TOML"):
        parse_toml("a = " + "1" * 5000, "a.toml")
