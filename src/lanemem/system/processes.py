"""Running agents, checks, jobs and git: no terminal, output to a file, and a process group of its own."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import anyio

from lanemem import files
from lanemem.redaction import redact

# The children that are being waited for. Any other child is an orphan that this process has adopted.
waited_for: set[int] = set()

_SECONDS_TO_WIND_UP = 3
_WATCH_SECONDS = 0.2
_TAIL_BYTES = 3000
# More is read than is kept, so that a secret which begins earlier is still recognised.
_TAIL_CONTEXT_BYTES = 20_000
_LARGEST_REDACTED = 4 * 1024 * 1024


@dataclass(frozen=True)
class Finished:
    # None if it was cut off.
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
    must_end: Callable[[], bool] | None = None,
    stop_signal: signal.Signals = signal.SIGTERM,
    wind_up: float = _SECONDS_TO_WIND_UP,
    leave_descendants: bool = False,
) -> int | None:
    """Return the exit code, or None after `timeout` seconds (0 is no limit) or once `must_end` says so.

    Its process group is ended afterwards, unless it exited by itself and `leave_descendants` is set.
    """
    await anyio.lowlevel.checkpoint_if_cancelled()
    source = stdin or subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=source, stdout=stdout, stderr=stderr, cwd=cwd, env=env, start_new_session=True
    )
    waited_for.add(process.pid)
    try:
        with anyio.move_on_after(timeout or None):
            while not await _exits_within(process, _WATCH_SECONDS if must_end else None):
                if must_end and must_end():
                    break
        return process.returncode
    finally:
        if process.returncode is None or not leave_descendants:
            with anyio.CancelScope(shield=True):
                await _end_group(process, stop_signal, wind_up)
        waited_for.discard(process.pid)


async def run_shell(command: str, cwd: Path, env: Mapping[str, str], log: Path, timeout: float) -> Finished:
    return await run_logged(["/bin/sh", "-c", command], cwd, env, log, timeout)


async def run_logged(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path, timeout: float
) -> Finished:
    with open_log(log) as output:
        code = await run(command, cwd, env, stdout=output, stderr=output, timeout=timeout)
        mask_secrets(output)
        return Finished(code, tail_of(output))


def open_log(path: Path) -> IO[bytes]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return open(
        path, "a+b", buffering=0, opener=lambda name, flags: files.open_private(name, flags | os.O_TRUNC)
    )


def mask_secrets(log: IO[bytes]) -> None:
    """Rewrite a finished log, unless it is so large that the other lanes would have to wait."""
    if not 0 < log.seek(0, os.SEEK_END) <= _LARGEST_REDACTED:
        return
    log.seek(0)
    text = log.read().decode(errors="surrogateescape")
    if (masked := redact(text)) != text:
        log.truncate(0)
        log.write(masked.encode(errors="surrogateescape"))


def tail_of(output: IO[bytes], size: int = _TAIL_BYTES, cut_mark: str = "") -> str:
    """The end of some output, fit for a prompt or a message."""
    start = output.seek(max(output.seek(0, os.SEEK_END) - size - _TAIL_CONTEXT_BYTES, 0))
    said = redact(output.read(size + _TAIL_CONTEXT_BYTES).decode(errors="replace")).strip()
    if start or len(said) > size:
        return cut_mark + said[-size:].lstrip()
    return said


async def _exits_within(process: subprocess.Popen[bytes], seconds: float | None) -> bool:
    """Through a pidfd where there are such. asyncio would start a thread for each child."""
    if process.returncode is not None:
        return True
    with anyio.move_on_after(seconds):
        try:
            fd = os.pidfd_open(process.pid)
        except (AttributeError, OSError):
            pause = 0.001
            while process.poll() is None:
                await anyio.sleep(pause := min(pause * 1.5, 0.05))
        else:
            try:
                await anyio.wait_readable(fd)
            finally:
                os.close(fd)
    return process.poll() is not None


async def _end_group(process: subprocess.Popen[bytes], first: signal.Signals, wind_up: float) -> None:
    if process.returncode is None:
        _signal_group(process, first)
        await _exits_within(process, wind_up)
    _signal_group(process, signal.SIGKILL)
    await _exits_within(process, wind_up)


def _signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
