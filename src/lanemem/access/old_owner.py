"""Reads from an owner that still runs release 0.1.0, put in the terms that it knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanemem import authority
from lanemem.access.remote import UnknownRead
from lanemem.identity import Identity
from lanemem.memory.reading.reads import Answer, Request
from lanemem.sqlite import T

Ask = Callable[[Request[Any]], Answer[Any]]


def ask_any_release(ask: Ask, request: Request[T], viewer: Identity) -> Answer[T]:
    try:
        answer = ask(request)
    except UnknownRead:
        restated = _ask_in_old_terms(ask, request, viewer)
        if restated is None:
            raise
        answer = restated
    _add_new_fields(answer.value)
    return answer


def _ask_in_old_terms(ask: Ask, request: Request[T], viewer: Identity) -> Answer[Any] | None:
    """The reads that `context` and hooks are made of, since those worked with that release."""
    from lanemem.memory.entries import lessons, loops

    # It does not know which files a memory is about.
    arguments = {name: value for name, value in request.arguments.items() if name != "paths"}
    match request.name:
        case "of_file":
            return Answer([], None)
        case "recall" if arguments.get("strict"):
            return ask(Request("recall", arguments))
        case "related":
            memories, behind = ask(Request("recall", arguments | {"strict": True}))
            cued = ask(Request("cued", {"query": arguments["query"]})).value
            return Answer({"memories": memories, "lessons": cued}, behind)
        case "constitution":
            rows, behind = ask(Request("entries", {"kind": lessons.KIND}))
            placed = [lesson for lesson in lessons.fold(rows) if lesson["placement"] == lessons.CONSTITUTION]
            return Answer(lessons.best_first(placed), behind)
        case "due":
            rows, behind = ask(Request("entries", {"kind": "loop"}))
            return Answer([loop for loop in loops.fold(rows) if loop["is_due"]], behind)
        case "state":
            rows, behind = ask(Request("entries", {"kind": "continuity", "keys": [viewer.agent]}))
            own = [row for row in rows if (row["user"], row["app"]) == (viewer.user, viewer.app)]
            return Answer([row for row in own if "state" in row["fields"]][-1:], behind)
        case "newest_unread":
            messages, behind = ask(Request("inbox", {}))
            return Answer({"messages": messages[-arguments["limit"] :], "total": len(messages)}, behind)
    return None


def _add_new_fields(value: object) -> None:
    """To the hits and messages of an answer."""
    if isinstance(value, list):
        for item in value:
            _add_new_fields(item)
    elif isinstance(value, dict):
        if "verified_count" in value:
            value.setdefault("paths", [])
        elif "acknowledged" in value:
            value.setdefault("origin", authority.origin_of_message(value["id"]))
        for key in ("hits", "memories", "messages"):
            _add_new_fields(value.get(key))
