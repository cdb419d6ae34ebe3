import json

import anyio
import pytest

from lanemem.runs.plans.checklist import Checklist
from mcp_support import call, in_process, spawned
from support import ask, exported, run

pytestmark = pytest.mark.anyio


async def test_the_default_tools_are_few_small_and_annotated():
    async with in_process() as client, in_process("all") as everything:
        tools = (await client.list_tools()).tools
        more = {tool.name for tool in (await everything.list_tools()).tools} - {tool.name for tool in tools}
    listed = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
    assert len(json.dumps(listed)) < 6000 and more == {
        "timeline",
        "context",
        "capture",
        "status",
        "outcome",
        "post",
        "heartbeat",
        "lane",
        "run",
    }
    assert all(
        tool.annotations.read_only_hint or tool.annotations.destructive_hint is False for tool in tools
    )
    assert "timeline" in run("mcp", "--tools", "timelin", code=2).stderr


async def test_the_workflow():
    async with in_process("all", agent="api", lane="api") as client:
        old = (await call(client, "add", text="db.port is 5432", kind="decision", title=None)).split()[1]
        new = (await call(client, "add", text="db.port is 6432", tags=["db"], replaces=old)).split()[1]
        found = await call(client, "recall", query="db.port", lane="")
        assert new in found and "5432" not in found and "5432" in await call(client, "show", ref=new)
        assert "6432" in await call(client, "search", query=r"\d+", regex=True)
        await call(client, "verify", ref=new)
        message = (await call(client, "inbox", action="post", title="Hurry", to="api")).split()[1]
        assert "Hurry" in await call(client, "inbox")
        assert "Hurry" in (await client.read_resource("lanemem://context")).contents[0].text
        assert await call(client, "inbox", action="ack", ids=[message]) == "Acknowledged 1 message"
        assert (
            old in await call(client, "timeline")
            and json.loads(await call(client, "status"))["memories"] == 2
        )
    hit = ask("show", new)
    assert (hit["lane"], hit["tags"], hit["verified_by"]) == ("api", ["db"], "api")


async def test_errors_say_what_to_do_and_identity_is_no_argument():
    ref = run("add", "episode", "marker", "--agent", "a", "--visibility", "private").stdout.strip()
    async with in_process(agent="b") as client:
        assert "marker" not in await call(client, "recall", query="marker") + await call(
            client, "search", query="marker"
        )
        assert "may see" in await call(client, "show", True, ref=ref)
        assert "unknown argument" in await call(client, "recall", True, query="marker", agent="a")
        assert "'visibility'" in await call(client, "add", True, text="x", visibilty="private")
        assert "'decision'" in await call(client, "add", True, text="x", kind="decison")
        assert "256 KiB" in await call(client, "add", True, text="x" * 300_000)
        assert "not a lane" in await call(client, "feature", True)
    assert len(exported("--all")) == 1


async def test_a_lane_can_pass_and_block(tmp_path, monkeypatch):
    path = tmp_path / "features.json"
    path.write_text('[{"description": "one", "passes": false}, {"description": "two", "passes": false}]')
    monkeypatch.setenv("LANEMEM_FEATURES", str(path))
    async with in_process() as client:
        assert await call(client, "feature") == "1: one"
        await call(client, "feature", action="pass")
        assert "empty" in await call(client, "feature", True, action="block")
        await call(client, "feature", action="block", reason="no key")
    assert [(f.passes, f.blocker) for f in Checklist.read(path).features] == [(True, None), (False, "no key")]


async def test_two_servers_take_parallel_calls(either_queue):
    run("drain")

    async def store(name):
        async with spawned("--lane", name) as client, anyio.create_task_group() as calls:
            for number in range(200):
                calls.start_soon(lambda n=number: call(client, "add", text=f"note {name} {n}"))
                if number % 20 == 0:
                    calls.start_soon(lambda: call(client, "recall", query="note"))

    async with anyio.create_task_group() as servers:
        servers.start_soon(store, "a")
        servers.start_soon(store, "b")
    rows = exported()
    assert len(rows) == len({row["text"] for row in rows}) == 400 and ask("audit", "verify")["ok"]
    assert all(row["lane"] == row["text"].split()[1] for row in rows)
