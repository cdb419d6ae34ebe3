"""Helpers that drive lanemem as a user does."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import warm_start

ROOT = Path(__file__).parent.parent
LANEMEM = str(Path(sys.executable).parent / "lanemem")
PATIENT_HOOKS = {"PYTHONPATH": str(ROOT / "tests/patient_hooks")}


def run(*arguments, code=0, env=None, cwd=None, stdin=b"", cold=False):
    """Run the installed command. Whatever its outcome, it may not show a traceback."""
    done = _finish([LANEMEM, *arguments], env, cwd, stdin, cold)
    assert "Traceback" not in done.stderr, done.stderr
    assert code is None or done.returncode == code, done.stderr + done.stdout
    return done


def run_script(script, *arguments):
    """Like `python -c`, with lanemem's modules loaded already."""
    return _finish([sys.executable, "-c", script, *arguments])


def _finish(command, env=None, cwd=None, stdin=b"", cold=False):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    begin = subprocess.Popen if cold else warm_start.start
    process = begin(list(map(str, command)), env=os.environ | (env or {}), cwd=cwd, **pipes)
    try:
        stdout, stderr = process.communicate(stdin)
    finally:
        process.kill()
    return subprocess.CompletedProcess(command, process.returncode, stdout.decode(), stderr.decode())


def ask(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def recalled(*arguments, **options):
    return [hit["text"] for hit in ask("recall", *arguments, **options)["hits"]]


def exported(*arguments, **options):
    lines = run("export", *arguments, **options).stdout.split("\n")[:-1]
    return [row for row in map(json.loads, lines) if row["type"] == "memory"]


def texts(hits):
    return [hit.text for hit in hits]


def append(home, *lines):
    """Append to the queue file as another program would. Bytes go in exactly as they are."""
    home.mkdir(exist_ok=True)
    with open(home / "queue.jsonl", "ab") as file:
        for line in lines:
            file.write(line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n")


def drain(home):
    from lanemem.access.pipeline import Pipeline
    from lanemem.config import Settings

    return Pipeline(Settings(home)).drain_all()


def dead_letters(home):
    from lanemem.home import Home
    from lanemem.queue.dead_letters import DeadLetters

    return list(DeadLetters(Home(home)))


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def overwrite(path, start, size):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * size)


def files_holding(folder, marker):
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A worker or a forwarder may delete one meanwhile.
            if path.is_file() and marker.encode() in path.read_bytes():
                found.append(path)
    return found


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "the condition never held"
        # A condition that runs a command would otherwise take a core from what it waits for.
        time.sleep(min(0.02 + 2 * (time.monotonic() - began), 0.2))


def suspend(process):
    """The signal alone takes effect only when one of the process's threads next runs."""
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)


@contextmanager
def clock_ahead(seconds):
    """In this process only."""
    real = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + seconds * 10**9)
        patch.setattr(time, "time", lambda: real() / 10**9 + seconds)
        yield


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def make_repository(folder, **files):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main")
    for name, content in {"README": "start\n", **files}.items():
        (folder / name).write_text(content)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def skip_without(reason):
    """Skip, saying how to enable the test. In CI, nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def samples(folder, suffix):
    """Each sample file with its right reading."""
    found = sorted((ROOT / "tests/samples" / folder).glob("*.expected.json"))
    paths = [path.with_name(path.name.replace(".expected.json", suffix)) for path in found]
    return [pytest.param(p, json.loads(e.read_bytes()), id=p.stem) for p, e in zip(paths, found, strict=True)]


def session(**identity):
    from lanemem.access.session import Session
    from lanemem.config import Settings

    return Session(Settings(**identity))


def messages(*arguments):
    return ask("inbox", "list", *arguments)["messages"]


def configure(home, text):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(text)


def days_ago(days):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days * 86_400))
