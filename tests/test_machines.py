"""Several homes on one Redis namespace, each with its own processes."""

import shutil

import pytest

from lanemem import AsyncMemory, Memory, NotFound
from support import append, ask, eventually, exported, recalled, run, suspend, texts


@pytest.fixture
def guest(redis_server, tmp_path):
    """The environment of a second home. The test's own home is the owner."""
    run("drain")
    return {"LANEMEM_HOME": str(tmp_path / "guest")}


@pytest.fixture
def start_answering(start_worker):
    def start(count=1):
        worker = start_worker()
        eventually(lambda: ask("status")["redis"]["workers"] == count)
        return worker

    return start


def test_a_guest_reads_its_own_writes_as_itself(guest, start_answering, tmp_path):
    start_answering()
    run("add", "episode", "heron of main", "--visibility", "private")
    run("add", "episode", "heron of omar", "--user", "omar")
    env = guest | {"LANEMEM_AGENT": "api", "LANEMEM_USER": "ines"}
    ref = ask("add", "episode", "heron of api", "--visibility", "private", env=env)["ref"]
    assert recalled("heron", env=env) == ["heron of api"]
    assert recalled("heron", env=env | {"LANEMEM_AUDIENCE": "shared"}) == []
    assert ask("verify", ref, env=env)["verified_count"] == 1
    assert "no memory" in run("show", ref, env=guest, code=1).stderr
    assert ask("add", "episode", "x", "--wait", env=env)["state"] == "applied"
    run("inbox", "post", "Done", env=env)
    assert [message["title"] for message in ask("inbox", "list", env=guest)["messages"]] == ["Done"]
    assert ask("inbox", "process", env=guest)["processed"] == 1
    assert list((tmp_path / "guest").rglob("*.sqlite")) == []


@pytest.mark.anyio
async def test_the_async_client_works_on_a_guest(guest, start_answering):
    start_answering()
    async with AsyncMemory(guest["LANEMEM_HOME"]) as memory:
        await memory.add("heron")
        assert texts(await memory.recall("heron")) == ["heron"]
        with pytest.raises(NotFound):
            await memory.show("nope")


def test_other_commands_name_the_owner(guest, home, monkeypatch, tmp_path):
    for command in (["drain"], ["export"], ["reindex"], ["audit"], ["audit", "verify"], ["claim"]):
        said = run(*command, env=guest, code=1).stderr
        assert str(home) in said and "claim --force" in said
    assert str(home) in run("status", env=guest).stdout
    monkeypatch.delenv("LANEMEM_REDIS_URL")
    monkeypatch.delenv("LANEMEM_REDIS_NAMESPACE")
    run("add", "episode", "heron", env=guest)
    assert "Redis is not set here" in run("recall", "heron", env=guest, code=1).stderr
    assert list((tmp_path / "guest").rglob("*.sqlite")) == []


def test_a_read_never_claims_and_namespaces_are_apart(guest):
    other = guest | {"LANEMEM_REDIS_NAMESPACE": "other"}
    run("add", "episode", "heron", "--wait", env=other)
    assert "no home owns" in run("recall", "heron", env=other, code=1).stderr
    assert (ask("drain")["applied"], ask("drain", env=other)["applied"]) == (0, 1)


def test_a_remote_read_says_why_it_fails(guest, start_answering, redis_server):
    assert "no worker is answering" in run("recall", "x", env=guest, code=1).stderr
    assert "runs no worker" in run("doctor", env=guest, code=1).stdout
    suspend(start_answering())
    hurried = guest | {"LANEMEM_REDIS_TIMEOUT": "0.3"}
    # Redis has only that long as well, and may be the one that is late.
    eventually(lambda: "no worker is answering" in run("recall", "x", env=hurried, code=1).stderr)
    redis_server.kill()
    assert "not available" in run("recall", "x", env=guest, code=1).stderr


def test_writes_cross_a_restart_of_redis_in_order(
    guest, start_answering, start_worker, redis_server, tmp_path
):
    workers = [start_answering(), start_worker(guest)]
    for number in range(300):
        append(tmp_path / "guest", {"text": f"note {number}"})
        if number == 100:
            eventually(lambda: ask("status")["memories"])
            redis_server.kill()
        if number == 200:
            eventually(lambda: "not available" in workers[1].log.read_text())
            redis_server.start()
    eventually(lambda: ask("status")["memories"] == 300 and ask("status")["redis"]["workers"])
    assert [row["text"] for row in exported()] == [f"note {number}" for number in range(300)]
    assert recalled("299", env=guest) == ["note 299"]
    for worker in workers:
        worker.terminate()
        assert worker.wait(10) == 0


def test_a_second_worker_carries_on(guest, start_answering):
    first, _ = start_answering(), start_answering(2)
    with Memory(guest["LANEMEM_HOME"]) as memory:
        memory.add("heron 1", wait=True)
        first.kill()
        memory.add("heron 2")
        assert len(memory.recall("heron")) == 2


def test_only_the_owner_claims_again_after_redis_loses_its_data(guest, redis_server):
    run("status", env=guest)
    redis_server.client.flushall()
    run("drain", env=guest, code=1)
    run("drain")
    assert ask("status")["redis"]["is_owner"]


def test_ownership_moves_with_a_copy_of_the_home(guest, home, start_worker, start_answering, tmp_path):
    run("add", "episode", "heron 1", "--wait")
    shutil.copytree(home, tmp_path / "guest")
    assert "kept by" in run("drain", env=guest, code=1).stderr
    old = start_answering()
    run("claim", "--force", env=guest)
    run("drain", code=1)
    eventually(lambda: ask("status")["redis"]["workers"] == 0)  # The turn that it was in is over.
    append(home, {"text": "heron 2"})
    eventually(lambda: "forwarded" in old.log.read_text())
    assert sorted(recalled("heron", env=guest)) == ["heron 1", "heron 2"]


def test_lanes_run_on_a_guest(guest, start_answering, home, request):
    start_answering()
    run("add", "decision", "The otter needs a key", "--wait")
    request.getfixturevalue("repository")
    agent = 'grep -q "needs a key" && lanemem add episode heron && lanemem lane pass'
    assert ask("mega", "otter", "--command", agent, env=guest)["status"] == "passed"
    owner = {"LANEMEM_HOME": str(home)}
    assert (recalled("heron", env=owner), ask("inbox", "process", env=owner)["processed"]) == (["heron"], 1)


def test_the_owner_notices_missing_or_other_settings(guest, monkeypatch):
    Memory().add("heron 1", wait=True)
    Memory().add("heron 2")
    assert "astray" in run("recall", "heron", env={"LANEMEM_REDIS_NAMESPACE": "other"}, code=1).stderr
    monkeypatch.delenv("LANEMEM_REDIS_URL")
    monkeypatch.delenv("LANEMEM_REDIS_NAMESPACE")
    assert ask("recall", "heron")["behind"]
