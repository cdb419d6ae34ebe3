"""The reads that a client can ask for, by name. Arguments and answers are plain JSON values."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lanemem.home import Home
from lanemem.identity import Identity
from lanemem.memory import database, index, messages, migrations, recall
from lanemem.memory.database import Steps


class Request(NamedTuple):
    name: str
    arguments: dict[str, Any]


def _recall(viewer: Identity, **question: Any) -> Steps[Any]:
    return recall.recall(viewer, recall.Question(**question))


_OF_INDEX: dict[str, Callable[..., Steps[Any]]] = {"recall": _recall, "show": recall.show}
# Each with its answer for an agent that has no store.
_OF_STORE: dict[str, tuple[Callable[..., Steps[Any]], Callable[[], Any]]] = {
    "inbox": (messages.unacknowledged, list),
    "messages": (messages.by_id, list),
    "receipts": (messages.receipts, dict),
}


def file_for(request: Request, home: Home, viewer: Identity) -> str:
    return home.index if request.name in _OF_INDEX else home.store(viewer.agent)


def steps(request: Request, viewer: Identity, path: str) -> Steps[Any]:
    [(version,)] = yield "PRAGMA user_version", ()
    if request.name in _OF_INDEX:
        if version != index.VERSION:
            raise index.Unfinished
        return (yield from _OF_INDEX[request.name](viewer, **request.arguments))
    if not version:
        return without_file(request)
    database.refuse_newer(version, len(migrations.MIGRATIONS), path)
    return (yield from _OF_STORE[request.name][0](viewer, **request.arguments))


def without_file(request: Request) -> Any:
    """The answer when there is nothing to read yet."""
    if request.name == "show":
        raise recall.no_such_memory(request.arguments["ref"])
    return [] if request.name == "recall" else _OF_STORE[request.name][1]()
