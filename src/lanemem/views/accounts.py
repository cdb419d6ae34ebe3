"""Memory's accounts in words, for `stats` and `report`."""

from lanemem import limits
from lanemem.api.data import Accounts, Totals
from lanemem.text import count


def lines(accounts: Accounts) -> list[str]:
    """Indented, to stand under a heading."""
    if not accounts["chances"]:
        return ["  No prompt or hook has been counted."]
    if not accounts["spoke"] and not accounts["opened_others"]:
        return [f"  It spoke 0 of {count(accounts['chances'], 'time')}: nothing applied."]
    said = [f"  It spoke {_totals(accounts)}."]
    if len(accounts["by_moment"]) > 1:
        for moment, totals in accounts["by_moment"].items():
            said.append(f"    {moment}: {_totals(totals)}")
    opened = f"  Agents then opened {accounts['opened']:,} of those entries"
    if accounts["opened_others"]:
        opened += f", and {count(accounts['opened_others'], 'other memory', 'other memories')}"
    said.append(f"{opened}.")
    for memory in accounts["most_opened"]:
        said.append(f"    {memory['ref']}, {count(memory['times'], 'time')}: {memory['text']}")
    return said


def _totals(totals: Totals) -> str:
    entries = count(totals["entries"], "entry", "entries")
    size = limits.size_name(totals["bytes"])
    return f"{totals['spoke']:,} of {count(totals['chances'], 'time')}, with {entries} in {size}"
