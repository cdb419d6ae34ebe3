"""Runs on runners: real processes with homes of their own, a real Redis and a bare remote."""

import configparser
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from lane_support import WRITE, commit, is_alive, lane, merged, merged_files, said, statuses, write
from lanemem import Project
from lanemem.orchestrator.runners.messages import VERSION, Order, Result
from redis_support import Address
from support import LANEMEM, ROOT, ask, eventually, exported, files_holding, git, run, skip_without
from web_support import Site, get

SECRET = "Zq7Kd93mXw2L"
HAS_FILE = 'test -s "$LANEMEM_FEATURE"'
# The first attempt leaves some work, and stays until it is let go. A later one adds to that work.
STAYING = """
if mkdir "$OUT/once" 2>/dev/null; then
    echo early > committed && git add committed && git commit -qm Early && echo early > loose
    echo $$ > "$OUT/pid"
    until [ -e "$OUT/go" ]; do sleep 0.1; done
fi
echo "$MACHINE" > "$LANEMEM_FEATURE"
"""


class Cluster:
    def __init__(self, folder, spawn):
        self.folder, self._spawn = folder, spawn
        self.remote = folder / "remote.git"
        self.runners = []

    def start_runner(self, name, slots=2, env=None, through=()):
        """In a repository that has nothing but the remote."""
        checkout = self.folder / name
        if not checkout.exists():
            git(self.folder, "init", "-q", name)
            git(checkout, "remote", "add", "origin", str(self.remote))
        env = {"MACHINE": name, "OUT": str(self.folder), "XDG_STATE_HOME": f"{checkout}-state", **(env or {})}
        log = self.folder / f"{name}.log"
        with open(log, "wb") as file:
            command = (*through, LANEMEM, "runner", "--slots", slots, "--name", name)
            runner = self._spawn(*command, env=env, cwd=checkout, stderr=file)
        runner.log = log
        self.runners.append(runner)
        eventually(lambda: "runner started" in log.read_text() or runner.poll() is not None, 60)
        assert runner.poll() is None, log.read_text()
        return runner

    def start_mega(self, plan, command, *options):
        (self.folder / "plan.toml").write_text(plan)
        arguments = ("--plan", self.folder / "plan.toml", "--command", command, "--runners", "--json")
        with open(self.folder / "mega.log", "wb") as log:
            return self._spawn(LANEMEM, "mega", *arguments, *options, stdout=subprocess.PIPE, stderr=log)

    def finish(self, mega, code=0):
        report = mega.communicate(timeout=120)[0]
        assert mega.returncode == code, report.decode() + self.logs()
        assert "Traceback" not in self.logs(), self.logs()
        return json.loads(report)

    def mega(self, *arguments, code=0):
        return self.finish(self.start_mega(*arguments), code)

    def logs(self):
        return "".join(log.read_text() for log in sorted(self.folder.glob("*.log")))

    def refs(self):
        return git(self.remote, "for-each-ref", "--format=%(refname) %(subject)")

    def await_early_work(self):
        """Return the id of the agent that stays."""
        eventually(lambda: "Early" in self.refs(), 60)
        with Project() as project:
            eventually(lambda: project.run().records().lanes["a"].attempts[-1].job_pushed)
        pid = self.folder / "pid"
        return int(eventually(lambda: pid.exists() and pid.read_text()))


@pytest.fixture
def cluster(repository, redis_server, tmp_path, spawn, monkeypatch):
    monkeypatch.setenv("LANEMEM_DREAM_EVERY", "0")
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(".", "remote", "add", "origin", str(tmp_path / "remote.git"))
    return Cluster(tmp_path, spawn)


@pytest.fixture
def impatient(monkeypatch):
    """For a test that loses a runner. In any other, one that is merely busy must keep its job."""
    monkeypatch.setenv("LANEMEM_RUNNERS_TIMEOUT", "5")


def await_memories(*wanted):
    """A runner forwards its writes beside its jobs."""
    eventually(lambda: set(wanted) <= {row["text"] for row in exported("--all")})


