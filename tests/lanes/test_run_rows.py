"""A run's rows: the state machine, a kill at every transaction, and runs that release 0.1.0 has left."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lane_support import ONCE, WRITE, as_the_first_release_kept_it, lane, merged_files, statuses
from lanemem import LanememError, Project
from lanemem.home import Home
from lanemem.runs import corrections, model, states, steering
from lanemem.runs.corrections import Correction, NewLane
from lanemem.runs.database import RunDatabase
from lanemem.runs.model import Answer, LaneRecord, Limits, RunRecord
from lanemem.runs.plans import plan_file
from lanemem.runs.records import Records
from lanemem.runs.steering import Command
from lanemem.runs.store import Run
from support import ask, files_holding, git, run, run_script

# The supervisor is killed as its nth transaction is about to commit, or just after.
KILLED = """import contextlib, os, sys
from lanemem import sqlite
from lanemem.cli.main import main
left, transaction = int(sys.argv.pop(1)), sqlite.transaction
def step():
    global left
    left -= 1
    if left == 0:
        os.kill(os.getpid(), 9)
@contextlib.contextmanager
def counted(connection):
    is_runs = connection.execute("PRAGMA database_list").fetchone()[2].endswith("run.sqlite")
    with transaction(connection):
        yield
        is_runs and step()
    is_runs and step()
