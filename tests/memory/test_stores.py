"""Stores and the index under faults."""

import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lanemem import Memory
from lanemem.memory.stores import migrations
from support import append, ask, drain, exported, overwrite, recalled, run, sql, texts

pytestmark = pytest.mark.on_disk


def fill(home, agent, count=300):
    append(home, *({"text": f"{agent} heron note {i}", "agent": agent} for i in range(count)))
    drain(home)
    return home / "stores" / f"{agent}.sqlite"


def test_receipts_hold_no_text_and_record_refusals(home):
    append(home, {"text": "heron", "id": "a"}, {"op": "verify", "id": "b", "target": "gone", "by": "me"})
    assert drain(home).counts() == {"applied": 1, "duplicates": 0, "rejected": 1}
    events = sql(home / "stores/main.sqlite", "SELECT * FROM events")
    assert [event[:4] for event in events] == [
        (1, "a", "add", "applied"),
        (2, "b", "verify", "unknown-memory"),
    ]
    assert "heron" not in repr(events)


def test_a_newer_store_is_refused_untouched(home):
    store = fill(home, "api", 3)
    sql(store, "PRAGMA user_version = 999")
    before = store.read_bytes()
    run("add", "episode", "later", "--agent", "api")
    for command in (
        ["drain"],
        ["recall", "heron"],
        ["reindex"],
        ["export"],
        ["inbox", "list", "--agent", "api"],
    ):
        assert "newer lanemem" in run(*command, code=1).stderr
    assert store.read_bytes() == before
    sql(store, f"PRAGMA user_version = {len(migrations.MIGRATIONS)}")
    assert len(exported()) == 4


def test_racing_processes_migrate_an_old_store_once(home, spawn):
    store = fill(home, "api", 3)
    later_version = """
from lanemem import Memory
from lanemem.memory.stores.migrations import MIGRATIONS
MIGRATIONS.append(("CREATE TABLE later (n)", "INSERT INTO later VALUES (1)"))
Memory(agent="api").add("note", wait=True)
"""
    processes = [spawn(sys.executable, "-c", later_version) for _ in range(16)]
    assert [process.wait() for process in processes] == [0] * 16
    assert sql(store, "SELECT (SELECT count(*) FROM later), count(*) FROM memories") == [(1, 19)]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: overwrite(path, 0, 100),
        lambda path: overwrite(path, 3 * 4096, path.stat().st_size - 3 * 4096),
        lambda path: sql(path, "DROP TABLE words"),
    ],
)
def test_a_damaged_index_is_rebuilt(home, damage):
    fill(home, "api")
    before = recalled("heron 17")
    damage(home / "index.sqlite")
    assert recalled("heron 17") == before


def test_an_open_client_follows_a_reindex(home):
    with Memory() as memory:
        ref = memory.add("first heron")
        memory.verify(ref)
        assert ask("reindex") == {"memories": 1}
        memory.add("second heron")
        assert texts(memory.recall("heron")) == ["first heron", "second heron"]
        assert memory.show(ref).verified_count == 1


def test_writes_to_a_damaged_store_wait_in_order_while_others_go_on(home, tmp_path):
    store = fill(home, "api", 2)
    shutil.copy(store, tmp_path / "backup")
    overwrite(store, 0, 100)
    for number in (1, 2):
        append(home, {"text": f"waits {number}", "agent": "api"}, {"text": f"otter {number}", "agent": "web"})
        assert "api.sqlite is damaged" in run("drain", code=1).stderr
    answer, status = ask("recall", "otter"), ask("status")
    assert (len(answer["hits"]), answer["behind"]) == (2, True)
    assert (status["pending"], status["healthy"], list(status["problems"])) == (2, False, ["api"])
    shutil.copy(tmp_path / "backup", store)
    assert ask("drain")["applied"] == 2
    assert [row["text"] for row in exported() if row["agent"] == "api"][2:] == ["waits 1", "waits 2"]


def test_a_failed_insert_is_reported_and_retried(home):
    store = fill(home, "api", 1)
    sql(store, "CREATE TRIGGER fault BEFORE INSERT ON memories BEGIN SELECT RAISE(FAIL, 'forced'); END")
    assert "forced" in run("add", "episode", "otter", "--agent", "api", "--wait").stderr
    assert "forced" in ask("status")["problems"]["api"]
    assert sql(store, "SELECT count(*) FROM events") == [(1,)]
    sql(store, "DROP TRIGGER fault")
    assert recalled("otter") == ["otter"]
    assert ask("status")["healthy"]


def test_adds_do_not_wait_for_a_locked_store(home):
    store = fill(home, "main", 1)
    with closing(sqlite3.connect(store, isolation_level=None)) as stranger, Memory() as memory:
        stranger.execute("BEGIN IMMEDIATE")
        for number in range(20):
            memory.add(f"otter {number}")
        assert memory.recall("otter").behind
        stranger.execute("ROLLBACK")
        assert len(memory.recall("otter", depth="deep")) == 20


def test_a_long_reader_holds_nothing_up(home):
    store = fill(home, "main", 1)
    with closing(sqlite3.connect(store)) as one, closing(sqlite3.connect(home / "index.sqlite")) as other:
        for connection in (one, other):
            connection.executescript("BEGIN; SELECT * FROM sqlite_schema;")
        with ThreadPoolExecutor(8) as pool:
            writing = pool.submit(fill, home, "main", 2000)
            reads = [pool.submit(lambda: [Memory().recall("heron") for _ in range(10)]) for _ in range(7)]
        assert writing.result() and all(hits and not hits.behind for read in reads for hits in read.result())
        assert recalled("1999") == ["main heron note 1999"]


def test_the_index_follows_stores_that_are_restored_removed_or_copied_in(home, tmp_path):
    store = fill(home, "api", 1)
    shutil.copy(store, tmp_path / "backup")
    fill(home, "api", 2)
    shutil.copy(tmp_path / "backup", store)
    assert len(recalled("heron")) == 1
    store.unlink()
    assert recalled("heron") == []
    shutil.copy(tmp_path / "backup", store.with_name("web.sqlite"))
    assert ask("recall", "heron")["hits"][0]["agent"] == "web"


def test_a_damaged_store_may_be_moved_away(home, tmp_path):
    store = fill(home, "api", 1)
    overwrite(store, 0, 100)
    append(home, {"text": "otter", "agent": "api"})
    store.with_name("api.sqlite-wal").write_bytes(b"left behind")
    store.rename(tmp_path / "damaged")
    assert ask("drain")["applied"] == 1
