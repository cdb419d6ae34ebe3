"""Opening, closing and promoting loops."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import tzinfo

from lanemem import files, limits, times, zones
from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.memory.entries import loops
from lanemem.memory.entries.loops import Loop
from lanemem.memory.index import entries
from lanemem.memory.index.entries import LoopFields
from lanemem.workspace import dates


def listed(session: Session, include_closed: bool = False) -> list[Loop]:
    found = loops.fold(session.entries("loop"))
    if include_closed:
        return found
    return [loop for loop in found if loop["status"] == "open"]


def surface(session: Session) -> list[Loop]:
    return [loop for loop in listed(session) if loop["is_due"] or loop["is_cold"]]


def find(session: Session, key: str) -> Loop:
    found = loops.fold(session.entries("loop", [key]))
    if not found:
        raise NotFound(f"there is no loop {key!r}. `lanemem loop list` shows the ids.")
    return found[0]


def open_loop(
    session: Session, text: str, kind: str, priority: str, due: str | None, visibility: str = "team"
) -> Loop:
    if not text.strip():
        raise UsageError("the text is empty. Say what is open.")
    limits.check_size("the text", text, limits.QUERY)
    key = times.new_id()
    fields: LoopFields = {"text": text, "kind": kind, "priority": priority, **_due_fields(session, due)}
    session.enter(entries.entry("loop", key, session.settings.identity, visibility, **fields))
    return find(session, key)


def touch(session: Session, key: str, priority: str | None, due: str | None, note: str | None) -> Loop:
    loop = _still_open(session, key)
    return _change(session, loop, {"priority": priority, "note": note, **_due_fields(session, due)})


def close(session: Session, key: str, dropped: bool, note: str | None) -> Loop:
    status = "dropped" if dropped else "done"
    return _change(session, _still_open(session, key), {"status": status, "note": note})


def to_memory(session: Session, key: str, kind: str, text: str | None) -> Loop:
    """`text` is what came of it, such as a question's answer."""
    loop = _still_open(session, key)
    memory = session.writer.memory(
        text or loop["text"],
        kind,
        # So named, it is made once even if this is cut off and repeated.
        id=f"loop-{key}"[:64],
        title=loop["text"][:300] if text else None,
        made_of=f"loop:{key}",
        user=loop["user"],
        app=loop["app"],
        visibility=loop["visibility"],
    )
    session.send(memory)
    return _change(session, loop, {"status": "promoted", "became": ref_of(memory)})


def to_feature(session: Session, key: str, lane_or_file: str, check: str | None) -> Loop:
    # Only this operation reads runs and checklists.
    from lanemem.runs import commands, finding, steering
    from lanemem.runs.plans.checklist import Checklist

    loop = _still_open(session, key)
    name = f"loop-{key}"
    feature: dict[str, object] = {"id": name, "description": loop["text"], "check": check, "passes": False}
    try:
        run = finding.find_lane(session.settings, lane_or_file, None, "lane or file")
    except NotFound:
        if not os.path.isfile(lane_or_file):
            raise
        files.overwrite(lane_or_file, Checklist.read(lane_or_file).added(feature).data)
    else:
        steering.refuse_own_agents(run, session.settings.identity)
        commands.send(run, steering.Command(steering.ADD_FEATURE, lane_or_file, feature=feature))
    return _change(session, loop, {"status": "promoted", "became": f"feature {name} of {lane_or_file}"})


def _still_open(session: Session, key: str) -> Loop:
    loop = find(session, key)
    if loop["status"] != "open":
        raise LanememError(f"the loop {key} is {loop['status']} already.")
    return loop


def _change(session: Session, loop: Loop, fields: LoopFields) -> Loop:
    """The change has the loop's owner scope, so that whoever sees the loop sees it too."""
    entry = entries.entry("loop", loop["id"], session.settings.identity, loop["visibility"], **fields)
    entry["user"] = loop["user"]
    entry["app"] = loop["app"]
    session.enter(entry)
    return find(session, loop["id"])


def _due_fields(session: Session, written: str | None) -> LoopFields:
    if written is None:
        return {}
    if written == "none":
        return {"is_undated": True}
    return {"due": times.to_iso(_due_moment(written, zones.local_zone(session.settings)))}


def _due_moment(written: str, zone: tzinfo) -> int:
    """A day is due from its start, by the local clock."""
    now = times.now()
    if written == "today":
        return zones.start_of_day(now, zone)
    if written == "tomorrow":
        return zones.start_of_day(now, zone, -1)
    if stamp := dates.parse(written):
        if stamp.clock:
            return stamp.moment(zone)
        return zones.start_of_day(stamp.moment(zone), zone)
    if not written.isdecimal():
        with suppress(UsageError):
            return now + round(times.duration("due", written)) * times.SECOND
    raise UsageError(
        f"due is {written[:40]!r}. Write it like 2026-09-21, '2026-09-21 14:00', tomorrow or 3d."
    )
