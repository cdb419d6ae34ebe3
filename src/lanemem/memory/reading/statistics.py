"""Counts of what a viewer may see."""

from typing import TypedDict

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory.index.filters import DOCS, IS_FRESH, Filter, is_current
from lanemem.sqlite import Steps


class MemoryGroup(TypedDict):
    """The memories of one agent, lane, kind and visibility."""

    agent: str
    lane: str | None
    kind: str
    visibility: str
    count: int
    stale: int
    replaced: int
    oldest: str
    newest: str


def of_memories(viewer: Identity, filters: Filter, limit: int) -> Steps[list[MemoryGroup]]:
    """One row for each agent, lane, kind and visibility."""
    rows = yield (
        f"""SELECT agent, lane, kind, visibility, count(*),
            sum(NOT {IS_FRESH}),
            sum(NOT {is_current("d.rowid")}), min(at), max(at)
        FROM {DOCS} WHERE {filters.of_both()} GROUP BY 1, 2, 3, 4 LIMIT :limit""",
        filters.parameters(viewer) | {"limit": limit},
    )
    groups = []
    for agent, lane, kind, seen_by, count, stale, replaced, oldest, newest in rows:
        group = MemoryGroup(
            agent=agent,
            lane=lane,
            kind=kind,
            visibility=seen_by,
            count=count,
            stale=stale,
            replaced=replaced,
            oldest=times.to_iso(oldest),
            newest=times.to_iso(newest),
        )
        groups.append(group)
    return groups
