"""A person steers a run, while it goes and after it has ended."""

import json
import subprocess
from pathlib import Path

import pytest

from lane_support import (
    ONCE,
    ONE_AT_A_TIME,
    SAVE_PROMPT,
    WRITE,
    as_the_first_release_kept_it,
    commit,
    inbox,
    is_alive,
    lane,
    merged,
    merged_files,
    prompt_of,
    said,
    statuses,
)
from lanemem import LanememError, Project
from lanemem.views import pull_request
from lanemem.views import runs as run_views
from support import LANEMEM, ask, eventually, git, run, run_script

# The lane `slow` leaves a draft and waits until it may go on.
SLOW = f"""{SAVE_PROMPT}; if [ $LANEMEM_LANE = slow ]; then
    touch draft; echo $$ > "$OUT/pid.tmp"; mv "$OUT/pid.tmp" "$OUT/pid"
    until [ -e "$OUT/go" ]; do sleep 0.05; done
fi; date +%N > "$LANEMEM_FEATURE"; echo $$ >> "$LANEMEM_FEATURE" """


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", str(tmp_path))


@pytest.fixture
def project(repository):
    with Project(repository) as opened:
        yield opened


@pytest.fixture
def going(project, tmp_path):
    def start(plan, command=SLOW, **options):
        (tmp_path / "plan.toml").write_text(plan + lane("slow", "test -f slow-1"))
        started = project.start(plan=tmp_path / "plan.toml", command=command, max_parallel=4, **options)
        eventually((tmp_path / "pid").exists, seconds=60)
        return started

    return start


def await_status(started, name, status):
    eventually(lambda: statuses(started.summary()).get(name) == status, seconds=60)


def finish(started, tmp_path):
    (tmp_path / "go").touch()
    return started.wait()


def calls(project):
    return [message["title"] for message in project.inbox.list() if message["needs_person"]]


def test_one_lane_is_stopped_and_resumed_while_the_run_goes(going, project, tmp_path):
    hold = 'until [ -e "$OUT/go" ]; do sleep 0.05; done'
    started = going(lane("other", hold))
    pid = int((tmp_path / "pid").read_text())
    stopped = ask("stop", "--lane", "slow", env={"LANEMEM_LANE": "other"})
    assert (stopped["status"], statuses(stopped)) == ("running", {"other": "running", "slow": "stopped"})
    assert not is_alive(pid)
    assert "must be pending, stopped" in run("resume", "--lane", "other", code=1).stderr
    assert ask("resume", "--lane", "slow")["status"] == "running"
    assert merged_files(finish(started, tmp_path)) == {"other-1", "slow-1", "draft"}


def test_a_run_ends_without_its_stopped_lane_and_only_that_goes_on(going, project, tmp_path):
    started = going(lane("a", "true") + lane("b", "true", after=["slow"]))
    started.stop("slow")
    ended = started.wait()
    assert (ended["status"], statuses(ended)) == (
        "stopped",
        {"a": "merged", "b": "skipped", "slow": "stopped"},
    )
    assert "on purpose" in run("resume", code=1).stderr
    assert "resume " + ended["run"] + " --lane slow" in run("report").stdout
    (tmp_path / "go").touch()
    alone = project.resume(lane="slow").wait()
    assert statuses(alone) == {"a": "merged", "b": "pending", "slow": "merged"}
    assert "`lanemem resume` starts them" in alone["reason"]
    assert project.resume().wait()["status"] == "passed"


def test_the_environment_selects_no_lane(going):
    going(lane("other", "sleep 99"))
    assert set(statuses(ask("stop", env={"LANEMEM_LANE": "slow"})).values()) == {"stopped"}


def test_a_lane_is_stopped_in_the_middle_of_a_batch(going, tmp_path, from_base):
    check = '[ -n "$LANEMEM_LANE" ] || ! [ -f slow-1 ] || { touch "$OUT/checking"; sleep 99; }'
    started = going(lane("a", "true"), check=check)
    await_status(started, "a", "merged")
    (tmp_path / "go").touch()
    eventually((tmp_path / "checking").exists)
    started.stop("slow")
    assert merged_files(started.wait()) == {"a-1"}


