"""The inbox, loops, posts, jobs and workspace of a project that is opened from another folder."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lanemem.api.project import Project
from lanemem.errors import NotFound, UsageError
from support import LANEMEM, configure, eventually, make_repository


@pytest.fixture(params=["its own home", "a home elsewhere"])
def root(request, tmp_path, monkeypatch):
    """A project's checkout, while the current folder is that of another, which must stay as it is."""
    if request.param == "its own home":
        monkeypatch.delenv("LANEMEM_HOME", raising=False)
    other = make_repository(tmp_path / "other")
    monkeypatch.chdir(other)
    before = sorted(os.listdir(other))
    yield make_repository(tmp_path / "project")
    assert sorted(os.listdir(other)) == before
    assert not (other / ".git/lanemem").exists()


@pytest.fixture
def project(root):
    with Project(root) as opened:
        opened.workspace.init()
        yield opened


def printed(root, *arguments):
    done = subprocess.run([LANEMEM, *arguments, "--json"], cwd=root, capture_output=True, check=True)
    return json.loads(done.stdout)


def append_entry(root, title):
    with open(root / "memory/cron-inbox.md", "a") as file:
        file.write(f"\n## [2026-03-02 12:10] Backup -- {title}\nAll of it.\n")


def test_messages_are_posted_listed_and_acknowledged(project, root):
    append_entry(root, "Copied the disk")
    posted = project.inbox.post("The pump is mended", "It was the seal.", source="ops", significant=True)
    assert "Copied the disk" not in (root / "memory/cron-inbox.md").read_text()
    from_file, own = project.inbox.list()
    assert (from_file["title"], own["id"], own["source"]) == ("Copied the disk", posted, "ops")
    assert printed(root, "inbox", "list")["messages"] == [from_file, own]

    with pytest.raises(NotFound, match="none was acknowledged"):
        project.inbox.ack(posted, "nothing")
    assert project.inbox.ack(posted) is None
    assert project.inbox.list() == project.inbox.wait(0) == [from_file]
    assert project.inbox.wait("0.1s", only_new=True) == []


def test_processing_renders_into_the_projects_workspace(project, root):
    append_entry(root, "Copied the disk")
    processed = project.inbox.process()
    assert "Copied the disk" in (root / "memory/2026-03-02.md").read_text()
    assert project.inbox.list() == []
    append_entry(root, "Copied the other disk")
    assert processed == printed(root, "inbox", "process") == {"processed": 1, "behind": False}


def test_a_reader_can_leave_the_inbox_file_alone(project, root):
    append_entry(root, "Copied the disk")
    assert project.inbox.unread(collect=False).messages == []
    assert "Copied the disk" in (root / "memory/cron-inbox.md").read_text()


def test_the_notification_command_runs_in_the_workspace(root, monkeypatch):
    monkeypatch.setenv("LANEMEM_INBOX_NOTIFY", "cat >> notified")
    with Project(root) as project:
        posted = project.inbox.post("The pump is mended")
    assert json.loads((root / "notified").read_text())["id"] == posted


def test_loops_and_posts_are_what_the_commands_print(project, root):
    loop = project.loops.open("Is the pump insured?", "question", due="today")
    assert project.loops.surface() == printed(root, "loop", "list")["loops"] == [loop]
    assert project.loops.promote(loop["id"], text="It is.")["status"] == "promoted"
    assert project.loops.list() == []

    reservation = project.posts.reserve("mastodon", "The fair opens on Saturday")
    post = project.posts.record(reservation["id"], "https://example.org/1")
    assert "https://example.org/1" in (root / "memory/mastodon-posts.md").read_text()
    assert project.posts.list() == printed(root, "post", "list")["posts"] == [post]
    assert project.posts.reserve("mastodon", "The fair opens on Saturday")["earlier"] == post


def test_a_job_runs_in_the_workspace_and_leaves_the_signal_handlers_alone(project, root):
    handlers = [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)]
    job = project.cron.add("where", "@yearly", "pwd -P")
    assert project.cron.list() == printed(root, "cron", "list") == {"jobs": [job], "problems": []}
    result = project.cron.run("where")
    assert result == printed(root, "cron", "run", "where")
    assert result["output"] == str(root.resolve())
    assert [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)] == handlers
    project.cron.remove("where")
    assert project.cron.list()["jobs"] == []


def test_a_job_is_run_and_stopped_from_threads(project, root):
    project.cron.add("slow", "@yearly", "touch began; sleep 60")
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.cron.run, "slow", stop=stop)
        eventually((root / "began").exists)
        stop.set()
    assert running.result()["ending"] == "was stopped"


def test_a_heartbeat_starts_jobs_in_the_workspace(project, root):
    project.cron.add("tick", "* * * * * *", "touch ticked")
    time.sleep(1.1)
    tick = project.workspace.heartbeat()
    assert (tick["jobs"], tick["problems"]) == (["tick"], [])
    assert (root / "ticked").exists()
    assert tick["due"] == project.workspace.due_checks() == ["memory-upkeep"]
    project.workspace.note_check("memory-upkeep")
    assert "memory-upkeep" in (root / "memory/heartbeat-state.json").read_text()
    assert project.workspace.due_checks() == []


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"command": " "}, "command must be a string that is not empty"),
        ({"command": "a\0b"}, "command must be a string that is not empty"),
        ({"command": None}, "command is missing"),
        ({"folder": 5}, "folder must be a string"),
        ({"missed": "skipp"}, "Did you mean 'skip'"),
        ({"timeout": "soon"}, "no length of time"),
        ({"timeout": True}, "no length of time"),
    ],
)
def test_a_bad_job_is_refused_with_its_key(given, complaint, home):
    with Project() as project, pytest.raises(UsageError, match=f"the job 'x': .*{complaint}"):
        project.cron.add("x", "@daily", **{"command": "true"} | given)
    assert not home.exists()


def test_a_bad_job_in_the_config_is_listed_as_a_problem(home):
    job = "[cron.job]\nschedule = '@yearly'\ncommand = 'true'\ntimeout = 90\n"
    configure(home, job + "folder = 5\n")
    with Project() as project:
        assert project.cron.list()["problems"] == ["the job 'job': folder must be a string."]
