"""Lock files that a killed git has left behind."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
from anyio import to_thread

from lanemem import files
from lanemem.system.faults import MachineFault

_NAMED = re.compile(r"(?i)unable to create '(.+?\.lock)'")
# A program that does not look like git, such as an editor, holds a lock for far less than this.
_SECONDS_UNTIL_STALE = 2
_SECONDS_TO_WAIT = 30
# These stay alive beside an editor all day, and lock nothing.
_READERS = ("cat-file", "fsmonitor--daemon", "credential-cache--daemon")


def remove_under(git_dir: Path) -> None:
    """For a worktree's own git folder, at a time when none of the run's processes works there."""
    for parent, _, names in os.walk(git_dir):
        for name in names:
            if name.endswith(".lock"):
                files.remove(Path(parent, name))


def remove_for(common_dir: Path, ref: str) -> None:
    """For one of the run's own branches."""
    with suppress(NotADirectoryError):  # In the reftable format, no branch has a file.
        files.remove(common_dir / f"{ref}.lock")


async def clear_shared(common_dir: Path, said: str = "") -> bool:
    """Wait out or remove the locks that all worktrees share, and any that git has complained of.

    Return whether there was one.
    """
    suspects = {common_dir / "packed-refs.lock", *(common_dir / "reftable").glob("*.lock")}
    suspects.update(Path(os.path.realpath(name)) for name in _NAMED.findall(said))
    found = [lock for lock in suspects if lock.is_relative_to(common_dir) and lock.exists()]
    for lock in found:
        await _clear(lock, common_dir)
    return bool(found)


async def _clear(lock: Path, common_dir: Path) -> None:
    began = unchanged_since = time.monotonic()
    stamp = files.stamp(lock)
    while now := files.stamp(lock):
        if now != stamp:
            stamp = now
            unchanged_since = time.monotonic()
        if time.monotonic() - unchanged_since > _SECONDS_UNTIL_STALE:
            is_held = await to_thread.run_sync(_may_be_held, lock, common_dir)
            if not is_held and files.stamp(lock) == stamp:
                files.remove(lock)
                return
        if time.monotonic() - began > _SECONDS_TO_WAIT:
            raise MachineFault(f"another program holds {lock}. End it, or remove the file if none is at work")
        await anyio.sleep(0.1)


def _may_be_held(lock: Path, common_dir: Path) -> bool:
    """Git closes a lock file while it still holds it, so any git at work in the repository counts."""
    folders = [common_dir.parent]
    for link in common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            folders.append(Path(os.fsdecode(link.read_bytes()).strip()).parent)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if any(opened.path == str(lock) for opened in process.open_files()):
                return True
            is_git = process.name() == "git" and set(process.cmdline()).isdisjoint(_READERS)
            if is_git and any(Path(process.cwd()).is_relative_to(folder) for folder in folders):
                return True
    return False