def test_a_going_run_takes_a_new_lane_feedback_and_a_drop(going, project, tmp_path):
    started = going(lane("a", "test -f a-1") + lane("b", "test -f b-1"))
    await_status(started, "a", "merged")
    await_status(started, "b", "merged")
    first = merged(started.summary(), "a-1")
    assert ask("lane", "add", "docs", "Write the docs", "--check", "test -f docs-1", "--after", "a")["live"]
    assert ask("lane", "reopen", "a", "Use tabs, never spaces")["live"]
    dropped = ask("lane", "drop", "b")
    assert "b-1" not in merged_files(started.summary()) and git(".", "show", f"{dropped['kept_on']}:b-1")
    report = finish(started, tmp_path)
    assert (report["status"], statuses(report)["b"]) == ("passed", "dropped") and merged(
        report, "a-1"
    ) != first
    assert merged_files(report) == {"a-1", "docs-1", "slow-1", "draft"}
    owners_words = prompt_of(tmp_path, "a-1").partition("<lanemem-owner>")[2].partition("</lanemem-owner>")[0]
    assert "Use tabs, never spaces" in owners_words and "agent's words" not in owners_words
    assert prompt_of(tmp_path, "docs-1").count("Write the docs") == 1
    hit = project.memory.recall("tabs or spaces")[0]
    assert (hit.kind, hit.origin, hit.paths) == ("decision", "person", ["a-1"])


def test_on_an_ended_run_what_needs_an_agent_waits_for_a_resume(mega, project, tmp_path):
    mega(lane("a", "true") + lane("b", "true", after=["a"]), f"ls > $OUT/seen-$LANEMEM_LANE; {SLOW}")
    project.runs.clean()
    sent = project.run().reopen("a", "Again", as_agent=True)
    assert (sent["live"], sent["origin"]) == (False, "agent")
    assert "lanemem resume" in run("lane", "add", "c", "More", "--check", "test -f c-1").stdout
    report = ask("resume")
    assert [one["attempts"] for one in report["lanes"]] == [2, 1, 1] and "b-1" in (
        tmp_path / "seen-a"
    ).read_text()
    assert "Again" in prompt_of(tmp_path, "a-1") and "<lanemem-owner>" not in prompt_of(tmp_path, "a-1")


def test_a_deleted_branch_is_missed_even_if_all_its_work_was_sent_back(mega, project):
    branch = mega(lane("a", "true"), WRITE)["branch"]
    tip = git(".", "rev-parse", branch)
    project.run().reopen("a", "Shorter, please")
    git(".", "update-ref", "-d", f"refs/heads/{branch}")
    done = run("resume", code=1)
    assert f"git branch {branch} {tip}" in done.stdout + done.stderr


def test_feedback_that_changes_nothing_is_named(mega, project):
    mega(lane("a", "true"), WRITE)
    project.run().reopen("a", "Shorter, please")
    report = project.run().report()
    assert report["merged_but_sent_back"] == ["a"] and list(report["commands"]) == ["review", "retry", "tidy"]
    assert "a: what was sent back is still on this branch" in run_views.report(report)
    assert "the branch still has that earlier work" in pull_request.description(report)
    assert "changed nothing" in said(project.resume().wait())
    assert project.run().report()["merged_but_sent_back"] == []


def test_a_drop_is_refused_if_the_rest_fails_without_it_unless_forced(mega, project):
    report = mega(lane("a", "true") + lane("b", "test -f a-1", after=["a"]), WRITE)
    tip = git(".", "rev-parse", report["branch"])
    refusal = run("lane", "drop", "a", code=1).stderr
    assert "b-1 of the lane b fails" in refusal and git(".", "rev-parse", report["branch"]) == tip
    assert project.run().summary()["status"] == "passed"
    assert "built on it: b" in run("lane", "drop", "a", "--force").stdout
    assert merged_files(report) == {"b-1"} and git(".", "rev-parse", f"{report['branch']}^") == tip
    assert statuses(project.run().summary()) == {"a": "dropped", "b": "pending"}


def test_a_drop_is_refused_by_the_runs_check_or_by_later_changes_to_its_lines(mega, project):
    plan = lane("a", "true") + lane("b", "true") + lane("c", "true")
    agent = f"{WRITE}; [ $LANEMEM_LANE = a ] || echo $LANEMEM_LANE > README"
    mega(plan, agent, "--check", "test -f a-1", *ONE_AT_A_TIME)
    with pytest.raises(LanememError, match="test -f a-1"):
        project.run().drop("a")
    with pytest.raises(LanememError, match=r"same lines of README.*built on it: c"):
        project.run().drop("b", force=True)
    assert project.run().drop("c")["built_on"] == project.run().drop("b")["built_on"] == []
    assert merged(project.run().summary(), "README") == "start"


