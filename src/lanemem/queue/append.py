"""Appending to the queue file: no lock, no database, and on disk before it returns."""

import os

from lanemem import files, limits
from lanemem.errors import LanememError, TryLater, describe
from lanemem.home import Home


class Appender:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._last_write = (0, 0)

    def append(self, lines: list[bytes]) -> None:
        if max(map(len, lines)) > limits.LINE:
            raise limits.too_long("the queue line", limits.LINE)
        try:
            # The leading line break parts ours from whatever another writer left unfinished.
            self._write(b"\n" + b"\n".join(lines) + b"\n")
        except OSError as error:
            raise not_saved(error) from None

    def _write(self, data: bytes) -> None:
        # Opened anew each time, since the drain renames the file and waits for it to be closed.
        fd = files.open_private(self._home.queue, os.O_WRONLY | os.O_APPEND)
        try:
            files.write_once(fd, data)
            files.sync(fd)
            status = os.fstat(fd)
        finally:
            os.close(fd)
        inode, size = self._last_write
        if status.st_ino != inode or status.st_size <= size:
            files.sync_folder(self._home.path)  # The file may be new, and its name not yet on disk.
        self._last_write = (status.st_ino, status.st_size)


def append_lazily(home: Home, line: bytes) -> bool:
    """Leave a line, unsynced, for the next drain that happens anyway. False if too many wait already."""
    fd = files.open_private(home.lazy_queue, os.O_WRONLY | os.O_APPEND)
    try:
        has_room = os.fstat(fd).st_size < limits.MIB
        if has_room:
            files.write_once(fd, b"\n" + line + b"\n")
    finally:
        os.close(fd)
    return has_room


def not_saved(error: OSError) -> LanememError:
    if files.is_disk_full(error):
        return TryLater("nothing was saved, because the disk is full. Free some space and try again.")
    return LanememError(f"nothing was saved ({describe(error)}). Check that the home can be written.")
