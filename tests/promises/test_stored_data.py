"""What a release has stored opens, whole, in every later one.

Each folder under `releases` has a home, a backup and an export, as that version made them. They never change.
"""

import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import pytest

import lanemem
from lanemem import times
from lanemem.learning import catalog
from learning_support import NAME
from support import append, ask, make_repository, messages, recalled, run, session
from tour import Tour

RELEASES = Path(__file__).with_name("releases")
# These depend on the day on which they are read.
_AGEING = ("stale",)


def rows(export):
    """Without captures, which expire."""
    found = (json.loads(line) for line in export.splitlines())
    return [{k: v for k, v in row.items() if k not in _AGEING} for row in found if row["type"] != "capture"]


def graph_at(moment):
    """Associations fade, so they are read on the day they were made."""
    with session() as opened, mock.patch.object(times, "now", return_value=moment):
        return catalog.graph(opened)


def is_of_shared_files(row):
    return row["type"] == "shared" or row.get("agent") == "shared-files"


def assert_whole(release, has_shared_files=True):
    present, stored = rows(run("export", "--all").stdout), rows((release / "export.jsonl").read_text("utf-8"))
    for row in stored:
        if has_shared_files or not is_of_shared_files(row):
            assert any(row.items() <= other.items() for other in present), row
    assert recalled("db.port")[0] == "db.port is 6432" and recalled("缓存") and not recalled("heron")
    lesson = ask("lesson", "show", NAME)
    assert (lesson["level"], lesson["placement"], lesson["helpful"], lesson["cites"]) == (2, "crystal", 1, 4)
    assert [loop["text"] for loop in ask("loop", "list")["loops"]] == ["Paint the shed"]
    assert ask("continuity")["state"] == "Mending retries" and messages()
    assert graph_at(max(times.parse(row["at"]) for row in stored if row["type"] == "link"))["links"]
    assert ask("audit", "verify")["ok"]
    if release.name != "0.1.0":
        assert_has_what_came_after_the_first_release()


def assert_has_what_came_after_the_first_release():
    fix = ask("recall", "ImportError: libtide.so.4: not found", "--kind", "error-solution")["hits"][0]
    assert "+ prefix = /opt/tide" in fix["solved_error"]["diff"]
    assert any("ten requests" in hit["text"] for hit in ask("recall", "--path", "tides.py")["hits"])
    feedback = ask("recall", "Keep the prefix in one place")["hits"][0]
    assert (feedback["kind"], feedback["origin"]) == ("decision", "person")


def record(release, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="lanemem-") as scratch:
        monkeypatch.delenv("LANEMEM_HOME", raising=False)
        monkeypatch.setenv("XDG_STATE_HOME", scratch)
        monkeypatch.chdir(make_repository(Path(scratch, "shop")))
        tour = Tour(Path(scratch))
        tour.fill()
        release.mkdir(parents=True)
        (release / "export.jsonl").write_text(run("export", "--all").stdout, "utf-8")
        run("backup", release / "backup.tar.gz")
        run("add", "episode", "An otter that is still queued")
        with tarfile.open(release / "home.tar.gz", "w:gz") as archive:
            # A run's `bin` only points to the installed program, and is made again.
            archive.add(tour.home, ".", filter=lambda member: None if "/bin" in member.name else member)


def test_this_version_has_left_a_home(monkeypatch):
    release = RELEASES / lanemem.__version__
    if os.environ.get("RECORD_PROMISES") and not release.exists():
        record(release, monkeypatch)
    assert release.exists(), "run `make promises`"


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda path: path.name)
class TestEveryRelease:
    def test_its_home_opens(self, release, home):
        shutil.unpack_archive(release / "home.tar.gz", home, filter="data")
        assert_whole(release)
        assert recalled("otter") and ask("status")["dead_letters"] == 1
        assert [job["name"] for job in ask("cron", "list")["jobs"]] == ["disk"]
        lanes = {lane["name"]: lane["status"] for lane in ask("report")["lanes"]}
        assert lanes == {"api": "merged", "ask": "blocked", "stuck": "blocked"}
        append(home, {"text": "From a script", "agent": "ci", "id": "D1:3"}, {"text": "Something new"})
        assert ask("drain") == {"applied": 1, "duplicates": 1, "rejected": 0} and ask("audit", "verify")["ok"]

    def test_its_backup_is_restored(self, release):
        run("restore", release / "backup.tar.gz")
        assert_whole(release)

    def test_its_export_is_imported(self, release):
        """Without the copies of shared files, which a checkout reads by itself."""
        skipped = ask("import", release / "export.jsonl")["skipped"]
        assert all("a copy of a file in .agents/memory" in one["reason"] for one in skipped)
        assert_whole(release, has_shared_files=False)
