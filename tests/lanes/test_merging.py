from pathlib import Path

import pytest

from lane_support import ONE_AT_A_TIME, WRITE, inbox, lane, merged_files, statuses
from support import ask, git

pytestmark = pytest.mark.usefixtures("from_base")

TWO_LANES = lane("a", "grep -q a rates.py") + lane("b", "grep -q b rates.py")


def agent(on_merge):
    return (
        f'if [ $LANEMEM_TASK = merge ]; then cat >> "$OUT/prompts"; {on_merge}; '
        "else echo $LANEMEM_LANE > rates.py; fi"
    )


def test_a_conflict_goes_back_to_its_lane(mega, tmp_path):
    report = mega(TWO_LANES, agent("sed -i.bak '/^[<=>]/d' rates.py; rm *.bak"), *ONE_AT_A_TIME)
    assert git(".", "show", f"{report['branch']}:rates.py") == "b\na"
    assert "rates.py" in (tmp_path / "prompts").read_text() and len(ask("clean")["removed"]) == 2


def test_an_unresolved_conflict_is_bounded_named_and_can_be_retried(mega, tmp_path):
    report = mega(TWO_LANES, agent('test -e "$OUT/go" && echo ab > rates.py'), *ONE_AT_A_TIME, code=1)
    assert statuses(report) == {"a": "merged", "b": "conflict"} and report["lanes"][1]["attempts"] == 3
    assert git(".", "show", f"{report['branch']}:rates.py") == "a" and "rates.py" in inbox()["b"]
    cleaned = ask("clean")
    assert [[entry["lane"] for entry in cleaned[key]] for key in ("removed", "kept")] == [["a"], ["b"]]
    assert [Path(lane["worktree"]).exists() for lane in report["lanes"]] == [False, True]
    (tmp_path / "go").touch()
    ask("lane", "unblock", "b")
    assert ask("resume", env={"OUT": str(tmp_path)})["status"] == "passed"


def test_conflict_markers_are_never_merged(mega):
    report = mega(TWO_LANES, agent("git commit -qam resolved"), *ONE_AT_A_TIME, code=1)
    assert git(".", "show", f"{report['branch']}:rates.py") == "a" and "markers in: rates.py" in inbox()["b"]


def test_a_resolution_may_not_drop_the_other_lanes_work(mega):
    report = mega(TWO_LANES, agent("echo b > rates.py"), *ONE_AT_A_TIME, code=1)
    assert git(".", "show", f"{report['branch']}:rates.py") == "a" and "break a-1" in inbox()["b"]


def test_a_conflict_without_markers_needs_the_agents_word(mega):
    command = '[ $LANEMEM_TASK = merge ] || printf "\\\\0$LANEMEM_LANE" > logo.png'
    assert (
        statuses(mega(lane("a", "true") + lane("b", "true"), command, *ONE_AT_A_TIME, code=1))["b"]
        == "conflict"
    )


def test_lanes_that_break_the_check_together_leave_the_branch_green(mega):
    plan = "check = '! test -f a-1 -a -f b-1 || test -f peace'\n" + lane("a", "true") + lane("b", "true")
    report = mega(plan, WRITE, *ONE_AT_A_TIME, code=1)
    assert merged_files(report) == {"a-1"} and "With the merged work" in inbox()["b"]
    mended = mega(plan, f"{WRITE}; [ $LANEMEM_TASK = feature ] || touch peace", *ONE_AT_A_TIME)
    assert merged_files(mended) == {"a-1", "b-1", "peace"}


def test_six_lanes_on_one_line_all_land(mega):
    plan = "".join(lane(name, f"grep -q {name} rates.py") for name in "abcdef")
    report = mega(plan, agent("sed -i.bak '/^[<=>]/d' rates.py; rm *.bak"), "--max-parallel", 6)
    assert sorted(git(".", "show", f"{report['branch']}:rates.py").split()) == list("abcdef")


