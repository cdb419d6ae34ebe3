"""The main session's agent starts, reads and steers a run through the tool `run`."""

import pytest

from lane_support import WRITE, merged_files, statuses
from lanemem import Project
from mcp_support import call, in_process

pytestmark = pytest.mark.anyio


async def test_the_tool_is_off_by_default():
    async with in_process() as client:
        assert "run" not in [tool.name for tool in (await client.list_tools()).tools]


async def test_a_run_is_started_read_and_steered(repository):
    async with in_process("run") as client:
        agent = f"{WRITE}; lanemem lane pass --summary 'Wrote the file'"
        (repository / "draft").touch()
        started = await call(client, "run", action="start", goals=["Greet"], command=agent)
        assert "Started" in started and "uncommitted changes" in started
        with Project() as project:
            [name] = statuses(project.run().wait())
            assert "Wrote the file" in await call(client, "run", action="report")
            assert name in await call(client, "run", True, action="drop", lane="other")
            assert "as text" in await call(client, "run", True, action="add", lane="more", goals=["More"])
            assert "no client" in await call(client, "run", True, action="resume", command="true")
            await call(client, "run", action="add", lane="more", text="More", check="test -f more-1")
            assert "as the agent" in await call(client, "run", action="reopen", lane=name, text="Use tabs")
            assert project.memory.recall("tabs")[0].origin != "person"
            await call(client, "run", action="resume")
            assert project.run().wait()["status"] == "passed"
            await call(client, "run", action="drop", lane=name)
            assert merged_files(project.run().summary()) == {"more-1"}


async def test_a_lanes_agent_may_only_read(repository):
    async with in_process("run", agent="api", lane="api", run="night") as client:
        assert "cannot start or steer" in await call(client, "run", True, action="start", goals=["More"])
