"""Each kind of file that lanemem reads, at a usual size and at ten times that.

The work is done in this process, since starting another would hide how it grows.
"""

import hashlib
import io
import itertools
import json
import os
import resource
import subprocess
import time
import tracemalloc
from functools import partial
from unittest import mock

import anyio
from mcp.server.stdio import stdio_server

from benchmarks import common, lanes
from benchmarks.common import medians, row, scratch
from lanemem import Project
from lanemem.git import included
from lanemem.git.repository import open_repository
from lanemem.git.standing import Standing
from lanemem.lanes.editable import pythonpath
from lanemem.mcp.input_lines import InputLines
from lanemem.orchestrator.runners.messages import Order, as_json, as_text
from lanemem.runs.model import AttemptRecord, LaneRecord, Limits, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.request import RunRequest, plan_of

_homes = itertools.count()


def _texts(count):
    """One emoji makes Python keep a whole file in four bytes a character, so both sizes get one."""
    for text in common.sentences(count):
        yield f"{text} \N{WATER WAVE}"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def _project(folder):
    """With an empty home, so that nothing is known already."""
    return Project(folder, home=folder.parent / f"home{next(_homes)}")


def _import(folder, path, expected, **options):
    with _project(folder) as project:
        report = project.data.import_(path, **options)
    assert sum(report["imported"].values()) == expected, report


def _lanes(expected, **options):
    assert len(plan_of(RunRequest(**options)).lanes) == expected


# Each of the following writes so many things into a repository, and returns the work of reading them.


def _goals(folder, count):
    """They begin alike, so that their lanes' names clash."""
    goals = (f"Move this module to the new payments interface: {text}\n" for text in _texts(count))
    return partial(_lanes, count, goals_file=_write(folder / "goals.txt", "".join(goals)))


def _task_list(folder, count):
    sections = (
        f"## Part {number}\n\n- [x] Plan it\n- [ ] {text}\n  - [ ] Test it\n\n"
        for number, text in enumerate(_texts(count))
    )
    return partial(_lanes, count, goals_file=_write(folder / "tasks.md", "".join(sections)))


def _plan(folder, count):
    lanes.write_plan(folder / "plan.toml", count, features=5)
    return partial(_lanes, count, plan=str(folder / "plan.toml"))


def _checklist(folder, count):
    groups = {}
    for number, text in enumerate(_texts(count)):
        feature = {"id": number, "description": text, "status": "pending", "dependencies": [number - 1]}
        groups.setdefault(f"part {number // 5}", []).append(feature)
    path = _write(folder / "features.json", json.dumps({"features": groups}, indent=2))

    def mark_the_first():
        assert Checklist.read(path).passed("0").next.id == "1"

    return mark_the_first


def _included(folder, count):
    """Beside as many tracked files."""
    for number in range(count):
        _write(folder / f"src/part{number // 100}/file{number}.py", "")
        _write(folder / f"assets/part{number // 100}/file{number}.png", "")
    _write(folder / ".gitignore", "assets/\n")
    _write(folder / ".worktreeinclude", ".env\nassets/\n")
    subprocess.run(["git", "add", "."], cwd=folder, check=True)
    repository = anyio.run(open_repository, folder, os.environ)

    def find():
        assert len(anyio.run(included.find, repository)) == count

    return find


def _history(folder, count):
    """One in ten reverts a commit of another branch, which it names by a short hash."""
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=folder, stdin=subprocess.PIPE) as git:
        for number, text in enumerate(_texts(count)):
            if number % 10 == 9:
                text += f"\n\nThis reverts commit {hashlib.sha256(text.encode()).hexdigest()[:9]}."
            at = 1_400_000_000 + number * 600
            head = f"commit refs/heads/main\ncommitter Ada <ada@example.org> {at} +0000"
            change = f"M 644 inline file{number % 50}.py\ndata 7\n{number:06}"
            git.stdin.write(f"{head}\ndata {len(text.encode())}\n{text}\n{change}\n".encode())
    return partial(_import, folder, None, count, git=True, limit=None)


