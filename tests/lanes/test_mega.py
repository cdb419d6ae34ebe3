"""Whole runs, with real git and shell commands as agents."""

import json
import signal
from pathlib import Path

import pytest

from lane_support import CLAIM, WRITE, inbox, is_alive, lane, merged_files, statuses
from support import LANEMEM, ask, eventually, git, recalled, run

pytestmark = pytest.mark.on_disk


def test_eight_lanes_finish_at_once_and_leave_the_checkout_alone(repository, mega):
    (repository / "README").write_text("my edit\n")
    (repository / "draft.txt").write_text("mine\n")
    watched = [
        repository / name for name in (".git/config", ".git/index", ".git/HEAD", "README", "draft.txt")
    ]
    before = [path.read_bytes() for path in watched], git(".", "rev-parse", "main")
    plan = "".join(
        lane(f"l{n}", f"test -f l{n}-1 && grep -q start README && ! test -e draft.txt") for n in range(8)
    )
    report = mega(
        plan, WRITE + '; lanemem add episode "heron $LANEMEM_LANE"', "--max-parallel", 8, "--user", "ines"
    )
    assert (report["status"], merged_files(report)) == ("passed", {f"l{n}-1" for n in range(8)})
    assert ([path.read_bytes() for path in watched], git(".", "rev-parse", "main")) == before
    assert ask("status").items() >= {"memories": 8, "messages": 8, "pending": 0}.items()
    [hit] = ask("recall", "heron", "--lane", "l3", "--run", report["run"])["hits"]
    assert (hit["text"], hit["agent"], hit["user"]) == ("heron l3", "l3", "ines")
    assert all(f"Lane {name} merged" in text for name, text in inbox().items())
    assert ask("lane", "show", "l7").items() >= {"total": 1, "passing": 1, "next": None}.items()
    assert set(git(".", "log", "--format=%an", f"main..{report['branch']}").splitlines()) == {"lanemem"}
    assert not Path(report["lanes"][0]["worktree"]).is_relative_to(repository)


def test_uncommitted_files_are_named_and_a_dry_run_makes_nothing(repository):
    (repository / "draft é.txt").write_text("")
    done = run("mega", "a goal", "--command", "true", "--dry-run")
    assert "draft é.txt" in done.stderr and "a-goal" in done.stdout
    assert git(".", "branch", "--list", "lanemem/*") == "" and not (repository / ".git/lanemem").exists()


def test_the_prompt_carries_goal_feature_memory_and_the_last_failure(mega, tmp_path):
    run("add", "decision", "The api needs a heron key")
    run("add", "decision", "The api of omar is hidden", "--user", "omar")
    run("add", "decision", "The api is private", "--visibility", "private")
    command = 'cat >> "$OUT/prompts"; test -f tried && touch ok; touch tried; exit 7'
    report = mega(lane("api", "test -f ok || ! echo no-$((40+2))"), command, "--user", "ines")
    _, first, second = (tmp_path / "prompts").read_text().split("You are the lane")
    assert all(
        part in first for part in ("Goal of api", "Do api 1", "heron key", "lanemem add", "lanemem lane pass")
    )
    assert "omar" not in first and "is private" not in first
    assert ("no-42" in first, "no-42" in second, report["lanes"][0]["attempts"]) == (False, True, 2)


def test_a_feature_without_a_check_needs_a_claim(repository):
    command = f"{WRITE}; case $LANEMEM_LANE in says) lanemem lane pass;; edits) {CLAIM};; esac"
    report = ask("mega", "says", "edits", "silent", "--command", command, code=1)
    assert statuses(report) == {"says": "merged", "edits": "merged", "silent": "blocked"}
    assert (report["unverified"], merged_files(report)) == (2, {"says-1", "edits-1"})
    checked = ask("mega", "says", "--command", command, "--check", "false", "--max-attempts", 1, code=1)
    assert (checked["lanes"][0]["passing"], ask("lane", "show", "says")["passing"]) == (0, 0)
    assert ask("lane", "show", "says", "--run", report["run"])["passing"] == 1


