"""Tasks that are cancelled or deferred, and the other habits of task-master's files."""

import json

import pytest

from lanemem import LanememError
from lanemem.runs import current_feature
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import check_features
from lanemem.runs.plans.plan_file import read_plan
from support import ask, run

TASKS = [
    {"id": 1, "title": "Drop the orders table", "status": "cancelled"},
    {"id": 2, "title": "Port it all", "status": "deferred"},
    {"id": 3, "title": "Add search", "status": "pending", "dependencies": [1, 2]},
]
NEW = {"id": "new", "description": "Do it", "passes": False}


def checklist(document):
    return Checklist(json.dumps(document).encode(), "test")


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"status": "cancelled"}, "cancelled"),
        ({"state": "CANCELED"}, "canceled"),
        ({"Status": "🚫 Postponed"}, "postponed"),
        ({"status": "Deferred until May"}, "deferred"),
        ({"status": "Won’t Do"}, "won't do"),
        ({"status": "wontfix"}, "won't fix"),
        ({"status": "on-hold"}, "on hold"),
        ({"status": "duplicate (see 4)"}, "duplicate"),
        ({"status": {"name": "Obsolete"}}, "obsolete"),
        ({"status": "archived"}, "archived"),
        ({"state": "closed", "stateReason": "NOT_PLANNED"}, "not planned"),
        ({"status": "done", "resolution": "Won't Fix"}, "won't fix"),
        ({"status": "dropped", "passes": False}, "dropped"),
        ({"status": "cancelled", "passes": True}, "cancelled"),
        ({"status": "cancelled", "blocker": "no printer"}, "cancelled"),
        ({"status": "blocked", "cancelled": True}, "cancelled"),
        ({"passes": "skipped"}, "skipped"),
        ({"skip": True, "passes": False}, "skipped"),
        ({"skip": "needs a design"}, "skipped"),
        ({"isDeferred": 1}, "deferred"),
        ({"deleted_at": "2026-03-01T10:00:00Z"}, "deleted"),
    ],
)
def test_a_task_that_is_left_out_is_never_built_or_rewritten(fields, why):
    found = checklist([{"title": "a", **fields}])
    feature = found.get("1")
    assert (feature.left_out, feature.passes, feature.blocker) == (why, False, None)
    assert (found.next, found.is_complete, found.left_out) == (None, True, [feature])
    for marked in (found.passed("1"), found.reopened("1"), found.blocked("1", "why"), found.unblocked("1")):
        assert marked.data == found.data


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "in-progress"},
        {"status": "not cancelled"},
        {"status": "Removed half of the dead code"},
        {"skip": False, "cancelled": "no", "archived_at": None, "deferred": []},
        {"outOfScope": "The mobile layout"},
        {"resolution": "Dropped the stale index"},
        {"description": "Cancelled orders are refunded"},
    ],
)
def test_what_only_looks_left_out_is_built(fields):
    found = checklist([{"title": "a", **fields}])
    assert (found.next.id, found.is_complete, found.left_out) == ("1", False, [])


def test_a_finished_task_that_was_archived_passes_and_can_be_reopened():
    found = checklist([{"title": "a", "status": "done", "archived": True}])
    assert (found.passing, found.left_out) == (1, [])
    assert found.reopened("1").next.id == "1"


def test_a_task_does_not_wait_for_one_that_is_left_out():
    found = checklist({"master": {"tasks": TASKS}})
    assert found.next.id == "3"
    assert found.passed("3").is_complete
    assert found.passed("3").passing == 1


def test_a_cycle_through_a_cancelled_task_is_none():
    found = checklist([TASKS[0] | {"dependencies": [3]}, TASKS[2]])
    check_features(found)
    assert found.next.id == "3"


def test_open_tasks_are_left_out_with_their_phase():
    now = {"name": "now", "skipped": 1, "tasks": [{"title": "a"}]}
    later = {"name": "later", "status": "deferred", "tasks": [{"title": "b"}, {"title": "c", "done": True}]}
    found = checklist({"phases": [now, later]})
    assert [feature.left_out for feature in found.features] == [None, "deferred", None]


