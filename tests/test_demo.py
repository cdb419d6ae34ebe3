import os
import subprocess
import sys
import zipfile

import pytest

from lanemem import LanememError
from lanemem.demo.tour import AGENT, Scratch
from support import PATIENT_HOOKS, ROOT, ask, git


@pytest.fixture(autouse=True)
def patient_hooks(monkeypatch):
    """The fix travels through hooks, which would give up on a busy machine."""
    monkeypatch.setenv("PYTHONPATH", PATIENT_HOOKS["PYTHONPATH"])


def test_the_demo_hands_a_fix_from_one_lane_to_another(tmp_path, home):
    report = ask("demo", "--keep", env={"TMPDIR": str(tmp_path), "LANEMEM_AGENT": "someone"})
    assert (report["status"], len(report["lanes"]), report["processed"]) == ("passed", 3, 3)
    assert "utf-8-sig" in git(report["repository"], "show", f"{report['branch']}:timetable.py")
    assert not home.exists()
    story = ask(
        "report", cwd=report["repository"], env={"LANEMEM_HOME": f"{report['repository']}/.git/lanemem"}
    )
    assert [(met["lane"], met["from_lane"], met["result"]) for met in story["met_again"]] == [
        ("timetable", "fares", "helped")
    ]
    assert [hit["tags"] for hit in story["learned"] if hit["kind"] == "error-solution"] == [["learned-fix"]]


def test_the_demo_shows_none_of_the_users_global_memories(tmp_path):
    ask("add", "decision", "A KeyError in a CSV file is my own affair", "--global")
    (tmp_path / "demo").mkdir()
    assert Scratch(tmp_path / "demo").lanemem("recall", "KeyError in a CSV file") == "Nothing found."


def test_the_second_lane_fails_without_the_first_ones_memory(tmp_path):
    scratch = Scratch(tmp_path)
    walled_off = f'LANEMEM_USER="$LANEMEM_LANE" {AGENT}'
    with pytest.raises(LanememError, match=r"(?s)fares +merged.*timetable +blocked.*KeyError"):
        scratch.lanemem("mega", "--plan", "plan.toml", "--command", walled_off, "--max-attempts", "1")


def test_the_demo_runs_from_a_wheel(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "import lanemem.cli.main as m; print(m.__file__); m.main()"
    import_path = os.pathsep.join((str(tmp_path / "site"), os.environ["PYTHONPATH"]))
    env = os.environ | {"PYTHONPATH": import_path, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code, "demo"], env=env, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith(str(tmp_path / "site")) and "Processed 3 messages" in done.stdout
    assert list(tmp_path.glob("lanemem-demo-*")) == []
