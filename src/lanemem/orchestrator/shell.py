"""Running one of the user's commands to its end, outside any event loop."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, NamedTuple

from lanemem import limits
from lanemem.redaction import redact

_SECONDS_TO_WIND_UP = 10
_LOOK_SECONDS = 0.1
_MOST_PRINTED = 1024 * limits.MIB
_OUTPUT_BYTES, _ERROR_BYTES = 32_000, 3000


class Ran(NamedTuple):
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
) -> Ran:
    """What it leaves running when it exits by itself is left alone: a job may start a run and exit."""
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile("a+b") as out,
        tempfile.TemporaryFile("a+b") as err,
    ):
        stdin.write(given.encode(errors="replace"))
        stdin.seek(0)
        process = subprocess.Popen(
            command, stdin=stdin, stdout=out, stderr=err, cwd=cwd, env=env, start_new_session=True
        )
        try:
            cut_off = _watch(process, timeout, must_stop, (out, err))
        finally:
            if process.returncode is None:
                _end(process)
        ending = cut_off or f"exited with {process.returncode}"
        answer = os.pread(out.fileno(), limits.LINE, 0).decode(errors="replace")
        return Ran(
            None if cut_off else process.returncode,
            ending,
            _tail(out, _OUTPUT_BYTES),
            _tail(err, _ERROR_BYTES),
            answer,
        )


def _watch(
    process: subprocess.Popen[bytes],
    timeout: float,
    must_stop: Callable[[], bool],
    streams: tuple[IO[bytes], ...],
) -> str | None:
    """Return why it has to be cut off, if it has."""
    began = time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_LOOK_SECONDS)
            return None
        if timeout and time.monotonic() - began > timeout:
            return f"timed out after {timeout:g} s"
        if sum(os.fstat(stream.fileno()).st_size for stream in streams) > _MOST_PRINTED:
            return f"printed more than {limits.size_name(_MOST_PRINTED)}"
        if must_stop():
            return "was stopped"


def _end(process: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_WIND_UP)


def _tail(stream: IO[bytes], size: int) -> str:
    """More is read than is kept, so that a secret which begins earlier is still recognised."""
    start = stream.seek(max(stream.seek(0, os.SEEK_END) - size - 20_000, 0))
    said = redact(stream.read(size + 20_000).decode(errors="replace")).strip()
    return f"[cut] {said[-size:]}" if start or len(said) > size else said
