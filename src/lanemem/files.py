"""Files that only their owner can read, that survive a crash, and that can be locked."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import time

from lanemem import limits, text
from lanemem.errors import LanememError, TryLater, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    StrPath = str | os.PathLike[str]

_PATIENCE_SECONDS = 60


def open_private(path: StrPath, flags: int) -> int:
    """Open or create a file for its owner alone. Serves as `opener` for `open`."""
    return os.open(path, flags | os.O_CREAT, 0o600)


def make_folder(path: StrPath) -> None:
    """Make a private folder and its missing parents, durably."""
    if os.path.isdir(path):
        return
    parent = os.path.dirname(os.path.abspath(path))
    make_folder(parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, "This is a file, not a folder", str(path)) from None
    sync_folder(parent)


def sync(fd: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's cache.
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
        except OSError:
            os.fsync(fd)
    else:
        os.fdatasync(fd)


def sync_folder(path: StrPath) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_once(fd: int, data: bytes) -> None:
    """Write with one system call, so that appends of several processes cannot interleave."""
    if os.write(fd, data) != len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def append_synced(path: str, data: bytes) -> None:
    """Append whole or not at all. For files with one writer at a time."""
    make_folder(os.path.dirname(path))
    fd = open_private(path, os.O_WRONLY | os.O_APPEND)
    try:
        size = os.fstat(fd).st_size
        try:
            # The newline fences off whatever a crash left half written.
            write_once(fd, b"\n" + data)
        except OSError:
            os.ftruncate(fd, size)
            raise
        sync(fd)
    finally:
        os.close(fd)
    sync_folder(os.path.dirname(path))


def publish(path: StrPath, data: bytes, *, durable: bool = True, replace: bool = True) -> None:
    """Put a whole file in place at once. Without `replace`, a file that exists wins."""
    folder = os.path.dirname(os.path.abspath(path))
    make_folder(folder)
    temporary = os.path.join(folder, f".{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "wb", opener=open_private) as file:
            file.write(data)
            file.flush()
            if durable:
                sync(file.fileno())
        if replace:
            os.replace(temporary, path)
        else:
            os.link(temporary, path)
    except FileExistsError:
        return
    finally:
        remove(temporary)
    if durable:
        sync_folder(folder)


def read_only_uri(path: str) -> str:
    """How SQLite is told to open a database without changing it."""
    return "file://" + path.replace("%", "%25").replace("?", "%3f").replace("#", "%23") + "?mode=ro"


def overwrite(path: StrPath, data: bytes) -> None:
    """Replace a file of the user's: through a link, and with the permissions that it has or would get."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.close(os.open(target, os.O_RDONLY | os.O_CREAT, 0o666))
    mode = os.stat(target).st_mode
    publish(target, data)
    os.chmod(target, mode)


def stamp(path: StrPath) -> str:
    """Changes whenever the file does. Empty if there is none."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def touch(path: StrPath) -> None:
    os.close(open_private(path, os.O_RDONLY))


def remove(path: StrPath) -> None:
    try:  # noqa: SIM105 - contextlib is too slow an import for `add`
        os.unlink(path)
    except FileNotFoundError:
        pass


def remove_untouched(folder: StrPath, seconds: float) -> None:
    """Remove a folder's files that have not been written for so long."""
    since = time.time() - seconds
    for entry in os.scandir(folder):
        try:
            if entry.stat().st_mtime < since:
                os.unlink(entry.path)
        except FileNotFoundError:  # Another process is at it too.
            continue


def names_in(folder: StrPath, suffix: str = "") -> list[str]:
    """List a folder's visible entries that end in `suffix`, sorted and without it."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    found = []
    for name in names:
        if name.endswith(suffix) and not name.startswith("."):
            found.append(name.removesuffix(suffix))
    return sorted(found)


def read_text(path: StrPath, limit: int) -> str:
    """Read a file that a person saved."""
    return text.decode(read_bytes(path, limit), str(path))


def read_workspace_file(path: StrPath) -> str:
    """With any damage still in it, as `text.decode_exactly` gives it."""
    return text.decode_exactly(read_bytes(path, limits.WORKSPACE_FILE))


def read_bytes(path: StrPath, limit: int) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                raise limits.too_long(str(path), limit)
            data = file.read(size + 1)
            if len(data) > size:  # A pipe or a device tells no size, and a file may be growing.
                data += file.read(limit - size)
    except OSError as error:
        raise LanememError(f"cannot read {describe(error)}.") from None
    if len(data) > limit:
        raise limits.too_long(str(path), limit)
    return data


def read_state(path: StrPath) -> dict[str, Any]:
    """Read a JSON object that is safe to lose: missing or unreadable, it is empty."""
    try:
        with open(path, "rb") as file:
            state = json.loads(file.read())
    except (FileNotFoundError, ValueError):
        return {}
    if not isinstance(state, dict):
        return {}
    return state


def write_state(path: StrPath, state: Mapping[str, object], *, durable: bool = False) -> None:
    publish(path, json.dumps(state).encode(), durable=durable)


def write_state_in_place(path: StrPath, state: Mapping[str, object]) -> None:
    """For a file that is read and written under one lock. On ext4, replacing it takes 25 times as long."""
    fd = open_private(path, os.O_WRONLY)
    try:
        # Spaces cover what was there, so that one write does it all.
        write_once(fd, json.dumps(state).encode().ljust(os.fstat(fd).st_size))
    finally:
        os.close(fd)


class Lock:
    """An exclusive lock between processes or threads. The kernel frees it when its holder dies."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd: int | None = None

    def acquire(self, timeout: float = 0) -> bool:
        deadline = time.monotonic() + timeout
        fd = open_private(self.path, os.O_RDWR)
        try:
            while not _try_lock(fd):
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.002)
            self._fd = fd
            _sign(fd)
            return True
        finally:
            if self._fd != fd:
                os.close(fd)

    def __enter__(self) -> None:
        if not self.acquire(_PATIENCE_SECONDS):
            raise TryLater(f"process {self.holder()} keeps holding {self.path}. Wait for it, or end it.")

    def __exit__(self, *exception: object) -> None:
        self.release()

    def holder(self) -> str:
        """The id of the process that last took the lock."""
        with open(self.path, "rb") as file:
            return file.read(10).decode(errors="replace").strip() or "unknown"

    def hand_over(self) -> int:
        """Give up the descriptor, still locked, for a child process to inherit."""
        fd, self._fd = self._fd, None
        assert fd is not None
        return fd

    def take_over(self, fd: int) -> None:
        self._fd = fd
        _sign(fd)

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            # Unlock first: a child forked meanwhile shares the descriptor and would keep the lock.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sign(fd: int) -> None:
    try:  # noqa: SIM105 - only for messages, so a full disk does not matter
        os.pwrite(fd, b"%-10d" % os.getpid(), 0)
    except OSError:
        pass
