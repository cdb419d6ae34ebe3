"""`add --global`: the one thing that crosses between projects."""

import json

import pytest

from hook_support import hook
from lanemem import AsyncMemory, Memory, NotFound, Project
from support import ask, exported, files_holding, make_repository, overwrite, recalled, run, texts

HABIT = "I like commit subjects in the imperative"


@pytest.fixture
def other(repository, tmp_path):
    return make_repository(tmp_path / "other")


def test_it_follows_its_user_and_nothing_else_does(other, tmp_path):
    ref = run("add", "workflow", HABIT, "--global", "--lane", "api", "--app", "shop").stdout.strip()
    run("add", "decision", "Commit subjects name the ticket")
    [hit] = ask("recall", "commit subjects", cwd=other)["hits"]
    assert (hit["ref"], hit["is_global"], hit["visibility"]) == (ref, True, "personal")
    assert (hit["lane"], hit["app"], hit["paths"]) == (None, None, [])
    assert "| global |" in run("show", ref, cwd=other).stdout
    assert len(recalled("commit subjects")) == 2
    assert ask("verify", ref)["verified_count"] == 1
    assert files_holding(tmp_path / "data/lanemem", HABIT) and not files_holding(other, HABIT)


def test_the_default_folder(repository, tmp_path):
    run("add", "workflow", HABIT, "--global", env={"XDG_DATA_HOME": "", "HOME": str(tmp_path / "me")})
    assert files_holding(tmp_path / "me/.local/share/lanemem", HABIT)


def test_hooks_deliver_it(repository):
    run("add", "workflow", HABIT, "--global")
    assert HABIT in hook({"hook_event_name": "SessionStart", "session_id": "a"})
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "b"}
    assert hook(prompt | {"prompt": "restyle the banner"}) == ""
    assert HABIT in hook(prompt | {"prompt": "should commit subjects be imperative?"})


def test_the_better_match_comes_first_whichever_home_has_it():
    with Memory() as memory:
        memory.add(HABIT, is_global=True)
        memory.add("The commit hook runs the linter on staged files")
        assert memory.recall("commit hook linter")[1].is_global
        assert memory.recall("imperative commit subjects")[0].is_global
        assert (
            len(memory.recall("commit", limit=1)) == len(memory.recall("commit", limit=1, stale=False)) == 1
        )
        assert texts(memory.search("commit subjects")) == [HABIT]


def test_other_users_and_shared_audiences_do_not_see_it():
    with Memory(user="ines") as ines, Memory(user="bo") as bo, Memory(audience="shared") as group:
        ref = ines.add(HABIT, is_global=True)
        assert [len(memory.recall("imperative")) for memory in (ines, bo, group)] == [1, 0, 0]
        with pytest.raises(NotFound):
            group.show(ref)


@pytest.mark.anyio
async def test_async_reads_have_it_too():
    async with AsyncMemory() as memory:
        await memory.add(HABIT, is_global=True)
        assert texts(await memory.recall("imperative")) == [HABIT]


def test_export_backup_and_forget_take_the_same_flag(repository, tmp_path):
    ref = run("add", "workflow", HABIT, "--global").stdout.strip()
    run("add", "episode", "Of the project")
    assert [row["text"] for row in exported()] == ["Of the project"]
    assert [(row["text"], row["is_global"]) for row in exported("--global")] == [(HABIT, True)]
    backup = ask("backup", "--global", tmp_path)
    assert "--global" in run("forget", ref, "--yes", code=1).stderr
    assert ask("forget", "--global", ref, "--yes")["state"] == "erased"
    assert recalled("imperative") == [] and not files_holding(tmp_path / "data", HABIT)
    run("restore", "--global", backup["path"], "--force")
    assert recalled("imperative") == [HABIT]


def test_replacing_stays_in_its_own_home():
    with Project() as project:
        ref = project.memory.add(HABIT, is_global=True)
        assert "--global" in run("add", "workflow", "x", "--replaces", ref, code=1).stderr
        project.memory.add("I like subjects in the past tense", replaces=ref, is_global=True)
        assert texts(project.memory.recall("subjects")) == ["I like subjects in the past tense"]


def test_what_cannot_be_global():
    run("add", "workflow", HABIT, "--global", "--visibility", "team", code=2)
    run("add", "workflow", HABIT, "--global", "--path", "a.py", code=2)
    run("add", "workflow", HABIT, "--global", env={"LANEMEM_SUPERVISED": "a run"}, code=1)
    assert recalled("imperative") == []


def test_it_never_goes_to_redis(redis_server, tmp_path):
    assert ask("add", "workflow", HABIT, "--global")["state"] == "queued"
    run("drain")
    assert recalled("imperative") == [HABIT] and not files_holding(tmp_path / "redis0", HABIT)


def test_a_damaged_global_home_stops_no_project(tmp_path):
    run("add", "workflow", HABIT, "--global", "--wait")
    run("add", "episode", "An imperative of the project")
    overwrite(tmp_path / "data/lanemem/stores/main.sqlite", 0, 100)
    answer = json.loads(run("recall", "imperative", "--json").stdout)
    assert answer["behind"] and "An imperative of the project" in [hit["text"] for hit in answer["hits"]]
