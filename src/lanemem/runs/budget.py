"""A run's limits in money, tokens and time: reading them as people type them, and keeping to them."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo

from lanemem import times
from lanemem.errors import UsageError
from lanemem.runs.model import AttemptRecord, Limits
from lanemem.text import dollars

NONE = "none"

_NUMBER = r"(\d{1,12}(?:\.\d+)?|\.\d+)"
_SEPARATOR = re.compile(r"[\s_]|(?<=\d),(?=\d{3}(?!\d))")
_MONEY = re.compile(rf"(?:\$|usd){_NUMBER}|{_NUMBER}(?:\$|usd|dollars?)")
_TOKENS = re.compile(rf"{_NUMBER}([km]?)tok(?:ens?)?")
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6}
_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?([ap]m)?")
_FIRST_HOUR = {"am": 0, "pm": 12}
# A client cannot be asked to spend less.
_LEAST_DOLLARS = 0.01


def read_limits(limits: Limits, budgets: list[str], until: str | None, zone: tzinfo) -> Limits:
    """The limits with these changes."""
    for budget in budgets:
        if budget == NONE:
            limits = Limits(until=limits.until)
        else:
            _set_budget(limits, budget)
    if until == NONE:
        limits.until = None
    elif until is not None:
        limits.until = _moment(until, datetime.now(zone)).timestamp()
    return limits


def _set_budget(limits: Limits, typed: str) -> None:
    plain = _SEPARATOR.sub("", typed).lower()
    if money := _MONEY.fullmatch(plain):
        amount = limits.dollars = float(money[1] or money[2])
    elif tokens := _TOKENS.fullmatch(plain):
        number, prefix = tokens.groups()
        amount = limits.tokens = round(float(number) * _MULTIPLES[prefix])
    else:
        amount = limits.seconds = _seconds(typed)
    if not amount:
        raise UsageError(f"--budget {typed!r} leaves nothing to work with.")


def _seconds(typed: str) -> float:
    with suppress(UsageError):
        if typed.strip()[-1:].isalpha() and not typed.endswith("M"):  # 2M might be tokens.
            return times.duration("--budget", typed)
    raise UsageError(f"--budget {typed!r} needs a unit. Write 20usd, '2M tokens', 90min or 8h.")


def _moment(typed: str, now: datetime) -> datetime:
    """The next time that the local clock shows this, or a date and time."""
    try:
        if moment := _today_at(typed, now):
            if moment <= now:
                moment += timedelta(days=1)
            return moment
        moment = datetime.fromisoformat(typed.strip())
    except ValueError:
        raise UsageError(f"--until {typed!r} is no time. Write 07:00, 7am or 2026-09-21T07:00.") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=now.tzinfo)
    if moment.timestamp() <= now.timestamp():
        raise UsageError(f"--until {typed!r} has passed.")
    return moment


def _today_at(typed: str, now: datetime) -> datetime | None:
    """None unless it is a time of day, such as 07:00 or 7am. A bare number is none."""
    clock = _CLOCK.fullmatch(typed.strip().lower())
    if clock is None:
        return None
    hours, minutes, seconds, half_of_day = clock.groups()
    hour = int(hours)
    if half_of_day:
        if hour > 12:
            return None
        hour = hour % 12 + _FIRST_HOUR[half_of_day]
    elif not minutes:
        return None
    return now.replace(hour=hour, minute=int(minutes or 0), second=int(seconds or 0), microsecond=0)


def exceeded(limits: Limits, attempts: Iterable[AttemptRecord], seconds: float) -> str | None:
    """Which limit is reached, in words."""
    if limits.until and time.time() >= limits.until:
        return f"--until {datetime.fromtimestamp(limits.until).astimezone():%Y-%m-%d %H:%M %Z} was reached"
    if limits.seconds and seconds >= limits.seconds:
        return f"the budget of {timedelta(seconds=round(limits.seconds))} in time was used up"
    if not limits.tokens and not limits.dollars:
        return None
    attempts = list(attempts)
    if limits.tokens and sum(attempt.tokens or 0 for attempt in attempts) >= limits.tokens:
        return f"the budget of {limits.tokens:,} tokens was used up"
    if limits.dollars and sum(map(_charge, attempts)) >= limits.dollars:
        return f"the budget of {dollars(limits.dollars)} was used up"
    return None


def allowance(limits: Limits, attempts: list[AttemptRecord], lanes_at_once: int) -> float | None:
    """A share of what is neither spent nor promised, so that parallel lanes cannot each spend it all."""
    if limits.dollars is None:
        return None
    running = [attempt for attempt in attempts if attempt.ended is None]
    promised = 0.0
    for attempt in running:
        promised += max((attempt.allowance or 0) - _charge(attempt), 0)
    free = limits.dollars - sum(map(_charge, attempts)) - promised
    idle_lanes = max(lanes_at_once - len(running), 1)
    return max(free / idle_lanes, min(_LEAST_DOLLARS, limits.dollars))


def _charge(attempt: AttemptRecord) -> float:
    """A client that died before it reported its cost may have spent all that it was allowed."""
    if attempt.cost is None and attempt.ended is not None and attempt.tokens:
        return attempt.allowance or 0
    return attempt.cost or 0
