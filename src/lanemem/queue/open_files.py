"""Finding out whether any process still has a file open for writing."""

import fcntl
import os
import signal


def open_for_writing(paths: list[str]) -> set[str]:
    try:
        return {path for path in paths if _refuses_lease(path)}
    except (AttributeError, OSError):
        return by_process_table(paths)  # Not Linux, or a file system without leases.


def _refuses_lease(path: str) -> bool:
    """Linux grants a read lease only while nobody has the file open for writing."""
    fd = os.open(path, os.O_RDONLY)
    try:
        # A writer that arrives while we hold the lease raises a signal. SIGIO, the default, would kill us.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False


def by_process_table(paths: list[str]) -> set[str]:
    """The slow way. It sees the processes of our own account, and only those can enter the home."""
    import psutil

    wanted = {os.path.realpath(path): path for path in paths}
    found = set()
    for process in psutil.process_iter(["open_files"]):
        open_files = process.info["open_files"]
        if open_files is None:  # It may not be looked into.
            continue
        for file in open_files:
            # Only Linux tells the mode.
            if file.path in wanted and getattr(file, "mode", "w") != "r":
                found.add(wanted[file.path])
    return found
