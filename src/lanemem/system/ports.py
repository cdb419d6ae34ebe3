"""A free port for each worktree."""

import fcntl
import os
import random
import socket
from collections.abc import Iterator
from pathlib import Path

from lanemem import files
from lanemem.system.faults import MachineFault

# Below the ports that Linux and macOS hand to outgoing connections, which could take ours at any moment.
_RANGE = range(20_000, 32_000)
_MOST_TRIES = 500


class Ports:
    """A port is reserved by a lock on one byte of a file that all of the user's runs share."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None
        self._reserved: dict[str, int] = {}

    def reserve(self, worktree: str, preferred: int | None) -> int:
        """It stays reserved until `release`, or until this process ends."""
        if worktree in self._reserved:
            return self._reserved[worktree]
        for port in _candidates(preferred):
            if port not in self._reserved.values() and _is_free(port) and self._lock(port):
                self._reserved[worktree] = port
                return port
        raise MachineFault(f"no port from {_RANGE.start} to {_RANGE.stop} is free for LANEMEM_PORT")

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
        self._fd, self._reserved = None, {}

    def release_one(self, worktree: str) -> None:
        port = self._reserved.pop(worktree, None)
        if port is not None and self._fd is not None:
            fcntl.lockf(self._fd, fcntl.LOCK_UN, 1, port)

    def _lock(self, port: int) -> bool:
        if self._fd is None:
            files.make_folder(self._path.parent)
            self._fd = files.open_private(self._path, os.O_RDWR)
        try:
            fcntl.lockf(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
        except (BlockingIOError, PermissionError):
            return False
        return True


def _candidates(preferred: int | None) -> Iterator[int]:
    if preferred:
        yield preferred
    for _ in range(_MOST_TRIES):
        yield random.choice(_RANGE)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
