"""Faults of the machine. They pause the run, and cost no agent an attempt."""

import errno
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lanemem import files, limits
from lanemem.errors import LanememError

_ERROR_NUMBERS = (errno.EROFS, errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)
_NO_SPACE = re.compile(r"(?i)no space left on device|disk quota exceeded|out of diskspace|disk is full")
_BROKEN_MACHINE = re.compile(
    r"(?i)read-only file system|input/output error|cannot allocate memory|out of memory|too many open files"
    r"|file too large|insufficient permission for adding an object|exited with -(?:9|25)\b"
)
_FULL = 64 * limits.KIB
# A program that ran out of space has often removed what it wrote by the time that we look.
_NEARLY_FULL = 256 * limits.MIB
_RESERVE_BYTES = 256 * limits.KIB


class MachineFault(LanememError):
    """Something that no agent can put right."""


def is_told_by(said: str) -> bool:
    """For what git says. A check may print such words for reasons of its own."""
    return bool(_NO_SPACE.search(said) or _BROKEN_MACHINE.search(said))


def is_machines(error: Exception) -> bool:
    if isinstance(error, OSError):
        return files.is_disk_full(error) or error.errno in _ERROR_NUMBERS
    return isinstance(error, MachineFault)


def full_disk(folders: Iterable[Path], said: str) -> str | None:
    """After something failed and said this: name the disk, if a full one is the cause."""
    needed = _NEARLY_FULL if _NO_SPACE.search(said) else _FULL
    for folder in folders:
        with suppress(OSError):
            usage = shutil.disk_usage(folder)
            if usage.total and usage.free < needed:
                return f"the disk that holds {folder} is full (no space left on device)"
    return None


def reserve_space(path: Path) -> None:
    """Removing this file makes room for the records that say why a run is paused."""
    with suppress(OSError):  # If the disk is full already, the next write says so.
        files.publish(path, bytes(_RESERVE_BYTES), durable=False)
