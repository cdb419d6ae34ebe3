"""Fixes that are learned from hooks, joined to notes, shown at their errors, and judged."""

import json
from pathlib import Path

import pytest

from hook_support import RECORDED, Agent, hook, payload
from lane_support import commit
from lanemem import Memory
from mcp_support import call, spawned
from support import append, ask, exported, files_holding, git, run

each_client = pytest.mark.parametrize("client", RECORDED)
READER = """import csv

with open("fares.csv", encoding="utf-8") as file:
    print([row["route"] for row in csv.DictReader(file)])
"""
ERROR = "KeyError: 'route'"
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def project(repository):
    files = {"fares.csv": "\ufeffroute,price\nisland,12\n", "fares.py": READER, "stops.py": READER}
    commit(files | {".gitignore": ".env\n*.db\n", "notes.txt": "one\n"})


def mend(agent, name="fares.py"):
    told = agent.shell(f"python {name}")
    agent.edit(name, '"utf-8"', '"utf-8-sig"')
    agent.shell(f"python {name}")
    return told


def fixes(*arguments):
    hits = ask("timeline", "--kind", "error-solution", *arguments)["hits"]
    return [hit for hit in hits if hit["current"]]


def meet(name="web", *identity):
    """What a new session is told when it meets the error."""
    return Agent(name, "claude", *identity).saw("make", ERROR, 1)


@each_client
def test_a_fix_that_nobody_wrote_down_reaches_the_next_agent(client):
    Path("notes.txt").write_text("earlier work\n")
    assert mend(Agent("api", client)) == ""
    [fix] = fixes()
    assert (fix["tags"], fix["paths"], fix["signature"]) == (["learned-fix"], ["fares.py"], ERROR)
    git(".", "checkout", "fares.py")  # As in a lane that does not have that work.
    told = Agent("web", client).shell("python stops.py 2>&1 | tail -n 3")
    assert told.splitlines()[2:-1] == [
        "## Recorded fixes for this error",
        f"- {fix['ref']} | error-solution | just now | lane api",
        f"  {ERROR} :: Changed fares.py. Then `python fares.py` passed.",
        '  - with open("fares.csv", encoding="utf-8") as file:',
        '  + with open("fares.csv", encoding="utf-8-sig") as file:',
    ]
    assert Agent("web", client).saw("python stops.py", "KeyError: 'price'", 1) == ""
    assert "utf-8-sig" in run("recall", ERROR).stdout


@each_client
def test_commands_between_are_kept_and_looking_around_is_not(client):
    Path("query.py").write_text("import sqlite3\nsqlite3.connect('shop.db').execute('select * from users')")
    Path("migrate.py").write_text(
        "import sqlite3\nsqlite3.connect('shop.db').execute('create table users(a)')"
    )
    agent = Agent("api", client)
    for command in ("python query.py", "ls && cat migrate.py", "python nothing.py", "python migrate.py"):
        agent.shell(command)
    agent.shell("cd . && python query.py 2>&1 | tail")
    [fix] = fixes()
    assert fix["text"] == (
        "sqlite3.OperationalError: no such table: users :: "
        "Ran `python migrate.py`. Then `python query.py` passed."
    )


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (["sed -i.bak s/utf-8/utf-8-sig/ fares.py && python fares.py"], "Changed fares.py."),
        (["python - <<END\nopen('fares.py', 'w').write('')\nEND", "python fares.py"], "Changed fares.py."),
        (["cat > fares.py <<'END'\nprint(1)\nEND", "git add -A", "python fares.py"], "Changed fares.py."),
    ],
)
def test_edits_by_the_shell_are_seen(commands, expected):
    agent = Agent("api")
    for command in ("python fares.py", *commands):
        agent.shell(command)
    [fix] = fixes()
    assert fix["fix"] == f"{expected} Then `python fares.py` passed." and fix["solved_error"]["diff"]


def test_a_variable_can_be_the_fix():
    Path("app.py").write_text("import os\nos.environ['TIDE_PREFIX']")
    agent = Agent("api")
    agent.shell("python app.py")
    agent.shell("TIDE_PREFIX=/opt python app.py")
    assert [fix["fix"] for fix in fixes()] == ["Ran `TIDE_PREFIX=/opt python app.py`."]