def _claude_round(folder, instruction, command, error):
    parts = (
        ("user", {"type": "text", "text": instruction}),
        ("assistant", {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": command}}),
        ("user", {"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": error}),
    )
    return [{"type": role, "cwd": str(folder), "message": {"content": [part]}} for role, part in parts]


def _codex_round(folder, instruction, command, error):
    items = (
        {"type": "UserMessage", "content": [{"text": instruction}]},
        {"type": "CommandExecution", "command": command.split(), "exit_code": 1, "aggregated_output": error},
    )
    events = [{"type": "event_msg", "payload": {"type": "item_completed", "item": item}} for item in items]
    return [{"type": "session_meta", "payload": {"cwd": str(folder)}}, *events]


def _transcript(rows_of_round, folder, count):
    """Each round has an instruction, and a command that fails and is not run again."""
    rows = []
    for number in range(count):
        error = f"Exit code 1\nModuleNotFoundError: No module named 'tide{number}'"
        rows += rows_of_round(folder, f"Never deploy on day {number}.", f"pytest test_{number}.py", error)
    return partial(_import, folder, common.write_lines(folder / "session.jsonl", rows), count)


def _records(folder, count):
    for number, text in enumerate(_texts(count)):
        _write(folder / f"docs/adr/{number}.md", f"# {number}. Rates\n\nStatus: accepted\n\n{text}\n")
    return partial(_import, folder, folder / "docs/adr", count)


def _claude_notes(folder, count):
    for number, text in enumerate(_texts(count)):
        _write(folder / f"notes/{number}.md", f"---\nname: note {number}\ntype: project\n---\n{text}\n")
    return partial(_import, folder, folder / "notes", count)


def _shared_files(folder, count):
    for number, text in enumerate(_texts(count)):
        _write(folder / f".agents/memory/{number}.md", f"---\nkind: decision\n---\nHeron {text}\n")

    def recall():
        with _project(folder) as project:
            assert project.memory.recall("heron")

    return recall


def _client_files(folder, count):
    _write(folder / "CLAUDE.md", "".join(f"- {text}\n" for text in _texts(count)))
    allowed = [f"Bash(make target{number}:*)" for number in range(count)]
    _write(folder / ".claude/settings.json", json.dumps({"permissions": {"allow": allowed}}, indent=2))

    def connect():
        with _project(folder) as project:
            assert project.connections.connect("claude", dry_run=True)["changes"]

    return connect


def _record_and_checklist(count):
    """Of a run with one lane."""
    plans = [LanePlan("a", "Finish the checklist", "a")]
    record = RunRecord(plans, "", "", "0" * 40, None, None, False, None, 3, Limits(), None, None, "failed")
    features = [{"id": number, "description": text} for number, text in enumerate(_texts(count))]
    return record, Checklist.of(features, "features")


def _order(folder, count):
    record, checklist = _record_and_checklist(count)
    order = Order("job", "run", "link", "origin", record, {}, Standing(record.base), as_text(checklist.data))

    def send():
        assert Order.read(as_json(order)) == order

    return send


def _old_run(folder, count):
    """Each feature has had one attempt."""
    record, checklist = _record_and_checklist(count)
    lane = LaneRecord(checklist, "failed")
    for number, feature in enumerate(checklist.features, start=1):
        lane.of(feature.id).failure = "The check failed."
        lane.attempts.append(AttemptRecord(number, "feature", feature.id, number, number + 1, "failed"))
    lane_fields = vars(lane) | {"checklist": checklist.data.decode("latin-1")}
    for name, fields in (("run.json", vars(record)), ("lanes/a/lane.json", lane_fields)):
        _write(folder / "home/runs/old" / name, json.dumps({"version": 1, **fields}, default=vars))

    def report():
        with Project(folder, home=folder / "home") as project:
            assert project.runs.find().report()["lanes"][0]["attempts"] == count

    return report


def _mcp_line(folder, count):
    """From the server's input to a parsed request."""
    params = {"name": "add", "arguments": {"text": " ".join(_texts(count))}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode() + b"\n"

    async def receive():
        lines, output = InputLines(io.BytesIO(line)), anyio.wrap_file(io.StringIO())
        async with stdio_server(lines, output) as (requests, replies), requests, replies:
            assert [request.message.params async for request in requests] == [params]

    return partial(anyio.run, receive)


def _makefile(folder, count):
    """Only the last of them loses the path."""
    targets = [f"test{number}:\n\tPYTHONPATH=src pytest tests/part{number}\n" for number in range(count - 1)]
    _write(folder / "Makefile", "".join(targets) + "test:\n\tenv -i pytest\n")

    def scan():
        assert pythonpath.line_that_loses_it("make test", folder, "", ["src"]) == "env -i pytest"

    return scan


# What is counted, how many are usual, and what writes them.
_INPUTS = (
    ("lines of a goals file", 100, _goals),
    ("open boxes in Markdown", 100, _task_list),
    ("lanes of a plan", 32, _plan),
    ("features of a checklist", 200, _checklist),
    ("files that `.worktreeinclude` names", 1000, _included),
    ("commits", 1000, _history),
    ("rounds of Claude Code's transcript", 200, partial(_transcript, _claude_round)),
    ("rounds of Codex's transcript", 200, partial(_transcript, _codex_round)),
    ("decision records", 50, _records),
    ("notes of Claude Code's", 50, _claude_notes),
    ("shared files", 100, _shared_files),
    ("instructions and permissions, for `connect`", 200, _client_files),
    ("features in an order for a runner", 200, _order),
    ("features and attempts of a run of release 0.1.0", 200, _old_run),
    ("sentences in a line of `mcp`'s input", 1000, _mcp_line),
    ("test targets of a Makefile", 200, _makefile),
)


def _cpu_so_far():
    """Git's time is in it."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _cpu_seconds(work):
    before = _cpu_so_far()
    work()
    return _cpu_so_far() - before


def _megabytes(work):
    """The peak of what Python allocates."""
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def _written(write, folder, count):
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    return write(folder, count)


def input_growth():
    for things, usual, write in _INPUTS:
        with scratch() as folder, mock.patch.dict(os.environ, HOME=str(folder), XDG_DATA_HOME=str(folder)):
            few = _written(write, folder / "few", usual)
            many = _written(write, folder / "many", 10 * usual)
            few()  # It imports the modules.
            seconds = medians(3, few=partial(_cpu_seconds, few), many=partial(_cpu_seconds, many))
            small, large = _megabytes(few), _megabytes(many)
        measured = f"{seconds['many'] * 1000:.0f} ms of CPU, {large:.1f} MB"
        ratios = f"{seconds['many'] / seconds['few']:.1f}x and {large / small:.1f}x a tenth of it"
        row(f"Reading {10 * usual:,} {things}", measured, ratios, "at most 15x")


SECTIONS = (input_growth,)
