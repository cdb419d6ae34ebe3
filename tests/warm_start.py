"""Starting lanemem's commands as forks of a process that has its modules loaded.

Imports are most of a short command's time, and the tests run thousands. Each command is still a process of
its own, with its own environment, folder and pipes. `COLD_START=1 make test` starts each from the script.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

# These import little, and tests pin what.
_FAST_ROUTE = ("add", "recall", "hook")
# Variables that are read as Python starts, or as a library is imported.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "NO_COLOR", "FORCE_COLOR", "TERM", "COLUMNS")
_LOADED = (
    "cli",
    "api",
    "orchestrator",
    "background",
    "lanes",
    "learning",
    "data",
    "connect",
    "workspace",
    "inbox",
    "views",
)
_NOT_LOADED = ("lanemem.orchestrator.runners.", "lanemem.cli.help")
_starting = threading.Lock()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


_AT_START = dict(os.environ)


def run(command, env, cwd, stdin):
    """Like `subprocess.run`, with the output captured."""
    is_usual = _read_at_start(env) == _read_at_start(_AT_START)
    if "COLD_START" in os.environ or not is_usual or any(word in _FAST_ROUTE for word in command[1:2]):
        return subprocess.run(command, env=env, cwd=cwd, input=stdin, capture_output=True)
    (its_in, our_in), (our_out, its_out), (our_err, its_err) = os.pipe(), os.pipe(), os.pipe()
    ours, theirs = socket.socketpair()
    its = [theirs.detach(), os.open(cwd or ".", os.O_RDONLY), its_in, its_out, its_err]
    with _starting:
        socket.send_fds(_server(), [b"!"], its)
    for descriptor in its:
        os.close(descriptor)
    os.umask(umask := os.umask(0o22))
    with ours, ours.makefile("rw") as line, ThreadPoolExecutor() as threads:
        print(json.dumps([command, env, umask], default=os.fspath), file=line, flush=True)
        threads.submit(_write, our_in, stdin)
        stdout, stderr = threads.map(_read, (our_out, our_err))
        return subprocess.CompletedProcess(command, int(line.readline()), stdout, stderr)


def _write(descriptor, data):
    with suppress(BrokenPipeError), open(descriptor, "wb") as pipe:
        pipe.write(data)


def _read(descriptor):
    with open(descriptor, "rb") as pipe:
        return pipe.read()


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        server = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=theirs, env=_AT_START, cwd="/", **quiet
        )
    atexit.register(server.communicate)
    atexit.register(ours.close)
    return ours


def _load():
    for name in _LOADED:
        package = importlib.import_module(f"lanemem.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(_NOT_LOADED):
                importlib.import_module(module.name)
    importlib.import_module("anyio._backends._asyncio")
    importlib.import_module("typer._adapters")
    gc.freeze()


def _serve():
    """Return only in a new process, which has been made ready to run a command."""
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 5)[1]:
        if os.fork() == 0:
            requests.close()
            return _start(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def _start(caller, folder, *streams):
    with open(caller, closefd=False) as line:
        sys.argv, env, umask = json.loads(line.readline())
    if child := os.fork():
        for descriptor in streams:
            os.close(descriptor)
        os.write(caller, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    os.fchdir(folder)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in (caller, folder, *streams):
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.umask(umask)
    time.tzset()


if __name__ == "__main__":
    from lanemem.cli.main import main

    _load()
    _serve()
    main()
