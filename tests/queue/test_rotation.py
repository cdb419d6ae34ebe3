"""The queue file beside writers that take no lock."""

import json
import os
import signal
import sys
import tempfile
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import Memory
from lanemem.home import Home
from lanemem.queue import open_files
from lanemem.queue.jsonl import JsonlQueue
from support import LANEMEM, append, ask, dead_letters, drain, eventually, exported, run, texts

pytestmark = pytest.mark.on_disk

SHELL_WRITER = (
    'for i in $(seq 0 299); do echo "{\\"text\\": \\"$1 $i\\"}" >> "$LANEMEM_HOME/queue.jsonl"; done'
)
LIBRARY_WRITER = """
import sys
from lanemem import Memory
memory = Memory()
for i in range(300):
    memory.add(f"{sys.argv[1]} {i}")
"""


def segments(home):
    return list((home / "queue/segments").iterdir())


def test_many_writers_and_two_workers_lose_and_reorder_nothing(home, spawn, start_worker):
    workers = [start_worker(), start_worker()]
    processes = [spawn("sh", "-c", SHELL_WRITER, "sh", f"shell{n}") for n in range(4)]
    processes += [spawn(sys.executable, "-c", LIBRARY_WRITER, f"library{n}") for n in range(4)]
    assert [process.wait() for process in processes] == [0] * 8
    eventually(lambda: ask("status")["memories"] == 2400)
    by_writer = {}
    for row in exported():
        name, number = row["text"].split()
        by_writer.setdefault(name, []).append(int(number))
    assert list(by_writer.values()) == [list(range(300))] * 8
    eventually(lambda: segments(home) == [])
    for worker, number in zip(workers, (signal.SIGINT, signal.SIGTERM), strict=True):
        worker.send_signal(number)
        assert worker.wait(10) == 0
        assert "worker stopped" in worker.log.read_text()


def test_a_writer_may_keep_the_file_open_and_pause_in_mid_line(home, monkeypatch):
    monkeypatch.setattr("lanemem.queue.jsonl.GRACE_SECONDS", 0)  # As if each pause were longer than that.
    home.mkdir()
    with open(home / "queue.jsonl", "ab", buffering=0) as file:
        file.write(b'{"text": "one"}\n{"text": "t')
        assert drain(home).applied == 1
        assert drain(home).applied == 0
        file.write(b'wo"}\n')
        assert drain(home).applied == 1
        drain(home)
        file.write(b'{"text": "three"}\n')
    assert [row["text"] for row in exported()] == ["one", "two", "three"]
    assert dead_letters(home) == []
    eventually(lambda: drain(home) and segments(home) == [])


@pytest.mark.parametrize("find", [open_files.open_for_writing, open_files.by_process_table])
def test_open_writers_are_found_with_and_without_leases(tmp_path, find):
    paths = [str(tmp_path / name) for name in ("open", "closed")]
    open(paths[1], "w").close()
    with open(paths[0], "a"):
        assert find(paths) == {paths[0]}
    assert find(paths) == set()


def test_two_drains_share_the_work(home, spawn):
    append(home, *({"text": f"note {i}"} for i in range(5000)))
    drains = [spawn(LANEMEM, "drain"), spawn(LANEMEM, "drain")]
    assert [process.wait() for process in drains] == [0, 0]
    assert ask("status").items() >= {"memories": 5000, "pending": 0}.items()


def test_lost_offsets_only_cause_duplicates(home):
    append(home, {"text": "no id"}, b"bad\n")
    with open(home / "queue.jsonl", "a"):  # Keeps the segment from being deleted.
        drain(home)
        (home / "queue/offsets.json").write_text("")
        assert drain(home).duplicates == 1
    assert (len(exported()), len(dead_letters(home))) == (1, 1)


def test_a_suspended_drain_stops_no_add_and_marks_reads_behind(home, spawn):
    run("add", "episode", "early heron", "--wait")
    hold = "import sys, time, lanemem.files as f; f.Lock(sys.argv[1]).acquire(); print(); time.sleep(60)"
    holder = spawn(sys.executable, "-uc", hold, home / "drain.lock", stdout=-1)
    holder.stdout.readline()
    assert ask("add", "episode", "late heron")["state"] == "queued"
    answer = ask("recall", "heron", env={"LANEMEM_RECALL_WAIT": "0.1"})
    assert (len(answer["hits"]), answer["behind"]) == (1, True)
    holder.kill()
    with Memory() as memory:
        hits = memory.recall("heron")
    assert (sorted(texts(hits)), hits.behind) == (["early heron", "late heron"], False)


def test_add_is_synced_before_it_answers(home, monkeypatch):
    synced = []
    monkeypatch.setattr("lanemem.files.sync", lambda fd: synced.append(os.fstat(fd)))
    Memory().add("note")
    queue = (home / "queue.jsonl").stat()
    assert (synced[-1].st_ino, synced[-1].st_size) == (queue.st_ino, queue.st_size)
    assert not (home / "stores").exists()


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=6), st.data())
def test_reads_may_fall_anywhere_in_a_writers_bytes(tmp_path, written, data):
    home = Home(tempfile.mkdtemp(dir=tmp_path))
    endings = st.sampled_from(["\n", "\r\n", "\n\n", "\n \n"])
    source = "".join(
        json.dumps({"text": text}, ensure_ascii=False) + data.draw(endings) for text in written
    ).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(source)), max_size=6)))
    queue, found = JsonlQueue(home, batch_lines=data.draw(st.integers(1, 4))), []
    with open(home.queue, "ab", buffering=0) as file:
        for start, end in pairwise([0, *cuts, len(source)]):
            file.write(source[start:end])
            while (batch := queue.fetch()) is not None:
                assert batch.dead == []
                found += [envelope.body["text"] for envelope in batch.envelopes]
                queue.acknowledge()
    assert found == written