def test_lanes_run_on_runners_and_leave_nothing_there(cluster, tmp_path):
    for name in ("north", "south"):
        cluster.start_runner(name, slots=1, env={"TOKEN": SECRET})
    eventually(lambda: len(ask("status")["runners"]) == 2)
    assert "Runner        north, 1 slot" in run("status").stdout
    run("add", "decision", "The harbour wall needs an otter", "--wait")
    agent = """
        cat > "$OUT/$LANEMEM_LANE.md"; touch "$OUT/$LANEMEM_LANE.began"
        until [ -e "$OUT/a.began" -a -e "$OUT/b.began" ]; do sleep 0.1; done
        test -e prepared && echo "$MACHINE" > "$LANEMEM_FEATURE"; echo "password=$TOKEN"
        lanemem recall otter; lanemem add discovery "heron of $LANEMEM_LANE"
        lanemem lane pass --summary "Wrote it"
    """
    plan = lane("a", HAS_FILE) + lane("b", HAS_FILE) + lane("c", "test -s a-1", after=["a"])
    plan = plan.replace("Do a 1", "Mend the harbour wall")
    on_runner = 'test -n "$MACHINE"'
    options = ("--setup", f"{on_runner} && touch prepared", "--check", f"{on_runner} && test -e prepared")
    report = cluster.mega(plan, agent, *options, "--teardown", 'echo "$MACHINE" >> "$OUT/torn"')

    assert merged_files(report) == {"a-1", "b-1", "c-1"}
    assert {merged(report, "a-1"), merged(report, "b-1")} == {"north", "south"}
    first = report["lanes"][0]
    assert (first["runners"], first["summary"], first["attempts"]) == ([merged(report, "a-1")], "Wrote it", 1)
    with closing(Site(control=False)) as site:
        assert f"· on {first['runners'][0]}" in get(site.link(f"/runs/{report['run']}/lanes/a"))[1]
        assert "<b>south</b>" in get(site.link("/health"))[1]
    shown = run("logs", "a").stdout
    assert f", on {first['runners'][0]}" in shown and "needs an otter" in shown and "REDACTED" in shown
    assert "needs an otter" in (tmp_path / "a.md").read_text()
    await_memories("heron of a", "heron of b", "heron of c")
    assert set((tmp_path / "torn").read_text().split()) == {"north", "south"}
    assert files_holding(tmp_path / "redis0", SECRET) == []
    for name in ("north", "south"):
        assert (
            git(tmp_path / name, "branch") == "" and os.listdir(tmp_path / name / ".git/lanemem/jobs") == []
        )
        assert list((tmp_path / f"{name}-state").rglob("README")) == []
    assert all(ref.startswith(f"refs/lanemem/{report['run']}/") for ref in cluster.refs().splitlines())
    assert (ask("clean")["kept"], cluster.refs()) == ([], "")


def test_a_fix_is_learned_from_attempts_in_two_worktrees(cluster, tmp_path):
    cluster.start_runner("north")
    commit({"check.sh": 'test -s fixed || { echo "$PWD/rates.py: KeyError: currency missing"; exit 1; }\n'})
    agent = 'cat > "$OUT/prompt.md"; if [ -e begun ]; then echo yes > fixed; else echo yes > begun; fi'
    report = cluster.mega(lane("a", "sh check.sh"), agent)
    assert (report["lanes"][0]["attempts"], merged_files(report)) == (2, {"begun", "check.sh", "fixed"})
    assert "    rates.py: KeyError: currency missing" in (tmp_path / "prompt.md").read_text()
    [fix] = [row for row in exported("--all") if row["kind"] == "error-solution"]
    assert "KeyError" in fix["text"] and fix["paths"] == ["fixed"]


def test_a_conflict_is_mended_on_a_runner_also_over_two_attempts(cluster, monkeypatch):
    monkeypatch.setenv("LANEMEM_LANES_START_FROM_BASE", "true")
    cluster.start_runner("north")
    agent = """
        if [ "$LANEMEM_TASK" = feature ]; then echo "$LANEMEM_LANE" > README
        elif [ ! -e note ]; then echo thinking > note
        elif git status --short | grep -q "^UU README"; then echo both > README; fi
    """
    report = cluster.mega(lane("a", "true") + lane("b", "true"), agent)
    assert (merged(report, "README"), merged(report, "note")) == ("both", "thinking")


