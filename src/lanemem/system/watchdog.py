"""The watchdog outlives its supervisor, however that dies, and ends all that the run had started."""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from lanemem import children
from lanemem.system import cleanup

_LOOK_SECONDS = 0.5


@contextmanager
def watching(mark: str) -> Iterator[int]:
    """For the supervisor, which gets the watchdog's id. The end of the pipe between them is the signal.

    The supervisor may have children already that are not the run's: a shell leaves it the `tee` of
    `> >(tee log)`. It then adopts no orphans, since theirs could not be told from the run's.
    """
    others = [str(child.pid) for child in psutil.Process().children()]
    if not others:
        cleanup.adopt_orphans()
    command = children.python(__name__, str(os.getpid()), mark, *others)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    ) as watchdog:
        yield watchdog.pid


def main(supervisor_id: int, mark: str, others: set[int]) -> None:
    known = set[psutil.Process]()
    with suppress(psutil.NoSuchProcess):
        supervisor, is_over = psutil.Process(supervisor_id), False
        while not is_over:
            is_over = bool(select.select([sys.stdin], [], [], _LOOK_SECONDS)[0])
            # A dying supervisor's children have gone to another parent, so the earlier ones are kept.
            known = {process for process in known if process.is_running()}
            known |= _descendants(supervisor, others)
    cleanup.end(lambda: known | cleanup.marked(mark))


def _descendants(supervisor: psutil.Process, others: set[int]) -> set[psutil.Process]:
    """The others' are never listed: one whose parent ended meanwhile could not be taken off again."""
    if not others:
        return set(supervisor.children(recursive=True))
    return cleanup.with_descendants({child for child in supervisor.children() if child.pid not in others})


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], set(map(int, sys.argv[3:])))
    os._exit(0)  # The supervisor waits for this, and unloading Python takes a while.
