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
# A client cannot be asked to spend less.
_LEAST_DOLLARS = 0.01


def read_limits(limits: Limits, budgets: list[str], until: str | None, zone: tzinfo) -> Limits:
    """The limits with these changes."""
    for budget in budgets:
        limits = Limits(until=limits.until) if budget == NONE else _with_budget(limits, budget)
    if until is not None:
        limits.until = None if until == NONE else _moment(until, datetime.now(zone)).timestamp()
    return limits


def _with_budget(limits: Limits, typed: str) -> Limits:
    plain = re.sub(r"[\s_]|(?<=\d),(?=\d{3}(?!\d))", "", typed).lower()
    if money := re.fullmatch(rf"(?:\$|usd){_NUMBER}|{_NUMBER}(?:\$|usd|dollars?)", plain):
        amount = limits.dollars = float(money[1] or money[2])
    elif tokens := re.fullmatch(rf"{_NUMBER}([km]?)tok(?:ens?)?", plain):
        amount = limits.tokens = round(float(tokens[1]) * {"": 1, "k": 1e3, "m": 1e6}[tokens[2]])
    else:
        amount = limits.seconds = _seconds(typed)
    if not amount:
        raise UsageError(f"--budget {typed!r} leaves nothing to work with.")
    return limits


def _seconds(typed: str) -> float:
    with suppress(UsageError):
        if typed.strip()[-1:].isalpha() and not typed.endswith("M"):  # 2M might be tokens.
            return times.duration("--budget", typed)
    raise UsageError(f"--budget {typed!r} needs a unit. Write 20usd, '2M tokens', 90min or 8h.")


def _moment(typed: str, now: datetime) -> datetime:
    """The next time that the local clock shows this, or a date and time."""
    clock = re.fullmatch(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?(?:([ap])m)?", typed.strip().lower())
    try:
        if clock and (int(clock[1]) <= 12 if clock[4] else clock[2]):
            hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
            moment = now.replace(
                hour=hour, minute=int(clock[2] or 0), second=int(clock[3] or 0), microsecond=0
            )
            return moment + timedelta(days=moment <= now)
        moment = datetime.fromisoformat(typed.strip())
        moment = moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
    except ValueError:
        raise UsageError(f"--until {typed!r} is no time. Write 07:00, 7am or 2026-09-21T07:00.") from None
    if moment.timestamp() <= now.timestamp():
        raise UsageError(f"--until {typed!r} has passed.")
    return moment


def exceeded(limits: Limits, attempts: Iterable[AttemptRecord], seconds: float) -> str | None:
    """Which limit is reached, in words."""
    if limits.until and time.time() >= limits.until:
        return f"--until {datetime.fromtimestamp(limits.until).astimezone():%Y-%m-%d %H:%M %Z} was reached"
    if limits.seconds and seconds >= limits.seconds:
        return f"the budget of {timedelta(seconds=round(limits.seconds))} in time was used up"
    attempts = list(attempts) if limits.tokens or limits.dollars else []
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
    promised = sum(max((attempt.allowance or 0) - _charge(attempt), 0) for attempt in running)
    free = limits.dollars - sum(map(_charge, attempts)) - promised
    return max(free / max(lanes_at_once - len(running), 1), min(_LEAST_DOLLARS, limits.dollars))


def _charge(attempt: AttemptRecord) -> float:
    """A client that died before it told its cost may have spent all that it was allowed."""
    is_untold = attempt.cost is None and attempt.ended is not None and attempt.tokens
    return (attempt.allowance if is_untold else attempt.cost) or 0