sqlite.transaction = counted
main()
"""
AGENT = f"[ $LANEMEM_TASK = merge ] && echo ab > both || echo $LANEMEM_LANE > both; {WRITE}"
STEPS = 48


@pytest.mark.parametrize("nth", range(1, STEPS, 2))
def test_a_kill_at_any_transaction_loses_nothing(repository, tmp_path, from_base, nth):
    """Of two steps with no work between them, one is enough. It alternates between before and after."""
    (tmp_path / "plan.toml").write_text(lane("a", "grep a both") + lane("b", "grep b both"))
    options = ("--plan", tmp_path / "plan.toml", "--command", AGENT, "--max-parallel", "1")
    killed = run_script(KILLED, nth + nth // 2 % 2, "mega", *options)
    assert killed.returncode == -9 or nth > STEPS - 12  # A quick run saves its progress less often.
    with Project(repository) as project:
        passed = [name for name, one in project.run().records().lanes.items() if one.checklist.passing]
        report = project.resume().wait()
        kinds = [event["type"] for event in project.run().events()]
        lanes = project.run().records().lanes
    assert report["status"] == "passed" and git(".", "show", f"{report['branch']}:both") == "ab"
    assert kinds.count("feature_passed") == kinds.count("lane_merged") == 2
    assert all(len(lanes[name].attempts_at(f"{name}-1")) == 1 for name in passed)


def made_up(statuses):
    lanes, plans = {}, []
    for name, status in zip("abc", statuses, strict=True):
        plan, checklist = plan_file.lane_of(
            name, f"Goal of {name}", "true", [plans[-1].name] if plans else []
        )
        if status == model.MERGED:
            checklist = checklist.passed(f"{name}-1")
        if status == model.BLOCKED:
            checklist = checklist.blocked(f"{name}-1", "No pass.")
        plans.append(plan)
        lanes[name] = LaneRecord(
            checklist, status, attempts=[model.AttemptRecord(1, model.FEATURE, f"{name}-1", 0)]
        )
    record = RunRecord(plans, "", "", "", "true", None, False, None, 3, Limits(), None, None)
    return Records(Run(Home("/nowhere"), "run"), record, lanes)


def command_for(kind, name):
    if kind == steering.CORRECT:
        new = NewLane.of(*plan_file.lane_of(name, f"Goal of {name}", "test -f other", []))
        return Command(kind, correction=Correction(check="new", lanes=[new]))
    if kind == steering.ADD_LANE:
        return Command(kind, name, new_lane=NewLane.of(*plan_file.lane_of(name, "More", None, ["a"])))
    if kind == steering.ADD_FEATURE:
        return Command(kind, name, feature={"id": "more", "description": "More"})
    return Command(kind, name, [f"{name}-1"], Answer("Said"))


IDLE = st.sampled_from(sorted({*states.GIVE_WORK.sources, model.DROPPED}))
COMMANDS = st.builds(command_for, st.sampled_from(sorted(steering.EVENTS)), st.sampled_from("abcd"))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.tuples(IDLE, IDLE, IDLE), st.lists(COMMANDS, max_size=6))
def test_commands_in_any_order_keep_the_records_sound(first, commands):
    found = made_up(first)
    for command in commands:
        before = {name: (one.status, one.checklist.data) for name, one in found.lanes.items()}
        try:
            steering.apply(found, command, at_work=())
        except LanememError:
            assert {name: (one.status, one.checklist.data) for name, one in found.lanes.items()} == before
        for name, one in found.lanes.items():
            assert one.status != model.MERGED or one.checklist.is_complete
            if before.get(name, ("",))[0] == model.DROPPED:
                assert (one.status, one.checklist.data) == before[name]
    with RunDatabase._in_memory(*found) as rows:
        record, lanes = rows.load()
    assert record == found.record
    assert [vars(one) | {"checklist": one.checklist.data} for one in lanes.values()] == [
        vars(one) | {"checklist": one.checklist.data} for one in found.lanes.values()
    ]


@given(st.tuples(IDLE, st.just(model.RUNNING), IDLE), st.lists(COMMANDS, max_size=6))
def test_only_a_stop_takes_a_lane_from_its_agent(first, commands):
    found = made_up(first)
    for command in commands:
        if (command.kind, command.lane) != (steering.STOP, "b"):
            with suppress(LanememError):
                steering.apply(found, command, at_work={"b"})
        assert found.lanes["b"].status == model.RUNNING
    steering.apply(found, command_for(steering.STOP, "b"), at_work={"b"})
    assert found.lanes["b"].status == model.STOPPED


def test_a_step_that_the_machine_lacks_is_refused():
    with pytest.raises(states.WrongState):
        states.take(states.END, made_up(["blocked"] * 3).lanes["a"], model.MERGED)


def test_a_pass_follows_its_feature_when_a_corrected_plan_puts_another_before_it():
    found = made_up(["merged"] * 3)
    checklist = plan_file.features_of("a", ["New", {"description": "Goal of a", "check": "true"}])
    corrections.apply(found, Correction(lanes=[NewLane.of(found.record.lane("a"), checklist)]), ())
    moved = found.lanes["a"]
    assert [one.passes for one in moved.checklist.features] == [False, True]
    assert (moved.status, moved.attempts[0].feature) == ("pending", "a-2")


def test_a_feature_that_a_corrected_plan_lacks_is_named():
    found = made_up(["merged"] * 3)
    as_planned = NewLane.of(found.record.lane("a"), found.lanes["a"].checklist)
    steering.apply(found, command_for(steering.ADD_FEATURE, "a"), at_work=())
    corrections.apply(found, Correction(lanes=[as_planned]), ())
    [note] = found.lanes["a"].notes
    assert note.startswith("Feature more (More) was taken off")


@pytest.fixture
def old_run(mega, repository):
    asking = 'lanemem lane ask "Is it heron-marker-77?"'
    agent = f'[ $LANEMEM_LANE = a ] || grep -q "Answer: go" && {WRITE} || {asking}'
    report = mega(lane("a", "test -f a-1") + lane("b", "test -f b-1"), agent, *ONCE, code=1)
    folder = repository / ".git/lanemem/runs" / report["run"]
    as_the_first_release_kept_it(folder)
    return folder


def test_an_old_run_is_read_as_it_is_and_becomes_rows_when_it_goes_on(old_run):
    assert (
        statuses(ask("report")) == {"a": "merged", "b": "blocked"} and not (old_run / "run.sqlite").exists()
    )
    (old_run / "answers").mkdir()
    (old_run / "answers/1.json").write_text('{"lane": "b", "features": ["b-1"], "text": "Answer: go"}')
    assert merged_files(ask("resume")) == {"a-1", "b-1"}
    assert [path.name for path in old_run.rglob("*.json") if path.name in ("run.json", "lane.json")] == []


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_run_is_backed_up_and_forgotten(old_run, repository, tmp_path, is_migrated):
    if is_migrated:
        run("stop")
    run("backup", tmp_path / "backup.tar.gz")
    run("forget", "--lane", "b", "--yes")
    assert files_holding(repository / ".git/lanemem/runs", 'heron-marker-77?"}') == []
    assert "heron-marker" not in run("report").stdout
    shutil.rmtree(repository / ".git/lanemem")
    run("restore", tmp_path / "backup.tar.gz")
    assert "Is it heron-marker-77?" in run("report").stdout


def test_forgotten_text_leaves_no_trace_in_the_rows(mega, repository, tmp_path):
    (tmp_path / "text").write_text("The heron nests behind the old mill")
    agent = 'lanemem add discovery "$(cat "$OUT/text")"; lanemem lane pass --summary "$(cat "$OUT/text")"'
    mega(lane("a", "true"), agent)
    run("forget", ask("recall", "heron", "--kind", "discovery")["hits"][0]["ref"], "--yes")
    assert files_holding(repository / ".git/lanemem/runs", "behind the old mill") == []


def test_a_damaged_run_is_named_and_hides_no_other(mega, repository, tmp_path):
    first, second = (mega(lane("a", "true"), WRITE)["run"] for _ in range(2))
    Path(repository, ".git/lanemem/runs", first, "run.sqlite").write_bytes(b"\xa5" * 5000)
    listed = run("runs")
    assert second in listed.stdout and f"{first}/run.sqlite is damaged" in listed.stderr
    run("backup", tmp_path / "backup.tar.gz")
