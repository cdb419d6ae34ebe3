"""A fault of the machine costs the agent no attempt."""

import os
import shutil
import subprocess

import pytest

from lane_support import (
    ONCE,
    ONE_AT_A_TIME,
    WRITE,
    commit,
    first_time,
    lane,
    merged_files,
    said,
    statuses,
    write,
)
from support import ask, git, make_repository, run, skip_without

COUNTED = f'echo $LANEMEM_FEATURE >> "$OUT/calls"; {WRITE}'
# A folder stands in for a port or a test database.
SHARING = 'mkdir "$OUT/port" 2>/dev/null || {{ echo {}; exit 1; }}; sleep 1; rmdir "$OUT/port"'


def calls(tmp_path):
    return (tmp_path / "calls").read_text().split()


@pytest.mark.parametrize(
    ("hook", "script", "cause"),
    [
        ("pre-commit", '#!/bin/sh\n. "$(dirname "$0")/_/helper.sh"\n', "helper.sh"),
        ("pre-commit", "#!/no/such/python\n", "pre-commit"),
        ("pre-commit", "#!/usr/bin/env no-such-node\n", "no-such-node"),
        (
            "pre-commit",
            "#!/bin/sh\ngit diff --cached --name-only | while read f; do no-lint $f || exit 1; done\n",
            "no-lint",
        ),
        (
            "pre-commit",
            "#!/bin/sh\necho '`pre-commit` not found. Is your virtualenv active?'; exit 1\n",
            "virtualenv",
        ),
        ("commit-msg", "#!/bin/sh\necho \"Error: Cannot find module 'commitlint'\"; exit 1\n", "commitlint"),
    ],
)
def test_a_hook_that_cannot_run_pauses_the_run_and_the_work_needs_no_agent_again(
    mega, tmp_path, hook, script, cause
):
    write(f".git/hooks/{hook}", script)
    report = mega(lane("a", "test -f a-1"), COUNTED, *ONCE, code=3)
    assert f"the {hook} hook cannot run" in report["reason"] and cause in report["reason"]
    assert (report["lanes"][0]["attempts"], ask("resume", code=3)["status"]) == (0, "paused")
    write(f".git/hooks/{hook}", '#!/bin/sh\ntouch "$OUT/hooked"\n')
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"a-1"}
    assert calls(tmp_path) == ["a-1"] and (tmp_path / "hooked").exists()


def test_a_claim_outlasts_a_broken_hook(repository):
    commit({".hooks/pre-commit": '#!/bin/sh\n. "$(dirname "$0")/helper"\n', ".gitignore": "helper\n"})
    write(".hooks/helper", "")
    git(".", "config", "core.hooksPath", ".hooks")
    run("mega", "a", "--command", "echo x >> work; lanemem lane pass", code=3)
    write(".worktreeinclude", "helper\n")
    assert git(".", "show", f"{ask('resume')['branch']}:work") == "x"


@pytest.mark.parametrize(
    ("script", "first"),
    [
        ("! test -f bad || { echo 'bad: licence header not found'; exit 1; }", "touch bad"),
        ("cat good", "touch other"),
        ("./lint.sh", "rm lint.sh"),
    ],
)
def test_a_hook_that_finds_something_missing_in_the_work_is_the_agents_to_satisfy(mega, script, first):
    commit({"lint.sh": "#!/bin/sh\n"})
    write(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n")
    report = mega(
        lane("a", "test -f good"), first_time(first, "git checkout main lint.sh; rm -f bad other; touch good")
    )
    assert (report["lanes"][0]["attempts"], merged_files(report)) == (2, {"good", "lint.sh"})


def test_a_hook_that_dislikes_our_messages_holds_no_work_up(mega):
    write(
        ".git/hooks/commit-msg",
        '#!/bin/sh\ngrep -qE "^(feat\\(a\\): [a-z]|Merge)" "$1" || { echo "ticket not found"; exit 1; }\n',
    )
    report = mega(lane("a", "true") + lane("b", "true"), WRITE, *ONCE)
    assert ["passed over" in "".join(one["notes"]) for one in report["lanes"]] == [False, True]
    assert "feat(a): do a 1" in git(".", "log", "--format=%s", report["branch"])


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        skip_without("only root can mount the small disk that this test fills")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.parametrize("holds", ["repository", "repository and home", "worktrees"])
def test_a_full_disk_pauses_the_run(mega, small_disk, tmp_path, monkeypatch, holds):
    if "repository" in holds:
        monkeypatch.chdir(make_repository(small_disk / "repository"))
    if holds == "repository":
        monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "home"))
    if holds == "worktrees":
        monkeypatch.setenv("XDG_STATE_HOME", str(small_disk))
    fill = first_time(f"cat /dev/zero > {small_disk}/filler")
    agent = f"[ $LANEMEM_FEATURE = a-2 ] && {{ {fill}; }}; head -c 300000 /dev/urandom > $LANEMEM_FEATURE"
    report = mega(lane("a", "test -s a-1", "test -s a-2"), agent, *ONCE, code=3)
    assert "is full" in report["reason"] and statuses(report) == {"a": "paused"}
    (small_disk / "filler").unlink()
    assert ask("report")["status"] == "paused"
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"a-1", "a-2"}