def test_failed_work_is_kept_but_never_merged(mega, tmp_path):
    plan = lane("a", "true", "false", "! test -e a-2") + lane("b", "true", after=["a"])
    report = mega(plan, WRITE + '; echo $LANEMEM_FEATURE >> "$OUT/tries"', code=1)
    assert (tmp_path / "tries").read_text().split() == ["a-1", "a-2", "a-2", "a-2", "a-3"]
    assert (statuses(report), merged_files(report)) == ({"a": "blocked", "b": "skipped"}, {"a-1", "a-3"})
    side = git(".", "branch", "--list", "lanemem/blocked/*")
    assert git(".", "show", f"{side}:a-2") == "done"
    assert "a-2 is blocked" in inbox()["a"] and side in inbox()["a"] and "lane a" in inbox()["b"]


@pytest.mark.parametrize(
    "tamper",
    [
        CLAIM,
        'sed -i.bak s/exit/echo/ "$LANEMEM_FEATURES"',
        'echo { > "$LANEMEM_FEATURES"',
        'rm "$LANEMEM_FEATURES"',
    ],
)
def test_the_agents_word_proves_nothing(mega, tamper):
    report = mega(lane("a", "exit 1"), tamper, "--max-attempts", 2, code=1)
    [feature] = ask("lane", "show", "a")["features"]
    assert (report["lanes"][0]["passing"], feature["passes"], feature["check"]) == (0, False, "exit 1")
    is_claim = tamper == CLAIM
    assert (inbox()["a"].count("Corrected:"), inbox()["a"].count("Undone:")) == (is_claim, not is_claim)
    assert "claimed" not in ask("report")["lanes"][0]["failure"]


def test_an_agent_may_block_its_feature(mega):
    report = mega(lane("a", "true"), 'lanemem lane block "no printer"', code=1)
    assert report["lanes"][0]["attempts"] == 1 and "no printer" in inbox()["a"]
    assert ask("lane", "show", "a")["features"][0]["blocker"] == "no printer"


def test_a_lane_starts_from_the_merged_work_of_those_it_waits_for(mega, from_base):
    plan = lane("c", "test -f a-1 -a -f b-1", after=["a", "b"]) + lane("a", "true") + lane("b", "true")
    report = mega(plan, f"{WRITE}; ls > seen-$LANEMEM_LANE", "--max-parallel", 1)
    assert ["a-1" in git(".", "show", f"{report['branch']}:seen-{name}") for name in "bc"] == [False, True]


def test_parallelism_is_bounded_and_used(mega, tmp_path):
    command = (
        'echo 1 >> "$OUT/log"; until [ $(grep -c "^1" "$OUT/log") -ge 2 ]; do sleep 0.05; done; '
        'sleep 0.2; echo -1 >> "$OUT/log"'
    )
    mega("".join(lane(name, "true") for name in "abcde"), command, "--max-parallel", 2)
    steps = list(map(int, (tmp_path / "log").read_text().split()))
    assert max(sum(steps[:n]) for n in range(len(steps))) == 2


def test_a_worker_drains_while_lanes_run(mega):
    command = """echo '{"text": "heron"}' >> "$LANEMEM_HOME/queue.jsonl"
        until lanemem status --json | grep -q '"memories": 1'; do sleep 0.1; done; touch seen"""
    assert (
        mega(lane("a", "test -f seen"), command, env={"LANEMEM_LANES_ATTEMPT_TIMEOUT": "30"})["status"]
        == "passed"
    )


def test_a_commit_hooks_refusal_is_a_failed_attempt(repository, mega):
    hook = repository / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\n! test -e bad || { echo 'no bad files'; exit 1; }\n")
    hook.chmod(0o755)
    report = mega(lane("a", "true"), 'if grep -q "no bad files"; then mv bad good; else touch bad; fi')
    assert (report["lanes"][0]["attempts"], merged_files(report)) == (2, {"good"})
    assert statuses(mega(lane("a", "true"), "touch bad", code=1)) == {"a": "blocked"}
    assert (
        git(".", "ls-tree", "--name-only", git(".", "branch", "--list", "lanemem/blocked/*"), "bad") == "bad"
    )


