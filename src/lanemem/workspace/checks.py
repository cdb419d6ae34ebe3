"""`heartbeat-state.json`: when each named check was last done, in whatever shape the file has."""

from __future__ import annotations

import json
import os
import time
from datetime import datetime, tzinfo
from typing import Any

from lanemem import files, json_text, limits, text, times, zones
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.identity import check_label
from lanemem.workspace import dates
from lanemem.workspace.layout import CHECKS_FILE, NO_CHECKS

UPKEEP = "memory-upkeep"

_UPKEEP_INTERVAL = "3d"
_GROUPS = ("lastchecks", "lastcheck", "lastchecked", "checks")
_TIME_KEYS = (
    "last lastcheck last_check lastchecked last_checked lastrun last_run at timestamp checkedat checked_at"
).split()
# Unix seconds from 2001 to 2100. A number outside them is a count, and not a time.
_EARLIEST, _LATEST = 10**9, 4_102_444_800


def last_done(settings: Settings) -> dict[str, int | None]:
    zone, found = zones.local_zone(settings), dict.fromkeys(settings["heartbeat.checks"])
    for path in _paths(settings):
        _, document = _read(path)
        group = _group(document)
        for name, value in (document[group] if group else document).items():
            at = _seconds(value, zone)
            if group or at or (name.lower().startswith("last") and not value):
                found[name] = _latest(at, found.get(name))
    return found


def _latest(*moments: int | None) -> int | None:
    """A time that lies ahead was noted by a wrong clock, and must not hide one that has passed."""
    known = [moment for moment in moments if moment]
    passed = [moment for moment in known if moment <= time.time()]
    return max(passed or known, default=None)


def due(settings: Settings, checks: dict[str, int | None]) -> list[str]:
    intervals = dict.fromkeys(checks, settings["heartbeat.default_interval"]) | {UPKEEP: _UPKEEP_INTERVAL}
    intervals |= settings["heartbeat.checks"]
    return [
        name
        for name, every in intervals.items()
        if every != "never"
        and abs(time.time() - (checks.get(name) or 0)) >= times.duration(f"the interval of {name}", every)
    ]


def note_done(settings: Settings, name: str) -> int:
    """Change that one value, in the form that it has, and no other byte."""
    name, now = check_label("the check's name", name), int(time.time())
    in_home, in_workspace = _paths(settings)
    path = in_workspace if os.path.isdir(os.path.dirname(in_workspace)) else in_home
    settings.home.make()
    with files.Lock(settings.home.join("heartbeat.lock")):
        data, document = _read(path)
        source = text.decode(data, path) if document else NO_CHECKS
        group = _group(document) if document else "lastChecks"
        place: json_text.Path = (group,) if group else ()
        members = document[group] if document and group else document
        if isinstance(members.get(name), dict):
            place, members, name = (*place, name), members[name], _inner_key(members[name]) or "lastCheck"
        if name in members:
            source = json_text.set_member(source, place, name, _like(members[name], now))
        else:
            source = json_text.append(source, place, name, now)
        write = files.overwrite if path == in_workspace else files.publish
        write(path, text.encode_with_mark(data, source))
    return now


stamp = note_done


def _paths(settings: Settings) -> tuple[str, str]:
    """Without a workspace, the times are kept in the home."""
    return settings.home.join("heartbeat.json"), os.path.join(settings.home.workspace(), CHECKS_FILE)


def _read(path: str) -> tuple[bytes, dict[str, Any]]:
    data = files.read_bytes(path, limits.SETTINGS_FILE) if os.path.exists(path) else b""
    source = text.decode(data, path)
    document = json_text.parse(source, path) if source.strip() else {}
    if not isinstance(document, dict):
        raise LanememError(
            f"{path} is not an object. It should look like {json.dumps({'lastChecks': {'mail': None}})}."
        )
    return data, document


def _group(document: dict[str, Any]) -> str | None:
    spelled = {
        key.lower().replace("_", "").replace("-", ""): key
        for key, value in document.items()
        if isinstance(value, dict)
    }
    return next((spelled[name] for name in _GROUPS if name in spelled), None)


def _inner_key(check: dict[str, Any]) -> str | None:
    return next((key for key in check if key.lower() in _TIME_KEYS), None)


def _seconds(value: object, zone: tzinfo) -> int | None:
    if isinstance(value, dict):
        value = value.get(_inner_key(value))
    if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
        value = text.squeezed(value)
        found = dates.find(value)
        return found.moment(zone) // times.SECOND if found and found.end - found.start == len(value) else None
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > 30:
        return None
    return next((int(at) for at in (float(value), float(value) / 1000) if _EARLIEST <= at <= _LATEST), None)


def _like(old: object, now: int) -> object:
    if isinstance(old, str) and old[4:5] == "-":
        return datetime.fromtimestamp(now).astimezone().isoformat()
    return now * 1000 if isinstance(old, int | float) and old > _LATEST else now
