"""Starting lanemem's commands as forks of a process that has its modules loaded.

Imports are most of a short command's time, and the tests run thousands. Each command is still a process of
its own, with its own environment, folder and pipes. `COLD_START=1 make test` starts each from the script.
"""

import atexit
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

# Variables that are read as Python starts, or as a library is imported.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "NO_COLOR", "FORCE_COLOR", "TERM", "COLUMNS")
_AT_START = dict(os.environ)
_starting = threading.Lock()


def start(command, env, **options):
    """Like `subprocess.Popen`, for the `lanemem` script or for `python -c`."""
    if "COLD_START" in os.environ or _read_at_start(env) != _read_at_start(_AT_START):
        return subprocess.Popen(command, env=env, **options)
    return Process(command, env, **options)


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


class Process:
    """As much of `subprocess.Popen` as the tests use. The server tells its id, and later its exit code."""

    def __init__(self, command, env, cwd=None, stdin=None, stdout=None, stderr=None):
        self.args, self.returncode = command, None
        self.stdin, its_in = _stream(0, stdin)
        self.stdout, its_out = _stream(1, stdout)
        self.stderr, its_err = _stream(2, stderr)
        ours, theirs = socket.socketpair()
        its = [theirs.detach(), os.open(cwd or ".", os.O_RDONLY), its_in, its_out, its_err]
        with _starting:
            socket.send_fds(_server(), [b"!"], its)
            os.umask(umask := os.umask(0o22))
        for descriptor in its:
            os.close(descriptor)
        ours.sendall(json.dumps([command, env, umask], default=os.fspath).encode() + b"\n")
        self._answers = open(ours.detach(), "rb", buffering=0)  # noqa: SIM115
        self.pid = int(self._answers.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._answers], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._answers:
                self.returncode = int(self._answers.readline())
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def communicate(self, input=b"", timeout=None):
        with ThreadPoolExecutor() as threads:
            threads.submit(_write, self.stdin, input)
            outputs = threads.map(_read, (self.stdout, self.stderr))
            try:
                self.wait(timeout)
            finally:
                self.kill()  # Or the threads would wait for ever, once the time is up.
            return tuple(outputs)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _stream(number, wanted):
    """Our end of it if it is a pipe, and the descriptor that the command gets."""
    if wanted == subprocess.PIPE:
        reading, writing = os.pipe()
        if number == 0:
            return open(writing, "wb"), reading
        return open(reading, "rb"), writing
    if wanted == subprocess.DEVNULL:
        return None, os.open(os.devnull, os.O_RDWR)
    return None, os.dup(number if wanted is None else wanted.fileno())


def _write(pipe, data):
    if pipe:
        with suppress(BrokenPipeError), pipe:
            pipe.write(data)


def _read(pipe):
    if pipe is None:
        return None
    with pipe:
        return pipe.read()


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", Path(__file__).with_name("warm_server.py")]
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        server = subprocess.Popen(command, stdin=theirs, env=_AT_START, cwd="/", **quiet)
    atexit.register(server.communicate)
    atexit.register(ours.close)
    return ours