@pytest.mark.parametrize("verb", ["add", "commit", "merge", "read-tree", "update-ref"])
def test_any_git_command_that_finds_the_disk_full_pauses_the_run(mega, tmp_path, verb):
    script = f"""#!/bin/sh
        [ "$1" = {verb} ] && [ -e "$OUT/calls" ] && {{ echo "fatal: No space left on device" >&2; exit 128; }}
        exec '{shutil.which("git")}' "$@" """
    write(tmp_path / "bin/git", script)
    report = mega(lane("a", "true"), COUNTED, *ONCE, code=3, env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})
    assert "No space left" in report["reason"]
    assert merged_files(ask("resume", env={"OUT": str(tmp_path)})) == {"a-1"}


def test_a_check_may_speak_of_a_full_disk(mega):
    assert statuses(mega(lane("a", "echo No space left on device; false"), WRITE, *ONCE, code=1)) == {
        "a": "blocked"
    }


@pytest.mark.parametrize(
    ("words", "attempts"), [("failed", 1), ("Address already in use", 3), ("database is locked", 3)]
)
def test_a_check_that_fails_beside_another_is_run_again_alone(mega, tmp_path, words, attempts):
    plan = f"check = '{SHARING.format(words)}'\n" + lane("a", "true") + lane("b", "true")
    report = mega(plan, COUNTED, "--max-parallel", 2, "--max-attempts", attempts)
    assert sorted(calls(tmp_path)) == ["a-1", "b-1"] and said(report) == ""


def test_with_one_lane_at_a_time_no_two_checks_overlap(mega, tmp_path):
    check = 'mkdir "$OUT/port" || touch "$OUT/overlap"; sleep 0.5; rmdir "$OUT/port"'
    mega(
        f"check = '{check}'\n" + lane("a", "true") + lane("b", "true") + lane("c", "true"),
        WRITE,
        *ONE_AT_A_TIME,
    )
    assert not (tmp_path / "overlap").exists()


def test_a_check_that_fails_alone_runs_once(mega, tmp_path):
    mega(lane("a", 'echo x >> "$OUT/calls"; false'), WRITE, *ONCE, code=1)
    assert calls(tmp_path) == ["x"]


def test_a_fault_in_the_agents_own_script_is_not_the_hooks(mega):
    write(".git/hooks/pre-commit", "#!/bin/sh\nsh new.sh\n")
    report = mega(lane("a", "true"), first_time("echo ehco > new.sh", "echo true > new.sh"))
    assert report["lanes"][0]["attempts"] == 2


def test_a_hook_may_quote_a_message_that_speaks_of_an_error(repository):
    write(".git/hooks/commit-msg", '#!/bin/sh\necho "input: $(cat "$1")"; exit 1\n')
    run("mega", "Fix the permission denied error", "--command", "touch work; lanemem lane pass")


def test_hooks_that_share_the_stash_run_one_at_a_time(mega, tmp_path):
    write(".git/hooks/pre-commit", f"#!/bin/sh\n{SHARING.format('collided')}\n")
    assert merged_files(mega(lane("a", "true") + lane("b", "true"), WRITE, *ONCE)) == {"a-1", "b-1"}
