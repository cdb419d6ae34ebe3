"""Lanes merge in batches, only the culprit goes back, and nothing is checked twice."""

import sys

import pytest

from lane_support import ONE_AT_A_TIME, WRITE, commit, lane, merged, merged_files, said, statuses
from lanemem import Project
from support import git

# A check in a lane has that lane's name.
COUNTED = 'echo "${LANEMEM_LANE:-merge}" >> "$OUT/checks"'


def checks(tmp_path):
    return (tmp_path / "checks").read_text().split()


def bare(*names):
    return "".join(f"[[lane]]\nname = '{name}'\ngoal = 'Goal of {name}'\n" for name in names)


# Holds a merge check until all lanes have come to the queue.
AWAIT_ALL = """import glob, os, sqlite3, time
[path] = glob.glob(os.environ["LANEMEM_CHECKOUT"] + "/.git/lanemem/runs/*/run.sqlite")
missing = "SELECT lane FROM lanes EXCEPT SELECT lane FROM events WHERE type = 'lane_queued'"
while sqlite3.connect(path).execute(missing).fetchall():
    time.sleep(0.1)
"""


@pytest.fixture
def in_one_batch(mega, tmp_path, from_base):
    def start(names, work, check, **options):
        (tmp_path / "await.py").write_text(AWAIT_ALL)
        waiting = f"""[ -n "$LANEMEM_LANE" ] || '{sys.executable}' -S "$OUT/await.py" """
        agent = f'{work}; sed -i.bak s/false/true/ "$LANEMEM_FEATURES"'
        check = f"{COUNTED}; {waiting}; {check}"
        return mega(bare(*names), agent, "--check", check, "--max-parallel", len(names), **options)

    return start


def test_lanes_that_are_ready_are_checked_together(in_one_batch, tmp_path):
    report = in_one_batch("abcdefgh", WRITE, "true")
    assert len(merged_files(report)) == 8 and checks(tmp_path).count("merge") <= 2


def test_of_two_lanes_that_fail_together_only_one_goes_back(in_one_batch, tmp_path, monkeypatch):
    monkeypatch.setenv("LANEMEM_LANES_MERGE_ATTEMPTS", "1")
    names = [f"l{number}" for number in range(16)]
    report = in_one_batch(names, WRITE, "! test -f l5-1 -a -f l11-1", code=1)
    refused = [name for name, status in statuses(report).items() if status != "merged"]
    assert refused in (["l5"], ["l11"]) and len(merged_files(report)) == 15
    assert checks(tmp_path).count("merge") <= 9
    assert [one["name"] for one in report["lanes"] if one["attempts"] > 1] == refused
    for tip in git(".", "log", "-g", "--format=%H", report["branch"]).split():
        assert not {"l5-1", "l11-1"} <= set(git(".", "ls-tree", "--name-only", tip).split())


def test_a_bystander_merges_while_another_lane_mends(mega, tmp_path, from_base):
    wait = "until {}; do sleep 0.05; done".format
    agent = f"""case $LANEMEM_LANE-$LANEMEM_TASK in
        a-*) echo a > shared;;
        b-feature) {wait("git cat-file -e lanemem/run/$LANEMEM_RUN:shared")}; echo b > shared;;
        b-merge) touch "$OUT/mending"; {wait("git cat-file -e lanemem/run/$LANEMEM_RUN:c-1")}
            echo ab > shared;;
        c-*) {wait('[ -e "$OUT/mending" ]')}; {WRITE};; esac"""
    report = mega(lane("a", "true") + lane("b", "true") + lane("c", "true"), agent, "--max-parallel", 3)
    assert merged(report, "shared") == "ab" and [one["attempts"] for one in report["lanes"]] == [1, 2, 1]


def test_lanes_that_go_one_after_another_meet_no_conflict(mega):
    plan = "".join(lane(name, f"grep -q {name} log") for name in "abcdef")
    report = mega(plan, "echo $LANEMEM_LANE >> log", *ONE_AT_A_TIME)
    assert merged(report, "log").split() == list("abcdef") and {
        one["attempts"] for one in report["lanes"]
    } == {1}


def test_lanes_that_conflict_in_one_file_each_mend_once(mega, from_base):
    plan = "".join(lane(name, f"grep -q {name} log") for name in "abcd")
    agent = (
        "[ $LANEMEM_TASK = merge ] && sed -i.bak '/^[<=>]/d' log && rm log.bak || echo $LANEMEM_LANE >> log"
    )
    report = mega(plan, agent, "--max-parallel", 4)
    assert sorted(one["attempts"] for one in report["lanes"]) == [1, 2, 2, 2]


@pytest.mark.parametrize("setup", [(), ("--setup", "echo same > made")])
def test_a_tree_that_passed_is_not_checked_again(mega, tmp_path, setup):
    mega(lane("a", 'echo own >> "$OUT/checks"'), WRITE, "--check", COUNTED, *setup)
    assert checks(tmp_path) == ["own", "a"]


def test_it_is_checked_again_where_the_set_up_gives_other_results(mega, tmp_path):
    commit({".gitignore": "installed\n", "needs": "left-pad\n"})
    mega(lane("a", "true"), "echo other > needs", "--setup", "cp needs installed", "--check", COUNTED)
    assert checks(tmp_path) == ["a", "merge"]


def test_one_script_for_all_features_runs_for_each(mega):
    commit({"check.sh": "test -f $LANEMEM_FEATURE"})
    plan = lane("a", "sh check.sh") + lane("b", "sh check.sh", after=["a"])
    report = mega(plan, f"rm -f a-1; {WRITE}")
    assert merged_files(report) >= {"a-1", "b-1"}


def test_a_batch_that_needs_each_lanes_ignored_files_fails_no_lane(in_one_batch):
    commit({".gitignore": "node_modules\n"})
    work = "L=$LANEMEM_LANE; [ $L = c ] || { mkdir -p node_modules/$L; touch node_modules/$L/x uses-$L; }"
    check = (
        'for use in uses-*; do [ "$use" = "uses-*" ] || test -f node_modules/${use#uses-}/x || exit 1; done'
    )
    report = in_one_batch("abcd", f"{work}; {WRITE}", check)
    assert {one["attempts"] for one in report["lanes"]} == {1} and "only with files that git ignores" in said(
        report
    )


def test_slow_checks_of_merged_features_run_side_by_side(mega, tmp_path, from_base):
    """In a lane it is slow. On the run's branch it waits until it has begun in a second worktree too."""
    await_second = 'until [ $(sort -u "$OUT/places" | wc -l) -gt 1 ]; do sleep 0.05; done'
    check = f'case $PWD in *@merge*) echo $PWD >> "$OUT/places"; {await_second};; *) sleep 4;; esac'
    report = mega("".join(lane(name, check) for name in "abcd"), WRITE, "--max-parallel", 4)
    assert len(set((tmp_path / "places").read_text().split())) > 1
    assert "@merge" not in git(".", "worktree", "list") and report["status"] == "passed"


def test_the_events_tell_of_the_queue(mega):
    mega(lane("a", "true"), WRITE)
    with Project() as project:
        kinds = [event["type"] for event in project.run().events()]
    assert kinds[-5:] == ["lane_queued", "batch_started", "lane_merged", "lane_ended", "run_ended"]
