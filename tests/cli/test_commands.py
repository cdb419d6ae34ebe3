import json
import re
import subprocess
import sys

import pytest
import typer.main

import lanemem
from lanemem.cli import fast
from lanemem.cli.app import build
from support import LANEMEM, append, ask, eventually, exported, recalled, run, run_script

HIT_FIELDS = set("ref id agent kind title text tags at run lane user app visibility stale".split())


def through_typer(*arguments):
    code = "from lanemem.cli import fast, main; fast.run = lambda arguments: False; main.main()"
    return run_script(code, *arguments)


def imported_by(*arguments, stdin=""):
    """The modules that a command loads, beyond those that Python and `json` need."""

    def modules(*command):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *command], input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    return modules(LANEMEM, *arguments) - modules("-c", "import json")


def test_add_show_verify():
    added = ask("add", "pattern", "Retry", "Attach a key", "--tags", "a, b,", "--agent", "api", "--wait")
    assert added["state"] == "applied"
    shown = ask("show", added["ref"])
    assert shown.keys() >= HIT_FIELDS and "score" not in shown
    assert (shown["title"], shown["text"], shown["tags"]) == ("Retry", "Attach a key", ["a", "b"])
    assert ask("recall", "key")["hits"][0].keys() >= HIT_FIELDS | {"score"}
    assert ask("verify", shown["id"], "--by", "me")["verified_by"] == "me"


def test_readable_recall_shows_whole_memories_and_no_escape_codes(home):
    text = "heron " + "word " * 2000 + "\x1b[2J\x9b end"
    append(home, {"text": text, "id": "x", "lane": "pond", "at": "2001-01-01T00:00:00Z"})
    shown = run("recall", "heron").stdout
    assert shown.startswith("[STALE] main#x | episode | ") and " y ago | lane pond\n" in shown
    assert shown.count("word") == 2000 and shown.endswith("\\x1b[2J\\x9b end\n")
    assert recalled("heron") == [text]


@pytest.mark.parametrize(
    "env",
    [{"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "latin-1"}],
)
def test_text_survives_any_terminal_encoding(env):
    text = "heron café 部署 🦆\u2028x"
    run("add", "episode", text, env=env)
    run("add", "episode", "-", stdin=f"{text}\n".encode(), env=env)
    assert [row["text"] for row in exported(env=env)] == [text, text]
    assert text in run("recall", "部署", env=env).stdout


def test_text_may_begin_with_a_dash():
    for words in (["- item heron"], ["--force is heron"], ["--", "--heron"]):
        run("add", "episode", *words)
    assert len(recalled("-heron")) == 3


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["add", "decison", "x"], 2, "Did you mean 'decision'"),
        (["add", "episode", "a", "b", "c"], 2, "quotes"),
        (["add", "episode", " "], 2, "empty"),
        (["add", "episode", "caf\udce9"], 2, "UTF-8"),
        (["add", "episode", "x", "--agent", "../x"], 2, "file name"),
        (["add", "episode", "x", "--agent", "a" * 200], 2, "too long"),
        (["add", "episode", "x", "--visibility", "secret"], 2, "team, personal, private"),
        (["add", "episode", "x", "--titel", "t"], 2, "--title"),
        (["recall", "x", "--limit", "0"], 2, "1 or more"),
        (["recall", "x", "--limit", "many"], 2, "--limit"),
        (["show", "main#nope"], 1, "no memory"),
        (["verify", "nope"], 1, "no memory"),
        (["audit", "--json", "verify"], 2, "after `verify`"),
        (["mega", "x", "--command", "true", "--until", "25pm"], 2, "is no time"),
        (["inbox", "wait", "--timeout", "1 fortnight"], 2, "no length of time"),
        (["inbox", "post", "x", "--to", "a/b"], 2, "file name"),
        (["lane", "pass"], 2, "running lane"),
        (["lane", "show", "nope"], 1, "no run"),
    ],
)
def test_bad_input_gets_a_message(arguments, code, message):
    done = run(*arguments, code=code)
    assert message in done.stderr and done.stdout == ""


def test_a_name_that_differs_only_by_case_is_refused_before_any_drain():
    run("add", "episode", "x", "--agent", "Zoë")
    assert "only by case" in run("add", "episode", "x", "--agent", "ZOE\u0308", code=2).stderr


def test_endless_input_is_refused():
    done = subprocess.run(f"yes | '{LANEMEM}' add episode -", shell=True, capture_output=True, text=True)
    assert (done.returncode, "256 KiB" in done.stderr) == (1, True)


def test_a_closed_pipe_is_no_error_message(home):
    append(home, *({"text": f"note {i}"} for i in range(2000)))
    done = subprocess.run(f"'{LANEMEM}' export | head -1", shell=True, capture_output=True, text=True)
    assert (json.loads(done.stdout)["text"], done.stderr) == ("note 0", "")


