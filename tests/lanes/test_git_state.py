"""Agents, crashes and people change git behind the supervisor's back. No work is lost by it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lane_support import (
    ONCE,
    ONE_AT_A_TIME,
    WRITE,
    add_submodule,
    as_the_first_release_kept_it,
    commit,
    first_time,
    history,
    is_alive,
    lane,
    merged,
    merged_files,
    said,
    statuses,
    write,
)
from support import LANEMEM, ask, eventually, git, run

COMMIT = "touch own; git add -A; git commit -qm own"
ASKING = 'if [ -e "$OUT/go" ]; then touch after; else touch before; lanemem lane ask "Which port?"; fi'


def on_side_branches():
    return set(git(".", "log", "--name-only", "--format=", "--branches=lanemem/blocked").split())


@pytest.mark.parametrize(
    "wander",
    [
        f"{COMMIT}; git checkout -q --detach main",
        f"{COMMIT}; git checkout -q theirs",
        f"git checkout -q --detach theirs; {COMMIT}",
        f"git checkout -q -b new; {COMMIT}; git branch -D lanemem/lane/$LANEMEM_RUN/a",
        f"{COMMIT}; git switch -q --orphan new",
        f"{COMMIT}; git bisect start HEAD main~1",
        "touch own; rm -rf .git; git init -q; git add -A",
        'touch own; rm .git; git -C "$LANEMEM_CHECKOUT" worktree prune',
        'touch own; echo "gitdir: $LANEMEM_CHECKOUT/.git" > .git',
        'touch own; cd "$(git rev-parse --git-dir)"; touch HEAD.lock ORIG_HEAD.lock logs/HEAD.lock; cd -',
        'touch own "$(git rev-parse --git-common-dir)/refs/heads/lanemem/run/$LANEMEM_RUN.lock"',
    ],
)
def test_an_agents_work_is_merged_wherever_it_leaves_git_and_no_one_elses(mega, wander):
    git(".", "checkout", "-qb", "theirs")
    commit({"foreign": ""})
    git(".", "checkout", "-q", "main")
    commit({"newer": ""})
    before = git(".", "rev-parse", "main", "theirs")
    report = mega(lane("a", "true", "true"), f"[ $LANEMEM_FEATURE = a-1 ] || {{ {wander}; }}; {WRITE}")
    assert merged_files(report) == {"newer", "own", "a-1", "a-2"} and merged(report, "README") == "start"
    assert (git(".", "rev-parse", "main", "theirs"), git(".", "status", "-s")) == (before, "")


@pytest.mark.parametrize(
    "wander",
    [
        f"git checkout -q --detach; {COMMIT}; git checkout -q -",
        f"{COMMIT}; git reset -q --hard main",
    ],
)
def test_commits_that_an_agent_leaves_behind_are_kept_and_named(mega, wander):
    report = mega(lane("a", "true"), f"{wander}; {WRITE}")
    assert merged_files(report) == {"a-1"} and "own" in on_side_branches() and "left them" in said(report)


def test_an_agent_that_squashes_its_own_commits_leaves_nothing_behind(mega):
    report = mega(lane("a", "true"), f"{COMMIT}; git reset -q --soft main; git commit -qm again")
    assert (merged_files(report), said(report)) == ({"own"}, "")


def test_work_that_does_not_fit_back_on_the_branch_is_kept_and_does_not_pass(mega):
    agent = "echo one > README; git commit -qam one; git checkout -q --detach main; echo two > README"
    report = mega(lane("a", "true"), agent, *ONCE, code=1)
    kept = git(".", "for-each-ref", "--format=%(refname)", "refs/heads/lanemem/blocked").split()
    assert {git(".", "show", f"{branch}:README") for branch in kept} == {"one", "two"}
    assert "left the lane's branch" in said(report)


@pytest.mark.parametrize(
    "state", ["", "git -C web add .; git -C web -c user.name=t -c user.email=t@t commit -qm x; git add -A"]
)
def test_the_files_of_a_nested_repository_survive_a_question(mega, tmp_path, state):
    scaffold = f'git init -q web; echo hour > web/app.js; {state or "true"}; lanemem lane ask "Which port?"'
    mega(lane("a", "true"), first_time(scaffold), code=1)
    run("lane", "answer", "a", "7421")
    assert merged(ask("resume", env={"OUT": str(tmp_path)}), "web/app.js") == "hour"


def test_a_file_that_git_cannot_add_is_kept_on_disk(mega, tmp_path):
    commit({".gitattributes": "*.txt working-tree-encoding=UTF-16\n"})
    report = mega(lane("a", "true"), "echo odd > a.txt; touch fine", *ONCE, code=1)
    [kept] = (tmp_path / "state").rglob("@kept/a/*/a.txt")
    assert kept.read_text() == "odd\n" and "fine" in on_side_branches() and "a.txt" in said(report)


def test_a_repository_that_was_moved_is_resumed_and_cleaned(mega, repository, tmp_path, monkeypatch):
    setup = add_submodule(tmp_path)
    mega(lane("a", "git -C vendor/lib status"), ASKING, "--setup", setup, code=1)
    monkeypatch.chdir(repository.rename(tmp_path / "moved"))
    (tmp_path / "go").touch()
    run("lane", "answer", "a", "7421")
    assert {"before", "after"} <= merged_files(ask("resume", env={"OUT": str(tmp_path)}))
    assert len(ask("clean")["removed"]) == 1


def test_a_copy_of_the_repository_leaves_the_original_alone(mega, repository, tmp_path, monkeypatch):
    report = mega(lane("a", "true") + lane("b", "true"), f"[ $LANEMEM_LANE = b ] || {ASKING}", code=1)
    refs = git(".", "for-each-ref")
    monkeypatch.chdir(shutil.copytree(repository, tmp_path / "copy", symlinks=True))
    assert len(ask("clean")["removed"]) == 2
    (tmp_path / "go").touch()
    run("lane", "answer", "a", "7421")
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"before", "after"}
    monkeypatch.chdir(repository)
    assert git(".", "for-each-ref") == refs
    for one in report["lanes"]:
        assert git(one["worktree"], "rev-parse", "--git-common-dir") == str(repository / ".git")
        assert sorted(os.listdir(one["worktree"])) == [".git", "README"]


@pytest.mark.parametrize(
    "lock",
    [
        "refs/heads/lanemem/lane/{run}/a",
        "refs/heads/lanemem/run/{run}",
        "packed-refs",
        "worktrees/a/index",
        "refs/heads/lanemem/blocked/{run}/a/2",
    ],
)
def test_resume_clears_a_stale_lock(mega, tmp_path, lock):
    agent = f"{WRITE}; {first_time('kill -9 $PPID')}"
    (tmp_path / "plan.toml").write_text(lane("a", "false", "true"))
    env = {"OUT": str(tmp_path)}
    run("mega", "--plan", tmp_path / "plan.toml", "--command", agent, *ONCE, env=env, code=-9)
    write(f".git/{lock.format(run=ask('report')['run'])}.lock", "")
    assert merged_files(ask("resume", env=env, code=1)) == {"a-2"} and "a-1" in on_side_branches()


def test_a_lock_that_a_live_program_holds_is_waited_for(mega, spawn, repository):
    lock = repository / ".git/packed-refs.lock"
    holding = "import os, sys, time; file = open(sys.argv[1], 'x'); time.sleep(5); os.remove(sys.argv[1])"
    holder = spawn(sys.executable, "-c", holding, lock)
    eventually(lock.exists)
    assert merged_files(mega(lane("a", "true"), WRITE)) == {"a-1"} and holder.wait() == 0


def test_what_a_check_wrote_before_a_crash_is_not_taken_for_work(mega, tmp_path):
    check = f"touch dropping; echo spoilt > README; {first_time('kill -9 $PPID')}"
    (tmp_path / "plan.toml").write_text(lane("a", check))
    env = {"OUT": str(tmp_path)}
    run("mega", "--plan", tmp_path / "plan.toml", "--command", WRITE, env=env, code=-9)
    report = ask("resume", env=env)
    assert (merged_files(report), merged(report, "README")) == ({"a-1"}, "start")


def test_unchecked_work_put_on_the_runs_branch_before_a_crash_is_taken_off(mega, tmp_path):
    push = f"{COMMIT}; git branch -f lanemem/run/$LANEMEM_RUN HEAD; kill -9 $PPID"
    env = {"OUT": str(tmp_path)}
    run("mega", "a", "--check", "false", "--command", first_time(push), *ONCE, env=env, code=-9)
    report = ask("resume", env=env, code=1)
    assert merged_files(report) == set() and "was moved" in report["warnings"][0]


def test_a_persons_commit_on_an_ended_runs_branch_stays(mega, tmp_path):
    report = mega(lane("a", "true"), ASKING, code=1)
    git(".", "checkout", "-q", report["branch"])
    commit({"by-hand": ""})
    git(".", "checkout", "-q", "main")
    (tmp_path / "go").touch()
    run("lane", "answer", "a", "7421")
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"by-hand", "before", "after"}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("nth", range(12))
def test_kills_around_a_conflict_lose_no_lanes_work(repository, from_base, tmp_path, nth, when):
    """A stand-in for git kills two supervisors in turn, at a command that writes, from the conflict on."""
    stride = int(os.environ.get("KILL_OFFSET", 0))
    shim = tmp_path / "bin/git"
    kill = f'[ "$(wc -l < "$OUT/count")" = {nth * 2 + 1 + stride} ] && kill -9 $PPID && exit 1'
    write(
        shim,
        f"""#!/bin/sh
        case $1 in merge|read-tree|clean|add|commit|update-ref|checkout-index|update-index) ;;
            *) exec '{shutil.which("git")}' "$@";; esac
        [ "$1" = merge ] && [ "${{PWD##*/}}" = b ] && touch "$OUT/count"
        [ -e "$OUT/count" ] || exec '{shutil.which("git")}' "$@"
        echo >> "$OUT/count"; [ {when} = before ] && {kill}
        '{shutil.which("git")}' "$@"; code=$?
        [ {when} = after ] && {kill}
        exit $code""",
    )
    commit({"lock": "shop\n"})
    (tmp_path / "plan.toml").write_text(lane("a", "touch dropping") + lane("b", "touch dropping"))
    agent = """if [ $LANEMEM_TASK = merge ]; then sed -i.bak '/^[<=>]/d' shared; rm shared.bak
        else echo $LANEMEM_LANE > shared; touch $LANEMEM_LANE.txt; fi"""
    env = {"PATH": f"{shim.parent}:/usr/bin:/bin", "OUT": str(tmp_path)}
    options = (
        "--command",
        agent,
        "--setup",
        "echo local > lock",
        "--check",
        "grep local lock",
        *ONE_AT_A_TIME,
    )
    run("mega", "--plan", tmp_path / "plan.toml", *options, env=env, code=None)
    (tmp_path / "count").write_text("\n" * (nth * 2 + stride - nth % 4))
    run("resume", env=env, code=None)
    report = ask("resume")
    assert merged_files(report) == {"lock", "shared", "a.txt", "b.txt"} and "dropping" not in history(report)
    assert (merged(report, "shared"), merged(report, "lock")) == ("b\na", "shop")


def test_the_newest_run_is_the_last_started_whatever_the_clock_said(mega, repository):
    first = mega(lane("a", "true"), WRITE)["run"]
    runs = repository / ".git/lanemem/runs"
    (runs / first).rename(runs / f"2999{first[4:]}")
    second = mega(lane("a", "true"), WRITE)["run"]
    assert [one["run"] for one in ask("runs")["runs"]] == [second, f"2999{first[4:]}"]


def test_a_run_of_the_first_release_is_resumed_without_committing_its_set_up(mega, repository, tmp_path):
    report = mega(lane("a", "test -f made"), ASKING, "--setup", "touch made", code=1)
    folder, worktree = repository / ".git/lanemem/runs" / report["run"], Path(report["lanes"][0]["worktree"])
    shutil.rmtree(worktree.parent / "@private")
    (folder / "setup/a.exclude").write_text("\n/made")
    as_the_first_release_kept_it(folder)
    (tmp_path / "go").touch()
    run("lane", "answer", "a", "7421")
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"before", "after"}


def test_only_processes_that_the_run_started_are_ended(repository, tmp_path, monkeypatch):
    """The shell leaves the supervisor two children. One makes an orphan while the agent is at work."""
    monkeypatch.setenv("OUT", str(tmp_path))
    wait = 'while [ -e "$OUT/hold" {} ]; do sleep 0.05; done'.format
    orphan = f'touch "$OUT/orphaned"; {wait("")}; touch "$OUT/orphan"'
    until_stray, until_orphaned = wait('-a ! -e "$OUT/stray"'), wait('-a ! -e "$OUT/orphaned"')
    agent = f'setsid sleep 99 & echo $! > "$OUT/stray"; {until_orphaned}; lanemem lane pass'
    script = f"""( exec > >(cat > "$OUT/log"; {wait("")}; touch "$OUT/survived")
        ({until_stray}; setsid sh -c '{orphan}' &) &
        exec '{LANEMEM}' mega a --command '{agent}' )"""
    (tmp_path / "hold").touch()
    try:
        assert subprocess.run(["bash", "-c", script]).returncode == 0
    finally:
        (tmp_path / "hold").unlink()
    eventually(lambda: (tmp_path / "survived").exists() and (tmp_path / "orphan").exists())
    assert "passed" in (tmp_path / "log").read_text() and not is_alive(int((tmp_path / "stray").read_text()))


def test_an_agent_may_amend_the_last_pass_or_take_its_own_commit_back(mega):
    second = (
        f"echo two > a-1; git commit -qa --amend -m both; {COMMIT}; git reset -q --soft HEAD~1; echo x > own"
    )
    report = mega(lane("a", "true", "true"), first_time(WRITE, second), *ONCE)
    assert (merged(report, "a-1"), merged(report, "own"), said(report)) == ("two", "x", "")


def test_what_a_set_up_wrote_before_a_crash_is_not_taken_for_work(repository, tmp_path):
    setup = 'echo $$ > README; echo $$ > made; [ -z "$LANEMEM_LANE" ] || ! rm "$OUT/kill" || kill -9 $PPID'
    agent = first_time('touch draft "$OUT/kill"; kill -9 $PPID', "lanemem lane pass")
    env = {"OUT": str(tmp_path)}
    run("mega", "a", "--setup", setup, "--teardown", "true", "--command", agent, env=env, code=-9)
    run("resume", env=env, code=-9)
    report = ask("resume", env=env)
    assert (merged_files(report), merged(report, "README")) == ({"draft"}, "start")


def test_a_run_that_is_stopped_before_its_last_check_has_not_passed(mega, tmp_path):
    teardown = '[ "$LANEMEM_LANE" != b ] || { kill $PPID; sleep 0.5; }'
    plan = lane("a", "test -f a-1") + lane("b", "true", after=["a"])
    report = mega(plan, f"rm -f a-1; {WRITE}", "--teardown", teardown, code=1)
    assert (report["status"], set(statuses(report).values())) == ("interrupted", {"merged"})
    assert merged_files(ask("resume")) == {"a-1", "b-1"}
