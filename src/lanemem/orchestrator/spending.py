"""What runs have cost."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from lanemem import zones
from lanemem.config import Settings
from lanemem.orchestrator.reports import all_readable
from lanemem.runs import summaries
from lanemem.runs.model import AttemptRecord
from lanemem.text import dollars


def credit(settings: Settings) -> dict[str, Any]:
    """Spending by local month, run and lane. An attempt counts in the month in which it began."""
    zone = zones.local_zone(settings)
    months: dict[str, dict[str, dict[str, list[AttemptRecord]]]] = {f"{datetime.now(zone):%Y-%m}": {}}
    problems = []
    for found in all_readable(settings):
        if isinstance(found, str):
            problems.append(found)
            continue
        for name, lane in found[2].items():
            for attempt in lane.attempts:
                month = months.setdefault(f"{datetime.fromtimestamp(attempt.started, zone):%Y-%m}", {})
                month.setdefault(found[0].id, {}).setdefault(name, []).append(attempt)
    listed = [
        {"month": month, **_totalled(months[month], ("runs", "run"), ("lanes", "name"))} for month in months
    ]
    cap, spent = settings["lanes.monthly_cap"], listed[0]["cost"]
    return {
        **{key: value for key, value in listed[0].items() if key != "runs"},
        "cap": cap,
        "share_of_cap": round(spent / cap, 4) if cap and spent is not None else None,
        "months": sorted(listed, key=lambda entry: entry["month"], reverse=True),
        "problems": problems,
    }


def warning_of_cap(settings: Settings) -> str | None:
    spending = credit(settings) if settings["lanes.monthly_cap"] else {}
    if (spending.get("share_of_cap") or 0) < 0.9:
        return None
    return f"This month's runs have cost {dollars(spending['cost'])} of a cap of {dollars(spending['cap'])}."


def _totalled(tree: Any, *levels: tuple[str, str]) -> dict[str, Any]:
    if not levels:
        return summaries.spending(tree)
    plural, key = levels[0]
    parts = [{key: name, **_totalled(branch, *levels[1:])} for name, branch in tree.items()]
    return summaries.spending(_leaves(tree)) | {plural: parts}


def _leaves(tree: Any) -> list[AttemptRecord]:
    return tree if isinstance(tree, list) else [leaf for branch in tree.values() for leaf in _leaves(branch)]
