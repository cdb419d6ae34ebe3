"""Cron jobs as the config states them, and the slots of their schedules."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, Any

from cronsim import CronSim, CronSimError

from lanemem import files, limits, times, zones
from lanemem.config import Settings
from lanemem.errors import LanememError, NotFound, UsageError, unknown
from lanemem.home import Home
from lanemem.identity import MAIN, SCOPE_KEYS, check_name, check_scope

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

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
        """When the clocks change, a fixed time that is repeated comes once, and a skipped one right after."""
        start = datetime.fromtimestamp(moment, self.zone)
        expression = _NICKNAMES.get(self.schedule, self.schedule)
        *seconds, minute, hour, day, month, weekday = expression.split()
        if len(CronSim(expression, start).hours) == 24:  # Such as 0-23, which cronsim takes for fixed times.
            hour = "*"
        is_fixed = not (minute.startswith("*") or hour.startswith("*"))
        for slot in CronSim(" ".join([*seconds, minute, hour, day, month, weekday]), start):
            if slot.timestamp() > moment and not (is_fixed and slot.fold):
                yield slot.timestamp()

    def first_slot_after(self, moment: float) -> float | None:
        return next(self.slots_after(moment), None)


def with_current_jobs(settings: Settings) -> Settings:
    """Settings are fixed when they are made, and jobs may have been added or removed since."""
    identity = {key: settings[key] for key in ("agent", "audience", *SCOPE_KEYS)}
    return settings.replaced(cron=Settings(settings.home, **identity)["cron"])


def find(settings: Settings, name: str) -> Job:
    tables = settings["cron"]
    if not tables:
        raise NotFound("there is no job yet.")
    if name not in tables:
        raise NotFound(unknown("job", name, tables))
    return _parse(settings, name, tables[name])


@contextmanager
def adding(settings: Settings, name: str, table: Mapping[str, object]) -> Iterator[Job]:
    """Workers see the job once the block has ended."""
    import tomlkit

    job = _parse(settings, name, table)
    with _editing_config(settings.home) as document:
        tables = document.setdefault("cron", tomlkit.table(is_super_table=True))
        for other in tables:
            if other.lower() == name.lower():
                raise LanememError(
                    f"there is a job {name!r} already. Remove it first, or choose another name."
                )
        tables[name] = table
        yield job


def remove(settings: Settings, name: str) -> None:
    with _editing_config(settings.home) as document:
        tables = document.get("cron", {})
        if name not in tables:
            raise NotFound(unknown("job", name, tables))
        del tables[name]


@contextmanager
def _editing_config(home: Home) -> Iterator[TOMLDocument]:
    """Comments and layout stay."""
    import tomlkit

    home.make()
    with files.Lock(home.config_lock):
        if os.path.exists(home.config):
            document = tomlkit.parse(files.read_text(home.config, limits.SETTINGS_FILE))
            yield document
            files.overwrite(home.config, tomlkit.dumps(document).encode())
        else:
            document = tomlkit.document()
            yield document
            files.publish(home.config, tomlkit.dumps(document).encode())


def _parse(settings: Settings, name: str, table: object) -> Job:
    try:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise UsageError("a job's name may hold letters, digits, - and _.")
        if not isinstance(table, dict):
            raise UsageError("a job is a table, like [cron.nightly].")
        _validate(table)
        return _job(settings, name, table)
    except UsageError as error:
        raise UsageError(f"the job {name[:80]!r}: {error}") from None


def _validate(table: object) -> None:
    from lanemem import validation  # Most homes have no jobs, and do without pydantic.
    from lanemem.background.job_table import JobTable

    validation.parse(JobTable, table)


def _job(settings: Settings, name: str, table: Mapping[str, Any]) -> Job:
    schedule = _usable_schedule(table["schedule"].strip().lower())
    zone = zones.named_zone(table["timezone"]) if "timezone" in table else zones.local_zone(settings)
    _, _, user, app = check_scope(None, None, table.get("user"), table.get("app"))
    return Job(
        name=name,
        schedule=schedule,
        command=table["command"],
        zone=zone,
        agent=check_name("agent", table.get("agent", "cron")),
        timeout=times.duration("timeout", table.get("timeout", "1h")),
        missed=table.get("missed", "once"),
        folder=os.path.join(_own_checkout(settings.home), os.path.expanduser(table.get("folder", ""))),
        to=check_name("to", table.get("to", MAIN)),
        user=user,
        app=app,
    )


def _own_checkout(home: Home) -> str:
    """A worker may have been started anywhere."""
    if home.path.endswith("/.git/lanemem"):
        return home.path.removesuffix("/.git/lanemem")
    return home.workspace()


def _usable_schedule(expression: str) -> str:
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
