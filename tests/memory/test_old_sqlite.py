"""SQLite as older systems have it: lanemem works, or says which version it needs."""

import os
import sqlite3
import subprocess
import sys

import psutil
import pytest

from lanemem import LanememError, Memory
from support import ROOT, ask, recalled, run, skip_without

OLDEST, TOO_OLD = "3.35.2", "3.34.0"
READING_AND_ERASING = [
    "memory/test_truth.py",
    "memory/test_browsing.py",
    "memory/test_ranking.py",
    "learning/test_dreams.py::test_a_lesson_falls_with_abandoned_work_or_its_only_evidence",
    "data/test_forget.py::test_a_memory_leaves_every_byte_with_all_that_came_of_it",
    "data/test_forget.py::test_forgetting_a_middle_version_revives_no_older_one",
    "promises/test_stored_data.py",
]


def using(version):
    libraries = [str(ROOT / ".tools/sqlite" / version / "lib/libsqlite3.so.0")]
    # Python does not load without functions that came later, though lanemem calls none of them.
    if sys.platform == "linux":
        libraries += [m.path for m in psutil.Process().memory_maps() if "/libsqlite3." in m.path]
    env = {"LD_PRELOAD": ":".join(libraries)}
    probe = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    if subprocess.run(probe, env=os.environ | env, capture_output=True, text=True).stdout.strip() != version:
        skip_without(
            f"needs SQLite {version}: on Linux, with a Python that links SQLite dynamically, "
            "install micromamba or conda and run `make test`"
        )
    return env


@pytest.mark.timeout(600)
def test_the_oldest_version_passes_the_tests_of_reading_and_erasing(tmp_path):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider"]
    command += ["--basetemp", str(tmp_path / "inner"), *(f"tests/{tests}" for tests in READING_AND_ERASING)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | using(OLDEST), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_an_older_one_is_named_and_loses_nothing(home):
    env = using(TOO_OLD)
    run("add", "episode", "heron one", "--wait")
    run("add", "episode", "heron two", env=env)
    for command in (["recall", "heron"], ["drain"], ["export"], ["reindex"], ["audit", "verify"], ["doctor"]):
        done = run(*command, env=env, code=1)
        said = done.stdout + done.stderr
        assert f"SQLite {TOO_OLD}" in said and "3.35 or newer" in said, command
        assert "damaged" not in said and "Restore" not in said, command
    assert sorted(recalled("heron")) == ["heron one", "heron two"] and ask("doctor")["ok"]


def test_a_build_without_fts5_is_named(monkeypatch):
    real_connect = sqlite3.connect

    def refuse_fts5(action, table, module, *_):
        if action == sqlite3.SQLITE_CREATE_VTABLE and module == "fts5":
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def connect(*arguments, **options):
        connection = real_connect(*arguments, **options)
        connection.set_authorizer(refuse_fts5)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    with Memory() as memory, pytest.raises(LanememError, match=f"{sqlite3.sqlite_version} without FTS5"):
        memory.add("heron")
        memory.recall("heron")
    assert recalled("heron") == ["heron"]
