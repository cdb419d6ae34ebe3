"""What runs have cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from lanemem import zones
from lanemem.config import Settings
from lanemem.runs import records, summaries
from lanemem.runs.model import AttemptRecord
from lanemem.runs.summaries import Spending
from lanemem.text import dollars

_SHARE_THAT_WARNS = 0.9


class LaneSpending(Spending):
    name: str


class RunSpending(Spending):
    run: str
    lanes: list[LaneSpending]


class MonthSpending(Spending):
    month: str
    runs: list[RunSpending]


class Credit(Spending):
    """The figures at the top are this month's."""

    month: str
    cap: float | None
    share_of_cap: float | None
    months: list[MonthSpending]
    problems: list[str]


class _Charge(NamedTuple):
    month: str
    run: str
    lane: str
    attempt: AttemptRecord


def credit(settings: Settings) -> Credit:
    """Spending by local month, run and lane. An attempt counts in the month in which it began."""
    zone, problems, charges = zones.local_zone(settings), list[str](), []
    for run, _, lanes in records.readable_runs(settings, problems.append):
        for name, lane in lanes.items():
            for attempt in lane.attempts:
                month = f"{datetime.fromtimestamp(attempt.started, zone):%Y-%m}"
                charges.append(_Charge(month, run.id, name, attempt))
    this_month, by_month = f"{datetime.now(zone):%Y-%m}", _grouped(charges, lambda charge: charge.month)
    spent, cap, share = _total(by_month[this_month]), settings["lanes.monthly_cap"], None
    if cap and spent["cost"] is not None:
        share = round(spent["cost"] / cap, 4)
    months = [_of_month(month, by_month[month]) for month in sorted(by_month, reverse=True)]
    return {
        "month": this_month,
        **spent,
        "cap": cap,
        "share_of_cap": share,
        "months": months,
        "problems": problems,
    }


def warning_of_cap(settings: Settings) -> str | None:
    if not settings["lanes.monthly_cap"]:
        return None
    spent = credit(settings)
    if (spent["share_of_cap"] or 0) < _SHARE_THAT_WARNS:
        return None
    return f"This month's runs have cost {dollars(spent['cost'])} of a cap of {dollars(spent['cap'])}."


def _of_month(month: str, charges: list[_Charge]) -> MonthSpending:
    runs: list[RunSpending] = []
    for run, of_run in _grouped(charges, lambda charge: charge.run).items():
        lanes: list[LaneSpending] = []
        for lane, of_lane in _grouped(of_run, lambda charge: charge.lane).items():
            lanes.append({"name": lane, **_total(of_lane)})
        runs.append({"run": run, **_total(of_run), "lanes": lanes})
    return {"month": month, **_total(charges), "runs": runs}


def _grouped(charges: list[_Charge], key: Callable[[_Charge], str]) -> defaultdict[str, list[_Charge]]:
    groups = defaultdict(list)
    for charge in charges:
        groups[key(charge)].append(charge)
    return groups


def _total(charges: list[_Charge]) -> Spending:
    return summaries.spending(charge.attempt for charge in charges)
