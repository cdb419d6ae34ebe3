"""Local time: the zone in which people type times, and in which days begin."""

from __future__ import annotations

from datetime import UTC, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from lanemem import times
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError


def named_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        if not available_timezones():
            raise LanememError(
                f"there is no time zone data in which to find {name[:60]!r}. Run `pip install tzdata`."
            ) from None
        raise UsageError(f"the time zone {name[:60]!r} is unknown. Write it like Europe/Lisbon.") from None


def local_zone(settings: Settings) -> tzinfo:
    if settings["timezone"]:
        return named_zone(settings["timezone"])
    import warnings

    import tzlocal

    try:
        with warnings.catch_warnings(action="ignore"):
            return tzlocal.reload_localzone()
    except (LookupError, ValueError, OSError):  # TZ holds a rule, and not a name.
        return datetime.now().astimezone().tzinfo or UTC


def in_zone(moment: int, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(min(max(moment // times.SECOND, -(2**35)), 2**37), zone)


def start_of_day(moment: int, zone: tzinfo, days_before: int = 0) -> int:
    day = in_zone(moment, zone).date() - timedelta(days=days_before)
    return round(datetime.combine(day, time(), zone).timestamp()) * times.SECOND


def typed_moment(name: str, typed: str, settings: Settings) -> int:
    """A time, a day, or an age such as 7d. As `until`, a day means its end."""
    written = typed.strip().upper()
    try:
        if written[-1:].isalpha() and not written.endswith("Z"):
            return times.now() - round(min(times.duration(name, typed), 1e11) * times.SECOND)
        moment = datetime.fromisoformat(written)
        if name == "until" and len(written) <= len("2026-09-21"):
            moment = datetime.combine(moment, time.max)
    except ValueError:
        raise UsageError(
            f"{name} {typed[:40]!r} is no time. Write 2026-09-21, 2026-09-21T10:00Z or 7d."
        ) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=local_zone(settings))
    return round(moment.timestamp() * times.SECOND)