def test_the_users_git_settings_neither_prompt_nor_get_lost(mega):
    for setting in ("user.name Ines", "user.email ines@example.org", "commit.gpgsign true", "merge.ff only"):
        git(".", "config", *setting.split())
    report = mega(
        lane("a", "true") + lane("b", "true"), f"{WRITE}; git add -A; git commit -m own; touch more"
    )
    assert set(git(".", "log", "--format=%an", f"main..{report['branch']}").splitlines()) == {"Ines"}
    assert "own" in git(".", "log", "--format=%s", report["branch"]).splitlines()


def test_no_other_branch_is_committed_to(repository, mega):
    git(".", "branch", "mine")
    env = {"GIT_DIR": str(repository / ".git"), "GIT_INDEX_FILE": str(repository / ".git/index")}
    assert merged_files(mega(lane("a", "true"), f"git checkout mine; {WRITE}", env=env)) == {"a-1"}
    assert git(".", "rev-parse", "mine") == git(".", "rev-parse", "main") and git(".", "status", "-s") == ""


def test_a_ruined_worktree_fails_only_its_lane(mega):
    report = mega(
        lane("a", "true") + lane("b", "true"), f'{WRITE}; [ $LANEMEM_LANE = b ] || rm -r "$PWD"', code=1
    )
    assert statuses(report) == {"a": "failed", "b": "merged"}


def test_a_tracked_checklist_is_updated_on_the_runs_branch_only(repository):
    source = '{"items": [\n  {"title": "Tide table", "status": "todo"} // soon\n]}\n'
    (repository / "tides.json").write_text(source)
    (repository / "plan.toml").write_text("[[lane]]\nname = 'a'\ngoal = 'g'\nchecklist = 'tides.json'")
    git(".", "add", "-A")
    git(".", "commit", "-qm", "Plan")
    report = ask("mega", "--plan", "plan.toml", "--command", "lanemem lane pass")
    assert git(".", "show", f"{report['branch']}:tides.json") == source.replace("todo", "done").strip()
    assert (repository / "tides.json").read_text() == source


def test_lanes_start_from_base_and_goals_stay_text(repository):
    git(".", "tag", "old")
    git(".", "rm", "-q", "README")
    git(".", "commit", "-qm", "Later")
    goal = "$(touch pwned) `touch pwned`; --amend"
    report = ask(
        "mega", goal, "--base", "old", "--command", "cat > prompt; lanemem lane pass", "--check", "cat README"
    )
    assert merged_files(report) == {"prompt"} and goal in git(".", "show", f"{report['branch']}:prompt")
    assert recalled("pwned") == []


