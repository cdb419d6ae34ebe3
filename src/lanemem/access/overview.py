"""The state of a home and its whole contents: `status`, `stats` and `export`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from lanemem import files
from lanemem.access import remote
from lanemem.access.pipeline import Pipeline
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, RedisDown
from lanemem.memory.entries import lessons, loops
from lanemem.memory.hits import Record
from lanemem.memory.upkeep import contents

if TYPE_CHECKING:
    from lanemem.access.redis_link import RedisLink


def status(pipeline: Pipeline) -> dict[str, Any]:
    """Count what is stored and queued, without draining."""
    home, drain = pipeline.home, pipeline.drain
    last_drain = files.read_state(home.last_drain)
    depth = {"file": drain.file.pending(), "waiting": sum(map(drain.waiting.count, drain.waiting.agents()))}
    lag = max(drain.file.lag(), drain.waiting.lag())
    known = last_drain.get("problems", {})
    problems = {agent: known.get(agent, "its writes wait.") for agent in drain.waiting.agents()}
    stores = {}
    for agent in home.agents():
        try:
            stores[agent] = contents.counts(home, agent)
        except LanememError as error:
            problems[agent] = str(error)
    redis = _redis_status(pipeline.redis) if pipeline.redis else None
    if redis and not redis["outage"]:
        depth["stream"], lag = redis["depth"], max(lag, redis["lag_seconds"])
    dead_letters = drain.dead_letters.count()
    return {
        "home": home.path,
        "memories": sum(counts["memories"] for counts in stores.values()),
        "messages": sum(counts["messages"] for counts in stores.values()),
        "pending": sum(depth.values()),
        "depth": depth,
        "lag_seconds": round(lag, 3),
        "dead_letters": dead_letters,
        "scrubs_pending": len(files.names_in(home.scrubs)),
        "last_drain": last_drain.get("at"),
        "stores": stores,
        "redis": redis,
        "problems": problems,
        "healthy": not (problems or dead_letters or (redis and redis["outage"])),
    }


def statistics(session: Session) -> dict[str, Any]:
    """What the caller may see, counted."""
    groups = session.ask(session.request("statistics", 2**31, {})).value
    known, all_loops = (
        fold(session.read("entries", kind=kind))
        for kind, fold in (("lesson", lessons.fold), ("loop", loops.fold))
    )
    counted = {name: Counter[str]() for name in ("agent", "lane", "kind", "visibility")}
    for group in groups:
        for name, counter in counted.items():
            counter.update({group[name]: group["count"]} if group[name] else {})
    paths = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(session.settings.home.path)
        for name in names
    )
    return {
        **{
            name: sum(group[key] for group in groups)
            for name, key in (("memories", "count"), ("stale", "stale"), ("replaced", "replaced"))
        },
        "oldest": min((group["oldest"] for group in groups), default=None),
        "newest": max((group["newest"] for group in groups), default=None),
        **{f"by_{name}": dict(counter.most_common()) for name, counter in counted.items()},
        "lessons_by_level": dict(sorted(Counter(f"{one['level']}x" for one in known).items())),
        "lessons_by_placement": dict(Counter(one["placement"] for one in known)),
        "loops_by_status": dict(Counter(one["status"] for one in all_loops)),
        "bytes": sum(int(stamp.split()[1]) for stamp in map(files.stamp, paths) if stamp),
    }


def _redis_status(link: RedisLink) -> dict[str, Any]:
    standing = link.ownership.look()
    state = {
        "server": link.namespace.server,
        "namespace": link.namespace.name,
        "owner": standing.owner,
        "is_owner": standing.is_owner,
    }
    try:
        queue = {"depth": link.stream.pending(), "lag_seconds": round(link.stream.lag(), 3)}
        return state | queue | {"workers": remote.listening_workers(link.namespace), "outage": None}
    except RedisDown as outage:
        return state | {"outage": str(standing.outage or outage)}


class Export:
    """Iterates over the rows of all stores. Afterwards it knows what it had to leave out."""

    def __init__(self, session: Session, everything: bool) -> None:
        self.hidden = 0
        self.problems: list[str] = []
        self._session = session
        self._everything = everything
        self._lasting = lru_cache(maxsize=4096)(partial(contents.lasting_cursor, session.settings.home))

    def __iter__(self) -> Iterator[Record]:
        settings = self._session.settings
        if behind := self._session.reader.catch_up(with_captures=True):
            self.problems.append(behind)
        for agent in settings.home.agents():
            try:
                yield from self._rows_of(agent, settings)
            except LanememError as error:
                self.problems += [] if str(error) in "".join(self.problems) else [str(error)]

    def _rows_of(self, agent: str, settings: Settings) -> Iterator[Record]:
        for visible, row in contents.rows(
            settings.home, agent, settings.identity, settings["recall.stale_days"]
        ):
            if row["type"] == "wrap" and "cursors" in row["fields"]:
                cursors = row["fields"]["cursors"]
                row["fields"]["cursors"] = [self._lasting(c["agent"], c["id"], c["seq"]) for c in cursors]
            if visible or self._everything:
                yield row
            else:
                self.hidden += 1
