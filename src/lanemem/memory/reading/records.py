"""The reads that give memories by their rowids or by a ref. They need nothing of ranking."""

from __future__ import annotations

import json

from lanemem.errors import NotFound
from lanemem.identity import Identity, split_ref
from lanemem.memory import hits, visibility
from lanemem.memory.hits import HitFields, Version
from lanemem.memory.index import captures, repository
from lanemem.memory.index.filters import DOCS, LANE_STATE, NAMED_BY_VALUE
from lanemem.memory.index.paths import split as split_paths
from lanemem.memory.reading import versions
from lanemem.sqlite import Steps


def records_of(viewer: Identity, rowids: list[int], stale_days: float) -> Steps[list[HitFields]]:
    """The hits for memories that have passed the filter, in the order given, with their conflicts."""
    sql = f"""SELECT {hits.COLUMNS}, {LANE_STATE}, paths, d.rowid,
        (SELECT is_held FROM shared WHERE doc = d.rowid), agent || '#' || d.id IN (SELECT old FROM reverts)
        FROM {DOCS} WHERE d.rowid IN (SELECT value FROM json_each(?))"""
    cutoff = hits.stale_before(stale_days)
    by_rowid = {}
    for row in (yield sql, (json.dumps(rowids),)):
        lane_state, listed_paths, rowid, is_held, was_reverted = row[-5:]
        hit = hits.from_row(row, cutoff)
        hit["lane_state"] = lane_state
        if listed_paths:
            hit["paths"] = split_paths(listed_paths)
        if is_held is not None:
            hit["is_shared"] = bool(is_held)
        if is_held:
            hit["stale"] = False
        if was_reverted and (revert := (yield from repository.undoing(hit["ref"]))):
            hit["undone_by"] = revert
        if hit["replaces"]:
            family = yield from versions.family(viewer, rowid)
            hit["conflicts"] = versions.conflicts(hit["ref"], family)
        by_rowid[rowid] = hit
    return [by_rowid[rowid] for rowid in rowids]


def show(viewer: Identity, ref: str, stale_days: float) -> Steps[HitFields]:
    from lanemem.memory.entries import lessons

    author, memory_id = split_ref(ref)
    if memory_id.startswith(f"{lessons.KIND}:"):
        found = yield from lessons.read_all(viewer, [memory_id.partition(":")[2]])
        if found:
            return _with_history(lessons.as_hit(found[0]), [])
    named = f"d.id = :id AND (:author IS NULL OR agent = :author) AND {visibility.VISIBLE}"
    parameters = {**visibility.parameters(viewer), "id": memory_id, "author": author}
    rows = yield f"SELECT d.rowid, agent FROM {DOCS} WHERE {named} LIMIT 10", parameters
    if not rows:
        captured = yield from captures.newest(named, parameters, 1)
        if not captured:
            raise no_such_memory(ref)
        return _with_history(captured[0], [])
    if len(rows) > 1:
        refs = ", ".join(f"{agent}#{memory_id}" for _, agent in rows)
        raise NotFound(f"the id {ref!r} is ambiguous. Use one of: {refs}")
    [(rowid, _)] = rows
    [hit] = yield from records_of(viewer, [rowid], stale_days)
    family = yield from versions.family(viewer, rowid)
    return _with_history(hit, family)


def _with_history(hit: HitFields, family: list[Version]) -> HitFields:
    hit["history"] = family if len(family) > 1 else []
    hit["replaced_by"] = [version["ref"] for version in family if hit["ref"] in version["replaces"]]
    hit["conflicts"] = versions.conflicts(hit["ref"], family)
    return hit


def known(viewer: Identity, refs: list[str]) -> Steps[list[str]]:
    """Those of these refs that exist, visible or not. It gives no text."""
    rows = yield (
        f"""SELECT value FROM json_each(?) WHERE EXISTS (
            SELECT 1 FROM {DOCS} WHERE {NAMED_BY_VALUE}
        ) OR value IN (SELECT store || '#' || id FROM entries)""",
        (json.dumps(refs),),
    )
    return [row[0] for row in rows]


def no_such_memory(ref: str) -> NotFound:
    return NotFound(f"there is no memory {ref!r} that you may see. `lanemem recall` prints refs.")