def test_planning_a_question_and_its_answer(cluster):
    cluster.start_runner("north")
    agent = """
        if [ "$LANEMEM_TASK" = plan ]; then
            echo '[{"description": "Paint", "check": "test -s paint"}]' | lanemem lane plan -
        elif grep -q "Take ochre"; then echo ochre > paint
        else echo begun > sketch; lanemem lane ask "Which colour?"; fi
    """
    report = cluster.mega("[[lane]]\nname = 'a'\ngoal = 'Paint it'\n", agent, "--features-checklist", code=1)
    assert report["waiting"] and "Which colour?" in said(report)
    run("lane", "answer", "a", "Take ochre")
    assert merged_files(ask("resume")) == {"paint", "sketch"}


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda fate: fate.name)
def test_a_runner_that_goes_costs_no_attempt(fate, cluster, impatient, tmp_path):
    north = cluster.start_runner("north")
    mega = cluster.start_mega(
        lane("a", HAS_FILE), STAYING, "--max-attempts", 1, "--check", 'test -e "$OUT/go"'
    )
    agent_id = cluster.await_early_work()
    north.send_signal(fate)
    if fate != signal.SIGSTOP:
        eventually(lambda: not is_alive(agent_id))
    (tmp_path / "go").touch()
    cluster.start_runner("south")
    if fate == signal.SIGSTOP:  # It wakes with finished work, while the other has the lane.
        eventually(lambda: "attempt taken" in cluster.runners[1].log.read_text(), 60)
        north.send_signal(signal.SIGCONT)
    report = cluster.finish(mega)
    assert (merged(report, "a-1"), report["lanes"][0]["attempts"]) == ("south", 1)
    assert merged_files(report) == {"a-1", "committed"} | ({"loose"} if fate == signal.SIGTERM else set())
    assert "cut off on the runner north" in said(report)
    if fate == signal.SIGKILL:
        cluster.start_runner("north")
        assert (
            git(tmp_path / "north", "branch") == "" and os.listdir(tmp_path / "north/.git/lanemem/jobs") == []
        )


@pytest.mark.parametrize("ending", ["stop", "stop lane", "kill"])
def test_work_in_progress_outlives_its_job(ending, cluster):
    cluster.start_runner("north")
    mega = cluster.start_mega(lane("a", HAS_FILE), STAYING, "--max-attempts", 1)
    agent_id = cluster.await_early_work()
    assert "attempt 1 on north" in ask("report")["lanes"][0]["doing"]
    if ending == "kill":
        mega.kill()
    else:
        run("stop", *(["--lane", "a"] if ending == "stop lane" else []))
    mega.wait()
    eventually(lambda: not is_alive(agent_id))
    report = ask("resume", ask("report")["run"])
    assert (merged_files(report), report["lanes"][0]["attempts"]) == ({"a-1", "committed", "loose"}, 1)


def test_a_pushed_commit_outlives_both_the_supervisor_and_its_runner(cluster):
    north = cluster.start_runner("north")
    mega = cluster.start_mega(lane("a", HAS_FILE), STAYING, "--max-attempts", 1)
    cluster.await_early_work()
    for process in (north, mega):
        process.kill()
        process.wait()
    cluster.start_runner("south")
    assert merged_files(ask("resume")) == {"a-1", "committed"}


def test_a_job_that_redis_loses_is_given_out_again(cluster, redis_server):
    cluster.start_runner("north")
    mega = cluster.start_mega(lane("a", HAS_FILE), STAYING, "--max-attempts", 1)
    agent_id = cluster.await_early_work()
    redis_server.client.flushall()
    assert merged_files(cluster.finish(mega)) >= {"a-1", "committed"}
    eventually(lambda: not is_alive(agent_id))


def test_a_run_and_its_runner_leave_a_demoted_server(cluster, redis_server, start_redis, monkeypatch):
    promoted = start_redis()
    with closing(Address(redis_server)) as address:
        monkeypatch.setenv("LANEMEM_REDIS_URL", address.url)
        cluster.start_runner("north")
        cluster.mega(lane("first", HAS_FILE), WRITE)  # Now the runner has a connection for results too.
        mega = cluster.start_mega(lane("a", HAS_FILE), STAYING, "--max-attempts", 1)
        eventually((cluster.folder / "pid").exists, 60)
        address.server = promoted
        redis_server.client.replicaof("127.0.0.1", promoted.port)
        assert "a-1" in merged_files(cluster.finish(mega))


def test_with_no_runner_a_run_waits_and_says_so(cluster):
    with Project() as project:
        started = project.start(goals=["One", "Two", "Three"], command=WRITE, check="true", runners=True)
        eventually(lambda: started.report()["lanes"][0]["doing"] == "waiting for a runner")
        assert any(event["type"] == "waiting_for_runners" for event in started.events())
        run("stop")
        assert started.wait()["status"] == "stopped"


def test_a_run_uses_the_slots_of_runners_that_join(cluster):
    agent = (
        'touch "$OUT/$LANEMEM_LANE.began"; until [ "$(ls "$OUT" | grep -c began)" = 5 ]; do sleep 0.1; done; '
    )
    mega = cluster.start_mega("".join(lane(name, HAS_FILE) for name in "abcde"), agent + WRITE)
    eventually(lambda: "there is no runner" in cluster.logs())
    cluster.start_runner("north", slots=2)
    cluster.start_runner("south", slots=3)
    assert set(statuses(cluster.finish(mega)).values()) == {"merged"}