def test_add_imports_almost_nothing(home):
    run("home")
    (home / "config.toml").write_text('agent = "api"')
    run("add", "episode", "fills the config cache")
    others = {name for name in imported_by("add", "episode", "x") if not name.startswith("lanemem")}
    assert others <= {"__future__", "errno", "fcntl", "gc", "io"}


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (("recall", "x"), ""),
        (("hook",), '{"hook_event_name": "UserPromptSubmit", "prompt": "x"}'),
        (
            ("hook",),
            '{"hook_event_name": "PostToolUse", "tool_name": "Edit", "tool_input": {"file_path": "a"}}',
        ),
    ],
)
def test_hot_reads_import_no_package_and_nothing_slow(arguments, stdin):
    run("add", "episode", "x")
    roots = {name.split(".")[0] for name in imported_by(*arguments, stdin=stdin)}
    assert roots - sys.stdlib_module_names == {"lanemem"}
    assert roots.isdisjoint({"asyncio", "dataclasses", "inspect", "logging", "pathlib", "subprocess"})


def test_a_hook_with_nothing_to_say_loads_nothing_of_a_read():
    edit = {"hook_event_name": "PostToolUse", "session_id": "s", "tool_name": "Edit"}
    run("add", "episode", "x", "--wait")
    for name in "abc":  # The first may delete a segment that is a second old, which is news to the next.
        loaded = imported_by("hook", stdin=json.dumps(edit | {"tool_input": {"file_path": name}}))
    assert loaded.isdisjoint({"contextlib", "typing", "sqlite3", "lanemem.access.session"})


def test_a_plain_recall_does_without_lessons_and_errors():
    run("add", "episode", "x", "--wait")
    loaded = {name.rpartition(".")[2] for name in imported_by("recall", "x")}
    assert "ranking" in loaded and loaded.isdisjoint({"lessons", "signatures"})


@pytest.mark.parametrize("name", fast.OPTIONS)
def test_both_routes_know_the_same_options(name):
    parameters = typer.main.get_command(build()).commands[name].params
    declared = {option: p.name for p in parameters for option in p.opts if option.startswith("--")}
    identity = {f"--{key}": key for key in ("agent", "run", "lane", "user", "app")}
    assert declared == fast.OPTIONS[name][0] | fast.OPTIONS[name][1] | identity


def test_both_routes_give_the_same_results():
    add = [
        "add",
        "decision",
        "--tags=a,b",
        "T",
        "heron",
        "--lane",
        "l",
        "--origin",
        "external",
        "--user",
        "u",
    ]
    run(*add)
    assert through_typer(*add).returncode == 0
    first, second = ({k: v for k, v in row.items() if k not in ("ref", "id", "at")} for row in exported())
    assert first == second
    for recall in (
        ["heron"],
        ["a", "heron", "--limit=1", "--no-stale"],
        ["heron", "--lane", "x"],
        ["x", "--depth", "?"],
    ):
        plain, full = run("recall", *recall, code=None), through_typer("recall", *recall)
        assert (plain.returncode, plain.stdout, plain.stderr) == (full.returncode, full.stdout, full.stderr)


@pytest.mark.parametrize(
    "words", [["pass"], ["pass", "--summary", "-Werror is on"], ["block", "No disk"], ["ask", "Which port?"]]
)
def test_a_lanes_agent_reports_without_typer_and_to_the_same_effect(words, tmp_path, monkeypatch):
    def report(way, name):
        checklist = tmp_path / name / "features.json"
        checklist.parent.mkdir()
        checklist.write_text('{"features": [{"id": "a", "description": "Paint"}]}')
        monkeypatch.setenv("LANEMEM_FEATURES", str(checklist))
        return way(), {path.name: path.read_text() for path in checklist.parent.iterdir()}

    plain = report(lambda: run("lane", *words).stdout, "plain")
    assert plain == report(lambda: run("lane", *words, "--agent", "main").stdout, "full")
    loaded, written = report(lambda: imported_by("lane", *words), "cold")
    assert "typer" not in loaded and written == plain[1]


def test_a_hook_with_nothing_new_opens_no_database():
    run("add", "episode", "x", "--wait")
    edit = '{"hook_event_name": "PostToolUse", "tool_name": "Edit", "tool_input": {"file_path": "a"}}'
    loaded = ["_sqlite3" in imported_by("hook", stdin=edit) for _ in range(4)]
    assert loaded[0] and not all(loaded)


def test_a_read_that_deletes_a_spent_segment_makes_no_new_one_of_the_captures(home):
    run("add", "episode", "x", "--wait")
    run("drain")
    run("hook", stdin=b'{"hook_event_name": "SessionEnd"}')
    segments = home / "queue/segments"
    eventually(lambda: recalled("x") == ["x"] and not any(segments.iterdir()))
    assert (home / "queue.lazy.jsonl").exists()
    assert [hit["kind"] for hit in ask("timeline")["hits"]] == ["capture", "episode"]


def test_help_version_completion_and_colour():
    colour = {"FORCE_COLOR": "1", "TERM": "xterm"}
    start = run("--help").stdout.partition("─ Start here")[2].partition("╰")[0]
    first_commands = ["demo", "connect", "import", "recall", "add", "mega", "report", "serve"]
    assert re.findall(r"(?m)^│ (\w+)", start) == first_commands
    assert run("--version").stdout == f"lanemem {lanemem.__version__}\n"
    typed = {"_LANEMEM_COMPLETE": "complete_bash", "COMP_WORDS": "lanemem inbox pr", "COMP_CWORD": "2"}
    assert run(env=typed).stdout.split() == ["process"]
    coloured = (
        re.search(r"\x1b\[[\d;]*3\dm", run("--help", env=env).stdout)
        for env in (colour, colour | {"NO_COLOR": "1"})
    )
    assert list(map(bool, coloured)) == [True, False]
