import pytest

from lanemem import LanememError
from lanemem.runs.plans import plan as plans
from lanemem.runs.plans.goals import read_goals
from lanemem.runs.plans.plan_file import read_plan
from support import ROOT

LANE = '[[lane]]\nname = "a"\ngoal = "g"\n'


def test_the_examples_load():
    plan = read_plan(ROOT / "configs/plan.toml")
    assert [(lane.name, len(plan.checklists[lane.name].features)) for lane in plan.lanes] == [
        ("schema", 1),
        ("api", 2),
        ("web", 2),
    ]
    assert len(read_goals(ROOT / "configs/goals.txt")) == 2


def test_goals_get_names_that_suit_files_and_branches():
    goals = ["Fix the API!", "fix the api", "main", "???", "../../etc", "部署 缓存", "x" * 99]
    names = [lane.name for lane in plans.from_goals(goals).lanes]
    assert names == ["fix-the-api", "fix-the-api-2", "main-2", "lane", "etc", "部署-缓存", "x" * 40]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    (tmp_path / "goals").write_bytes("# note\r\n\r\n- Café  \r\n2. Fix #12\r\n".encode(encoding))
    (tmp_path / "plan").write_bytes(LANE.replace('"g"', '"é"').replace("\n", "\r\n").encode(encoding))
    assert read_goals(tmp_path / "goals") == ["Café", "Fix #12"]
    assert read_plan(tmp_path / "plan").lanes[0].goal == "é"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "no lanes"),
        ("[[lanes]]", "Did you mean 'lane'"),
        ("[[lane]\n", "line 1"),
        ("[[lane]]\ngoal = 'g'", "no name"),
        (LANE + "afer = []", "Did you mean 'after'"),
        (LANE + "after = ['b']", "unknown lane 'b'"),
        (LANE + "after = ['b']\n" + LANE.replace('"a"', '"b"') + "after = 'a'", "cycle"),
        (LANE + LANE.replace('"a"', '"A"'), "one name"),
        (LANE.replace('"a"', '"Main"'), "agent 'main'"),
        (LANE.replace('"a"', '"a/b"'), "file name"),
        (LANE.replace('"a"', '"a b"'), "git branch"),
        (LANE + "features = [{ descripton = 'x' }]", "Did you mean 'description'"),
        (LANE + "features = [{ description = 'x', check = 1 }]", "check must be a string"),
        ("teardown = 1\n" + LANE, "teardown must be a string"),
        ("folder = ''\n" + LANE, "folder must be a string"),
        ("protect = ['']\n" + LANE, "protect names an empty path"),
        (LANE + "checklist = 'gone.json'", "gone.json: No such file"),
    ],
)
def test_a_bad_plan_names_its_fault(tmp_path, source, message):
    (tmp_path / "plan.toml").write_text(source)
    with pytest.raises(LanememError, match=message):
        read_plan(tmp_path / "plan.toml")


def test_goals_may_be_a_markdown_list(tmp_path):
    (tmp_path / "goals").write_text("Tonight:\n- [x] Done\n- [ ] Export\n  as CSV\n---\n#12 fix login\n")
    assert read_goals(tmp_path / "goals") == ["Export\nas CSV", "#12 fix login"]


def test_a_secret_in_a_goal_stays_out_of_the_lanes_name():
    assert (
        plans.from_goals(["Log in with password=hunter22x"]).lanes[0].name == "log-in-with-password-redacted"
    )


def test_a_plan_may_name_a_teardown_and_a_folder(tmp_path):
    (tmp_path / "full.toml").write_text("teardown = 'make down'\nfolder = 'apps/web'\n" + LANE)
    (tmp_path / "bare.toml").write_text(LANE)
    full, bare = read_plan(tmp_path / "full.toml"), read_plan(tmp_path / "bare.toml")
    assert (full.teardown, full.folder) == ("make down", "apps/web")
    assert (bare.teardown, bare.folder) == (None, None)


def test_protected_paths_are_kept_as_written(tmp_path):
    paths = ["/tests", "../shared", "./a b/"]
    (tmp_path / "plan.toml").write_text(f"protect = {paths}\n{LANE}")
    assert read_plan(tmp_path / "plan.toml").protect == paths