def test_a_lane_of_the_first_release_is_dropped(mega, repository, from_base):
    report = mega(lane("a", "true", "true") + lane("b", "true"), WRITE, *ONE_AT_A_TIME)
    as_the_first_release_kept_it(repository / ".git/lanemem/runs" / report["run"])
    kept = ask("lane", "drop", "a")["kept_on"]
    run("clean")
    assert "passed, 1/1 features pass" in run("report").stdout
    assert merged_files(report) == {"b-1"} and git(".", "show", f"{kept}:a-2") == "done"


def test_work_finished_by_hand_is_checked_and_merged(mega, project):
    report = mega(lane("a", "grep -q right a-1") + lane("b", "true", after=["a"]), WRITE, *ONCE, code=1)
    worktree = Path(report["lanes"][0]["worktree"])
    assert f"Finish it in {worktree}" in run("report").stdout
    (worktree / "a-1").write_text("wrong")
    assert "grep -q right" in run("lane", "done", "a", code=1).stderr
    assert (worktree / "a-1").read_text() == "wrong" and merged_files(report) == set()
    assert statuses(project.run().summary())["a"] == "blocked" and calls(project)
    (worktree / "a-1").write_text("right")
    assert ask("lane", "done", "a")["pending"] == ["b"] and merged(report, "a-1") == "right"
    assert calls(project) == [] and ask("resume")["status"] == "passed"


def test_a_lane_that_ends_blocked_calls_once_and_one_that_goes_on_calls_at_once(mega, project):
    mega(lane("a", "false") + lane("b", "false", "test -f b-2"), WRITE, *ONCE, code=1)
    titles = sorted(title.partition(":")[0] for title in calls(project))
    assert titles == ["Lane a blocked", "Lane b blocked", "Lane b blocked b-1"]
    assert "`git merge` of that branch brings it back" in inbox()["a"] and "lane unblock a" in inbox()["a"]


def test_the_report_names_no_worktree_that_clean_has_removed(mega):
    mega(lane("a", "false"), WRITE, *ONCE, code=1)
    run("clean")
    report = run("report").stdout
    assert "lane unblock a" in report and "Finish it in" not in report


def test_a_conflict_is_resolved_by_hand(mega, project, from_base):
    agent = "[ $LANEMEM_TASK = merge ] || echo $LANEMEM_LANE > shared"
    report = mega(lane("a", "grep a shared") + lane("b", "grep b shared"), agent, *ONE_AT_A_TIME, code=1)
    worktree = Path(report["lanes"][1]["worktree"])
    with pytest.raises(LanememError, match="git merge"):
        project.run().done("b")
    with pytest.raises(subprocess.CalledProcessError):
        git(worktree, "merge", report["branch"])
    (worktree / "shared").write_text("ab")
    project.run().done("b")
    assert (merged(report, "shared"), project.run().summary()["status"]) == ("ab", "passed")


def test_a_corrected_check_takes_up_the_work_that_the_old_one_blocked(mega, project):
    agent = 'mkdir "$OUT/once" && touch precious; true'
    mega(lane("a", "true"), agent, "--check", "test -f preciuos", *ONCE, code=1)
    assert "was not found" in run("resume", "--check", "tesst -f precious", code=1).stderr
    assert project.run().records().record.check == "test -f preciuos"
    assert merged_files(ask("resume", "--check", "test -f precious")) == {"precious"} and calls(project) == []


def test_a_corrected_check_has_to_pass_on_what_was_merged(mega):
    mega(lane("a", "true"), WRITE, "--check", "true", *ONCE)
    assert statuses(ask("resume", "--check", "test -f other", code=1)) == {"a": "blocked"}


def test_a_going_run_takes_a_corrected_check_and_set_up(going, tmp_path):
    commit({".gitignore": "made\n"})
    started = going(lane("a", "true"), check="false", setup="echo old > made", max_attempts=1)
    await_status(started, "a", "blocked")
    assert ask("resume", "--check", "grep new made", "--setup", "echo new > made")["status"] == "running"
    await_status(started, "a", "merged")
    assert finish(started, tmp_path)["status"] == "passed"