def test_each_of_two_errors_in_a_row_gets_its_own_fix():
    agent = Agent("api")
    agent.saw("pytest", "E   ModuleNotFoundError: No module named 'yaml'", 1)
    agent.saw("pip install pyyaml && pytest -q", f"E   {ERROR}", 1)
    agent.edit("fares.py", '"utf-8"', '"utf-8-sig"')
    agent.saw("pytest -x", "1 passed in 0.1s")
    assert {fix["signature"]: fix["fix"].partition(" Then")[0] for fix in fixes()} == {
        "ModuleNotFoundError: No module named 'yaml'": "Ran `pip install pyyaml`.",
        ERROR: "Changed fares.py.",
    }


def test_a_pass_with_nothing_done_teaches_nothing():
    Path("flaky.sh").write_text(f'date +%N > report.txt; test -e .git/lucky || {{ echo "{ERROR}"; exit 1; }}')
    agent = Agent("api")
    agent.shell("sh flaky.sh")
    agent.edit("stops.py", "print", "list")
    agent.shell("sh flaky.sh")  # So that edit was no fix.
    agent.edit("notes.txt", "one", "two")
    agent.edit("notes.txt", "two", "one")
    agent.shell("git status; sleep 0; pytest --version")
    Agent("api").edit("fares.py", "print", "list")  # Another session.
    Path(".git/lucky").touch()
    agent.shell("sh flaky.sh")
    assert fixes() == []


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("python other.py", {}),
        ("python fares.py | grep x", {}),
        ("python fares.py > log; true", {}),
        ("python fares.py", {"tool_response": {"stdout": "", "interrupted": True}}),
        ("python fares.py", {"tool_input": {"command": "python fares.py", "run_in_background": True}}),
    ],
)
def test_what_does_not_show_the_command_passing_is_no_pass(command, changes):
    agent = Agent("api")
    agent.shell("python fares.py")
    agent.edit("fares.py", "print", "list")
    agent.saw(command, **changes)
    assert fixes() == []


@pytest.mark.parametrize(
    "before",
    [
        None,
        "",
        "def total(a, b):\n    return 0\n",
        "def total(a, b):\n    raise NotImplementedError('the sum of two')\n",
        "def total(a):\n    return a\n",
    ],
)
def test_a_feature_that_was_not_yet_written_is_no_fix(before):
    Path("test_cart.py").write_text("from cart import total\n\ndef test_it():\n    assert total(1, 2) == 3\n")
    if before is not None:
        Path("cart.py").write_text(before)
    agent = Agent("api")
    agent.shell("python -m pytest -q -p no:cacheprovider")
    agent.write("cart.py", "def total(a, b):\n    return a + b\n")
    agent.shell("python -m pytest -q -p no:cacheprovider")
    assert fixes() == []


def test_secrets_and_ignored_files_stay_out(repository):
    agent = Agent("api")
    agent.saw("make", f"ValueError: the token {TOKEN} is refused", 1)
    agent.write(".env", "COLOUR=marker\n")
    agent.shell("echo SHADE=marker >> .env; sed -i.db s/SHADE/marker/ .env")
    agent.shell("""python -c "open('.env', 'a').write('marker')" """)
    agent.write(repository.parent / "outside.txt", "marker\n")
    agent.write("local.ini", "tint = later-ignored\n")
    agent.edit(".gitignore", ".env", ".env\nlocal.ini")
    agent.edit("notes.txt", "one", f"key = {TOKEN}")
    agent.saw(f"npm config set token {TOKEN}")
    agent.saw("make")
    [fix] = fixes()
    assert {".env", "local.ini", "notes.txt"} <= set(fix["paths"]) and "[REDACTED]" in json.dumps(fix)
    for text in ("marker", TOKEN, "later-ignored"):
        assert files_holding(repository / ".git/lanemem", text) == []


def test_fixes_keep_to_the_walls_and_cross_redis(either_queue):
    run("drain")
    mend(Agent("api", "claude", "--user", "ines"))
    assert meet("web", "--user", "omar") == "" and "fares.py" in meet("web", "--user", "ines")


@pytest.mark.parametrize("setting", [{"LANEMEM_FIXES_LEARN": "false"}, {"LANEMEM_HOOKS_CAPTURE_DAYS": "0"}])
def test_a_setting_turns_it_off(setting, repository):
    mend(Agent("api", env=setting))
    assert fixes() == [] and not (repository / ".git/lanemem/failures").exists()


