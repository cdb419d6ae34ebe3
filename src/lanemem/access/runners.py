"""The runners that are alive, as Docket's heartbeats in Redis tell. It needs no Docket to read them."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from lanemem.queue.namespace import Namespace

# Docket's own limit: five heartbeats missed.
_SECONDS_OF_SILENCE = 10


class RunnerStatus(TypedDict):
    name: str
    slots: int


def docket_name(namespace: Namespace) -> str:
    return namespace.key("runners")


def worker_name(name: str, slots: int) -> str:
    """All that others know of a runner is in the name under which it beats."""
    return f"{slots}#{os.urandom(4).hex()}#{name}"


def alive(namespace: Namespace) -> list[RunnerStatus]:
    with namespace.errors():
        workers = namespace.client.zrangebyscore(
            f"{docket_name(namespace)}:workers", time.time() - _SECONDS_OF_SILENCE, "+inf"
        )
    found: list[RunnerStatus] = []
    for worker in workers:
        slots, _, rest = worker.decode(errors="replace").partition("#")
        if slots.isdecimal():
            found.append({"name": rest.partition("#")[2], "slots": int(slots)})
    return sorted(found, key=lambda runner: runner["name"])
