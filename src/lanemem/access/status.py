"""`status`: what a home has stored and what it has queued."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, NotRequired, TypedDict

from lanemem import files
from lanemem.access import runners
from lanemem.access.pipeline import Pipeline
from lanemem.access.runners import RunnerStatus
from lanemem.errors import LanememError, RedisDown
from lanemem.memory.upkeep import contents

if TYPE_CHECKING:
    from lanemem.access.redis_link import RedisLink


class StoreCounts(TypedDict):
    memories: int
    # Those that are unread.
    messages: int


class RedisStatus(TypedDict):
    server: str
    namespace: str
    owner: str | None
    is_owner: bool
    # Why Redis cannot be reached. The fields below are then missing.
    outage: str | None
    depth: NotRequired[int]
    lag_seconds: NotRequired[float]
    workers: NotRequired[int]
    # Whether the owner confirms what it stores. One of release 0.1.0 does not.
    confirms: NotRequired[bool]
    # A home that Redis named as the owner for a while, after it had lost the right claim.
    displaced: NotRequired[str | None]


class Status(TypedDict):
    home: str
    memories: int
    messages: int
    pending: int
    # The pending lines by where they are: file, waiting or stream.
    depth: dict[str, int]
    # The lines that this home has forwarded, and keeps until the owner confirms them.
    unconfirmed: int
    lag_seconds: float
    dead_letters: int
    scrubs_pending: int
    last_drain: str | None
    stores: dict[str, StoreCounts]
    redis: RedisStatus | None
    # Those that are alive, for `mega --runners`.
    runners: list[RunnerStatus]
    # Why an agent's store cannot be read or written.
    problems: dict[str, str]
    healthy: bool


def status(pipeline: Pipeline) -> Status:
    """Count what is stored and queued, without draining."""
    pipeline.resend()
    home = pipeline.home
    drain = pipeline.drain
    last_drain = files.read_state(home.last_drain)
    depth = {"file": drain.file.pending(), "waiting": 0}
    lag = max(drain.file.lag(), drain.waiting.lag(), drain.unconfirmed.lag())

    problems: dict[str, str] = {}
    for agent in drain.waiting.agents():
        depth["waiting"] += drain.waiting.count(agent)
        problems[agent] = last_drain.get("problems", {}).get(agent, "its writes wait.")

    stores: dict[str, StoreCounts] = {}
    for agent in home.agents():
        try:
            stores[agent] = contents.counts(home, agent)
        except LanememError as error:
            problems[agent] = str(error)
    redis = outage = None
    if pipeline.redis:
        redis = _redis_status(pipeline.redis)
        outage = redis["outage"]
        if not outage:
            depth["stream"] = redis["depth"]
            lag = max(lag, redis["lag_seconds"])
    depth["file"] += _unsent(pipeline, is_reachable=bool(redis and not outage))

    dead_letters = drain.dead_letters.count()
    return {
        "home": home.path,
        "memories": sum(counts["memories"] for counts in stores.values()),
        "messages": sum(counts["messages"] for counts in stores.values()),
        "pending": sum(depth.values()),
        "depth": depth,
        "unconfirmed": drain.unconfirmed.pending(),
        "lag_seconds": round(lag, 3),
        "dead_letters": dead_letters,
        "scrubs_pending": len(files.names_in(home.scrubs)),
        "last_drain": last_drain.get("at"),
        "stores": stores,
        "redis": redis,
        "runners": _runners(pipeline) if redis and not outage else [],
        "problems": problems,
        "healthy": not (problems or dead_letters or outage),
    }


def _runners(pipeline: Pipeline) -> list[RunnerStatus]:
    with suppress(RedisDown):  # A user of Redis who starts no runner needs no right to read their keys.
        return runners.alive(pipeline.require_redis().namespace)
    return []


def _unsent(pipeline: Pipeline, is_reachable: bool) -> int:
    """How many of the unconfirmed lines Redis is not known to hold."""
    kept = pipeline.drain.unconfirmed
    last_sent = ""
    if is_reachable and not kept.is_empty():
        with suppress(RedisDown):
            progress = pipeline.require_redis().forwarder.sender.progress()
            last_sent = max(progress.sent, progress.stored)
    return sum(1 for _ in kept.after(last_sent))


def _redis_status(link: RedisLink) -> RedisStatus:
    from lanemem.access import remote  # It imports redis, which is slow.

    owner_status = link.ownership.look()
    state: RedisStatus = {
        "server": link.namespace.server,
        "namespace": link.namespace.name,
        "owner": owner_status.owner,
        "is_owner": owner_status.is_owner,
        "outage": None,
    }
    try:
        if owner_status.outage:
            raise owner_status.outage
        depth = link.stream.pending()
        lag = link.stream.lag()
        workers = remote.listening_workers(link.namespace)
        confirms = link.are_writes_confirmed(owner_status)
        displaced = link.ownership.displaced()
    except RedisDown as outage:
        state["outage"] = str(outage)
        return state
    state["depth"] = depth
    state["lag_seconds"] = round(lag, 3)
    state["workers"] = workers
    state["confirms"] = confirms
    state["displaced"] = displaced
    return state