def test_nothing_is_added_to_a_list_that_is_left_out():
    found = checklist({"features": {"now": [{"title": "a", "done": True}], "cancelled": [TASKS[2]]}})
    assert found.next is None
    assert found.added(NEW).next.id == "new"
    with pytest.raises(LanememError, match="one that is left out"):
        checklist({"cancelled": [TASKS[2]]}).added(NEW)


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("mark", [{"status": "cancelled"}, {"skip": True, "passes": True}])
def test_an_agent_that_cancels_a_feature_is_noticed(index, mark):
    features = [{"title": "own"}, {"title": "other"}]
    given = checklist(features)
    features[index] |= mark
    assert not checklist(features).same_apart_from(given, "1")
    assert given.passed("1").same_apart_from(given, "1")


def test_a_cancelled_feature_cannot_be_claimed(tmp_path, monkeypatch):
    (tmp_path / "tasks.json").write_text(json.dumps(TASKS))
    monkeypatch.setenv("LANEMEM_FEATURES", str(tmp_path / "tasks.json"))
    monkeypatch.setenv("LANEMEM_FEATURE", "1")
    with pytest.raises(LanememError, match="feature 1 is marked as cancelled"):
        current_feature.report_done()


def test_lane_show_names_what_is_left_out(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"master": {"tasks": TASKS}}))
    shown = ask("lane", "show", "tasks.json")
    assert (shown["total"], shown["passing"], shown["left_out"]) == (3, 0, 2)
    assert [feature["left_out"] for feature in shown["features"]] == ["cancelled", "deferred", None]
    assert run("lane", "show", "tasks.json").stdout.splitlines() == [
        "0 of 3 features pass. 2 left out.",
        "  omitted  1: Drop the orders table (cancelled)",
        "  omitted  2: Port it all (deferred)",
        "  next     3: Add search",
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"features": {}},
        {"project": "x", "tasks": {}},
        {"phases": [{"name": "p", "features": {}}]},
        {"master": {"tasks": [], "metadata": {}}},
    ],
)
def test_an_empty_checklist_can_be_added_to(document):
    assert checklist(document).features == []
    longer = checklist(document).added(NEW).added(NEW | {"id": "newer"})
    assert [feature.id for feature in longer.features] == ["new", "newer"]


def test_an_empty_map_hides_no_feature():
    assert checklist({"tests": {}, "work": [TASKS[2]]}).next.id == "3"
    assert checklist([{"title": "a", "tests": {}}]).next.description == "a"


@pytest.mark.parametrize("tag", ["winter", "backlog"])
def test_tags_that_are_each_numbered_from_one_are_named(tmp_path, tag):
    tasks = {"tasks": [{"id": 1, "title": "Mend the gate", "status": "pending"}]}
    (tmp_path / "tasks.json").write_text(json.dumps({"master": tasks, tag: tasks}))
    (tmp_path / "plan.toml").write_text("[[lane]]\nname = 'a'\nchecklist = 'tasks.json'")
    assert f"tags 'master', '{tag}'" in run("lane", "show", "tasks.json", code=1).stderr
    with pytest.raises(LanememError, match=f"tags 'master', '{tag}'"):
        read_plan(tmp_path / "plan.toml")


def test_tags_whose_ids_differ_are_read_together():
    found = checklist({"master": {"tasks": TASKS[:2]}, "empty": {"tasks": []}, "b": {"tasks": TASKS[2:]}})
    found.check_tags()
    assert [feature.id for feature in found.features] == ["1", "2", "3"]


def with_subtask(number, needs, status="pending"):
    subtasks = [{"id": 1, "title": "step", "status": status}]
    return {"id": number, "title": "task", "status": "pending", "dependencies": needs, "subtasks": subtasks}


def test_a_task_waits_for_the_task_whose_subtask_it_needs():
    waiting = checklist([with_subtask(1, ["2.1"]), with_subtask(2, [])])
    assert (waiting.next.id, waiting.passed("2").next.id) == ("2", "1")
    assert waiting.blocked("2", "why").next is None
    assert checklist([with_subtask(1, [2.1]), with_subtask(2, [], "done")]).next.id == "1"
    assert checklist([with_subtask(1, ["2.1"]), with_subtask(2, ["1.1"])]).next.id == "1"


def test_a_cancelled_subtask_is_not_shown_to_the_agent():
    assert "subtasks" not in checklist([with_subtask(1, [], "cancelled")]).details("1")
    assert checklist([with_subtask(1, [])]).details("1")["subtasks"][0]["title"] == "step"