def test_a_budget_ends_an_agent_on_its_runner(cluster, tmp_path):
    """The supervisor has no such client on its PATH."""
    usage = {"type": "assistant", "message": {"id": "m", "content": [], "usage": {"output_tokens": 5000}}}
    write(
        tmp_path / "bin/claude", f"#!/bin/sh\necho $$ > \"$OUT/pid\"; echo '{json.dumps(usage)}'; sleep 100\n"
    )
    cluster.start_runner("north", env={"PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"})
    options = ("--client", "claude", "--runners", "--budget", "1000 tokens")
    report = ask("mega", "One", *options, env={"PATH": "/usr/bin:/bin"}, code=1)
    assert (report["status"], report["tokens"], report["lanes"][0]["runners"]) == ("stopped", 5000, ["north"])
    assert not is_alive(int((tmp_path / "pid").read_text()))


def test_an_agent_of_the_agent_client_protocol_works_on_a_runner(cluster, tmp_path):
    """Only the runner has its program."""
    steps = [
        ["shell", 'echo "$MACHINE" > made'],
        ["mcp", "add", {"text": "The tide is out"}],
        ["mcp", "feature", {"action": "pass"}],
        ["update", "usage_update", {"used": 9, "size": 99, "cost": {"amount": 0.25, "currency": "USD"}}],
    ]
    (tmp_path / "script").write_text(json.dumps([steps]))
    command = shlex.join([sys.executable, str(ROOT / "tests/acp_agent.py"), str(tmp_path / "script")])
    write(tmp_path / "bin/harbour-agent", f"#!/bin/sh\nexec {command}\n")
    cluster.start_runner("north", env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"})
    client = ("--client", "acp", "--client-args", "harbour-agent")
    report = ask("mega", "One", *client, "--check", "test -s made", "--runners")
    assert (merged(report, "made"), report["cost"]) == ("north", 0.25)
    await_memories("The tide is out")


def test_the_systemd_unit_runs_a_runner_that_is_listed_whatever_the_clocks_say(cluster, spawn, monkeypatch):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string((ROOT / "configs/lanemem-runner.service").read_text())
    runner = spawn(LANEMEM, *shlex.split(unit["Service"]["ExecStart"].replace("%H", "north"))[1:], cold=True)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    with Project() as project:
        assert eventually(lambda: project.maintenance.status()["runners"]) == [{"name": "north", "slots": 4}]
        runner.terminate()
        assert (runner.wait(), project.maintenance.status()["runners"]) == (0, [])


def test_what_a_runner_lacks_pauses_the_run_and_names_it(cluster, tmp_path):
    cluster.start_runner("north")
    report = cluster.mega(lane("a", HAS_FILE), WRITE, "--check", "no-such-program", code=3)
    assert "the runner north" in report["reason"] and "no-such-program was not found" in report["reason"]
    git(tmp_path / "north", "remote", "remove", "origin")
    assert "has no remote 'origin'" in ask("resume", "--check", "true", code=3)["reason"]
    git(tmp_path / "north", "remote", "add", "origin", str(cluster.remote))
    assert ask("resume")["lanes"][0]["attempts"] == 1


def test_a_file_copied_from_the_runner_s_checkout_never_reaches_the_remote(cluster, tmp_path):
    north = cluster.start_runner("north")
    for name, content in {".gitignore": ".env\n", ".worktreeinclude": ".env\n", ".env": SECRET}.items():
        write(tmp_path / "north" / name, content)
    commit({".gitignore": ".env\n"})
    agent = """if mkdir "$OUT/once"; then echo x > a-1; git add -f .env a-1 && git commit -qm All &&
        sleep 2 && touch "$OUT/done" && sleep 100; fi"""
    mega = cluster.start_mega(lane("a", HAS_FILE), agent)
    eventually((tmp_path / "done").exists, 60)
    north.terminate()
    cluster.start_runner("south")
    assert merged_files(cluster.finish(mega)) == {".gitignore", "a-1"}
    assert ".env" not in git(cluster.remote, "rev-list", "--objects", "--all")


def test_a_runner_whose_link_is_cut_loses_its_job_and_comes_back(
    cluster, impatient, start_redis, tmp_path, monkeypatch
):
    isolated = ("unshare", "--user", "--map-root-user", "--net")
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        skip_without("needs `unshare -rn` (Linux with user namespaces), to cut a link")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        server = start_redis("--unixsocket", f"{folder}/socket")
        monkeypatch.setenv("LANEMEM_REDIS_URL", server.url)
        monkeypatch.delenv("LANEMEM_REDIS_TIMEOUT")  # Behind the cut, each call waits for all of it.
        relay = (sys.executable, ROOT / "tests/cut_link.py", server.port, f"{folder}/socket")
        north = cluster.start_runner("north", through=(*isolated, *relay, tmp_path / "relay"))
        link = int((tmp_path / "relay").read_text())
        agent = STAYING.replace("\nfi\n", '\n    lanemem add discovery "Noted behind the cut"\nfi\n')
        mega = cluster.start_mega(lane("a", HAS_FILE), agent, "--max-attempts", 1)
        cluster.await_early_work()
        try:
            os.kill(link, signal.SIGSTOP)
            (tmp_path / "go").touch()
            south = cluster.start_runner("south")
            report = cluster.finish(mega)
        finally:
            with suppress(ProcessLookupError):
                os.kill(link, signal.SIGCONT)
        assert (merged(report, "a-1"), report["lanes"][0]["attempts"]) == ("south", 1)
        south.terminate()
        assert south.wait() == 0
        assert cluster.mega(lane("b", HAS_FILE), WRITE)["lanes"][0]["runners"] == ["north"]
        await_memories("Noted behind the cut")
        assert north.poll() is None


@pytest.mark.parametrize(
    "command", [["runner"], ["mega", "One", "--command", "true", "--runners", "--dry-run"]]
)
def test_an_open_redis_off_loopback_is_refused(command, cluster, redis_server):
    # This address is not loopback's, but leads to this machine.
    address = f"0.0.0.0:{redis_server.port}"
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all")
    for url in (f"redis://{address}", f"redis://app:pw@{address}"):
        assert "can run code on the runners" in run(*command, env={"LANEMEM_REDIS_URL": url}, code=1).stderr
    redis_server.client.config_set("requirepass", SECRET)
    if "mega" in command:
        run(*command, env={"LANEMEM_REDIS_URL": f"redis://app:pw@{address}"})


def test_a_runner_names_the_right_that_its_redis_user_lacks(cluster, redis_server, monkeypatch):
    rules = ("on", ">pw", "~lanemem:*", "&lanemem:*", "+@all", "-@dangerous")
    redis_server.client.execute_command("ACL", "SETUSER", "app", *rules)
    monkeypatch.setenv("LANEMEM_REDIS_URL", f"redis://app:pw@127.0.0.1:{redis_server.port}/3")
    lacking = run("runner", code=1).stderr.partition("ACL SETUSER NAME")[2].split()
    assert lacking == ["&lanemem:{test}:runners:cancel:*"]
    redis_server.client.execute_command("ACL", "SETUSER", "app", *lacking)
    cluster.start_runner("north")
    assert merged_files(cluster.mega(lane("a", HAS_FILE), WRITE)) == {"a-1"}


def test_wrong_usage_is_refused_before_anything_is_made(cluster, monkeypatch):
    mega = ("mega", "One", "--command", "true")
    assert "--runners too" in run(*mega, "--remote", "origin", code=2).stderr
    assert "git remote add far" in run(*mega, "--runners", "--remote", "far", code=1).stderr
    assert "2 seconds or more" in run("runner", env={"LANEMEM_RUNNERS_TIMEOUT": "0"}, code=2).stderr
    monkeypatch.delenv("LANEMEM_REDIS_URL")
    monkeypatch.delenv("LANEMEM_REDIS_NAMESPACE")
    assert "need Redis" in run(*mega, "--runners", code=2).stderr
    assert not Path(".git/lanemem/runs").exists()


def test_without_the_extra_only_runners_are_missing(cluster):
    script = "import sys; sys.modules['docket'] = None; from lanemem.cli.main import main; main()"
    mega = ["mega", "One", "--command", "date > x; lanemem lane pass"]
    for command, code in ((["runner"], 1), ([*mega, "--runners"], 1), (mega, 0)):
        done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
        assert (done.returncode, "lanemem[cluster]" in done.stderr) == (code, bool(code))


def test_versions_may_differ():
    assert (
        Result.read('{"code": 0, "news": 1, "checks": [], "reading": {"cost": 2, "news": 1}}').reading.cost
        == 2
    )
    with pytest.raises(Exception, match="Upgrade"):
        Order.read(json.dumps({"version": VERSION + 1}))
