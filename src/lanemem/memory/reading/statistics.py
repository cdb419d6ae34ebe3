"""Counts of what a viewer may see."""

from typing import TypedDict

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory.hits import Record
from lanemem.memory.index.filters import DOCS, Filter, is_current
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


def of_memories(viewer: Identity, narrowing: Filter, limit: int) -> Steps[list[Record]]:
    """One row for each agent, lane, kind and visibility."""
    names = ("agent", "lane", "kind", "visibility", "count", "stale", "replaced", "oldest", "newest")
    rows = yield (
        f"""SELECT agent, lane, kind, visibility, count(*),
            sum(coalesce(verified_at, at) < :stale_before AND origin != 'person'),
            sum(NOT {is_current("d.rowid")}), min(at), max(at)
        FROM {DOCS} WHERE {narrowing.of_both()} GROUP BY 1, 2, 3, 4 LIMIT :limit""",
        narrowing.parameters(viewer) | {"limit": limit},
    )
    return [dict(zip(names, (*row[:7], *map(times.to_iso, row[7:])), strict=True)) for row in rows]
