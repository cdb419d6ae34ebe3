"""Memories are tied to files."""

import json

import pytest

from hook_support import hook, payload
from lane_support import commit, write
from lanemem import Memory, UsageError
from mcp_support import call, in_process
from support import append, ask, days_ago, exported, recalled, run


def paths_of(query):
    return ask("recall", query)["hits"][0]["paths"]


def read(path, session="one"):
    fields = {"tool_name": "Read", "tool_input": {"file_path": str(path)}, "tool_response": {}}
    return hook(payload("claude", "edit", session_id=session, **fields))


def test_given_paths_count_from_the_root_and_need_not_exist(repository):
    commit({"src/rates.py": ""})
    given = ("rates.py", "./docs//tax.md", repository / "src/rates.py", "../Makefile")
    options = [part for path in given for part in ("--path", path)]
    run("add", "decision", "The heron, not other.py", *options, cwd=repository / "src")
    assert paths_of("heron") == ["src/rates.py", "docs/tax.md", "Makefile"]
    assert "no file in the repository" in run("add", "decision", "x", "--path", "/etc/hosts", code=2).stderr
    with Memory() as memory, pytest.raises(UsageError, match="a path must be a string"):
        memory.add("x", paths=[5])


@pytest.mark.parametrize(
    ("field", "paths"), [(["./a/b.py", 5, "c"], ["a/b.py", "c"]), ("a/b.py", ["a/b.py"]), ({"x": 1}, [])]
)
def test_any_paths_field_of_a_line_is_kept_and_exported_as_it_came(home, tmp_path, field, paths):
    append(home, {"text": "heron", "paths": field})
    assert paths_of("heron") == paths
    [row] = exported()
    assert (row["extra"], row["paths"]) == ({"paths": field}, paths)
    (tmp_path / "all.jsonl").write_text(run("export").stdout)
    other = {"LANEMEM_HOME": str(tmp_path / "other")}
    run("import", tmp_path / "all.jsonl", env=other)
    assert ask("recall", "heron", env=other)["hits"][0]["paths"] == paths


def test_otherwise_they_are_the_files_that_it_names(home):
    append(home, {"text": "The heron, e.g. in Node.js and os.path: see `src/a.py:12`, and/or rates.py."})
    assert paths_of("heron") == ["src/a.py", "rates.py"]
    assert recalled("--path", "billing/rates.py") and not recalled("--path", "src/b.py")


def test_or_else_those_that_its_author_has_just_edited(repository):
    hook(payload("claude", "edit", tool_input={"file_path": str(repository / "src/rates.py")}))
    run("add", "decision", "The heron is rounded down")
    run("add", "decision", "The otter is rounded up", "--agent", "other")
    run("add", "decision", "The badger lives in sett.py")
    assert [paths_of(word) for word in ("heron", "otter", "badger")] == [["src/rates.py"], [], ["sett.py"]]


@pytest.mark.anyio
async def test_a_path_favours_without_filtering_in_every_face(home):
    append(
        home,
        {"text": "Retries back off", "paths": ["a.py"]},
        {"text": "Retries are capped", "paths": ["b.py"]},
        {"text": "Nothing in common", "paths": ["a.py"]},
        {"text": "Private retries", "paths": ["a.py"], "agent": "other", "visibility": "private"},
    )
    assert recalled("retries", "--path", "a.py") == [
        "Retries back off",
        "Retries are capped",
        "Nothing in common",
    ]
    with Memory() as memory:
        assert memory.recall("retries", paths=["b.py"])[0].text == "Retries are capped"
    async with in_process() as client:
        await call(client, "add", text="The heron", paths=["c.py"])
        assert "The heron" in await call(client, "recall", query="otter", paths=["c.py"])


def test_first_lines_path_words_and_age_decide_the_rank(home):
    append(
        home,
        {"id": "body", "text": "Tidy the parser\nIt also touches the cookie jar"},
        {"id": "head", "text": "Lock the cookie jar\nIt also touches the parser"},
        {"id": "path", "text": "Close it early", "paths": ["net/tunnel.c"]},
        {"id": "best", "text": "Proxy timeouts are doubled", "at": days_ago(900)},
        {"id": "old", "text": "Proxy logs rotate", "at": days_ago(400)},
        {"id": "new", "text": "Proxy logs are kept on the second disk"},
    )
    with Memory() as memory:
        assert memory.recall("cookie jar")[0].id == "head"
        assert memory.recall("tunnel")[0].id == "path"
        assert [hit.id for hit in memory.recall("proxy timeouts")] == ["best", "new", "old"]


def test_a_file_brings_its_few_most_useful_memories_once_a_session(repository):
    commit({"src/rates.py": "", "src/other.py": ""})
    home = repository / ".git/lanemem"
    old = {"text": "Rates are per mille", "kind": "decision", "paths": ["src/rates.py"], "at": days_ago(100)}
    append(home, old, *({"text": f"Tidied up, part {n}", "paths": ["src/rates.py"]} for n in range(200)))
    assert read(repository / "src/other.py") == ""
    block = read(repository / "src/rates.py")
    assert "## About src/rates.py\n" in block and block.count("\n- ") == 3
    assert "decision | 3 months old\n  Rates are per mille" in block and "STALE" not in block
    assert read(repository / "src/rates.py") == ""
    assert read(repository / "src/rates.py", "two") == block
    printed = payload(
        "codex", "failure", tool_input={"command": "sed -n 1,9p src/rates.py"}, tool_response=""
    )
    assert hook(printed) == block


def test_a_prompt_says_what_has_changed_and_the_field_stale_stays(repository):
    commit({"rates.py": "RATE = 1\n"})
    run("add", "decision", "Rates are per mille", "--path", "rates.py")
    write("rates.py", "RATE = 2\n")
    block = run("context", "rates").stdout
    assert "rates.py has changed since" in block and "STALE" not in block
    assert json.loads(run("recall", "rates", "--json").stdout)["hits"][0]["stale"]


@pytest.mark.parametrize("filters", [{"since": "1d"}, {"until": "2999-01-01"}, {"stale": False}])
def test_a_files_memories_can_be_filtered_by_time(filters):
    with Memory() as memory:
        memory.add("Per mille", paths=["rates.py"])
        assert len(memory.recall("", paths=["rates.py"], **filters)) == len(memory.timeline(**filters)) == 1
