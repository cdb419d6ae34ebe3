"""Redis only carries: whatever it loses or gives out again, each write is stored once, and in order."""

import json
import os
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lanemem import Memory, Project
from lanemem.access import remote
from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Reader
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, RedisDown
from lanemem.memory.upkeep import contents
from lanemem.queue.drain import Tally
from redis_support import Address
from support import append, ask, eventually, files_holding, recalled, run, texts

STREAM = "lanemem:{test}:queue"
CLAIM = "lanemem:{test}:owner"


class Machine:
    """A home, each of whose operations begins afresh, as a command does."""

    def __init__(self, home):
        self.home = home
        self.env = {"LANEMEM_HOME": str(home)}

    def pipeline(self):
        return Pipeline(Settings(self.home))

    def do(self, operation, **options):
        with Project(home=self.home) as project:
            return getattr(project.maintenance, operation)(**options)

    def write(self, *notes):
        append(self.home, *({"text": note} for note in notes))
        self.do("flush")

    def stored(self):
        self.do("drain")
        home = Settings(self.home).home
        return list(contents.texts(home, "main")) if home.agents() else []

    def warnings(self):
        return " ".join(check["detail"] for check in self.do("doctor")["checks"] if check["status"] != "ok")


@pytest.fixture
def owner(redis_server, home):
    machine = Machine(home)
    machine.do("take_ownership")
    return machine


@pytest.fixture
def guest(owner, tmp_path):
    machine = Machine(tmp_path / "guest")
    machine.do("status")
    return machine


def snapshot(server):
    """Returns what sets the server back to now, as promoting a replica that lags from now on would."""
    dumps = {key: server.client.dump(key) for key in server.client.scan_iter()}

    def go_back():
        server.client.flushall()
        for key, dump in dumps.items():
            server.client.restore(key, 0, dump)

    return go_back


def test_a_line_is_kept_until_it_is_confirmed_and_then_erased(owner, guest, redis_server):
    guest.write("heron 1", "heron 2")
    assert "Unconfirmed   2" in run("status", env=guest.env).stdout
    assert guest.do("status").items() >= {"unconfirmed": 2, "pending": 2}.items()
    owner.do("drain")
    guest.write("heron 3")
    assert guest.do("status")["unconfirmed"] == 1
    assert files_holding(guest.home / "queue/unconfirmed", "heron 2") == []
    owner.do("drain")
    assert guest.do("status")["unconfirmed"] == 0
    assert os.listdir(guest.home / "queue/unconfirmed") == []
    assert redis_server.client.hlen("lanemem:{test}:series") == 3


@pytest.mark.parametrize("command", [["flush"], ["status"], ["dead", "list"], ["recall", "x"]])
def test_any_command_sends_again_what_a_restart_has_lost(command, owner, guest, redis_server):
    guest.write("heron")
    redis_server.kill()
    shutil.rmtree(redis_server.folder / "appendonlydir")
    redis_server.start()
    run(*command, env=guest.env, code=None)
    assert owner.stored() == ["heron"]


def test_the_owner_reads_its_own_lost_writes(owner, redis_server):
    with Memory() as memory:
        memory.add("heron 1")
        redis_server.client.flushall()
        append(owner.home, {"text": "heron 2"})
        assert len(memory.recall("heron")) == 2
    assert (owner.stored(), owner.do("status")["unconfirmed"]) == (["heron 1", "heron 2"], 0)


FAULTS = ["flushall", "evict stream", "evict series", "delete oldest", "delete newest", "lag", "fail over"]
STEPS = ["guest writes", "guest writes", "owner writes", "drain", "fetch", "finish", *FAULTS]


def cause(fault, server, go_back):
    """Return what a failover does from now on."""
    entry_ids = [entry_id for entry_id, _ in server.client.xrange(STREAM)]
    if fault == "flushall":
        server.client.flushall()
    elif fault.startswith("evict"):
        server.client.delete(STREAM if fault == "evict stream" else "lanemem:{test}:series")
    elif fault.startswith("delete") and entry_ids:
        server.client.xdel(STREAM, entry_ids[0 if fault == "delete oldest" else -1])
    elif fault == "lag":
        return snapshot(server)
    elif fault == "fail over":
        go_back()
    return go_back


