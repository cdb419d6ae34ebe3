"""The library does the whole job, and leaves its host program as it was."""

import json
import os
import signal
import subprocess
import sys

import anyio
import psutil
import pytest

from lane_support import WRITE, as_the_first_release_kept_it, is_alive, lane, statuses
from lanemem import AsyncProject, LanememError, Memory, NotFound, Project, UsageError
from support import LANEMEM, ask, eventually, git, make_repository, run

DONE = f"{WRITE}; lanemem add decision 'Retries need a key'; lanemem lane pass"
WAITING = f'echo $$ > "$OUT/pid"; touch draft; until [ -e "$OUT/go" ]; do sleep 0.05; done; {DONE}'


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A repository that the test does not stand in."""
    monkeypatch.delenv("LANEMEM_HOME", raising=False)
    monkeypatch.setenv("OUT", str(tmp_path))
    return make_repository(
        tmp_path / "shop", **{"plan.toml": "protect = 'README'\n" + lane("api", "test -f api-1")}
    )


def agents_pid(tmp_path):
    return int(eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))


def test_a_plan_is_run_recalled_drained_and_processed(root, capfd):
    with Project(root, agent="main") as project:
        started = project.start(plan="plan.toml", command=f"echo cheat > README; {DONE}")
        events = list(started.events())
        result = started.wait()
        assert [hit.text for hit in project.memory.recall("retries", lane="api")] == ["Retries need a key"]
        assert (
            project.run().report() == ask("report", cwd=root)
            and project.run(started.id[-7:]).id == started.id
        )
        project.memory.add("Invoices are rounded")
        assert (project.drain()["applied"], project.inbox.process()["processed"]) == (1, 1)
        assert "Retries need a key" in project.context("how do we retry?")
    assert result == ask("runs", cwd=root)["runs"][0] and result["status"] == "passed"
    assert git(root, "show", f"{result['branch']}:README") == "start"
    steps = "lane_started attempt_started feature_passed lane_queued".split()
    assert [(event["type"], event.get("lane")) for event in events] == [
        ("run_started", None),
        *((step, "api") for step in steps),
        ("batch_started", None),
        ("lane_merged", "api"),
        ("lane_ended", "api"),
        ("run_ended", None),
    ]
    assert sorted(event["at"] for event in events)[-1] == events[-1]["at"] and capfd.readouterr() == ("", "")


def test_the_host_keeps_its_signals_children_folder_and_environment(root, spawn):
    child = spawn("sleep", "99")

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
        return handlers, os.getcwd(), dict(os.environ)

    before, children = state(), set(psutil.Process().children())
    with Project(root) as project:
        project.start(goals="Say hello", command=f"setsid sleep 99 & {DONE}").wait()
        assert state() == before and child.poll() is None
        assert set(psutil.Process().children()) <= children  # One of an earlier test's may have ended.


def test_two_projects_keep_apart_whatever_the_environment_names(root, tmp_path, monkeypatch):
    other = make_repository(tmp_path / "other")
    monkeypatch.setenv("LANEMEM_HOME", str(root / ".git/lanemem"))
    with Project(root) as shop, Project(str(other)) as second:
        runs = [project.start(goals=[name], command=DONE) for project, name in ((shop, "a"), (second, "b"))]
        assert [statuses(one.wait()) for one in runs] == [{"a": "merged"}, {"b": "merged"}]
        assert [
            [hit.lane for hit in project.memory.timeline(kind="decision")] for project in (shop, second)
        ] == [["a"], ["b"]]


def test_memories_are_compared_with_their_own_repository_from_inside_another(root, repository):
    (root / "rates.py").write_text("RATE = 1\n")
    run("add", "decision", "rates.py holds the rate", cwd=root)
    with Memory(home=root / ".git/lanemem") as memory, Project(root) as project:
        assert [one.recall("rate")[0].stale for one in (memory, project.memory)] == [False, False]
        (root / "rates.py").write_text("RATE = 22\n")
        assert [one.recall("rate")[0].stale for one in (memory, project.memory)] == [True, True]


def test_leaving_the_block_stops_its_runs_which_can_be_resumed(root, tmp_path):
    with Project(root) as project:
        started = project.start(goals=["a"], command=WAITING)
        pid = agents_pid(tmp_path)
        assert started.summary()["status"] == "running"
    assert not is_alive(pid) and ask("runs", cwd=root)["runs"][0]["status"] == "interrupted"
    (tmp_path / "go").touch()
    with Project(root) as project:
        resumed = project.resume()
        assert (resumed.id, resumed.wait()["status"]) == (started.id, "passed")
        assert [event["status"] for event in resumed.events() if event["type"] == "run_ended"] == [
            "interrupted",
            "passed",
        ]
        assert project.resume().wait()["status"] == "passed"
    assert git(root, "show", f"lanemem/run/{started.id}:a-1") == "done"


def test_killing_the_host_ends_its_agents(root, tmp_path, spawn):
    code = f"import lanemem; lanemem.Project({str(root)!r}).start(goals=['a'], command={WAITING!r}).wait()"
    host = spawn(sys.executable, "-c", code)
    pid = agents_pid(tmp_path)
    host.kill()
    with Project(root) as project:
        assert project.run().wait()["status"] == "crashed" and not is_alive(pid)
        assert list(project.run().events())[-1].items() >= {"type": "run_ended", "status": "crashed"}.items()


def test_a_run_that_the_command_started_is_followed_and_outlives_the_block(root, tmp_path, spawn):
    process = spawn(LANEMEM, "mega", "a", "--command", WAITING, "--json", cwd=root, stdout=subprocess.PIPE)
    agents_pid(tmp_path)
    with Project(root) as project:
        events = project.run().events()
        assert next(events)["type"] == "run_started"
    with Project(root) as project:
        (tmp_path / "go").touch()
        assert [event["type"] for event in events][-1] == "run_ended"
        assert project.run().wait() == json.load(process.stdout)


def test_a_question_is_answered_and_a_run_is_stopped(root, tmp_path):
    agent = f"grep -q euros || {{ lanemem lane ask 'Which currency?'; exit; }}; {WAITING}"
    with Project(root) as project:
        asking = project.start(goals=["a"], command=agent)
        assert asking.wait()["status"] == "failed" and asking.answer("a", "euros")["unblocked"] == ["a-1"]
        assert project.inbox.list() == []
        going = project.resume()
        agents_pid(tmp_path)
        assert going.stop()["status"] == going.wait()["status"] == "stopped"
        with pytest.raises(NotFound, match="Known: a"):
            going.tell("b", "Hello")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"goals": ["a"]}, ["a"]),
        ({"goals": ["a"], "client": "claud"}, ["a", "--client", "claud"]),
        ({"plan": "gone.toml", "command": "true"}, ["--plan", "gone.toml", "--command", "true"]),
        ({"goals": "a", "command": "true", "budget": "5"}, ["a", "--command", "true", "--budget", "5"]),
        (
            {"goals": "a", "command": "true", "protect": "../x"},
            ["a", "--command", "true", "--protect", "../x"],
        ),
        ({"goals": "a", "command": "no-such-agent"}, ["a", "--command", "no-such-agent"]),
        ({}, []),
    ],
)
def test_a_refusal_has_the_commands_message(root, options, flags):
    said = run("mega", *flags, cwd=root, code=None)
    with Project(root) as project, pytest.raises(LanememError) as refusal:
        project.start(**options)
    assert (f"lanemem: {refusal.value}\n", refusal.value.exit_code) == (said.stderr, said.returncode)


def test_what_is_no_project_or_no_number_is_refused(root):
    with pytest.raises(UsageError, match="no folder"):
        Project(root / "missing")
    with Project(root) as project:
        with pytest.raises(UsageError, match="max-parallel"):
            project.start(goals=["a"], command="true", max_parallel=0)
        with pytest.raises(NotFound, match="no run has been started"):
            project.run()


def test_a_dry_run_starts_nothing_and_warnings_are_notices(root):
    (root / "draft").touch()
    notices = []
    with Project(root, on_notice=notices.append) as project:
        dry = project.start(plan=root / "plan.toml", command="true", dry_run=True)
        assert (dry.wait()["status"], list(dry.events()), project.runs.list()) == ("dry-run", [], [])
    assert notices == ["uncommitted changes are left out of the lanes files=['draft']"]


def test_a_run_of_the_first_release_has_events_too(root):
    folder = root / ".git/lanemem/runs" / ask("mega", "a", "--command", DONE, cwd=root)["run"]
    as_the_first_release_kept_it(folder)
    with Project(root) as project:
        kinds = [event["type"] for event in project.run().events()]
    assert kinds == ["run_started", "attempt_started", "feature_passed", "lane_ended", "run_ended"]


@pytest.mark.anyio
async def test_the_async_twin_does_the_same_without_blocking(root, tmp_path):
    async with AsyncProject(root) as project:
        started = await project.start(goals=["a"], command=WAITING)
        with anyio.move_on_after(0.3) as waiting:
            await started.wait()
        assert waiting.cancelled_caught
        async for event in started.events():
            if event["type"] == "attempt_started":
                (tmp_path / "go").touch()
        assert event["type"] == "run_ended" and (await started.wait())["status"] == "passed"
        assert (
            (await (await project.run()).report())["run"] == (await project.runs.current()).id == started.id
        )
        assert await project.oversight.needs_of(started) == []
        assert (await started.records()).record.status == "passed"
        await project.inbox.ack(await project.inbox.post("Hello"))
        assert (await project.inbox.unread()).messages == await project.inbox.list()
        assert len(await project.inbox.list()) == (await project.inbox.process())["processed"] == 1
        assert (await project.memory.recall("retries"))[0].text in await project.context("retries")
        assert (await project.drain())["applied"] == 0 and len((await project.runs.clean())["removed"]) == 1
        (tmp_path / "go").unlink()
        await project.start(goals=["b"], command=WAITING)
    assert ask("runs", cwd=root)["runs"][0]["status"] == "interrupted"
