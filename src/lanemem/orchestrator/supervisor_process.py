"""A supervisor in a process of its own, so that a host program keeps its signals, children and output.

The host writes an order to its standard input. It answers with lines of JSON until the run is under way,
and then turns its output to the run's log.
"""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lanemem import children, errors, files
from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.home import Home
from lanemem.runs.request import Pace, ResumeRequest, RunRequest
from lanemem.runs.store import Run

if TYPE_CHECKING:
    from lanemem.runs.summaries import RunSummary

_LOOK_SECONDS = 0.05
_LOG_FIELDS = ("event", "level", "timestamp")


class Launched(NamedTuple):
    process: subprocess.Popen[bytes]
    # None for a dry run.
    run_id: str | None
    # If there was nothing to supervise.
    summary: RunSummary | None


def launch(
    settings: Settings,
    asked: RunRequest | ResumeRequest | Run,
    pace: Pace,
    notice: Callable[[str], None],
) -> Launched:
    """Return once the run is under way, or raise its refusal. Given a run, serve its commands and end."""
    order: dict[str, object] = {
        "host": os.getpid(),
        "home": settings.home.path,
        "identity": settings.identity.tags(),
        "pace": asdict(pace),
    }
    if isinstance(asked, Run):
        order["serve"] = asked.id
    else:
        order["start" if isinstance(asked, RunRequest) else "resume"] = asdict(asked)
    process = subprocess.Popen(
        children.python(__name__),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=settings.home.folder,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        with process.stdin:
            process.stdin.write(json.dumps(order).encode())
        with process.stdout:
            return _await_start(process, process.stdout, notice)
    except BaseException:
        process.terminate()
        process.wait()
        raise


def _await_start(
    process: subprocess.Popen[bytes], lines: Iterator[bytes], notice: Callable[[str], None]
) -> Launched:
    noise = b""
    for line in lines:
        try:
            said = dict(json.loads(line))
        except (ValueError, TypeError):
            noise += line
            continue
        if "refusal" in said:
            raise getattr(errors, said["kind"])(said["refusal"])
        if "started" in said:
            return Launched(process, said["started"], None)
        if "summary" in said:
            process.wait()
            return Launched(process, said["summary"]["run"], said["summary"])
        if said.get("level") == "warning" or "reason" in said:
            details = [f" {key}={value}" for key, value in said.items() if key not in _LOG_FIELDS]
            notice(said["event"] + "".join(details))
    raise LanememError(
        f"the run's supervisor did not start. {noise.decode(errors='replace')[-2000:]}".strip()
    )


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    order = json.load(sys.stdin)
    threading.Thread(target=_end_with, args=(order["host"],), daemon=True).start()
    import anyio

    from lanemem.log import make_logger
    from lanemem.orchestrator import resuming, start

    try:
        settings = Settings(Home(order["home"], os.getcwd()), **order["identity"])
        log, pace = make_logger(as_json=True), Pace(**order["pace"])
        observer = start.Observer(log, partial(_under_way, settings.home))
        if "start" in order:
            summary = anyio.run(start.start, settings, RunRequest(**order["start"]), pace, observer)
        elif "resume" in order:
            summary = anyio.run(resuming.resume, settings, ResumeRequest(**order["resume"]), pace, observer)
        else:
            run = Run(settings.home, order["serve"])
            summary = anyio.run(resuming.serve_commands, settings, run, start.Observer(log))
    except (LanememError, OSError) as error:
        _say(refusal=describe(error), kind=_public_kind(error))
    else:
        _say(summary=summary)
    gc.freeze()  # Spares Python's exit a search of every object, for which the host waits.


def _end_with(host: int) -> None:
    """A host that is killed takes its run along, just as a killed `mega` does. The watchdog ends the rest."""
    while os.getppid() == host:
        time.sleep(_LOOK_SECONDS)
    os._exit(1)


@contextmanager
def _under_way(home: Home, run_id: str) -> Iterator[None]:
    with open(Run(home, run_id).supervisor_log, "ab", opener=files.open_private) as log:
        _say(started=run_id)
        os.dup2(log.fileno(), sys.stderr.fileno())
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    yield


def _public_kind(error: Exception) -> str:
    for kind in type(error).__mro__:
        if kind.__module__ == errors.__name__:
            return kind.__name__
    return LanememError.__name__


def _say(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    main()