@settings(max_examples=40)
@given(st.lists(st.sampled_from(STEPS), min_size=4, max_size=14))
def test_no_series_of_faults_loses_doubles_or_reorders_a_write(redis_server, tmp_path, steps):
    redis = redis_server.client
    redis.flushall()
    folder = tmp_path / os.urandom(4).hex()
    folder.mkdir()
    machines = {"owner": Machine(folder / "owner"), "guest": Machine(folder / "guest")}
    owner, guest = machines.values()
    owner.do("take_ownership")
    go_back = snapshot(redis_server)
    written = {"owner": [], "guest": []}
    slow_drain = owner.pipeline().drain
    batch = None
    for step in ["guest writes", *steps]:
        if step.endswith("writes"):
            name = step.split()[0]
            written[name] += [f"{name} {len(written[name]) + number}" for number in range(2)]
            machines[name].write(*written[name][-2:])
        elif step == "drain":
            owner.do("drain")
        elif step == "fetch":
            batch = slow_drain._stream.fetch()
            if batch:
                slow_drain._commit(batch, Tally())
        elif step == "finish" and batch:
            slow_drain._stream.acknowledge()
            batch = None
        elif step in FAULTS:
            go_back = cause(step, redis_server, go_back)
    for _ in range(2):
        guest.do("flush")
        stored = owner.stored()
    for name, notes in written.items():
        assert [note for note in stored if note.startswith(name)] == notes
    assert guest.do("status")["unconfirmed"] == owner.do("status")["unconfirmed"] == 0


def test_emptying_redis_again_and_again_loses_nothing(owner, guest, start_worker, redis_server):
    start_worker()
    start_worker(guest.env)
    stop = threading.Event()

    def empty():
        while not stop.wait(0.02):
            redis_server.client.flushall()

    emptying = threading.Thread(target=empty)
    emptying.start()
    try:
        with Memory(owner.home) as here, Memory(guest.home) as there:
            for number in range(100):
                here.add(f"owner {number}")
                there.add(f"guest {number}")
    finally:
        stop.set()
        emptying.join()
    eventually(lambda: not os.listdir(guest.home / "queue/unconfirmed") and not guest.do("status")["pending"])
    stored = owner.stored()
    for name in ("owner", "guest"):
        assert [note for note in stored if note.startswith(name)] == [f"{name} {n}" for n in range(100)]


def test_a_guest_reads_a_write_that_was_lost_just_before_its_question(
    guest, start_worker, redis_server, monkeypatch
):
    asked = []

    def ask_after_a_loss(*arguments, viewer, real=remote.ask):
        if not asked:
            redis_server.client.flushall()
            start_worker()
            eventually(lambda: remote.listening_workers(arguments[0]))
        asked.append(arguments)
        return real(*arguments, viewer)

    monkeypatch.setattr(remote, "ask", ask_after_a_loss)
    with Memory(guest.home) as memory:
        memory.add("heron")
        hits = memory.recall("heron")
    assert (texts(hits), hits.behind, len(asked)) == (["heron"], False, 2)


def test_entries_with_ids_that_were_given_out_before_are_not_trimmed_unread(owner, redis_server):
    for number in (1, 2):
        redis_server.client.xadd(STREAM, {"line": json.dumps({"text": f"before {number}"})}, id=f"5-{number}")
    stream = owner.pipeline().redis.stream
    stream.fetch()
    redis_server.client.delete(STREAM)
    redis_server.client.xadd(STREAM, {"line": '{"text": "after"}'}, id="5-1")
    redis_server.client.xadd(STREAM, {"line": '{"text": "before 2"}'}, id="5-2")
    stream.acknowledge()
    assert owner.stored() == ["after", "before 2"]


def test_the_lag_does_not_come_from_the_clock_of_redis(guest, redis_server):
    redis_server.client.xadd(STREAM, {"line": '{"text": "heron"}'}, id="5-1")
    assert guest.do("status")["lag_seconds"] == 0


def test_a_copy_of_a_guest_does_not_take_the_other_s_confirmations_for_its_own(owner, guest, tmp_path):
    guest.write("before the copy")
    copy = Machine(shutil.copytree(guest.home, tmp_path / "copy"))
    guest.write("of the guest")
    copy.write("of the copy")
    for machine in (guest, copy):
        owner.do("drain")
        machine.do("flush")
    assert owner.stored() == ["before the copy", "of the guest", "of the copy"]


def claim_as_release_0_1_0(server):
    server.client.set(CLAIM, json.dumps({"token": "0" * 32, "place": "elsewhere:/home", "inode": 1}))


def test_under_an_owner_that_confirms_nothing_a_guest_keeps_nothing(redis_server, tmp_path):
    guest = Machine(tmp_path / "guest")
    guest.write("before there was an owner")
    claim_as_release_0_1_0(redis_server)
    guest.write("heron")
    assert (guest.do("status")["unconfirmed"], redis_server.depth()) == (0, 2)
    assert "0.1.0, which confirms nothing" in guest.warnings()


