"""Running agents, checks and git: no terminal, output to a file, and no process left behind."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import anyio
from anyio.abc import Process

from lanemem import files
from lanemem.redaction import redact

_SECONDS_TO_WIND_UP = 3
_TAIL_BYTES = 3000
# More is read than is kept, so that a secret which begins earlier is still recognised.
_TAIL_CONTEXT_BYTES = 20_000


@dataclass(frozen=True)
class Finished:
    # None if it ran out of time.
    code: int | None
    tail: str

    @property
    def ending(self) -> str:
        return "ran out of time" if self.code is None else f"exited with {self.code}"


async def run(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    *,
    stdout: IO[bytes],
    stderr: IO[bytes],
    stdin: IO[bytes] | None = None,
    timeout: float = 0,
) -> int | None:
    """Return the exit code, or None after `timeout` seconds. A timeout of 0 is none."""
    process = await anyio.open_process(
        command,
        stdin=stdin or subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        cwd=cwd,
        env=env,
        start_new_session=True,
    )
    try:
        with anyio.move_on_after(timeout or None):
            return await process.wait()
        return None
    finally:
        with anyio.CancelScope(shield=True):
            await _end_group(process)


async def run_shell(
    command: str, cwd: Path, env: Mapping[str, str], log: Path, timeout: float, stdin: Path | None = None
) -> Finished:
    files.make_folder(log.parent)
    with open(log, "w+b", opener=files.open_private) as output, open(stdin or os.devnull, "rb") as source:
        shell = ["/bin/sh", "-c", command]
        code = await run(shell, cwd, env, stdin=source, stdout=output, stderr=output, timeout=timeout)
        return Finished(code, tail_of(output))


def tail_of(output: IO[bytes]) -> str:
    """The end of some output, fit for a prompt or a message."""
    output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_CONTEXT_BYTES, 0))
    return redact(output.read(_TAIL_CONTEXT_BYTES).decode(errors="replace"))[-_TAIL_BYTES:].strip()


async def _end_group(process: Process) -> None:
    if process.returncode is None:
        _signal_group(process, signal.SIGTERM)
        with anyio.move_on_after(_SECONDS_TO_WIND_UP):
            await process.wait()
    _signal_group(process, signal.SIGKILL)
    await process.aclose()


def _signal_group(process: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