def test_a_learned_fix_is_no_news_and_fills_no_prompt():
    reader = Agent("web")
    reader.hook(payload("claude", "start"))
    mend(Agent("api"))
    mend(Agent("ops"), "stops.py")
    run("dream")
    told = reader.edit("fares.py", "print", "list") + hook(payload("claude", "start"))
    told += reader.hook(payload("claude", "prompt", prompt=f"Why {ERROR} in fares.py?"))
    assert told + run("context", ERROR).stdout == "" and ask("lesson", "list")["lessons"] == []


@pytest.mark.parametrize("is_note_first", [False, True])
def test_a_note_and_the_learned_fix_become_one_entry(is_note_first, repository):
    agent = Agent("api")
    agent.shell("python fares.py")
    if is_note_first:
        agent.add("the CSV has a BOM")
        assert agent.shell("python fares.py") == "" and "has a BOM" in meet()
    agent.edit("fares.py", '"utf-8"', '"utf-8-sig"')
    agent.shell("python fares.py")
    if not is_note_first:
        agent.add("the CSV has a BOM")
    [fix] = ask("recall", ERROR)["hits"]
    assert (fix["text"], fix["paths"], fix["tags"]) == ("the CSV has a BOM", ["fares.py"], [])
    told = meet()
    assert told.count("\n- ") == 1 and "has a BOM\n  Changed fares.py." in told and "utf-8-sig" in told

    run("forget", fix["ref"], "--yes")
    assert meet() == "" and files_holding(repository / ".git/lanemem", "utf-8-sig") == []
    assert [row["type"] for row in map(json.loads, run("export").stdout.splitlines())].count("trial") == 0


@pytest.mark.anyio
async def test_the_library_and_mcp_join_too():
    Agent("api").saw("make", ERROR, 1)
    Memory(agent="api", lane="api").add("the CSV has a BOM", "error-solution")
    Agent("ops").saw("make", "Error: Cannot find module 'left-pad'", 1)
    async with spawned("--agent", "ops", "--lane", "ops") as client:
        await call(client, "add", kind="error-solution", text="new worktrees lack node_modules")
        assert "Seen as: Error: Cannot find" in await call(client, "recall", query="left-pad")
    assert "has a BOM" in meet()
    assert "lack node_modules" in Agent("web").saw("npm test", "Error: Cannot find module 'left-pad'", 1)


def test_a_note_is_joined_only_to_its_own_failure(tmp_path):
    git(".", "worktree", "add", "-q", tmp_path / "side")
    agent = Agent("api")
    agent.identity = ("--agent", "api")
    agent.saw("npm test", "Error: Cannot find module 'left-pad'", 1)
    agent.saw("make", ERROR, 1)
    Agent("ops").add("of another agent")
    run("add", "error-solution", "of another checkout", *agent.identity, cwd=tmp_path / "side")
    agent.add("KeyError: 'price' :: of another error")
    agent.add("from the web", "--origin", "external")
    agent.add("Cannot find module 'left-pad' :: quotes the earlier one")
    first = agent.add("the CSV is odd")
    agent.add("a second note")
    agent.add("the CSV has a BOM", "--replaces", first)
    assert {fix["text"]: fix["solved_error"]["key_lines"] for fix in fixes() if "solved_error" in fix} == {
        "Cannot find module 'left-pad' :: quotes the earlier one": ["Error: Cannot find module 'left-pad'"],
        "the CSV has a BOM": [ERROR],
    }


def test_a_private_note_stays_private_when_it_is_joined():
    agent = Agent("api")
    agent.saw("make", ERROR, 1)
    agent.add("the CSV has a BOM", "--visibility", "private")
    agent.edit("fares.py", '"utf-8"', '"utf-8-sig"')
    agent.saw("make")
    assert "BOM" not in meet() and "BOM" in meet("api")


def try_in_vain():
    agent = Agent("web")
    told = agent.saw("make", ERROR, 1)
    agent.saw("make clean")
    agent.saw("make", ERROR, 1)
    return told


def test_the_fix_that_was_followed_comes_first_and_is_not_learned_again():
    mend(Agent("api"))
    run("add", "error-solution", f"{ERROR} :: rename the column")
    told = mend(Agent("web"), "stops.py")
    assert told.index("rename the column") < told.index("Changed fares.py")
    told = meet()
    assert told.index("worked 1 of 1 time") < told.index("Changed fares.py") < told.index("rename the column")
    assert len(fixes()) == 2 and told.count("worked") == 1


