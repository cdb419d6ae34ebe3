import json

import pytest

from lanemem import LanememError, limits
from lanemem.runs.plans.checklist import Checklist
from support import ROOT, ask, run

SAMPLES = sorted(p for p in (ROOT / "tests/samples/features").glob("*.json") if "expected" not in p.name)
READINGS = {
    path.stem: (path, json.loads(path.with_suffix(".expected.json").read_bytes())) for path in SAMPLES
}
READABLE = [name for name, (_, expected) in READINGS.items() if "error" not in expected]


def checklist(document):
    return Checklist(json.dumps(document).encode(), "test")


@pytest.mark.parametrize("name", READABLE)
def test_shapes_are_read(name):
    path, expected = READINGS[name]
    found = Checklist.read(path)
    assert (len(found.features), found.passing) == (expected["total"], expected["passing"])
    assert (found.next and found.next.description) == expected["next"]


@pytest.mark.parametrize("name", sorted(READINGS.keys() - READABLE))
def test_what_is_no_checklist_is_called_that(name):
    path, expected = READINGS[name]
    assert expected["error"].split(":")[0] in run("lane", "show", path, code=1).stderr


@pytest.mark.parametrize("name", READABLE)
def test_marking_changes_only_the_state(name):
    before = Checklist.read(READINGS[name][0])
    after = before
    for feature in before.features:
        assert after.blocked(feature.id, "why").get(feature.id).blocker == "why"
        after = after.passed(feature.id)
    assert after.passing == len(before.features)
    changed = [
        old for old, new in zip(before.data.split(b"\n"), after.data.split(b"\n"), strict=True) if old != new
    ]
    assert all(
        any(key in line for key in (b'"passes"', b'"status"', b'"complete"', b'"blocker"'))
        for line in changed
    )
    assert after.data.count(b"//") == before.data.count(b"//")


def test_a_missing_flag_is_added_in_the_layout_of_the_file():
    source = '[\r\n\t{\r\n\t\t"title": "é", // why\r\n\t},\r\n]'
    marked = Checklist(source.encode("utf-16"), "test").passed("1")
    assert marked.data == source.replace('"é",', '"é",\r\n\t\t"passes": true,').encode("utf-16")


def test_next_skips_what_is_blocked_or_waiting():
    features = [
        {"id": 1, "title": "a", "blocker": "no printer"},
        {"id": 2, "title": "b", "depends_on": [1]},
        {"id": 3, "title": "c", "dependsOn": [4]},
        {"id": 4, "title": "d"},
    ]
    assert checklist(features).next.id == "4"
    assert checklist(features).passed("4").next.id == "3"


@pytest.mark.parametrize(
    "document",
    [
        {"features": {"a": {"title": "x", "passes": True}, "b": {"title": "y", "passes": False}}},
        {"features": {"ui": [{"title": "x", "passes": True}], "api": [{"title": "y", "passes": False}]}},
        {"plan": {"work": [{"title": "x", "status": "Done"}, {"title": "y", "status": "todo"}]}},
        {"epics": [{"name": "e", "status": "open", "tasks": [{"task": "x", "done": True}, {"task": "y"}]}]},
    ],
)
def test_other_containers(document):
    found = checklist(document)
    assert (len(found.features), found.passing, found.next.description) == (2, 1, "y")


def test_faults_are_named(tmp_path):
    with pytest.raises(LanememError, match="two features have the id 'a'"):
        checklist([{"id": "a", "title": "x"}] * 2)
    with pytest.raises(LanememError, match="feature 2 has no description"):
        checklist([{"title": "x"}, {"passes": False}])
    with pytest.raises(LanememError, match="nested too deeply"):
        Checklist(b"[" * 100_000, "test")
    (tmp_path / "big.json").write_bytes(b" " * (limits.CHECKLIST + 1))
    assert "16 MiB" in run("lane", "show", "big.json", code=1).stderr


def test_lane_show():
    shown = ask("lane", "show", READINGS["bom-crlf"][0])
    assert (shown["total"], shown["passing"], len(shown["features"])) == (2, 1, 2)
    assert shown["next"] == {"id": "F2", "description": "The café rota skips public holidays."}


def test_states_as_people_write_them():
    features = [
        {"title": "a", "passes": 1},
        {"title": "b", "status": "✅ Done"},
        {"title": "c", "blocker": "None"},
    ]
    assert (checklist(features).passing, checklist(features).next.description) == (2, "c")


@pytest.mark.parametrize(
    "source", ["[]", '{"tags": [], "features": []}', '{"phases": [{"name": "p", "features": []}]}']
)
def test_a_first_feature_goes_into_the_list_of_features(source):
    added = Checklist(source.encode(), "f.json").added({"id": "a", "description": "Do it", "passes": False})
    assert [feature.id for feature in added.features] == ["a"]
