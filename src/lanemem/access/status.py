"""`status`: what a home has stored and what it has queued."""

from __future__ import annotations

from typing import TYPE_CHECKING, NotRequired, TypedDict

from lanemem import files
from lanemem.access import remote
from lanemem.access.pipeline import Pipeline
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
    # Why Redis cannot be reached. The three fields below are then missing.
    outage: str | None
    depth: NotRequired[int]
    lag_seconds: NotRequired[float]
    workers: NotRequired[int]


class Status(TypedDict):
    home: str
    memories: int
    messages: int
    pending: int
    # The pending lines by where they are: file, waiting or stream.
    depth: dict[str, int]
    lag_seconds: float
    dead_letters: int
    scrubs_pending: int
    last_drain: str | None
    stores: dict[str, StoreCounts]
    redis: RedisStatus | None
    # Why an agent's store cannot be read or written.
    problems: dict[str, str]
    healthy: bool


def status(pipeline: Pipeline) -> Status:
    """Count what is stored and queued, without draining."""
    home = pipeline.home
    drain = pipeline.drain
    last_drain = files.read_state(home.last_drain)
    depth = {"file": drain.file.pending(), "waiting": 0}
    lag = max(drain.file.lag(), drain.waiting.lag())

    problems: dict[str, str] = {}
    for agent in drain.waiting.agents():
        depth["waiting"] += drain.waiting.count(agent)
        problems[agent] = last_drain.get("problems", {}).get(agent, "its writes wait.")

    stores: dict[str, StoreCounts] = {}
    memories = messages = 0
    for agent in home.agents():
        try:
            counts = contents.counts(home, agent)
        except LanememError as error:
            problems[agent] = str(error)
            continue
        stores[agent] = {"memories": counts["memories"], "messages": counts["messages"]}
        memories += counts["memories"]
        messages += counts["messages"]

    redis = outage = None
    if pipeline.redis:
        redis = _redis_status(pipeline.redis)
        outage = redis["outage"]
        if not outage:
            depth["stream"] = redis["depth"]
            lag = max(lag, redis["lag_seconds"])

    dead_letters = drain.dead_letters.count()
    return {
        "home": home.path,
        "memories": memories,
        "messages": messages,
        "pending": sum(depth.values()),
        "depth": depth,
        "lag_seconds": round(lag, 3),
        "dead_letters": dead_letters,
        "scrubs_pending": len(files.names_in(home.scrubs)),
        "last_drain": last_drain.get("at"),
        "stores": stores,
        "redis": redis,
        "problems": problems,
        "healthy": not (problems or dead_letters or outage),
    }


def _redis_status(link: RedisLink) -> RedisStatus:
    owner_status = link.ownership.look()
    state: RedisStatus = {
        "server": link.namespace.server,
        "namespace": link.namespace.name,
        "owner": owner_status.owner,
        "is_owner": owner_status.is_owner,
        "outage": None,
    }
    try:
        depth = link.stream.pending()
        lag = link.stream.lag()
        workers = remote.listening_workers(link.namespace)
    except RedisDown as outage:
        state["outage"] = str(owner_status.outage or outage)
        return state
    state["depth"] = depth
    state["lag_seconds"] = round(lag, 3)
    state["workers"] = workers
    return state