def test_a_fix_that_keeps_failing_is_retired_until_it_is_verified():
    ref = run("add", "error-solution", f"{ERROR} :: make clean").stdout.strip()
    assert "worked" not in try_in_vain()
    assert "worked 0 of 1 time" in try_in_vain() and "worked 0 of 2 times" in try_in_vain()
    assert meet() == "" and ask("recall", ERROR)["hits"][0]["ref"] == ref
    assert run("show", ref).stdout.startswith("[RETIRED] ")
    run("verify", ref)
    assert "make clean" in meet()


def test_running_a_command_again_to_see_more_is_no_last_word():
    run("add", "error-solution", f"{ERROR} :: open it as utf-8-sig")
    agent = Agent("web")
    agent.shell("python fares.py | tail -n 1")
    mend(agent)
    assert "worked 1 of 1 time" in meet()


def test_lanes_that_mended_it_alike_at_once_give_one_entry():
    first, second = Agent("api"), Agent("ops")
    second.shell("python stops.py")
    mend(first)
    second.edit("stops.py", '"utf-8"', '"utf-8-sig"')
    second.shell("python stops.py")
    assert len(fixes()) == 2 and meet().count("\n- ") == 1


def test_one_cause_in_different_words_becomes_one_lesson(home):
    for name, note in (("api", "the CSV has a BOM"), ("ops", "spreadsheets begin oddly :: use utf-8-sig")):
        agent = Agent(name)
        agent.saw("make", f"E   {ERROR}", 1)
        agent.add(note)
    for lane, signature in (("a", "No module named 'yaml'"), ("b", "ImportError: No module named 'yaml'")):
        run("add", "error-solution", f"{signature} :: install pyyaml", "--lane", lane)
    run("dream")
    assert sorted(one["text"].partition("\n")[0] for one in ask("lesson", "list")["lessons"]) == [
        "When you see: ImportError: No module named 'yaml'",
        f"When you see: {ERROR}",
    ]


def test_an_export_carries_fixes_and_their_standing(tmp_path, monkeypatch):
    mend(Agent("api"))
    mend(Agent("web"), "stops.py")
    [fix] = exported()
    assert "utf-8-sig" in fix["solved_error"]["diff"][1]
    (tmp_path / "all.jsonl").write_text(run("export", "--all").stdout)
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "new"))
    run("import", tmp_path / "all.jsonl")
    assert "worked 1 of 1 time" in meet() and "utf-8-sig" in meet()


def test_forgetting_a_lane_takes_what_it_had_not_finished(repository):
    agent = Agent("api")
    agent.shell("python fares.py")
    agent.edit("fares.py", '"utf-8"', '"utf-8-sig"')
    run("forget", "--lane", "api", "--yes")
    agent.shell("python fares.py")
    assert fixes() == files_holding(repository / ".git/lanemem", "utf-8-sig") == []


def test_a_line_with_a_garbled_error_is_refused(repository):
    home = repository / ".git/lanemem"
    append(home, {"kind": "error-solution", "text": "x", "solved_error": {"key_lines": [1]}})
    run("drain", code=None)
    assert "solved_error" in run("dead", "list").stdout


@pytest.mark.parametrize("gives_original", [True, False])
def test_each_piece_of_an_edit_is_masked_with_its_whole_line(gives_original):
    original = 'DB_PASSWORD = "tidal-mud-41"\nRETRIES = 1\n'
    commit({"settings.py": original})
    agent = Agent("api")
    agent.saw("make", ERROR, 1)
    Path("settings.py").write_text('DB_PASSWORD = "salt-marsh-77"\nRETRIES = 3\n')
    pieces = [
        {"old_string": "tidal-mud-41", "new_string": "salt-marsh-77"},
        {"old_string": "= 1", "new_string": "= 3"},
    ]
    given = {"file_path": str(Path("settings.py").absolute()), "edits": pieces}
    response = {"originalFile": original} if gives_original else {}
    agent.hook(payload("claude", "edit", tool_name="MultiEdit", tool_input=given, tool_response=response))
    agent.saw("make")
    [fix] = fixes()
    assert fix["solved_error"]["diff"] == ["- RETRIES = 1", "+ RETRIES = 3"]


def test_a_value_whose_line_cannot_be_found_is_not_kept():
    commit({"settings.py": 'DB_PASSWORD = "tidal-mud-41"\n'})
    agent = Agent("api")
    agent.saw("make", ERROR, 1)
    agent.edit("settings.py", "tidal-mud-41", "")
    agent.saw("make")
    [fix] = fixes()
    assert (fix["solved_error"]["changed"], fix["solved_error"]["diff"]) == (["settings.py"], [])
