"""Running one of the user's commands to its end, for callers that have no event loop."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from lanemem import limits

_SECONDS_TO_WIND_UP = 10
_MOST_PRINTED = 1024 * limits.MIB
_OUTPUT_BYTES, _ERROR_BYTES = 32_000, 3000


class CommandResult(NamedTuple):
    # None if it was cut off.
    code: int | None
    ending: str
    # The ends of both streams, with secrets masked.
    output: str
    errors: str
    # As it was printed, for a program to parse.
    answer: str = ""


def run_command(
    command: list[str],
    cwd: str,
    env: Mapping[str, str],
    timeout: float,
    given: str = "",
    must_stop: Callable[[], bool] = lambda: False,
) -> CommandResult:
    """What it leaves running when it exits by itself is left alone: a job may start a run and exit."""
    # Hooks import the inbox, which seldom runs a command.
    from anyio.from_thread import start_blocking_portal

    from lanemem.system import processes

    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile("a+b") as out,
        tempfile.TemporaryFile("a+b") as err,
        # In a thread of its own, since the caller's may be running a loop.
        start_blocking_portal() as portal,
    ):
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        why_to_end = partial(_why_to_end, must_stop, (out, err))
        running = partial(
            processes.run,
            stdin=stdin,
            stdout=out,
            stderr=err,
            timeout=timeout,
            must_end=lambda: why_to_end() is not None,
            wind_up=_SECONDS_TO_WIND_UP,
            leave_descendants=True,
        )
        code = portal.call(running, command, Path(cwd), env)
        ending = f"exited with {code}"
        if code is None:
            ending = why_to_end() or f"timed out after {timeout:g} s"
        output = processes.tail_of(out, _OUTPUT_BYTES, cut_mark="[cut] ")
        errors = processes.tail_of(err, _ERROR_BYTES, cut_mark="[cut] ")
        answer = os.pread(out.fileno(), limits.LINE, 0).decode(errors="replace")
        return CommandResult(code, ending, output, errors, answer)


def _why_to_end(must_stop: Callable[[], bool], streams: tuple[IO[bytes], ...]) -> str | None:
    if sum(os.fstat(stream.fileno()).st_size for stream in streams) > _MOST_PRINTED:
        return f"printed more than {limits.size_name(_MOST_PRINTED)}"
    if must_stop():
        return "was stopped"
    return None
