import itertools
import threading

import anyio
import pytest

from lanemem import AsyncMemory, Memory, NotFound, UsageError
from support import append, exported, recalled, run, texts

WRITES = [
    {"agent": agent, "visibility": visibility, "user": user, "app": app, "text": f"heron {n}", "id": str(n)}
    for n, (agent, visibility, user, app) in enumerate(
        itertools.product(
            "ab", ("team", "personal", "private"), (None, "ines", "omar"), (None, "shop", "blog")
        )
    )
]


def may_see(write, user, app, shared):
    if write["visibility"] != "team" and (
        shared or (write["visibility"], write["agent"]) == ("private", "b")
    ):
        return False
    return all(
        None in (write[key], mine) or write[key] == mine for key, mine in (("user", user), ("app", app))
    )


@pytest.mark.parametrize(
    ("user", "app", "shared"), list(itertools.product((None, "ines"), (None, "shop"), (False, True)))
)
def test_every_read_follows_the_one_rule(home, monkeypatch, user, app, shared):
    append(home, *WRITES)
    settings = {"AGENT": "a", "USER": user, "APP": app, "AUDIENCE": "shared" if shared else None}
    for key, value in settings.items():
        if value:
            monkeypatch.setenv(f"LANEMEM_{key}", value)
    visible = {write["id"] for write in WRITES if may_see(write, user, app, shared)}
    with Memory() as memory:
        assert {hit.id for hit in memory.recall("heron", limit=100)} == visible
        for write in WRITES:
            if write["id"] in visible:
                assert memory.show(write["id"]).text == write["text"]
                continue
            for read in (memory.show, memory.verify):
                with pytest.raises(NotFound):
                    read(f"{write['agent']}#{write['id']}")
    assert {row["id"] for row in exported()} == visible
    assert f"left out {len(WRITES) - len(visible)} rows" in run("export").stderr
    assert len(exported("--all")) == len(WRITES)


@pytest.mark.parametrize(
    ("field", "flag"), [(f, f"--{f}") for f in ("lane", "run", "user", "app")] + [("agent", "--from")]
)
def test_scope_applies_before_the_limit(home, field, flag):
    append(home, *({"text": f"heron heron {i}", field: "a"} for i in range(1000)))
    append(home, {"text": "one weak heron among other words", field: "b"})
    assert recalled("heron", flag, "b", "--limit", 5) == ["one weak heron among other words"]


def test_run_and_lane_settings_tag_writes_but_do_not_narrow_reads():
    run("add", "episode", "heron", env={"LANEMEM_LANE": "a", "LANEMEM_RUN": "1"})
    assert recalled("heron", env={"LANEMEM_LANE": "b", "LANEMEM_RUN": "2"}) == ["heron"]
    assert recalled("heron", "--lane", "a", "--run", "1") == ["heron"]
    assert recalled("heron", "--lane", "A") == recalled("heron", "--lane", "%") == []


def test_an_empty_value_never_means_all():
    assert "empty" in run("recall", "x", "--lane", "", code=2).stderr
    assert "LANEMEM_USER" in run("recall", "x", env={"LANEMEM_USER": ""}, code=2).stderr
    with pytest.raises(UsageError, match="empty"):
        Memory().recall("x", run="")


def test_threads_may_share_a_client():
    barrier, seen = threading.Barrier(2), []

    def write(memory, name):
        for number in range(100):
            barrier.wait()
            memory.add(f"heron {name}{number}")
            seen.append(len(memory.recall(f"{name}{number}")))

    with Memory() as memory:
        threads = [threading.Thread(target=write, args=(memory, name)) for name in "ab"]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert (seen, len(exported())) == ([1] * 200, 200)


@pytest.mark.anyio
async def test_tasks_sharing_a_client_misfile_nothing():
    async def write(memory, lane):
        for number in range(50):
            await memory.add(f"heron {lane} {number}", lane=lane)

    async with AsyncMemory(agent="api") as memory:
        async with anyio.create_task_group() as tasks:
            for number in range(20):
                tasks.start_soon(write, memory, f"lane{number}")
        for number in range(20):
            hits = await memory.recall("heron", lane=f"lane{number}", limit=100)
            assert [text.split()[1] for text in texts(hits)] == [f"lane{number}"] * 50


@pytest.mark.anyio
async def test_the_async_client_answers_as_the_blocking_one(home):
    async with AsyncMemory(agent="api") as memory:
        assert await memory.recall("heron") == []
        ref = await memory.add("heron", kind="decision", tags=["birds"], visibility="private")
        assert await memory.verify(ref) == await memory.show(ref)
        assert await memory.search("heron") == Memory(agent="api").search("heron") != []
        (home / "index.sqlite").write_bytes(b"garbage" * 1000)
        assert texts(await memory.recall("heron")) == ["heron"]
    async with AsyncMemory(agent="web") as other:
        with pytest.raises(NotFound):
            await other.show(ref)
