"""Worktrees get what a project needs."""

import json
import os
import sys

import pytest

from lane_support import ONCE, WRITE, commit, first_time, history, lane, merged_files, said, statuses, write
from support import LANEMEM, ask, eventually, run

UP = 'echo "up ${PWD##*/} $LANEMEM_PORT" >> "$OUT/log"; echo $LANEMEM_PORT > port'
DOWN = 'echo "down ${PWD##*/} $LANEMEM_PORT" >> "$OUT/log"; rm port'
SERVICES = ("--setup", UP, "--teardown", DOWN)


def steps(tmp_path, worktree):
    lines = map(str.split, (tmp_path / "log").read_text().splitlines())
    return [step for step, name, _ in lines if name == worktree]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ignored_files_that_are_listed_are_copied_in_and_never_committed(mega, repository, encoding):
    commit({".gitignore": ".env*\nkeys/\nbuild/\n"})
    for name in (".env", "app/.env.local", ".env.prod", "keys/deep/a.pem", "build/x", "draft"):
        write(name, "secret")
    (repository / ".worktreeinclude").write_bytes(
        "# ours\r\n.env*\r\n!.env.prod\r\nkeys/\r\ndraft\r\n".encode(encoding)
    )
    check = "cat .env app/.env.local keys/deep/a.pem && ! test -e .env.prod -o -e build -o -e draft"
    agent = f"{WRITE}; echo '!.env' > .gitignore; echo more >> .env; git add -f .; git commit -qm own"
    report = mega(f"check = '{check}'\n" + lane("a", "true"), agent, "--setup", "test -f .env")
    assert history(report) == {"", "README", ".gitignore", "a-1"}
    assert (repository / ".env").read_text() == "secret" and len(ask("clean")["removed"]) == 1


def test_each_worktree_has_a_free_port_of_its_own(mega, tmp_path):
    write(
        tmp_path / "bind.py",
        "import os, socket\nsocket.create_server(('127.0.0.1', int(os.environ['LANEMEM_PORT'])))",
    )
    check = f'{sys.executable} "$OUT/bind.py" && test $LANEMEM_PORT = $(cat port)'
    agent = f'grep -q "$LANEMEM_PORT" && {check} && {WRITE}'
    report = mega(
        f"check = '{check}'\n" + "".join(lane(name, "true") for name in "abc"), agent, *SERVICES, *ONCE
    )
    ports = {tuple(line.split()[1:]) for line in (tmp_path / "log").read_text().splitlines()}
    worktrees = {name for name, _ in ports}  # If the checks were slow, there are more for merging.
    assert len(ports) == len(worktrees) == len({port for _, port in ports})
    assert worktrees >= {"a", "b", "c", "@merge"} and merged_files(report) == {"a-1", "b-1", "c-1"}


def test_each_set_up_is_torn_down_once_and_is_run_again_for_a_resume(mega, tmp_path):
    agent = first_time("lanemem lane ask 'Which?'", WRITE)
    mega(lane("a", "test -f port"), agent, *SERVICES, code=1)
    assert steps(tmp_path, "a") == steps(tmp_path, "@merge") == ["up", "down"]
    run("lane", "answer", "a", "This")
    env = {"OUT": str(tmp_path)}
    assert merged_files(ask("resume", env=env)) == {"a-1"} and len(ask("clean", env=env)["removed"]) == 1
    assert (steps(tmp_path, "a"), steps(tmp_path, "@merge")) == (["up", "down"] * 2, ["up", "down"] * 3)


@pytest.mark.parametrize(("command", "code", "times"), [("stop", 0, 1), ("clean", 0, 1), ("resume", 0, 2)])
def test_a_teardown_that_a_crash_left_undone_is_made_up_for(repository, tmp_path, command, code, times):
    env, agent = {"OUT": str(tmp_path)}, first_time("touch draft; kill -9 $PPID", "lanemem lane pass")
    run("mega", "a", "--command", agent, *SERVICES, env=env, code=-9)
    report = ask(command, env=env, code=code)
    assert steps(tmp_path, "a") == ["up", "down"] * times
    assert steps(tmp_path, "@merge") == ["up", "down"] * (2 * times - 1)
    assert command != "resume" or merged_files(report) == {"draft"}


def test_a_run_that_is_stopped_or_whose_set_up_fails_is_torn_down(repository, tmp_path, spawn):
    env = {"OUT": str(tmp_path)}
    process = spawn(LANEMEM, "mega", "a", "--command", 'touch "$OUT/began"; sleep 99', *SERVICES, env=env)
    eventually((tmp_path / "began").exists)
    process.terminate()
    process.wait()
    assert steps(tmp_path, "a") == steps(tmp_path, "@merge") == ["up", "down"]
    run("mega", "a", "--command", "true", "--setup", f"{UP}; false", "--teardown", DOWN, env=env, code=1)
    assert steps(tmp_path, "@merge") == ["up", "down"] * 2


