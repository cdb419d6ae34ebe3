"""What reads give in a lane of `mega --no-memory`: nothing that is remembered. Writes go on as ever."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from lanemem.authority import PERSON
from lanemem.errors import NotFound
from lanemem.memory.reading import reads
from lanemem.memory.reading.reads import Answer, Request
from lanemem.sqlite import T

if TYPE_CHECKING:
    from lanemem.memory.stores.messages import Unread

# Writes, the inbox and the workspace's files rest on these.
_BOOKKEEPING = (
    "entries",
    "heads",
    "holdings",
    "inbox",
    "journal",
    "known",
    "messages",
    "newest_unread",
    "receipts",
    "statistics",
)


def answer(request: Request[T]) -> Answer[T] | None:
    """The empty answer, or None if the read is to be made."""
    if request.name in _BOOKKEEPING:
        return None
    if request.name == "show":
        raise NotFound("this run was started with --no-memory, so no memory can be read in it.")
    return Answer(reads.without_file(request), None)


def for_prompt(request: Request[T], ask: Callable[[Request[T]], Answer[T]]) -> Answer[T]:
    """A prompt gets only the owner's messages. Steering a lane is no use of memory."""
    if request.name != "newest_unread":
        return Answer(reads.without_file(request), None)
    unread, behind = ask(request)
    owners = [message for message in cast("Unread", unread)["messages"] if message["origin"] == PERSON]
    return Answer(cast(T, {"messages": owners, "total": len(owners)}), behind)