def test_a_guest_gets_its_context_from_an_owner_of_release_0_1_0(owner, guest, monkeypatch):
    def ask_as_of_old(namespace, place, request, viewer):
        is_new = request.name in ("related", "of_file", "constitution", "due", "state", "newest_unread")
        if is_new or "paths" in request.arguments:
            raise remote.UnknownRead(remote.UNKNOWN_READ)
        with closing(Reader(owner.pipeline())) as reader:
            answer = reader.ask_here(request, viewer)
        for found in answer.value if request.name in ("recall", "inbox") else ():
            del found["paths" if request.name == "recall" else "origin"]
        return answer

    with Project(home=owner.home) as project:
        project.memory.add("The heron nests in May", kind="decision")
        project.inbox.post("Mind the tide")
        run("loop", "open", "task", "Insure the pump", "--due", "2020-01-01")
        project.memory.save_wrap({"token": project.memory.prepare_wrap()["token"], "state": "Mid harbour"})
        expected = project.context("heron")
    assert all(words in expected for words in ("nests", "tide", "pump", "harbour"))
    monkeypatch.setattr(remote, "ask", ask_as_of_old)
    with Project(home=guest.home) as project, Session(Settings(guest.home)) as session:
        assert project.context("heron") == expected
        assert [hit["paths"] for hit in session.related("heron", 5, ["a.py"]).value["memories"]] == [[]]
        with pytest.raises(LanememError, match="Upgrade"):
            project.memory.recall("heron", paths=["a.py"])


def test_an_old_worker_that_outlives_the_upgrade_is_noticed(guest, redis_server):
    with closing(redis_server.client.pubsub()) as old_worker:
        old_worker.subscribe("lanemem:{test}:0:workers")
        old_worker.get_message(timeout=5)
        guest.write("heron")
        redis_server.client.xtrim(STREAM, 0, approximate=False)
        assert (guest.do("status")["unconfirmed"], redis_server.depth()) == (0, 0)
        assert "confirms nothing" in guest.warnings()


def test_an_upgraded_owner_begins_to_confirm(owner, guest, redis_server):
    old = {key: value for key, value in json.loads(redis_server.client.get(CLAIM)).items() if key != "rank"}
    redis_server.client.set(CLAIM, json.dumps(old | {"confirms": False}))
    guest.write("heron 1")
    assert guest.do("status")["redis"]["confirms"] is False
    owner.do("status")
    guest.write("heron 2")
    assert (guest.do("status")["unconfirmed"], owner.stored()) == (1, ["heron 1", "heron 2"])


@pytest.mark.parametrize("first_back", ["old owner", "new owner", "guest"])
@pytest.mark.parametrize("fault", ["failover", "flushall"])
def test_a_claim_does_not_move_back(first_back, fault, owner, guest, redis_server, tmp_path):
    go_back = snapshot(redis_server) if fault == "failover" else redis_server.client.flushall
    successor = Machine(tmp_path / "successor")
    successor.do("take_ownership", force=True)
    guest.write("heron")
    go_back()
    {"old owner": owner, "new owner": successor, "guest": guest}[first_back].do("status")
    guest.do("flush")
    with pytest.raises(LanememError, match="kept by"):
        owner.do("drain")
    assert successor.stored() == ["heron"]
    was_displaced = fault == "failover" or first_back == "old owner"
    assert (f"{owner.home} as the owner" in successor.warnings()) == was_displaced


def test_what_a_displaced_owner_confirms_is_sent_again(owner, guest, redis_server, tmp_path):
    guest.write("heron")
    go_back = snapshot(redis_server)
    successor = Machine(tmp_path / "successor")
    successor.do("take_ownership", force=True)
    guest.do("status")
    go_back()
    owner.do("drain")  # It has never heard of its successor.
    guest.do("flush")
    assert successor.stored() == ["heron"]


def test_a_newcomer_that_finds_redis_empty_does_not_keep_the_namespace(owner, redis_server, tmp_path):
    redis_server.client.flushall()
    newcomer = Machine(tmp_path / "newcomer")
    newcomer.do("take_ownership")
    owner.do("drain")
    assert not newcomer.do("status")["redis"]["is_owner"]


def test_a_forced_claim_holds_even_if_redis_has_forgotten_the_last(owner, guest, redis_server, tmp_path):
    owner.do("take_ownership", force=True)
    guest.write("heron")
    redis_server.client.flushall()
    successor = Machine(tmp_path / "successor")
    successor.do("take_ownership", force=True)
    guest.do("flush")
    assert successor.stored() == ["heron"]


def test_a_worker_leaves_a_demoted_server(start_redis, start_worker, monkeypatch, tmp_path):
    old, new = start_redis(), start_redis()
    with closing(Address(old)) as address:
        monkeypatch.setenv("LANEMEM_REDIS_URL", address.url)
        monkeypatch.setenv("LANEMEM_REDIS_NAMESPACE", "test")
        start_worker()
        guest = Machine(tmp_path / "guest")
        eventually(lambda: guest.do("status")["redis"]["workers"])
        address.server = new
        old.client.replicaof("127.0.0.1", new.port)
        guest.write("heron")
        eventually(lambda: guest.do("status")["redis"]["workers"])
        assert recalled("heron", env=guest.env) == ["heron"]


