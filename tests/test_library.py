"""The library's own manners: its names, its errors, and leaving its host alone."""

import inspect
import signal
import subprocess
import sys

import anyio
import pytest

import lanemem
from lanemem import AsyncMemory, LanememError, Memory, UsageError
from learning_support import NAME, TEXT, proven
from support import append, run, texts


def test_both_faces_have_the_same_methods_and_arguments():
    def methods(face):
        public = inspect.getmembers(face, inspect.isfunction)
        return {name: str(inspect.signature(f)) for name, f in public if name == "__init__" or name[0] != "_"}

    assert methods(Memory) == methods(AsyncMemory)
    detailed = [methods(type(face().detailed)) | {"__init__": ""} for face in (Memory, AsyncMemory)]
    assert detailed[0] == detailed[1]
    assert all(getattr(lanemem, name) for name in dir(lanemem))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda memory: memory.recall("heron", tags="x"), "Did you mean 'tag'"),
        (lambda memory: memory.recall("heron", since="1h30"), "is no time"),
        (lambda memory: memory.add("heron", place="general"), "place"),
        (lambda memory: memory.suggest_lessons(limit=-1), "limit"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(UsageError, match=cause):
        call(Memory())


def test_only_a_memory_can_be_replaced():
    memory = Memory()
    with pytest.raises(LanememError, match="only a memory"):
        memory.add("heron", replaces=memory.record_outcome("A task", "success"))
    assert [(hit.current, hit.match) for hit in memory.timeline()] == [(None, None)]


def test_a_diary_is_private_unless_it_says_otherwise():
    memory = Memory()
    memory.add("heron one", "diary")
    memory.add("heron two", "diary", visibility="team")
    assert texts(Memory(agent="api").recall("heron")) == ["heron two"]


def test_search_also_finds_lessons_and_places():
    memory = proven()
    memory.add("A heron", place={"chat": "c1", "chat_name": "harbor-ops"})
    assert texts(memory.search(NAME)) == [TEXT] and texts(memory.search("harbor-ops")) == ["A heron"]
    assert memory.search(NAME, lane="api") == memory.search("chat") == []


def test_a_day_is_the_local_one(home, monkeypatch):
    append(home, {"text": "heron", "at": "2026-09-22T03:00:00Z"})
    monkeypatch.setenv("LANEMEM_TIMEZONE", "America/Los_Angeles")
    found = [len(Memory().timeline(since=day, until=day)) for day in ("2026-09-21", "2026-09-22")]
    assert found == [1, 0] and "applied" in run("audit", "--since", "2026-09-21").stdout


def test_a_host_that_ignores_its_children_can_write(repository):
    script = "from lanemem import Memory; Memory().add('Use `find_route` here')"
    subprocess.run(
        [sys.executable, "-c", script],
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        check=True,
    )
    assert len(Memory().recall("route")) == 1


@pytest.mark.anyio
async def test_matching_is_not_done_on_the_event_loop(monkeypatch):
    def match(text):
        return anyio.from_thread.run_sync(len, text), 0  # Raises unless it is in a worker thread.

    monkeypatch.setattr("lanemem.memory.reading.searching._by_words", lambda query: match)
    async with AsyncMemory() as memory:
        await memory.add("A heron")
        assert texts(await memory.search("anything")) == ["A heron"]


@pytest.mark.anyio
async def test_the_detailed_calls_can_be_awaited():
    async with lanemem.AsyncProject() as project:
        detailed = project.memory.detailed
        added = await detailed.add("A heron", wait=True)
        [hit], behind = await detailed.recall("heron")
        assert (hit["ref"], added["state"], behind) == (added["ref"], "applied", None)
