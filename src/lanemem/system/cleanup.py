"""Finding and ending a run's processes that have left their process group.

Two signs give them away. They inherit a mark in their environment. And on Linux the supervisor adopts
orphans, so even one that has cleared its environment stays its descendant.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from lanemem import children

_SECONDS_TO_WIND_UP = 2
_PR_SET_CHILD_SUBREAPER = 36

_is_adopting = False


def adopt_orphans() -> None:
    global _is_adopting
    if sys.platform == "linux":
        import ctypes

        _is_adopting = ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def marked(prefix: str, among: Iterable[psutil.Process] | None = None) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter() if among is None else among:
        with suppress(psutil.Error, OSError):
            if children.supervisor_mark(process.environ()).startswith(prefix):
                found.add(process)
    return found


def await_end(prefix: str, seconds: float) -> None:
    """For processes that a watchdog is ending."""
    deadline = time.monotonic() + seconds
    while marked(prefix) and time.monotonic() < deadline:
        time.sleep(0.05)


def orphans(waited_for: set[int]) -> list[psutil.Process] | None:
    """The children that we did not start, once the dead ones are buried. None where that cannot be told."""
    if not _is_adopting:
        return None
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            adopted = set(map(int, file.read().split())) - waited_for
    except OSError:
        return None
    alive = []
    for pid in adopted:
        with suppress(ChildProcessError, psutil.Error):
            if os.waitpid(pid, os.WNOHANG)[0] == 0:
                alive.append(psutil.Process(pid))
    return alive


def end(find: Callable[[], Iterable[psutil.Process]]) -> None:
    """End what is found, with its descendants, and look again, since they may be starting others."""
    kill_at, known = time.monotonic() + _SECONDS_TO_WIND_UP, set[psutil.Process]()
    while time.monotonic() < kill_at + _SECONDS_TO_WIND_UP:
        alive = set(filter(_is_alive, with_descendants({*find(), *known})))
        if not alive:
            return
        is_late = time.monotonic() >= kill_at
        # Parents first: a script whose child dies before it would go on to its next command.
        for process in sorted(alive if is_late else alive - known, key=_depth):
            with suppress(psutil.Error):
                if is_late:
                    process.kill()
                else:
                    process.terminate()
        known = alive
        time.sleep(0.05)


def with_descendants(roots: set[psutil.Process]) -> set[psutil.Process]:
    found = set[psutil.Process]()
    for process in roots:
        with suppress(psutil.Error):
            if process not in found:
                found |= {process, *process.children(recursive=True)}
    return found


def _depth(process: psutil.Process) -> int:
    try:
        return len(process.parents())
    except psutil.Error:
        return 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return (
            process.pid != os.getpid() and process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        )
    except psutil.Error:
        return False
