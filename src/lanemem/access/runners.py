"""The runners that are alive, as Docket's heartbeats in Redis tell. It needs no Docket to read them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from lanemem.queue.namespace import Namespace

_NAMES = "runner-names"


class RunnerStatus(TypedDict):
    name: str
    slots: int


def docket_name(namespace: Namespace) -> str:
    return namespace.key("runners")


def worker_name(name: str, slots: int) -> str:
    """All that others know of a runner is in the name under which it beats."""
    return f"{slots}#{os.urandom(4).hex()}#{name}"


def enlist(namespace: Namespace, worker: str) -> None:
    with namespace.errors():
        namespace.client.sadd(namespace.key(_NAMES), worker)


def alive(namespace: Namespace) -> list[RunnerStatus]:
    """Docket's list of workers compares the machines' clocks. The key that a heartbeat renews does not."""
    found: list[RunnerStatus] = []
    with namespace.errors():
        workers = list(namespace.client.smembers(namespace.key(_NAMES)))
        with namespace.client.pipeline(transaction=False) as pipeline:
            for worker in workers:
                pipeline.exists(f"{docket_name(namespace)}:worker-tasks:".encode() + worker)
            are_beating = pipeline.execute()
        for worker, is_beating in zip(workers, are_beating, strict=True):
            slots, _, rest = worker.decode(errors="replace").partition("#")
            if is_beating and slots.isdecimal():
                found.append({"name": rest.partition("#")[2], "slots": int(slots)})
            else:  # One that comes back enlists again.
                namespace.client.srem(namespace.key(_NAMES), worker)
    return sorted(found, key=lambda runner: runner["name"])
