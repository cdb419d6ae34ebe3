"""Dead letters, the audit, doctor, a full disk, and the stress command."""

import configparser
import shlex
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest

from lanemem import Memory
from lanemem.access import doctor
from lanemem.access.pipeline import Pipeline
from lanemem.config import Settings
from lanemem.files import Lock
from lanemem.home import Home
from lanemem.memory.upkeep import audit
from lanemem.stress.trial import compare
from support import LANEMEM, ROOT, append, ask, drain, eventually, exported, overwrite, run, skip_without, sql


@pytest.fixture
def store(home):
    """A store with rows in every table."""
    append(
        home,
        *({"text": f"heron {number}", "id": f"m{number}"} for number in range(3)),
        {"op": "verify", "target": "m0", "by": "me"},
        {"op": "use", "target": "m0"},
        {"op": "message", "title": "Done", "id": "p"},
        {"op": "process", "target": "p"},
        {"op": "fate", "state": "merged"},
        {"op": "outcome", "event": "outcome", "text": "success"},
        {"op": "enter", "entries": [{"type": "loop", "key": "l", "agent": "main", "fields": {"text": "x"}}]},
        {"text": "forgotten", "id": "f"},
        {"op": "forget", "targets": [["f"]]},
        {"op": "ack", "target": "p"},
        {"text": "last"},
    )
    drain(home)
    return home / "stores/main.sqlite"


def failures():
    return {f.check: f for f in doctor.examine(Pipeline(Settings())) if f.status == doctor.FAILED}


def test_dead_letters_can_be_listed_corrected_and_dropped(home):
    append(home, b'{"txt": "heron"}\n', b"\x1b[2J\xff\n", b"x" * 2**21 + b"\n")
    run("drain")
    first, _, long = ask("dead", "list")["dead_letters"]
    assert "\x1b" not in run("dead", "list").stdout
    assert ask("dead", "retry", "--all", code=1) == {"retried": 0, "failed": 3}
    assert ask("dead", "retry", first["id"], "--line", '{"text": "heron"}') == {"retried": 1, "failed": 0}
    assert [row["text"] for row in exported()] == ["heron"]
    run("dead", "drop", "nope", long["id"], code=1)
    run("dead", "drop", code=2)
    assert ask("dead", "drop", "--all") == {"dropped": 2}
    assert ask("status")["dead_letters"] == 0 and not list((home / "queue/dead").glob("*.txt"))


def test_a_retry_succeeds_once_the_cause_is_gone(home):
    append(home, {"text": "a", "id": "x"}, {"text": "b", "id": "x"})
    drain(home)
    assert ask("dead", "retry", "--all", code=1) == {"retried": 0, "failed": 1}
    (home / "stores/main.sqlite").unlink()
    assert ask("dead", "retry", "--all") == {"retried": 1, "failed": 0}
    assert [row["text"] for row in exported()] == ["b"]


def test_status_shows_depth_lag_and_the_last_drain(home):
    Memory().add("heron")
    before = ask("status")
    assert (before["depth"]["file"], before["lag_seconds"] > 0, before["last_drain"]) == (1, True, None)
    drain(home)
    after = ask("status")
    assert (after["pending"], after["lag_seconds"], after["last_drain"][-1]) == (0, 0, "Z")


def test_a_sound_home_passes_and_its_events_are_listed(store):
    assert ask("audit", "verify") == {"ok": True, "events": 14, "faults": []}
    events = ask("audit", "--limit", 3)["events"]
    assert [event["outcome"] for event in events] == ["applied", "already-acknowledged", "applied"]
    assert ask("doctor")["ok"]


def test_an_edit_to_any_column_of_any_table_is_found(store, tmp_path):
    shutil.copy(store, tmp_path / "sound")
    columns = sql(
        store,
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'",
    )
    assert len(columns) > 30
    for table, column in columns:
        value = "seq + 100" if column == "seq" else "'edited'"
        sql(store, f"UPDATE {table} SET {column} = {value} WHERE seq = (SELECT min(seq) FROM {table})")
        assert audit.verify(Home(), "main")[1], (table, column)
        shutil.copy(tmp_path / "sound", store)


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM memories WHERE seq = 2"],
        ["DELETE FROM acks"],
        ["DELETE FROM memories WHERE seq = 2", "DELETE FROM events WHERE seq = 2"],
        ["DELETE FROM memories WHERE seq = 14", "DELETE FROM events WHERE seq = 14"],
        ["INSERT INTO verifications VALUES (99, 'm1', 0, 'nobody', '{}')"],
        ["INSERT INTO verifications VALUES (1, 'm1', 0, 'nobody', '{}')"],
        ["INSERT INTO events SELECT 15, 'new', op, outcome, 0, salt, digest, link FROM events LIMIT 1"],
    ],
)
def test_removed_and_added_rows_are_found_even_after_more_writes(store, statements):
    for statement in statements:
        sql(store, statement)
    Memory().add("later", wait=True)
    assert ask("audit", "verify", code=1)["faults"][0]["agent"] == "main"
    assert "audit" in failures()


