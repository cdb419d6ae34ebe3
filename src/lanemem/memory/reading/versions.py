"""Memories that replace one another: their history, and conflicts between its current ends."""

import json

from lanemem import times
from lanemem.identity import Identity
from lanemem.memory import visibility
from lanemem.memory.hits import Version
from lanemem.memory.index.filters import DOCS, is_current
from lanemem.sqlite import Steps

_FAMILY = f"""
    WITH RECURSIVE family (member) AS (
        SELECT :rowid
        UNION SELECT new FROM replacements, family WHERE old = member
        UNION SELECT old FROM replacements, family WHERE new = member AND old IS NOT NULL
    )
    SELECT agent, d.id, lane, at, text, origin, details, {is_current("d.rowid")} FROM {DOCS}
    WHERE d.rowid IN family AND {visibility.VISIBLE} ORDER BY at, d.rowid"""


def family(viewer: Identity, rowid: int) -> Steps[list[Version]]:
    """Every version of a memory that the viewer may see, oldest first."""
    rows = yield _FAMILY, {**visibility.parameters(viewer), "rowid": rowid}
    found = []
    for agent, memory_id, lane, at, text, origin, details, current in rows:
        version = Version(
            ref=f"{agent}#{memory_id}",
            agent=agent,
            lane=lane,
            at=times.to_iso(at),
            text=text,
            origin=origin,
            replaces=json.loads(details or "{}").get("replaces", []),
            current=bool(current),
        )
        found.append(version)
    return found


def conflicts(ref: str, versions: list[Version]) -> list[Version]:
    """The other current versions, if the current ones disagree."""
    current = [version for version in versions if version["current"]]
    if len({version["text"] for version in current}) < 2:
        return []
    return [version for version in current if version["ref"] != ref]
