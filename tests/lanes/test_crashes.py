import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from lane_support import LEAPING, WRITE, is_alive, lane, merged_files, statuses
from lanemem.system import cleanup
from support import LANEMEM, ask, eventually, git, run

# Its second feature leaves work in progress and three kinds of grandchild, and hangs until it may go on.
HANGING = f"""echo $LANEMEM_FEATURE >> "$OUT/tries"
if [ $LANEMEM_FEATURE = a-2 ] && ! [ -e "$OUT/go" ]; then
    touch draft; echo $$ >> "$OUT/pids"
    detach='import os, time; os.fork() and os._exit(0); os.setsid()
os.write(1, b"%d\\n" % os.getpid()); time.sleep(99)'
    '{sys.executable}' -c "$detach" >> "$OUT/pids"
    env -i '{sys.executable}' -c "$detach" >> "$OUT/pids"
    trap '' TERM; sleep 99 & echo $! >> "$OUT/pids"; wait
fi; {WRITE}"""


@pytest.fixture
def hanging(repository, tmp_path, spawn, monkeypatch):
    def start(*options, program=(LANEMEM,)):
        monkeypatch.setenv("OUT", str(tmp_path))
        (tmp_path / "plan.toml").write_text(
            lane("a", "test -f a-1", "test -f a-2") + lane("b", "true", after=["a"])
        )
        arguments = ("--plan", tmp_path / "plan.toml", "--command", HANGING, "--json", *options)
        process = spawn(*program, "mega", *arguments, stdout=subprocess.PIPE)
        eventually(lambda: len(pids_in(tmp_path)) == 4, seconds=60)
        return process

    return start


def pids_in(tmp_path):
    path = tmp_path / "pids"
    return list(map(int, path.read_text().split())) if path.exists() else []


def await_watchdogs_look(supervisor):
    """Once its supervisor is killed, it knows a process that has no environment only from an earlier look."""
    children = psutil.Process(supervisor.pid).children()
    [watchdog] = [child for child in children if "lanemem.system.watchdog" in command_of(child)]

    def is_asleep():
        return watchdog.status() == psutil.STATUS_SLEEPING

    eventually(is_asleep)
    naps = watchdog.num_ctx_switches().voluntary
    eventually(lambda: watchdog.num_ctx_switches().voluntary > naps and is_asleep())


def command_of(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def await_no_process(tmp_path):
    eventually(lambda: not any(map(is_alive, pids_in(tmp_path))))
    (tmp_path / "go").touch()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, "crashed"), (signal.SIGINT, "interrupted")])
def test_resume_repeats_no_pass_and_keeps_work_in_progress(hanging, tmp_path, number, status):
    process = hanging()
    assert f"process {process.pid}" in run("resume", code=1).stderr
    await_watchdogs_look(process)
    process.send_signal(number)
    process.wait()
    await_no_process(tmp_path)
    assert ask("runs")["runs"][0]["status"] == ask("report")["needs_you"][0]["kind"] == status
    assert merged_files(ask("resume")) == {"a-1", "a-2", "b-1", "draft"}
    told = len(ask("inbox", "list")["messages"])
    assert ask("resume")["status"] == "passed" and len(ask("inbox", "list")["messages"]) == told
    assert (tmp_path / "tries").read_text().split() == ["a-1", "a-2", "a-2", "b-1"]


def test_resume_does_without_the_worktrees(hanging, tmp_path):
    process = hanging()
    await_watchdogs_look(process)
    process.kill()
    process.wait()
    await_no_process(tmp_path)
    shutil.rmtree(tmp_path / "state")
    assert merged_files(ask("resume")) == {"a-1", "a-2", "b-1"}


@pytest.mark.parametrize("trap", ["", "trap '' TERM;"])
def test_a_script_that_is_ended_never_runs_its_next_command(tmp_path, spawn, trap):
    script = f"{trap} sleep 99; : > '{tmp_path}/went-on'"
    shells = [psutil.Process(spawn("sh", "-c", script).pid) for _ in range(40)]
    eventually(lambda: all(shell.children() for shell in shells))
    pids = [process.pid for shell in shells for process in (shell, *shell.children())]
    cleanup.end(lambda: shells)
    assert not any(map(is_alive, pids)) and not (tmp_path / "went-on").exists()


def test_a_stopped_run_is_resumed_only_by_name(hanging, tmp_path):
    process = hanging()
    stopped = ask("stop")
    assert stopped["status"] == json.load(process.stdout)["status"] == "stopped"
    await_no_process(tmp_path)
    assert "on purpose" in run("resume", code=1).stderr
    git(".", "checkout", "-q", stopped["branch"])
    assert "checked out" in run("resume", stopped["run"], code=1).stderr
    git(".", "checkout", "-q", "main")
    assert ask("resume", stopped["run"][-7:])["status"] == "passed"


def test_a_budget_in_time_ends_the_run_and_merges_what_passed(hanging, tmp_path):
    process = hanging("--budget", "1h", program=(sys.executable, "-c", LEAPING))
    (tmp_path / "later").touch()
    report = json.load(process.stdout)
    await_no_process(tmp_path)
    assert (statuses(report), merged_files(report)) == ({"a": "stopped", "b": "stopped"}, {"a-1"})
    assert (
        "budget" in run("resume", code=1).stderr and "budget" in run("resume", report["run"], code=1).stderr
    )
    assert "draft" in merged_files(ask("resume", "--budget", "none"))


@pytest.mark.parametrize("nth", range(1, 40, 4))
def test_a_kill_at_any_git_command_loses_nothing(repository, tmp_path, monkeypatch, nth):
    """A stand-in for git counts the supervisor's calls, and kills it after the nth."""
    shim = tmp_path / "bin/git"
    shim.parent.mkdir()
    shim.write_text(f"""#!/bin/sh
        '{shutil.which("git")}' "$@"; code=$?
        if [ -e "$COUNT" ] || [ "$1" = update-ref ]; then echo >> "$COUNT"; fi
        if [ -e "$COUNT" ] && [ $(wc -l < "$COUNT") = {nth} ]; then kill -9 $PPID; fi; exit $code""")
    shim.chmod(0o755)
    (tmp_path / "plan.toml").write_text(lane("a", "test -f a-1", "false") + lane("b", "test -f b-1"))
    options = ("--plan", tmp_path / "plan.toml", "--command", WRITE, "--max-attempts", 1, "--max-parallel", 1)
    env = {"PATH": f"{shim.parent}:/usr/bin:/bin", "COUNT": str(tmp_path / "count")}
    run("mega", *options, env=env, code=None)
    report = ask("resume", code=1)
    assert (statuses(report), merged_files(report)) == ({"a": "blocked", "b": "merged"}, {"a-1", "b-1"})
    kept = git(".", "branch", "--list", "lanemem/blocked/*").split()
    assert git(".", "show", f"{kept[-1]}:a-2") == "done"
