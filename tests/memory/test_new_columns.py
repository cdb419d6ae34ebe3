"""A later migration can add a column to a store that 0.1.0 wrote, and the audit chain still holds."""

import shutil
from pathlib import Path

import pytest

from lanemem import Memory
from lanemem.home import Home
from lanemem.memory.index import indexing
from lanemem.memory.stores import chain, effects, migrations, store
from lanemem.memory.upkeep import audit
from support import append, drain, sql, texts

KEPT_HOME = Path(__file__).parents[1] / "promises/releases/0.1.0/home.tar.gz"


@pytest.fixture
def main(home, monkeypatch):
    """The main store of the kept home, under a lanemem whose next migration widens every table."""
    shutil.unpack_archive(KEPT_HOME, home, filter="data")
    tables = chain.Layout(len(migrations.MIGRATIONS)).tables
    step = tuple(f"ALTER TABLE {table} ADD COLUMN mood TEXT" for table in ("events", *tables))
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, step])
    monkeypatch.setitem(migrations.HASHED_COLUMNS, len(migrations.MIGRATIONS), dict.fromkeys(tables, "mood"))

    def add_with_mood(batch, seq, event, add=effects.EFFECTS["add"]):
        [(table, row)] = add(batch, seq, event)
        return [(table, (*row, "glad" if "glad" in event.body["text"] else None))]

    monkeypatch.setitem(effects.EFFECTS, "add", add_with_mood)
    return home / "stores/main.sqlite"


def faults(home):
    return [fault for agent in audit.agents(Home(home)) for fault in audit.verify(Home(home), agent)[1]]


def test_old_chains_verify_before_and_after_the_migration(home, main):
    assert sql(main, "PRAGMA user_version") == [(1,)] and faults(home) == []
    assert indexing.rebuild(Home(home)) == {}
    assert sql(main, "PRAGMA user_version") == [(len(migrations.MIGRATIONS),)]
    assert sql(main, "SELECT count(*) > 0, count(mood) FROM memories") == [(1, 0)]
    assert faults(home) == []


def test_new_writes_work_and_verify(home, main):
    with Memory() as memory:
        memory.add("A plain osprey")
        memory.verify(memory.add("A glad osprey"))
        memory.record_outcome("Count the birds", "success")
        assert sorted(texts(memory.recall("osprey"))) == ["A glad osprey", "A plain osprey"]
    message = {"op": "message", "id": "m", "sender": "ci", "title": "The build is red"}
    append(home, message, {"op": "process", "target": "m"}, {"text": "Another glad one"})
    assert drain(home).counts() == {"applied": 3, "duplicates": 0, "rejected": 0}
    assert sql(main, "SELECT count(mood) FROM memories") == [(2,)]
    assert faults(home) == []


def test_rows_from_before_and_after_are_forgotten(home, main):
    [(old,)] = sql(main, "SELECT id FROM memories LIMIT 1")
    [(wrap,)] = sql(main, "SELECT id FROM entries WHERE place = 1 LIMIT 1")
    append(home, {"text": "A glad osprey", "id": "new"})
    drain(home)
    [(before,)] = sql(main, "SELECT count(*) FROM erasures")
    append(home, {"op": "forget", "targets": [[old], ["new"], [wrap, 1]]})
    drain(home)
    assert sql(main, "SELECT count(*) FROM erasures") == [(before + 3,)]
    assert faults(home) == []


@pytest.mark.parametrize(
    "change",
    [
        "text = 'other' WHERE seq = (SELECT min(seq) FROM memories)",
        "mood = 'sly' WHERE seq = (SELECT min(seq) FROM memories)",
        "text = 'other' WHERE id = 'new'",
        "mood = 'sly' WHERE id = 'new'",
        "mood = NULL WHERE id = 'new'",
    ],
)
def test_tampering_is_still_seen(home, main, change):
    append(home, {"text": "A glad osprey", "id": "new"})
    drain(home)
    sql(main, f"UPDATE memories SET {change}")
    [fault] = faults(home)
    assert "stored was edited" in fault


def test_every_column_is_hashed_and_an_added_one_has_no_default(tmp_path):
    path = tmp_path / "store.sqlite"
    with store.open_store(str(path)):
        pass
    hashed = chain.Layout(len(migrations.MIGRATIONS)).tables
    tables = {name for (name,) in sql(path, "SELECT name FROM sqlite_schema WHERE type = 'table'")}
    assert tables == {"events", *hashed}
    for table, columns in hashed.items():
        found = sql(path, f"SELECT name, dflt_value FROM pragma_table_info('{table}')")
        assert found == [(column, None) for column in columns]