def test_a_store_restored_on_purpose_can_be_accepted(store, tmp_path):
    shutil.copy(store, tmp_path / "backup")
    Memory().add("later", wait=True)
    shutil.copy(tmp_path / "backup", store)
    assert "audit accept main" in run("audit", "verify", code=1).stdout
    run("audit", "accept", "main")
    run("audit", "verify")


def test_doctor_names_a_damaged_store(store):
    overwrite(store, 2 * 4096, 4096)
    assert "main.sqlite is damaged" in run("doctor", code=1).stdout


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: overwrite(path, 2 * 4096, 4096),
        lambda path: sql(path, "DELETE FROM docs WHERE id = 'm1'"),
        lambda path: sql(path, "UPDATE docs SET text = 'edited' WHERE id = 'm1'"),
    ],
)
def test_doctor_finds_a_wrong_index_and_its_fix_works(store, home, damage):
    damage(home / "index.sqlite")
    assert "reindex" in failures()["index"].fix
    run("reindex")
    assert failures() == {}


def test_doctor_names_who_holds_the_lock_and_a_network_file_system(store, home, monkeypatch):
    monkeypatch.setattr(doctor, "_LOCK_SECONDS", 0.1)
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(home), fstype="nfs4"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    lock = Lock(str(home / "drain.lock"))
    lock.acquire()
    found = failures()
    lock.release()
    assert f"process {lock.holder()} " in found["lock"].detail and "local disk" in found["file system"].fix


FULL_DISK = """
mount -t tmpfs -o size=4m tmpfs "$LANEMEM_HOME" || exit
lanemem=$1; try() { "$lanemem" "$@" 2>&1; echo "exit $?"; }
"$lanemem" add episode first --wait >/dev/null
seq 2000 | sed 's/.*/{"text": "note &"}/' >> "$LANEMEM_HOME/queue.jsonl"
cat /dev/zero > "$LANEMEM_HOME/filler" 2>/dev/null
seq 5000 | try add episode -
try doctor | grep disk
for step in 1 2 3 4 5 6 7 8; do try drain; truncate -s -100K "$LANEMEM_HOME/filler"; done
rm "$LANEMEM_HOME/filler"
"$lanemem" drain >/dev/null 2>&1; try audit verify; try status --json; try recall 2000
"""


def test_a_full_disk_acknowledges_nothing_and_recovers(home):
    home.mkdir()
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        skip_without("needs `unshare -rm` (Linux with user namespaces), to mount a small disk")
    said = subprocess.run(
        ["unshare", "-rm", "sh", "-c", FULL_DISK, "sh", LANEMEM], stdout=-1, text=True
    ).stdout
    assert said.startswith("lanemem: nothing was saved, because the disk is full"), said
    assert "failed   disk" in said and said.count("exit 1") >= 3, said
    assert "Traceback" not in said and "damaged" not in said, said
    assert "Verified 2,001 events" in said and '"pending": 0' in said and "note 2000" in said, said


def test_open_files_stay_bounded_with_many_agents(home):
    append(home, *({"text": "heron", "agent": f"agent{number}"} for number in range(150)))
    for command in ("drain", "reindex", "export", "doctor"):
        subprocess.run(["sh", "-c", f'ulimit -n 24; "$0" {command}', LANEMEM], check=True, stdout=-3)
    assert ask("status")["memories"] == 150


@pytest.mark.on_disk
def test_stress_loses_nothing_and_leaves_nothing(either_queue, request, home, tmp_path):
    report = ask("stress", "--writers", 8, "--kills", 6, env={"TMPDIR": str(tmp_path)})
    assert report["written"] == report["stored"] > 0
    assert (report["queue"], report["lost"], report["doubled"], report["ok"]) == (either_queue, 0, 0, True)
    assert not home.exists()
    assert report["losses"] == (6 if either_queue == "redis" else 0)
    if either_queue == "redis":
        assert request.getfixturevalue("redis_server").client.keys() == []


def test_stress_would_notice():
    counts = compare({"a": 3, "b": 2}, ["a 0", "a 0", "b 1", "b 0", "a 2"])
    assert counts == {"written": 5, "stored": 5, "lost": 1, "doubled": 1, "out_of_order": 1}


def test_the_systemd_unit_runs_a_worker(home, spawn):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string((ROOT / "configs/lanemem-worker.service").read_text())
    assert unit["Service"]["Environment"].startswith("LANEMEM_HOME=")
    worker = spawn(LANEMEM, *shlex.split(unit["Service"]["ExecStart"])[1:], cold=True)
    append(home, {"text": "heron"})
    eventually(lambda: ask("status")["memories"] == 1)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(10) == 0