HELD_CHECK = 'touch "$OUT/checking"; until [ -e "$OUT/corrected" ]; do sleep 0.05; done'


@pytest.fixture
def corrected_during_check(project, tmp_path):
    def run_with(old, new):
        commit({".gitignore": "own\n"})  # So that the lane's pass does not stand for the merge's.
        (tmp_path / "plan.toml").write_text(lane("a", "true"))
        started = project.start(
            plan=tmp_path / "plan.toml", command=f"{WRITE}; touch own", check=old, max_attempts=1
        )
        eventually((tmp_path / "checking").exists, seconds=60)
        assert ask("resume", "--check", new)["status"] == "running"
        (tmp_path / "corrected").touch()
        return started.wait()

    return run_with


def test_a_batch_does_not_pass_by_a_check_that_was_corrected_meanwhile(corrected_during_check):
    report = corrected_during_check(f'[ -n "$LANEMEM_LANE" ] || {{ {HELD_CHECK}; }}', "false")
    assert report["status"] == "failed" and merged_files(report) == {".gitignore"}


def test_an_attempt_does_not_fail_by_a_check_that_was_corrected_meanwhile(corrected_during_check):
    report = corrected_during_check(f"{HELD_CHECK}; false", "test -f a-1")
    assert report["status"] == "passed" and report["lanes"][0]["attempts"] == 1


def test_a_command_takes_effect_once_if_the_supervisor_dies_over_it(repository, project, tmp_path, spawn):
    dying = """import os, sys
from lanemem.cli.main import main
from lanemem.runs.database import RunDatabase
RunDatabase.reply_to = lambda *_: os._exit(1)
sys.argv[0] = 'lanemem'
main()"""
    (tmp_path / "plan.toml").write_text(lane("slow", "true"))
    python = Path(LANEMEM).with_name("python")
    spawn(python, "-c", dying, "mega", "--plan", tmp_path / "plan.toml", "--command", SLOW)
    eventually((tmp_path / "pid").exists, seconds=60)
    assert not project.run().add_lane("docs", "Write the docs")["live"]
    assert statuses(project.run().summary()) == {"slow": "interrupted", "docs": "pending"}


def test_a_corrected_plan_keeps_passes_and_what_options_overruled(mega, tmp_path):
    agent = f'echo $LANEMEM_FEATURE >> "$OUT/tries"; {WRITE}'
    mega(
        "check = 'false'\n" + lane("a", "test -f a-1", "test -f typo"),
        agent,
        "--check",
        "true",
        *ONCE,
        code=1,
    )
    (tmp_path / "plan.toml").write_text(
        "check = 'false'\n" + lane("a", "test -f a-1", "test -f a-2") + lane("new", "true", after=["a"])
    )
    assert merged_files(ask("resume", "--plan", tmp_path / "plan.toml")) == {"a-1", "a-2", "new-1"}
    assert (tmp_path / "tries").read_text().split() == ["a-1", "a-2", "a-2", "new-1"]


def add_feature(repository, run_id, name):
    path = repository / ".git/lanemem/runs" / run_id / "lanes" / name / "features.json"
    checklist = json.loads(path.read_text())
    checklist["features"].append({"id": "extra", "description": "One more", "check": "test -f extra"})
    path.write_text(json.dumps(checklist))


def test_a_feature_added_to_an_ended_run_is_taken_up(mega, repository):
    add_feature(repository, mega(lane("a", "true"), WRITE)["run"], "a")
    assert merged_files(ask("resume")) == {"a-1", "extra"}


def test_a_feature_added_to_a_going_run_is_taken_up_or_refused_aloud(going, project, repository, tmp_path):
    started = going(lane("a", "true"))
    next(event for event in started.events() if event["type"] == "lane_ended")
    add_feature(repository, started.id, "a")
    add_feature(repository, started.id, "slow")
    eventually(lambda: "extra" in merged_files(started.summary()), seconds=60)
    assert "Not taken up: extra" in said(finish(started, tmp_path))
    assert any("was not taken up" in message["title"] for message in project.inbox.list())


