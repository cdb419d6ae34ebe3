"""Cron jobs as the config states them, and the slots of their schedules."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from cronsim import CronSim, CronSimError

from lanemem import files, limits, times, zones
from lanemem.config import Settings
from lanemem.errors import LanememError, NotFound, UsageError, unknown
from lanemem.identity import MAIN, check_name, check_scope

MISSED = ("once", "skip")

_KEYS = ("schedule", "command", "timezone", "agent", "timeout", "missed", "folder", "to", "user", "app")
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Job:
    name: str
    schedule: str
    command: str
    zone: tzinfo
    agent: str
    timeout: float
    missed: str
    folder: str
    # Whose inbox gets the result.
    to: str
    user: str | None
    app: str | None

    def slots_after(self, moment: float) -> Iterator[float]:
        """A fixed time that a change of the clocks repeats comes once, and one that it skips comes
        right after.
        """
        start = datetime.fromtimestamp(moment, self.zone)
        expression = _NICKNAMES.get(self.schedule, self.schedule)
        *seconds, minute, hour, day, month, weekday = expression.split()
        if len(CronSim(expression, start).hours) == 24:  # Such as 0-23, which cronsim takes for fixed times.
            hour = "*"
        is_fixed = not (minute.startswith("*") or hour.startswith("*"))
        for slot in CronSim(" ".join([*seconds, minute, hour, day, month, weekday]), start):
            if slot.timestamp() > moment and not (is_fixed and slot.fold):
                yield slot.timestamp()


def checked(name: str, table: object, settings: Settings) -> Job:
    try:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise UsageError("a job's name may hold letters, digits, - and _.")
        if not isinstance(table, dict):
            raise UsageError("a job is a table, like [cron.nightly].")
        return _job(name, table, settings)
    except UsageError as error:
        raise UsageError(f"the job {name[:80]!r}: {error}") from None


def _job(name: str, table: dict[str, Any], settings: Settings) -> Job:
    for key, value in table.items():
        if key not in _KEYS:
            raise UsageError(unknown("key", key, _KEYS))
        if key != "timeout" and not (isinstance(value, str) and value.strip() and "\0" not in value):
            raise UsageError(f"{key} must be a string that is not empty.")
    for key in {"schedule", "command"} - table.keys():
        raise UsageError(f"it has no {key}.")
    if table.get("missed", MISSED[0]) not in MISSED:
        raise UsageError(unknown("policy for missed runs", table["missed"], MISSED))
    return Job(
        name,
        _schedule(table["schedule"].strip().lower()),
        table["command"],
        zones.named_zone(table["timezone"]) if "timezone" in table else zones.local_zone(settings),
        check_name("agent", table.get("agent", "cron")),
        times.duration("timeout", table.get("timeout", "1h")),
        table.get("missed", MISSED[0]),
        os.path.join(_own_checkout(settings), os.path.expanduser(table.get("folder", ""))),
        check_name("to", table.get("to", MAIN)),
        *check_scope(None, None, table.get("user"), table.get("app"))[2:],
    )


def _own_checkout(settings: Settings) -> str:
    """A worker may have been started anywhere."""
    path = settings.home.path
    return path.removesuffix("/.git/lanemem") if path.endswith("/.git/lanemem") else settings.home.workspace()


def _schedule(expression: str) -> str:
    if expression.startswith("@") and expression not in _NICKNAMES:
        raise UsageError(unknown("schedule", expression, _NICKNAMES))
    try:
        if next(CronSim(_NICKNAMES.get(expression, expression), datetime.now()), None) is None:
            raise CronSimError("No such day ever comes")
    except CronSimError as error:
        raise UsageError(
            f"the schedule {expression[:80]!r} cannot be used: {str(error).lower()}. "
            "Give five fields, like '30 2 * * mon-fri'."
        ) from None
    return expression


def find(settings: Settings, name: str) -> Job:
    if name not in settings["cron"]:
        raise NotFound(unknown("job", name, settings["cron"]) if settings["cron"] else "there is no job yet.")
    return checked(name, settings["cron"][name], settings)


def add(settings: Settings, name: str, table: dict[str, Any]) -> Job:
    import tomlkit

    def put(document: Any) -> None:
        if name.lower() in map(str.lower, document.get("cron", ())):
            raise LanememError(f"there is a job {name!r} already. Remove it first, or choose another name.")
        document.setdefault("cron", tomlkit.table(is_super_table=True))[name] = table

    job = checked(name, table, settings)
    _edit_config(settings, put)
    return job


def remove(settings: Settings, name: str) -> None:
    def take(document: Any) -> None:
        if name not in document.get("cron", ()):
            raise NotFound(unknown("job", name, document.get("cron", ())))
        del document["cron"][name]

    _edit_config(settings, take)


def _edit_config(settings: Settings, edit: Callable[[Any], None]) -> None:
    """Comments and layout stay."""
    import tomlkit

    home = settings.home
    home.make()
    with files.Lock(home.join("config.lock")):
        is_there = os.path.exists(home.config)
        document = tomlkit.parse(files.read_text(home.config, limits.SETTINGS_FILE) if is_there else "")
        edit(document)
        (files.overwrite if is_there else files.publish)(home.config, tomlkit.dumps(document).encode())