def test_an_owner_on_a_replica_says_so(owner, redis_server, start_redis):
    redis_server.client.replicaof("127.0.0.1", start_redis().port)
    with pytest.raises(LanememError, match="replica"):
        owner.do("drain")
    assert ask("recall", "heron")["behind"]


def test_answers_and_batches_pass_through_small_buffers(owner, guest, start_worker, redis_server):
    redis_server.client.config_set("client-output-buffer-limit", "normal 512kb 0 0 pubsub 512kb 0 0")
    redis_server.client.config_set("client-query-buffer-limit", "1mb")
    bodies = [f"{number} " + "Zoë saw it. " * 12_000 for number in range(12)]
    append(guest.home, *({"op": "message", "title": "log", "text": body} for body in bodies))
    guest.do("flush")
    assert owner.do("drain")["applied"] == 12
    for _ in range(2):
        start_worker()
    eventually(lambda: guest.do("status")["redis"]["workers"] == 2)
    with Project(home=guest.home) as project:
        assert [message["body"] for message in project.inbox.list()] == bodies


def fill_almost(server):
    server.client.config_set("maxmemory", server.client.info("memory")["used_memory"] + 500_000)


def test_a_backlog_passes_through_a_redis_that_cannot_hold_it(owner, guest, redis_server):
    notes = [f"{number} " + "word " * 2000 for number in range(150)]
    fill_almost(redis_server)
    with pytest.raises(RedisDown, match="maxmemory"):
        guest.write(*notes)
    assert guest.do("status")["pending"] == 150
    eventually(lambda: guest.do("status") and owner.stored() == notes)


def test_a_flush_waits_for_a_worker_to_make_room(owner, guest, start_worker, redis_server):
    notes = [f"{number} " + "word " * 2000 for number in range(150)]
    start_worker()
    eventually(lambda: guest.do("status")["redis"]["workers"])
    fill_almost(redis_server)
    guest.write(*notes)
    assert owner.stored() == notes


@pytest.mark.parametrize("redis_is_lost_too", [False, True])
def test_the_procedure_for_a_lost_disk(redis_is_lost_too, owner, guest, redis_server, tmp_path):
    guest.write("in the backup")
    run("backup", "backup.tar.gz")
    other = Machine(tmp_path / "other")
    other.write("confirmed, but still kept")
    owner.do("drain")
    shutil.rmtree(owner.home)
    guest.write("written meanwhile")
    if redis_is_lost_too:
        redis_server.client.flushall()
    new = Machine(tmp_path / "new")
    run("restore", "backup.tar.gz", "--claim", env=new.env)
    for machine in (guest, other):
        machine.do("flush")
    assert new.stored() == ["in the backup", "written meanwhile", "confirmed, but still kept"]


def test_a_restore_keeps_what_is_queued(either_queue, home):
    run("add", "episode", "in the backup", "--wait")
    run("backup", "backup.tar.gz")
    shutil.rmtree(home / "stores")
    with Memory() as memory:
        memory.add("queued")
    run("restore", "backup.tar.gz")
    assert Machine(Path(home)).stored() == ["in the backup", "queued"]


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ("~* &* +@all -@dangerous", None),
        ("~lanemem:* &lanemem:* +get +set +del +ping +eval +@stream +@hash +@pubsub", None),
        ("~* resetchannels +@all", "channels"),
        ("~* &* +@all -subscribe", "channels"),
        ("~* &* +@all -@scripting", "scripts"),
        ("~* &* +@all -xtrim", "streams"),
        ("~* &* +@all -hset", "hashes"),
        ("~other:* &* +@all", "its keys"),
    ],
)
def test_doctor_tries_what_a_user_needs_and_no_more(rules, complaint, redis_server, home, monkeypatch):
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", ">pw", *rules.split())
    monkeypatch.setenv("LANEMEM_REDIS_URL", redis_server.url.replace("//", "//app:pw@"))
    machine = Machine(home)
    assert machine.do("doctor")["ok"] == (complaint is None)
    assert redis_server.client.keys() == []
    if complaint:
        assert f"use {complaint}" in machine.warnings()
    else:
        machine.do("take_ownership")
        machine.write("heron")
        assert machine.stored() == ["heron"]


def test_with_an_owner_that_confirms_a_missing_aof_is_only_a_warning(owner, redis_server):
    redis_server.client.config_set("appendonly", "no")
    assert owner.do("doctor")["ok"] and "no AOF" in owner.warnings()