def test_a_teardown_that_fails_is_told_and_changes_no_result(mega):
    report = mega("teardown = 'echo no-$((40+2)); false'\n" + lane("a", "true"), WRITE)
    assert statuses(report) == {"a": "merged"} and "no-42" in said(report)


@pytest.mark.parametrize(
    ("typed_in", "folder"),
    [(".", "packages/app"), (".", "./packages/app/"), ("packages/app", "."), ("packages", "app")],
)
def test_agents_and_checks_run_in_the_folder(repository, typed_in, folder):
    commit({"packages/app/check.sh": "#!/bin/sh\ntest -f work -a -f made\n", "packages/app/tests/t": ""})
    agent = "grep -q 'folder packages/app of' && touch work tests/new; lanemem lane pass"
    options = ("--check", "./check.sh", "--setup", "touch made", "--protect", "tests", "--command", agent)
    report = ask("mega", "a", "--folder", folder, *options, cwd=typed_in)
    assert merged_files(report) == {f"packages/app/{name}" for name in ("check.sh", "tests/t", "work")}


@pytest.mark.parametrize("folder", ["nowhere", "README", "..", "untracked"])
def test_a_folder_that_lanes_would_lack_is_refused(repository, folder):
    os.mkdir("untracked")
    assert repr(folder) in run("mega", "a", "--folder", folder, "--command", "true", code=2).stderr


def test_the_worktrees_folder_is_a_setting_and_may_not_lie_in_the_checkout(mega, repository):
    write(".git/lanemem/config.toml", "[lanes]\nworktrees = '../trees'\n")
    assert mega(lane("a", "true"), WRITE)["lanes"][0]["worktree"].startswith(f"{repository.parent}/trees/")
    run("clean")
    assert [path.name for path in (repository.parent / "trees").rglob("*") if path.is_file()] == [
        "ports.lock"
    ]
    refusal = run("mega", "a", "--command", "true", env={"LANEMEM_LANES_WORKTREES": "trees"}, code=1)
    assert "lanes.worktrees" in refusal.stderr


def test_a_post_checkout_hook_may_fill_a_new_worktree(mega):
    write(".git/hooks/post-checkout", "#!/bin/sh\ncase $1 in 0000*) touch filled;; esac\n")
    assert merged_files(mega(lane("a", "test -f filled"), WRITE)) == {"a-1"}


def test_cancelled_tasks_are_not_built_keep_no_run_from_passing_and_are_named(mega, tmp_path):
    states = ("cancelled", "deferred", "pending")
    tasks = [
        {"id": n, "title": f"Task {n}", "status": state, "check": f"test -f {n}"}
        for n, state in enumerate(states, 1)
    ]
    commit({"tasks.json": json.dumps({"master": {"tasks": tasks}})})
    report = mega(f"[[lane]]\nname = 'a'\nchecklist = '{os.getcwd()}/tasks.json'", WRITE)
    assert merged_files(report) == {"tasks.json", "3"}
    assert report["lanes"][0].items() >= {"status": "merged", "total": 3, "passing": 1, "left_out": 2}.items()
    assert "(Task 1) was not built: cancelled" in run("report").stdout


def test_a_key_that_is_passed_on_to_a_client_is_named_once(repository, tmp_path):
    write(tmp_path / "bin/claude", "#!/bin/sh\n")
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY": "invented"}
    told = run("mega", "a", "b", "--client", "claude", "--dry-run", env=env).stderr
    assert told.count("ANTHROPIC_API_KEY") == 1 and "invented" not in told
    assert "API_KEY" not in run("mega", "a", "--command", "true", "--dry-run", env=env).stderr


def test_a_name_that_looks_like_a_pathspec_is_included(mega):
    commit({".gitignore": "*.env\n", ".worktreeinclude": "*.env\n"})
    write(":(x.env", "")
    assert statuses(mega(lane("a", 'test -f ":(x.env"'), WRITE)) == {"a": "merged"}


def test_an_environment_that_lanes_would_lack_is_refused_before_any_attempt(repository):
    write(".venv/bin/activate", "")
    refusal = run("mega", "a", "--check", ". .venv/bin/activate && true", "--command", "true", code=1)
    assert "does not track .venv/bin/activate" in refusal.stderr