def test_a_feature_added_while_main_is_told_of_its_lanes_end_is_built(repository, tmp_path):
    adding = """from lanemem.cli.main import main
from lanemem.orchestrator.telling import Teller
of_end = Teller.of_end
def add_once(teller, lane, is_news):
    Teller.of_end = of_end
    of_end(teller, lane, is_news)
    extra = {"id": "extra", "description": "One more", "check": "test -f extra"}
    lane.checklist.added(extra).write(lane.checklist_path)
Teller.of_end = add_once
main()"""
    (tmp_path / "plan.toml").write_text(lane("a", "true"))
    done = run_script(adding, "mega", "--plan", tmp_path / "plan.toml", "--command", WRITE)
    assert (done.returncode, merged_files(ask("report"))) == (0, {"a-1", "extra"})


def test_a_lanes_agent_cannot_steer_its_run(mega, tmp_path):
    tries = [
        "stop --lane a",
        "resume --check true",
        "lane add x y",
        "lane reopen a z",
        "lane drop a",
        "lane done a",
        f"loop promote {ask('loop', 'open', 'Add a footer')['id']} --feature-of a",
    ]
    agent = "; ".join(f'lanemem {words} 2>> "$OUT/said"' for words in tries)
    report = mega(
        lane("a", "true") + lane("b", "true", after=["a"]), f"[ $LANEMEM_LANE = a ] || {{ {agent}; }}"
    )
    assert (tmp_path / "said").read_text().count("cannot steer its own run") == len(tries)
    assert statuses(report) == {"a": "merged", "b": "merged"}


def test_a_wrong_name_or_state_gets_the_right_ones(mega, project):
    mega(lane("api", "true") + lane("stuck", "false"), WRITE, *ONCE, code=1)
    found = project.run()
    for refused, words in [
        (lambda: found.drop("apy"), "Known: api, stuck"),
        (lambda: found.stop("api"), "api is merged, so it cannot be stopped.* must be pending, running"),
        (lambda: found.reopen("stuck", "x"), "Lanes with passes: api"),
        (lambda: found.reopen("api", " "), "feedback is empty"),
        (lambda: found.reopen("api", "x", feature="nine"), "These are: api-1"),
        (lambda: found.add_lane("API", "x"), "none of: api, stuck"),
        (lambda: found.add_lane("a b", "x"), "lane"),
        (lambda: found.add_lane("new", "x", after="apy"), "Known: api, stuck"),
        (lambda: found.add_lane("new", "x", check="if"), "cannot run"),
        (lambda: found.done("api"), "no new work"),
    ]:
        with pytest.raises(LanememError, match=words):
            refused()
    assert statuses(found.summary()) == {"api": "merged", "stuck": "blocked"}


ASKING = f"""if grep -q "Answer: euros"; then {WRITE}; else lanemem lane ask "Which currency?"; fi"""


def test_a_run_that_waits_for_an_answer_says_so_in_one_message(mega, project):
    report = mega(lane("a", "test -f a-1") + lane("b", "true", after=["a"]), ASKING, code=1)
    assert (report["status"], report["waiting"]) == ("failed", True)
    assert "failed" not in run("report").stdout + run("runs").stdout
    assert [message["title"] for message in project.inbox.list()] == ["Lane a asks about a-1"]
    project.run().answer("a", "euros")
    assert project.inbox.list() == [] and not project.run().summary()["waiting"]


def test_an_answer_that_arrives_while_the_run_dreams_is_not_stranded(repository, tmp_path, spawn):
    dreaming = f"""import sys, time, pathlib
from lanemem.learning.dreams import dreaming
from lanemem.cli.main import main
def dream(*_, **__):
    pathlib.Path('{tmp_path}/dreaming').touch()
    while not pathlib.Path('{tmp_path}/wake').exists():
        time.sleep(0.05)
dreaming.dream = dream
sys.argv[0] = 'lanemem'
main()"""
    python = Path(LANEMEM).with_name("python")
    spawn(python, "-c", dreaming, "mega", "a", "--command", f"{ASKING} && test -f a-1 && lanemem lane pass")
    eventually((tmp_path / "dreaming").exists, seconds=60)
    assert "lanemem resume" in run("lane", "answer", "a", "euros").stdout
    resuming = spawn(LANEMEM, "resume")
    (tmp_path / "wake").touch()
    assert resuming.wait() == 0
