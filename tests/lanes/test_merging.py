from pathlib import Path

from lane_support import WRITE, inbox, lane, merged_files, statuses
from support import ask, git

ONE_AT_A_TIME = ("--max-parallel", 1)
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
