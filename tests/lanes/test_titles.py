"""Headings that say that the tasks under them are done or left out, and those that only look so."""

import json

import pytest

from lanemem import LanememError
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.goals import read_goals

DONE = [
    "Completed tasks",
    "Already done",
    "Done (last week)",
    "✅ Recently shipped",
    "Tasks completed so far",
    "Done: 2026-03-01",
    "Finished in v1.2",
    "3. Already implemented",
    "Login (done)",
    "Phase 1 - Complete",
]
LEFT_OUT = [
    "Cancelled tasks",
    "Deferred to v2",
    "Deferred (needs a design)",
    "Postponed until the audit is over",
    "Out of scope for this release",
    "Won't do",
    "Rejected ideas",
    "Done / Cancelled",
    "Payments [on hold]",
    "Skip for now",
    "deferred_features",
    "cancelledTasks",
]
SUBJECTS = [
    "Show completed orders",
    "Deferred loading",
    "Cancelled orders",
    "Completed and cancelled orders",
    "Completed tasks view",
    "Not done",
    "To be done",
    "Tasks to complete",
    "Partially completed",
    "Search (not done)",
    "Definition of done",
    "Complete by Friday",
    "Complete the checkout",
    "Skip to content",
    "Handle cancelled by user",
]
UNCLEAR = [
    "Cancelled by user",
    "Done by Friday",
    "Orders: cancelled",
    "Deleted items",
    "Done and in progress",
]


@pytest.fixture
def goals(tmp_path):
    def read(source, name="goals.md"):
        (tmp_path / name).write_text(source)
        return read_goals(tmp_path / name)

    return read


def open_features(title, **state):
    phases = [
        {"name": title, "tasks": [{"title": "Old", **state}]},
        {"name": "Now", "tasks": [{"title": "New"}]},
    ]
    found = Checklist(json.dumps({"phases": phases}).encode(), "test")
    return [feature.description for feature in found.features if not feature.left_out]


@pytest.mark.parametrize("title", DONE + LEFT_OUT)
def test_nothing_is_built_under_a_title_that_says_so(goals, title):
    assert goals(f"## {title}\n### Detail\n- Old\n\n## Now\n- New\n") == ["New"]
    assert goals(f"- New\n\n**{title}**\n- Old\n") == ["New"]
    assert goals(f"- {title}\n  - Old\n- New\n") == ["New"]
    assert goals(f"## {title}\nOld\n\n## Now\nNew\n") == ["New"]
    assert open_features(title) == ["New"]


@pytest.mark.parametrize("title", DONE)
def test_a_task_that_says_it_is_open_outranks_a_title_that_says_done(goals, title):
    assert goals(f"## {title}\n- [ ] Old\n\n## Now\n- [ ] New\n") == ["Old", "New"]
    assert open_features(title, passes=False) == ["Old", "New"]


@pytest.mark.parametrize("title", LEFT_OUT)
def test_an_open_task_is_left_out_with_its_section(goals, title):
    assert goals(f"## {title}\n- [ ] Old\n\n## Now\n- [ ] New\n") == ["New"]
    keyed = {title: [{"title": "Old", "passes": False}], "now": [{"title": "New", "passes": False}]}
    assert Checklist(json.dumps(keyed).encode(), "test").next.description == "New"


@pytest.mark.parametrize("title", SUBJECTS)
def test_a_title_that_names_a_subject_keeps_its_tasks(goals, title):
    assert goals(f"## {title}\n- Old\n\n## Now\n- New\n") == ["Old", "New"]
    assert open_features(title) == ["Old", "New"]


@pytest.mark.parametrize("title", UNCLEAR)
def test_a_title_that_reads_two_ways_is_named(goals, title):
    with pytest.raises(LanememError, match=f"line 1 .*{title}.* may say that the tasks under it"):
        goals(f"## {title}\n- Old\n\n## Now\n- New\n")
    with pytest.raises(LanememError, match=f"{title}.* may say that the tasks under it"):
        open_features(title)
    assert goals(f"## {title}\n- [x] Old\n\n## Now\n- [ ] New\n") == ["New"]


def test_in_a_text_file_such_a_heading_may_be_a_comment(goals):
    with pytest.raises(LanememError, match=r"line 2 .* may be a comment"):
        goals("New\n# Already done\nOld\n", "goals.txt")
    assert goals("New\n# Already done\n# Old\n", "goals.txt") == ["New"]
    assert goals("# done: the login\nNew\n", "goals.txt") == ["New"]