def test_an_attempt_is_bounded_in_time_and_leaves_no_process(mega, tmp_path):
    command = 'sleep 100 & echo $! > "$OUT/pid"; wait'
    mega(lane("a", "false"), command, "--max-attempts", 1, code=1, env={"LANEMEM_LANES_ATTEMPT_TIMEOUT": "4"})
    assert not is_alive(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_its_processes(repository, spawn, tmp_path, number):
    pids = tmp_path / "pids"
    command = f"sleep 100 & echo $! >> '{pids}'; wait"
    process = spawn(
        LANEMEM, "mega", "a", "b", "c", "--max-parallel", 2, "--command", command, "--json", stdout=-1
    )
    eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
    assert ask("clean")["removed"] == []
    process.send_signal(number)
    report = json.load(process.stdout)
    assert (process.wait(), report["status"], set(inbox())) == (1, "interrupted", {"a", "b", "c"})
    assert not any(is_alive(int(pid)) for pid in pids.read_text().split())


def test_runs_that_cannot_start_are_refused(tmp_path):
    start = ("mega", "goal", "--command", "true")
    assert "git init" in run(*start, code=1).stderr
    (tmp_path / "empty").mkdir()
    git(tmp_path / "empty", "init", "-q")
    assert "no commit" in run(*start, cwd="empty", code=1).stderr
    git(tmp_path / "empty", "commit", "-qm", "Start", "--allow-empty")
    assert "'nope'" in run(*start, "--base", "nope", cwd="empty", code=1).stderr
    assert (
        "XDG_STATE_HOME"
        in run(*start, cwd="empty", env={"XDG_STATE_HOME": f"{tmp_path}/empty/s"}, code=1).stderr
    )
    assert "--command" in run("mega", "goal", cwd="empty", code=2).stderr


def test_a_pass_that_later_work_breaks_is_reopened_before_the_merge(mega):
    plan = lane("a", "test -f a-1", "test -f a-2")
    report = mega(plan, f"rm -f a-1; {WRITE}")
    assert (merged_files(report), report["lanes"][0]["attempts"]) == ({"a-1", "a-2"}, 3)
    seesaw = mega(plan, f"rm -f a-?; {WRITE}", code=1)
    assert (statuses(seesaw), seesaw["lanes"][0]["passing"]) == ({"a": "blocked"}, 1)


@pytest.mark.parametrize(
    "slip",
    [
        "git checkout -qb $LANEMEM_FEATURE main",
        "git reset --hard main",
        "git checkout --orphan $LANEMEM_FEATURE",
        'touch "$(git rev-parse --git-dir)/index.lock"',
    ],
)
def test_an_agents_slip_with_git_loses_no_pass(mega, slip):
    assert merged_files(mega(lane("a", "true", "true"), f"{slip}; {WRITE}")) == {"a-1", "a-2"}


def test_work_that_git_would_leave_out_is_named(mega):
    nested = "git init -q sub; touch sub/f; git -C sub add f; git -C sub commit -qm x"
    report = mega(lane("a", "true"), f'if grep -q "of their own"; then rm -rf sub/.git; else {nested}; fi')
    assert merged_files(report) == {"sub/f"}
    ignored = mega(lane("a", "true"), "echo lib > .gitignore; mkdir lib; touch lib/x")
    assert "lib/" in ignored["lanes"][0]["notes"][0]


def test_untracked_hooks_run_and_accept_our_messages(repository, mega, from_base):
    (repository / ".hooks").mkdir()
    hook = repository / ".hooks/commit-msg"
    hook.write_text('#!/bin/sh\ngrep -E "^(feat|Merge branch)" "$1" >> "$OUT/messages"\n')
    hook.chmod(0o755)
    git(".", "config", "core.hooksPath", ".hooks")
    mega(lane("a", "true") + lane("b", "true"), WRITE)
    assert len((repository.parent.parent / "messages").read_text().splitlines()) == 3


def test_an_agents_edit_to_a_tracked_checklist_is_not_merged(repository):
    features = [{"title": check, "check": check, "passes": False} for check in ("true", "false")]
    (repository / "list.json").write_text(json.dumps(features))
    (repository / "plan.toml").write_text("[[lane]]\nname = 'a'\nchecklist = 'list.json'")
    git(".", "add", "-A")
    git(".", "commit", "-qm", "Plan")
    report = ask(
        "mega", "--plan", "plan.toml", "--command", "sed -i.bak 's/: false/: true/g' list.json", code=1
    )
    merged = json.loads(git(".", "show", f"{report['branch']}:list.json"))
    assert [feature["passes"] for feature in merged] == [True, False] and "edited list.json" in inbox()["a"]


def test_a_run_goes_on_when_nobody_reads_its_log(repository, spawn):
    process = spawn(LANEMEM, "mega", "a", "--command", "lanemem lane pass", stderr=-1)
    process.stderr.close()
    assert process.wait() == 0 and "merged" in inbox()["a"]
