"""The reads that a client can ask for, by name. Arguments and answers are plain JSON values."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple

from lanemem import limits
from lanemem.errors import UsageError, refuse_newer, unknown
from lanemem.home import Home
from lanemem.identity import Identity
from lanemem.memory.hits import HitFields
from lanemem.memory.index import captures, index, repository
from lanemem.memory.index.filters import Filter
from lanemem.memory.reading import records
from lanemem.memory.stores import migrations
from lanemem.sqlite import Steps, T
from lanemem.text import well_formed

DEPTHS = {"simple": 5, "medium": 15, "deep": 50}


class Request(NamedTuple, Generic[T]):
    """A read whose answer is a `T`. It can be sent to another home as JSON."""

    name: str
    arguments: dict[str, Any]
    # Whether the memory that it gives counts as used.
    is_use: bool = False
    # Whether an earlier read of the same task has caught up with the queue, so that this one need not.
    is_follow_up: bool = False


class Answer(NamedTuple, Generic[T]):
    value: T
    # Why earlier writes may be missing from it, or None.
    behind: str | None


def checked_query(query: object) -> str:
    if not isinstance(query, str):
        raise UsageError("the query must be a string.")
    limits.check_size("the query", query, limits.QUERY)
    return well_formed(query).strip()


def hit_limit(depth: str, limit: int | None) -> int:
    if depth not in DEPTHS:
        raise UsageError(unknown("depth", depth, DEPTHS))
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise UsageError("the limit must be a whole number, 1 or more.")
    return min(limit or DEPTHS[depth], 2**31)


def _late(module: str, name: str) -> Callable[..., Steps[Any]]:
    """A read whose module is imported at its first use, since `recall` and hooks need few of them."""

    def read(*arguments: Any, **options: Any) -> Steps[Any]:
        loaded = __import__(f"lanemem.memory.{module}", fromlist=[name])
        steps: Steps[Any] = getattr(loaded, name)(*arguments, **options)
        return steps

    return read


_search = _late("reading.searching", "search")
_ranked = _late("reading.recall", "recall")


def _recall(viewer: Identity, filters: Filter, query: str, limit: int, **more: Any) -> Steps[list[HitFields]]:
    if filters.kind == captures.KIND:
        return _search(viewer, filters, query=query, limit=limit, regex=False, full=True)
    return _ranked(viewer, filters, query, limit, **more)


_OF_INDEX: dict[str, Callable[..., Steps[Any]]] = {
    "recall": _recall,
    "related": _late("reading.related", "to_text"),
    "of_file": _late("reading.related", "to_file"),
    "constitution": _late("entries.lessons", "constitution"),
    "due": _late("entries.loops", "due"),
    "state": _late("index.entries", "last_state"),
    "fixes": _late("reading.fixes", "find"),
    "show": _late("reading.fixes", "show"),
    "search": _search,
    "timeline": _late("reading.browsing", "timeline"),
    "count": _late("reading.browsing", "count"),
    "news": _late("reading.browsing", "news"),
    "kept": _late("reading.browsing", "kept"),
    "days": _late("reading.browsing", "days"),
    "journal": _late("reading.browsing", "journal"),
    "known": records.known,
    "holdings": repository.holdings,
    "entries": _late("index.entries", "read"),
    "cued": _late("entries.lessons", "cued"),
    "unwrapped": _late("reading.wrapping", "unwrapped"),
    "recurring": _late("reading.wrapping", "of_kinds"),
    "within": _late("reading.wrapping", "within"),
    "statistics": _late("reading.statistics", "of_memories"),
    "heads": _late("reading.wrapping", "heads"),
    "sources": _late("reading.wrapping", "sources"),
}
# Each with its answer for an agent that has no store.
_OF_STORE: dict[str, tuple[Callable[..., Steps[Any]], Callable[[], Any]]] = {
    "inbox": (_late("stores.messages", "unacknowledged"), list),
    "newest_unread": (_late("stores.messages", "newest_unread"), lambda: {"messages": [], "total": 0}),
    "messages": (_late("stores.messages", "by_id"), list),
    "receipts": (_late("stores.messages", "receipts"), dict),
}


def file_for(request: Request[T], home: Home, viewer: Identity) -> str:
    return home.index if request.name in _OF_INDEX else home.store(viewer.agent)


def sees_captures(request: Request[T]) -> bool:
    kind = request.arguments.get("narrowing", {}).get("kind")
    return request.name in ("timeline", "count", "show", "heads") or kind == captures.KIND


def steps(request: Request[T], viewer: Identity, path: str) -> Steps[Any]:
    [(version,)] = yield "PRAGMA user_version", ()
    if request.name in _OF_INDEX:
        if version != index.VERSION:
            raise index.Unfinished
        arguments = dict(request.arguments)
        read = _OF_INDEX[request.name]
        if "narrowing" not in arguments:
            return (yield from read(viewer, **arguments))
        filters = Filter(**arguments.pop("narrowing"))
        return (yield from read(viewer, filters, **arguments))
    if not version:
        return without_file(request)
    refuse_newer(version, len(migrations.MIGRATIONS), path)
    return (yield from _OF_STORE[request.name][0](viewer, **request.arguments))


def without_file(request: Request[T]) -> Any:
    """The answer when there is nothing to read yet."""
    if request.name == "show":
        raise records.no_such_memory(request.arguments["ref"])
    if request.name == "count":
        return 0
    if request.name == "related":
        return {"memories": [], "lessons": []}
    if request.name == "news":
        return {"hits": [], "total": 0, "cursors": {}}
    return [] if request.name in _OF_INDEX else _OF_STORE[request.name][1]()
