"""The process that `warm_start` forks commands from. It loads what they need, and runs none itself."""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import time
from contextlib import suppress

import typer.main

from lanemem import validation
from lanemem.cli import app
from lanemem.cli.main import main
from lanemem.cli.table import COMMANDS

_PACKAGES = """access api background cli connect context data hooks inbox lanes learning memory orchestrator
    queue redaction runs views workspace""".split()
# ONNX Runtime starts threads as it loads, and no fork has those.
_NOT_LOADED = "lanemem.memory.semantic."
_LIBRARIES = """anyio._backends._asyncio anyio._core._signals ctypes tomllib typer._adapters tzdata.zoneinfo
    tzlocal""".split()

# The socket of each running command's caller, by the command's id.
_callers = {}


def load():
    for name in _PACKAGES:
        package = importlib.import_module(f"lanemem.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(_NOT_LOADED):
                importlib.import_module(module.name)
    for name in _LIBRARIES:
        importlib.import_module(name)
    _build_models(validation.Model)
    _build_commands()
    runpy.run_path(os.path.join(os.path.dirname(__file__), "patience.py"), run_name="__main__")


def _build_models(model):
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build_models(subclass)


def _build_commands():
    build, built = app.build, {}
    for entries in COMMANDS.values():
        for name in entries:
            built[name] = typer.main.get_command(build(name))
    app.build = lambda name="": built.get(name) or build(name)


def serve():
    """Return only in a new process, which has been made ready to run a command."""
    signal.signal(signal.SIGCHLD, _tell_exit_codes)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 5)[1]:
            # Or a command could end before its caller is written down.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            child = os.fork()
            if child == 0:
                return _become(*descriptors)
            _callers[child], *others = descriptors
            os.write(_callers[child], b"%d\n" % child)
            for descriptor in others:
                os.close(descriptor)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    os._exit(0)


def _tell_exit_codes(*_):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            child, status = ended
            with suppress(BrokenPipeError), open(_callers.pop(child), "wb") as caller:
                caller.write(b"%d\n" % os.waitstatus_to_exitcode(status))


def _become(caller, folder, *streams):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    with open(caller) as line:
        sys.argv, env, umask = json.loads(line.readline())
    os.fchdir(folder)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    for descriptor in (folder, *streams, *_callers.values()):
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.umask(umask)
    time.tzset()


def run():
    """As Python would, but end before the modules are unloaded, which would copy every shared page."""
    code = 1
    atexit.register(lambda: os._exit(code))
    atexit.register(_flush)
    try:
        if sys.argv[1:2] == ["-c"]:
            script, sys.argv = sys.argv[2], ["-c", *sys.argv[3:]]
            exec(script, {"__name__": "__main__"})
        else:
            main()
        code = 0
    except SystemExit as ending:
        code = ending.code or 0


def _flush():
    sys.stdout.flush()
    sys.stderr.flush()


if __name__ == "__main__":
    gc.disable()
    load()
    gc.freeze()
    gc.enable()
    serve()
    run()
