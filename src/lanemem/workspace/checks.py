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

# Other programs write the file too, so it may hold anything.
_Object = dict[str, Any]


def last_done(settings: Settings) -> dict[str, int | None]:
    """When each check that the config or the file names was last done, in Unix seconds."""
    zone = zones.local_zone(settings)
    found: dict[str, int | None] = dict.fromkeys(settings["heartbeat.checks"])
    for path in _paths(settings):
        _, document = _read(path)
        group = _group(document)
        for name, value in _members(document, group).items():
            at = _seconds(value, zone)
            is_never_done = name.lower().startswith("last") and not value
            if group or at or is_never_done:
                found[name] = _latest(at, found.get(name))
    return found


def _latest(one: int | None, other: int | None) -> int | None:
    """A time that lies ahead was noted by a wrong clock, and must not hide one that has passed."""
    if one is None:
        return other
    if other is None:
        return one
    earlier, later = sorted((one, other))
    if earlier <= time.time() < later:
        return earlier
    return later


def due(settings: Settings, checks: dict[str, int | None]) -> list[str]:
    intervals = dict.fromkeys(checks, settings["heartbeat.default_interval"])
    intervals[UPKEEP] = _UPKEEP_INTERVAL
    intervals.update(settings["heartbeat.checks"])
    names = []
    for name, interval in intervals.items():
        if interval == "never":
            continue
        elapsed = abs(time.time() - (checks.get(name) or 0))
        if elapsed >= times.duration(f"the interval of {name}", interval):
            names.append(name)
    return names


def note_done(settings: Settings, name: str) -> int:
    """Change that one value, in the form that it has, and no other byte."""
    name = check_label("the check's name", name)
    now = int(time.time())
    in_home, in_workspace = _paths(settings)
    settings.home.make()
    with files.Lock(settings.home.heartbeat_lock):
        if os.path.isdir(os.path.dirname(in_workspace)):
            files.overwrite(in_workspace, _with_time(in_workspace, name, now))
        else:
            files.publish(in_home, _with_time(in_home, name, now))
    return now


def _with_time(path: str, name: str, now: int) -> bytes:
    """The file's content, with this time for one check."""
    data, document = _read(path)
    if document:
        source = text.decode(data, path)
    else:
        source = NO_CHECKS
        document = json.loads(NO_CHECKS)
    group = _group(document)
    members = _members(document, group)
    place: json_text.Path = (group,) if group else ()
    if isinstance(members.get(name), dict):
        place = (*place, name)
        members = members[name]
        name = _time_key(members) or "lastCheck"
    if name in members:
        source = json_text.set_member(source, place, name, _in_form_of(members[name], now))
    else:
        source = json_text.append(source, place, name, now)
    return text.encode_with_mark(data, source)


def _paths(settings: Settings) -> tuple[str, str]:
    """Without a workspace, the times are kept in the home."""
    return settings.home.heartbeat_state, os.path.join(settings.home.workspace(), CHECKS_FILE)


def _read(path: str) -> tuple[bytes, _Object]:
    if not os.path.exists(path):
        return b"", {}
    data = files.read_bytes(path, limits.SETTINGS_FILE)
    source = text.decode(data, path)
    if not source.strip():
        return data, {}
    document = json_text.parse(source, path)
    if not isinstance(document, dict):
        raise LanememError(
            f"{path} is not an object. It should look like {json.dumps({'lastChecks': {'mail': None}})}."
        )
    return data, document


def _group(document: _Object) -> str | None:
    """The key under which the checks stand, unless they stand at the top."""
    spelled = {}
    for key, value in document.items():
        if isinstance(value, dict):
            spelled[key.lower().replace("_", "").replace("-", "")] = key
    for name in _GROUPS:
        if name in spelled:
            return spelled[name]
    return None


def _members(document: _Object, group: str | None) -> _Object:
    if group is None:
        return document
    members: _Object = document[group]
    return members


def _time_key(check: _Object) -> str | None:
    for key in check:
        if key.lower() in _TIME_KEYS:
            return key
    return None


def _seconds(value: object, zone: tzinfo) -> int | None:
    """Read a date, Unix seconds or milliseconds, or an object that has one of those."""
    if isinstance(value, dict):
        value = value.get(_time_key(value))
    if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
        if written := dates.parse(text.squeezed(value)):
            return written.moment(zone) // times.SECOND
        return None
    if isinstance(value, bool) or not isinstance(value, str | int | float) or len(str(value)) > 30:
        return None
    for seconds in (float(value), float(value) / 1000):
        if _EARLIEST <= seconds <= _LATEST:
            return int(seconds)
    return None


def _in_form_of(old: object, now: int) -> int | str:
    if isinstance(old, str) and old[4:5] == "-":
        return datetime.fromtimestamp(now).astimezone().isoformat()
    if isinstance(old, int | float) and old > _LATEST:
        return now * 1000
    return now
