"""The templates, and how values are put into them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from lanemem import text, times
from lanemem.api.run import progress, shown_status
from lanemem.web.actions import ACTIONS

_DIFF_KINDS = {"+": "added", "-": "removed", "@": "place"}


def templates(identity: dict[str, str], has_control: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalized,
    )
    environment.filters |= {
        "age": lambda written: times.age(times.parse(written)),
        "clock": _clock,
        "moment": lambda written: f"{datetime.fromisoformat(written).astimezone():%Y-%m-%d %H:%M %Z}",
        "dollars": text.dollars,
        "line": lambda value, width: text.one_line(text.without_colours(value), width),
        "sentence": lambda value: value[:1].upper() + value[1:],
        "counted": text.count,
        "segment": lambda value: quote(value, safe="", errors="replace"),
        "duration": _duration,
        "progress": progress,
        "status": shown_status,
        "with_diff_kinds": _with_diff_kinds,
    }
    environment.globals |= {"viewer": identity, "has_control": has_control, "actions": ACTIONS}
    return environment


def plain(value: str) -> str:
    return text.printable(text.well_formed(text.without_colours(value)))


def _finalized(value: object) -> object:
    """Every value that a template puts out passes through here. Markup is a macro's own output."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return plain(value)
    return value


def _clock(written: str) -> str:
    return f"{datetime.fromisoformat(written).astimezone():%b %d, %H:%M:%S}"


def _duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def _with_diff_kinds(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each line after its class. Those of a file's heading that only say its name again are left out."""
    is_in_heading = False
    for line in lines:
        if line.startswith("diff --git "):
            is_in_heading = True
            before, _, after = line.removeprefix("diff --git a/").partition(" b/")
            yield "file", after if before == after else line
        elif is_in_heading and not line.startswith("@@"):
            if not line.startswith(("index ", "--- ", "+++ ")):
                yield "place", line
        else:
            is_in_heading = False
            yield _DIFF_KINDS.get(line[:1], "same"), line
