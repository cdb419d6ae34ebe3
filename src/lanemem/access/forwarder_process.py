"""The detached forwarder: it forwards what is spooled, and exits when idle."""

import os
import time

from lanemem.access.detaching import LOCK_FD, forwarder_lock
from lanemem.access.redis_link import RedisLink
from lanemem.config import Settings
from lanemem.errors import TryLater
from lanemem.queue.forwarding import NO_BATCH, Forwarder

_POLL_SECONDS = 0.02
# How often it asks what became of the lines that it has sent.
_SECONDS_BETWEEN_LOOKS = 0.2
_IDLE_SECONDS = 2
_RETRY_SECONDS = 0.5
# After an outage this long, the lines wait for the next `add`, read, `flush` or worker.
_GIVE_UP_SECONDS = 900


def _forward_until_idle(forwarder: Forwarder) -> bool:
    """Return False if Redis stayed away."""
    last_success = time.monotonic()
    last_step: float = 0
    while True:
        is_due = not forwarder.is_idle() and time.monotonic() - last_step > _SECONDS_BETWEEN_LOOKS
        sent: int | None = NO_BATCH
        try:
            if is_due or not forwarder.file.is_idle():
                sent = forwarder.step()
                # Only after a step that found nothing to send can the next one wait.
                last_step = time.monotonic() if sent == NO_BATCH else 0
        except TryLater:
            if time.monotonic() - last_success > _GIVE_UP_SECONDS:
                return False
            time.sleep(_RETRY_SECONDS)
            continue
        if sent != NO_BATCH:
            last_success = time.monotonic()
        elif time.monotonic() - last_success > _IDLE_SECONDS:
            return True
        if sent is None or sent == NO_BATCH:
            time.sleep(_POLL_SECONDS)


def main() -> None:
    os.closerange(LOCK_FD + 1, 1024)
    os.chdir("/")
    settings = Settings()
    link = RedisLink(settings)
    link.ownership.look()  # So that a guest knows itself for one, also in a shell that lacks the settings.
    forwarder = link.forwarder
    lock = forwarder_lock(settings)
    lock.take_over(LOCK_FD)
    while _forward_until_idle(forwarder):
        lock.release()
        # A writer that found the lock taken a moment ago counts on us. One that comes now starts its own.
        if not forwarder.file.has_new_file() or not lock.acquire():
            return


if __name__ == "__main__":
    main()
