"""Times, kept as whole microseconds since 1970, and the ids that sort by them."""

import os
import time
from functools import lru_cache

from lanemem.errors import UsageError

SECOND = 1_000_000
DAY = 86_400 * SECOND
_YEAR_1 = -62_135_596_800 * SECOND
_YEAR_10000 = 253_402_300_800 * SECOND
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600}
_UNITS |= {"days": 86_400, "weeks": 604_800}
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_DIGIT_OF_BYTE = _DIGITS.encode() * 8
_PAIRS = [first + second for first in _DIGITS for second in _DIGITS]


def now() -> int:
    return time.time_ns() // 1000


def to_iso(moment: int) -> str:
    seconds, micros = divmod(moment, SECOND)
    if not micros:
        return f"{_whole_seconds(seconds)}Z"
    fraction = f".{micros:06d}".removesuffix("000")
    return f"{_whole_seconds(seconds)}{fraction}Z"


def iso_of_seconds(seconds: float) -> str:
    """Unix time, to the second."""
    return to_iso(round(seconds) * SECOND)


@lru_cache(maxsize=256)
def _whole_seconds(seconds: int) -> str:
    t = time.gmtime(seconds)
    return f"{t[0]:04d}-{t[1]:02d}-{t[2]:02d}T{t[3]:02d}:{t[4]:02d}:{t[5]:02d}"


def parse(value: object, what: str = "at") -> int:
    """Read ISO 8601 (UTC unless it names a zone), or Unix seconds or milliseconds."""
    moment: int | None
    try:
        if isinstance(value, str):
            moment = _from_iso(value)
        else:
            moment = _from_unix(value)
    except (ValueError, OverflowError):
        moment = None
    if moment is None or not _YEAR_1 <= moment < _YEAR_10000:
        raise UsageError(f"{what!r} is not a time. Write it like 2026-09-21T10:00:00Z.")
    return moment


def _from_iso(value: str) -> int:
    import datetime

    moment = datetime.datetime.fromisoformat(" ".join(value.split()))
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=datetime.UTC)
    return round(moment.timestamp() * SECOND)


def _from_unix(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 1e8:
        return None  # A smaller number is more likely a date such as 20260921.
    # As seconds, 1e11 lies past the year 5000; as milliseconds, in 1973.
    if value >= 1e11:
        return round(value * 1000)
    return round(value * SECOND)


def age(moment: int) -> str:
    seconds = (now() - moment) // SECOND
    if seconds < -60:
        return f"dated {to_iso(moment)[:10]}"
    for unit, size in (("y", 365 * 86_400), ("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size} {unit} ago"
    return "just now"


def duration(what: str, value: object) -> float:
    """Seconds, from a number of them or from a text such as 90s, 1h30m, 3d or 2 weeks."""
    written = " ".join(str(value).lower().split())
    seconds = _seconds_in(written)
    if seconds is None:
        raise UsageError(
            f"{what} is {written[:40]!r}, which is no length of time. Write it like 90s, 30m, 4h or 3d."
        )
    return seconds


def _seconds_in(written: str) -> float | None:
    import re

    part = r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9}) ?([a-z]+|\Z) ?"
    if len(written) >= 60 or not re.fullmatch(f"(?:{part})+", written):
        return None
    amounts: list[float] = []
    for number, unit in re.findall(part, written):
        if amounts and not unit:  # In 1h30, the 30 are hardly seconds.
            return None
        size = _size_of_unit(unit)
        if size is None:
            return None
        amounts.append(float(number) * size)
    return sum(amounts)


def _size_of_unit(beginning: str) -> int | None:
    for name, size in _UNITS.items():
        if name.startswith(beginning):
            return size
    return None


def new_id() -> str:
    """Make a unique id of 16 characters. Time comes first, so that ids go to the end of an index."""
    return _spell_id(now() // 1000)


def id_after(other: str) -> str:
    """Make an id that sorts after another, whatever the clock says."""
    return _spell_id(max(of_id(other) + 1000, now()) // 1000)


def of_id(made: str) -> int:
    """When an id was made."""
    milliseconds = 0
    for digit in made[:9]:
        milliseconds = milliseconds * 32 + max(_DIGITS.find(digit), 0)
    return milliseconds * 1000


def _spell_id(milliseconds: int) -> str:
    chance = os.urandom(7).translate(_DIGIT_OF_BYTE).decode()
    return f"{_spell_time(milliseconds >> 10)}{_PAIRS[milliseconds & 1023]}{chance}"


@lru_cache(maxsize=1)
def _spell_time(number: int) -> str:
    return "".join(_DIGITS[number >> shift & 31] for shift in range(30, -1, -5))
