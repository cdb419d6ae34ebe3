"""Starting the detached forwarder. This is on the path of `lanemem add`, so it imports little."""

import os

from lanemem import children, files
from lanemem.config import Settings, variable

# The forwarder is handed its lock as this descriptor, so that a burst of writers starts only one.
LOCK_FD = 3


def forwarder_lock(settings: Settings) -> files.Lock:
    return files.Lock(settings.home.forwarder_lock)


def ensure_forwarder(settings: Settings) -> None:
    """Call this after appending. If none can be started, the write stays spooled for the next one."""
    lock = forwarder_lock(settings)
    try:
        if lock.acquire():
            _start(settings, lock.hand_over())
    except OSError:
        pass


def _start(settings: Settings, lock_fd: int) -> None:
    environment = dict(os.environ)
    for key in ("redis.url", "redis.namespace", "redis.timeout"):
        environment[variable(key)] = str(settings[key])
    environment["LANEMEM_HOME"] = settings.home.path
    # The shell exits at once, so the forwarder is nobody's child and holds none of the caller's pipes.
    script = '"$0" -P -m lanemem.access.forwarder_process </dev/null >/dev/null 2>&1 &'
    try:
        actions = []
        if lock_fd == LOCK_FD:
            os.set_inheritable(lock_fd, True)
        else:
            actions.append((os.POSIX_SPAWN_DUP2, lock_fd, LOCK_FD))
        os.waitpid(children.detach(script, environment, actions), 0)
    finally:
        os.close(lock_fd)
