"""The main session's and learning's tools, and what no tool may show."""

import json
import re

import anyio
import pytest

from lanemem import Memory
from learning_support import INCIDENTS, NAME, TEXT, cite, wrap
from mcp_support import call, in_process, spawned
from redis_support import forwarders
from support import ask, exported, run

pytestmark = pytest.mark.anyio


async def read(client, name):
    return (await client.read_resource(f"lanemem://{name}")).contents[0].text


async def test_a_wrap_and_its_lesson():
    async with in_process("all") as client:
        assert "no continuity" in await read(client, "continuity")
        ref = (await call(client, "add", text=INCIDENTS[0])).split()[1]
        token = re.search(r"Token: (\w+)", await call(client, "wrap"))[1]
        assert json.loads(await call(client, "wrap", action="status"))["open"][0]["token"] == token
        lesson = {"name": NAME, "text": TEXT, "evidence": cite((ref, INCIDENTS[0]))}
        edits = {"token": token, "state": "Mending retries", "lessons": [lesson]}
        assert f"{NAME}: 1x" in await call(client, "wrap", action="save", edits=edits)
        assert "spent" in await call(client, "wrap", True, action="save", edits=json.dumps(edits))
        assert "Save only if" in await call(client, "wrap")
        assert await call(client, "wrap", action="cancel") == "Cancelled 1 wrap"
        assert "Mending retries" in await read(client, "continuity")
        assert ref in await call(client, "lesson", action="show", name=NAME)
        assert TEXT in await call(client, "search", query="needs a key")
        for _ in range(2):
            assert "confidence 0.55" in await call(client, "lesson", action="helpful", name=NAME)
        await call(client, "outcome", task="Add refunds", result="rework", domain="backend")
        assert "Add refunds" in await call(client, "timeline", domain="backend")


async def test_loops_posts_checks_and_captures(repository):
    async with in_process("all") as client:
        loop = (await call(client, "loop", action="open", text="Oil the pump", due="2020-01-01")).split()[1]
        assert "Oil the pump" in await call(client, "loop", action="surface")
        assert "Oil the pump" in await call(client, "context")
        assert "It became" in await call(client, "loop", action="promote", id=loop)
        assert "Nothing" in await call(client, "loop")
        post = {"action": "claim", "platform": "forum", "text": "The fair opens on Saturday"}
        claim = (await call(client, "post", **post)).split()[1]
        await call(client, "post", action="done", id=claim, url="https://example.org/1")
        assert "https://example.org/1" in await call(client, "post", **post)
        assert "memory-upkeep" not in await call(client, "heartbeat", done="memory-upkeep")
        assert "Captured" in await call(client, "capture", path="README")


async def test_no_context_holds_anothers_private_memory():
    Memory(agent="a", lane="a").add("The heron marker is private", visibility="private")
    Memory(agent="a", lane="a").add("The heron marker is public")
    async with in_process("all", agent="b", lane="b") as client:
        blocks = [await read(client, "context"), await call(client, "context", query="heron marker")]
    blocks.append(run("context", "heron marker", "--agent", "c").stdout)
    assert all("is public" in block and "is private" not in block for block in blocks)


async def test_adds_and_erasures_that_overlap_a_wrap_leave_the_right_count():
    memory = Memory()
    earlier = [memory.add(f"earlier note {number}") for number in range(10)]
    async with spawned() as client, anyio.create_task_group() as calls:
        for number in range(50):
            calls.start_soon(lambda n=number: call(client, "add", text=f"note {n}"))
        for refs in (earlier[:5], earlier[5:]):
            calls.start_soon(anyio.to_thread.run_sync, run, "forget", "--yes", *refs)
        calls.start_soon(anyio.to_thread.run_sync, wrap, memory)
    assert sorted(row["text"] for row in exported()) == sorted(f"note {number}" for number in range(50))
    assert ask("doctor")["ok"]


async def test_servers_that_come_and_go_leave_no_process(redis_server, tmp_path):
    run("drain")
    for number in range(200):
        async with in_process() as client:
            await call(client, "add", text=f"note {number}")
    assert len(exported()) == 200 and forwarders(tmp_path) == []