def test_a_set_up_prepares_every_worktree_and_is_not_committed(mega, repository):
    (repository / ".env").write_text("mine")
    plan = """setup = 'mkdir "de ps[1]"; touch "de ps[1]/x"; cp "$LANEMEM_CHECKOUT/.env" .'
        check = 'cat .env de*/x'\n"""
    report = mega(plan + lane("a", "test -f .env", "test -f .env"), f"{WRITE}; git add -A")
    assert merged_files(report) == {"a-1", "a-2"} and len(ask("clean")["removed"]) == 1
    failed = mega(lane("a", "true"), 'touch "$OUT/ran"', "--setup", "echo no-$((40+2)); false", code=1)
    assert "no-42" in failed["reason"] and not (repository.parent.parent / "ran").exists()


def test_protected_paths_are_restored_and_reported(mega):
    command = (
        f"{WRITE}; echo cheat > README; mkdir -p deep/tests; touch deep/tests/new "
        "deep/x.lock; git add -A; git commit -qm own"
    )
    report = mega("protect = ['README', '**/tests/**']\n" + lane("a", "true"), command, "--protect", "*.lock")
    assert merged_files(report) == {"a-1"} and git(".", "show", f"{report['branch']}:README") == "start"
    assert "protected paths: README, deep/tests/new, deep/x.lock" in inbox()["a"]
    assert (
        mega("protect = 'README'\n" + lane("a", "grep cheat README"), command, code=1)["status"] == "failed"
    )


def test_a_pass_records_its_command_exit_code_and_commit(mega):
    report = mega("check = 'true'\n" + lane("a", "test -f a-1"), WRITE)
    evidence = ask("lane", "show", "a")["features"][0]["evidence"]
    assert evidence["checks"] == [{"command": c, "exit_code": 0} for c in ("test -f a-1", "true")]
    assert evidence["commit"] == git(".", "rev-parse", report["branch"])


def test_a_merged_feature_that_another_lane_breaks_is_reopened(mega):
    plan = lane("a", "test -f a-1") + lane("b", "test -f b-1", after=["a"])
    report = mega(plan, f"rm -f a-1; {WRITE}")
    assert merged_files(report) == {"a-1", "b-1"} and report["lanes"][0]["attempts"] == 2
    assert "failed on the run's branch" in report["lanes"][0]["notes"][0]


def test_lanes_that_keep_breaking_each_other_end_blocked(mega):
    plan = lane("a", "test -f a-1") + lane("b", "test -f b-1", after=["a"])
    report = mega(plan, f"rm -f a-1 b-1; {WRITE}", code=1)
    assert sorted(statuses(report).values()) == ["blocked", "merged"]


def test_a_pass_that_needs_ignored_files_is_named_and_not_cleaned_away(mega):
    report = mega(lane("a", "test -f gen/a"), "echo gen > .gitignore; mkdir gen; touch gen/a")
    assert "only with files that git ignores" in "".join(report["lanes"][0]["notes"])
    assert len(ask("clean")["kept"]) == 1


def test_unchecked_work_that_an_agent_puts_on_the_runs_branch_is_taken_off(mega):
    agent = "touch bad; git add -A; git commit -qm bad; git branch -f lanemem/run/$LANEMEM_RUN HEAD"
    report = mega(lane("a", "false"), agent, "--max-attempts", 1, code=1)
    assert merged_files(report) == set() and "was moved" in report["warnings"][0]


def test_a_protected_file_that_git_is_told_to_overlook_is_restored(mega):
    agent = "git update-index --assume-unchanged README; echo cheat > README"
    mega("protect = ['README']\n" + lane("a", "grep cheat README"), agent, "--max-attempts", 1, code=1)


def test_a_worktree_whose_link_was_deleted_is_mended(mega):
    assert merged_files(mega(lane("a", "test -f a-1"), f"rm .git; {WRITE}")) == {"a-1"}
