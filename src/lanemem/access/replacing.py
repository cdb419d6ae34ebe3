"""A memory that replaces others: which ones it may replace, and what it takes over from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanemem import authority
from lanemem.access.reads import Reads
from lanemem.errors import LanememError
from lanemem.memory.hits import HitFields, type_of
from lanemem.queue.details import MOST_REPLACED
from lanemem.text import cut, refuse_placeholder


def with_replaced(reads: Reads, given: Mapping[str, object], refs: str | Sequence[str]) -> dict[str, object]:
    """The new memory's fields, with the refs that it replaces and, by default, their owner scope."""
    if isinstance(refs, str):
        refs = [refs]
    refuse_placeholder("the new text", str(given.get("text")))
    replaced = [_replaceable(reads, ref) for ref in refs]
    fields = dict(given)
    for key, value in _owner_scope(replaced).items():
        if given.get(key) is None and key not in reads.settings.identity.tags():
            fields[key] = value
    named = [old["ref"] for old in replaced]
    copies = []
    for old in replaced:
        copies += _copies_of(reads, old)
    # Copies fill what room is left. A named ref is never dropped: too many of those are refused.
    room = max(MOST_REPLACED, len(set(named)))
    fields["replaces"] = list(dict.fromkeys(named + copies))[:room]
    return fields


def _replaceable(reads: Reads, ref: str) -> HitFields:
    old = reads.show(ref).value
    if type_of(old) != "memory":
        raise LanememError(f"{ref} is a {old['kind']}, and only a memory can be replaced.")
    if old.get("is_global"):
        raise LanememError(f"{ref} is global. Replace it with `lanemem add --global`.")
    if old["origin"] == authority.PERSON and authority.is_in_lane(reads.settings.identity):
        raise LanememError(
            f"{ref} is what the project's owner said, which no lane replaces. Ask with `lane ask`."
        )
    return old


def _copies_of(reads: Reads, memory: HitFields) -> list[str]:
    """Recall shows identical texts as one hit, so replacing that hit means all of them."""
    for hit in reads.recall(cut(memory["text"], 1000), limit=5).value:
        group = [hit["ref"], *hit["copies"]]
        if memory["ref"] in group:
            return group
    return []


def _owner_scope(memories: list[HitFields]) -> dict[str, str]:
    """The user and the app of these memories, and their strictest visibility unless that is team."""
    scope = {}
    for memory in memories:
        if memory["user"]:
            scope["user"] = memory["user"]
        if memory["app"]:
            scope["app"] = memory["app"]
        if memory["visibility"] != "team" and scope.get("visibility") != "private":
            scope["visibility"] = memory["visibility"]
    return scope
