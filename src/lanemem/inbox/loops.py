"""Opening, closing and promoting loops."""

from __future__ import annotations

import os
from contextlib import suppress

from lanemem import files, limits, times, zones
from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.memory.entries import loops
from lanemem.memory.hits import Record
from lanemem.memory.index import entries
from lanemem.workspace import dates

Loop = Record


def listed(session: Session, everything: bool = False) -> list[Record]:
    return [
        loop
        for loop in loops.fold(session.read("entries", kind="loop"))
        if everything or loop["status"] == "open"
    ]


def surface(session: Session) -> list[Record]:
    return [loop for loop in listed(session) if loop["is_due"] or loop["is_cold"]]


def find(session: Session, key: str) -> Record:
    for loop in loops.fold(session.read("entries", kind="loop", keys=[key])):
        return loop
    raise NotFound(f"there is no loop {key!r}. `lanemem loop list` shows the ids.")


def open_loop(
    session: Session, text: str, kind: str, priority: str, due: str | None, visibility: str = "team"
) -> Record:
    if not text.strip():
        raise UsageError("the text is empty. Say what is open.")
    limits.check_size("the text", text, limits.QUERY)
    key, fields = times.new_id(), {"text": text, "kind": kind, "priority": priority, **_due(session, due)}
    session.enter(entries.entry("loop", key, session.settings.identity, visibility, **fields))
    return find(session, key)


def touch(session: Session, key: str, priority: str | None, due: str | None, note: str | None) -> Record:
    return _change(session, _still_open(session, key), priority=priority, note=note, **_due(session, due))


def close(session: Session, key: str, dropped: bool, note: str | None) -> Record:
    return _change(session, _still_open(session, key), status="dropped" if dropped else "done", note=note)


def to_memory(session: Session, key: str, kind: str, text: str | None) -> Record:
    """`text` is what came of it, such as a question's answer."""
    loop = _still_open(session, key)
    walls = {name: loop[name] for name in ("user", "app", "visibility")}
    title = loop["text"][:300] if text else None
    # So named, it is made once even if this is cut off and repeated.
    memory = session.writer.memory(
        text or loop["text"], kind, id=f"loop-{key}"[:64], title=title, made_of=f"loop:{key}", **walls
    )
    session.send(memory)
    return _change(session, loop, status="promoted", became=ref_of(memory))


def to_feature(session: Session, key: str, lane_or_file: str, check: str | None) -> Record:
    from lanemem.runs import commands, store
    from lanemem.runs.plans.checklist import Checklist

    loop, name = _still_open(session, key), f"loop-{key}"
    feature = {"id": name, "description": loop["text"], "check": check, "passes": False}
    try:
        run = store.find_lane(session.settings, lane_or_file, None)
    except NotFound:
        if not os.path.isfile(lane_or_file):
            raise
        files.overwrite(lane_or_file, Checklist.read(lane_or_file).added(feature).data)
    else:
        commands.add_feature(run, lane_or_file, feature)
    return _change(session, loop, status="promoted", became=f"feature {name} of {lane_or_file}")


def _still_open(session: Session, key: str) -> Record:
    loop = find(session, key)
    if loop["status"] != "open":
        raise LanememError(f"the loop {key} is {loop['status']} already.")
    return loop


def _change(session: Session, loop: Record, **fields: object) -> Record:
    walls = {name: loop[name] for name in ("user", "app", "visibility")}
    session.enter(entries.entry("loop", loop["id"], session.settings.identity, "team", **fields) | walls)
    return find(session, loop["id"])


def _due(session: Session, written: str | None) -> Record:
    """A day is due from its start, by the local clock."""
    if written is None or written == "none":
        return {"is_undated": True} if written else {}
    zone, now = zones.local_zone(session.settings), times.now()
    if written in ("today", "tomorrow"):
        return {"due": times.to_iso(zones.start_of_day(now, zone, -(written == "tomorrow")))}
    if (stamp := dates.find(written)) and stamp.end - stamp.start == len(written.strip()):
        return {
            "due": times.to_iso(
                stamp.moment(zone) if stamp.clock else zones.start_of_day(stamp.moment(zone), zone)
            )
        }
    with suppress(UsageError):
        if not written.isdecimal():
            return {"due": times.to_iso(now + round(times.duration("due", written)) * times.SECOND)}
    raise UsageError(
        f"due is {written[:40]!r}. Write it like 2026-09-21, '2026-09-21 14:00', tomorrow or 3d."
    )
