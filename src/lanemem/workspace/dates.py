"""Dates and times as people write them in headings."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from lanemem import times, zones
from lanemem.errors import UsageError
from lanemem.memory.language.english import MONTHS
from lanemem.text import with_plain_spaces

_ZONES_BY_OFFSET = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "BRT",
    0: "Z UTC GMT WET",
    1: "CET MEZ WEST BST",
    2: "CEST MESZ EET SAST",
    3: "EEST MSK",
    7: "WIB ICT",
    8: "HKT SGT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_OFFSETS = {name: hours for hours, names in _ZONES_BY_OFFSET.items() for name in names.split()}
_REGIONS = {"ET": "New_York", "CT": "Chicago", "MT": "Denver", "PT": "Los_Angeles"}
# Each of these is used on more than one continent.
_AMBIGUOUS = ("CST", "IST", "AST", "GST")

_SHORT_MONTHS = [month[:3] for month in MONTHS]
_MONTH = f"(?i:(?:{'|'.join(_SHORT_MONTHS)})[a-z]{{0,6}})\\.?"
_WEEKDAY = r"(?i:\(?(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]{0,3}day)?\b\.?\)?,? +)?"
_ZONE = "|".join(
    (
        # Straight after hours and minutes, a dash begins the end of a span, and not an offset.
        r"(?:(?:UTC|GMT) ?[+-]|\+|(?:(?<= )|(?<=:\d\d:\d\d)|(?<=\d{3})|(?<=T\d\d:\d\d))-)\d\d(?::?\d\d)?",
        r"(?:UTC|GMT)[+-]\d",
        r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)(?:/[\w-]+)+",
        *_OFFSETS,
        *_REGIONS,
        *_AMBIGUOUS,
    )
)
_CLOCK = (
    r"(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"(?: *(?P<half>[AaPp])(?:\. ?)?[Mm]\b\.?)?"
    rf"(?: *(?P<open>\()?(?P<zone>{_ZONE})(?![A-Za-z\d:])(?(open)\))|[-–]\d\d?:\d\d)?"
)
_THEN_CLOCK = rf"(?:(?:T|_|\] ?\[|,? +(?:at +|[-–—@] +)?){_WEEKDAY}{_CLOCK})?"
_ORDINAL_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_WORD_START = rf"(?<!\w){_WEEKDAY}"
_FORMS = (
    # This one may follow an underscore, as in a file's name, or a letter of another script.
    re.compile(
        rf"(?<![\dA-Za-z]){_WEEKDAY}"
        rf"(?P<year>(?:19|20)\d\d)[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)(?!\d)日?{_THEN_CLOCK}"
    ),
    # As `date` prints it.
    re.compile(rf"{_WORD_START}(?P<month>{_MONTH}) +(?P<day>\d\d?) +{_CLOCK} +(?P<year>\d{{4}})"),
    re.compile(rf"{_WORD_START}(?P<month>{_MONTH}) +{_ORDINAL_DAY},? +(?P<year>\d{{4}}){_THEN_CLOCK}"),
    re.compile(rf"{_WORD_START}{_ORDINAL_DAY}[ -](?P<month>{_MONTH})[ -](?P<year>\d{{4}}){_THEN_CLOCK}"),
    re.compile(rf"{_WORD_START}(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>20\d\d){_THEN_CLOCK}"),
)
_CLOCK_ALONE = re.compile(rf"(?<![\d:]){_CLOCK}")
_READ_CHARACTERS = 300
# What stands for a space (the tab, and those with no width), a hyphen or a colon.
_LOOKALIKES = str.maketrans("\t\u200b\u2060\u2010\u2011\uff1a", "   --:")


class Stamp(NamedTuple):
    """A date, a time or both, and where they stand in a line."""

    day: date | None
    clock: time | None
    zone: str | None
    start: int
    end: int

    @property
    def is_ambiguous(self) -> bool:
        return self.zone in _AMBIGUOUS

    def moment(self, local: tzinfo, day: date | None = None) -> int:
        """A bare date means its noon, which is on that date nearly everywhere."""
        today = datetime.now(local).date()
        on = self.day or day or today
        at = datetime.combine(on, self.clock or time(12), _zone(self.zone) or local)
        moment = round(at.timestamp()) * times.SECOND
        if self.clock is None and on == today:
            return min(moment, times.now())
        return moment


def find(line: str) -> Stamp | None:
    """The first date in a line, with its time."""
    line = _plain_start(line)
    if not re.search(r"\d{4}", line):
        return None
    matches = []
    for form in _FORMS:
        if match := form.search(line):
            matches.append(match)
    for match in sorted(matches, key=re.Match.start):
        if stamp := _stamp(match):
            return stamp
    return None


def parse(written: str) -> Stamp | None:
    """The date, if the text is nothing else."""
    stamp = find(written)
    if stamp and stamp.end - stamp.start == len(written.strip()):
        return stamp
    return None


def find_clock(line: str) -> Stamp | None:
    if match := _CLOCK_ALONE.search(_plain_start(line)):
        return _stamp(match)
    return None


def _plain_start(line: str) -> str:
    """The part of a line that is searched, with each character still in its place."""
    return with_plain_spaces(line[:_READ_CHARACTERS]).translate(_LOOKALIKES)


def _stamp(match: re.Match[str]) -> Stamp | None:
    try:
        day = _day(match)
        clock = _clock(match)
    except ValueError:
        return None
    if day and not 1900 <= day.year < 2200:
        return None
    return Stamp(day, clock, match["zone"], match.start(), match.end())


def _day(match: re.Match[str]) -> date | None:
    if "month" not in match.re.groupindex:
        return None
    month = match["month"]
    if month.isdigit():
        number = int(month)
    else:
        number = _SHORT_MONTHS.index(month[:3].lower()) + 1
    return date(int(match["year"]), number, int(match["day"]))


def _clock(match: re.Match[str]) -> time | None:
    if not match["hour"]:
        return None
    hour = int(match["hour"])
    if match["half"] and hour <= 12:
        hour %= 12
        if match["half"] in "Pp":
            hour += 12
    return time(hour, int(match["minute"]), int(match["second"] or 0))


def _zone(name: str | None) -> tzinfo | None:
    if name is None or name in _AMBIGUOUS:
        return None
    if name in _OFFSETS:
        return timezone(timedelta(hours=_OFFSETS[name]))
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        if size >= timedelta(hours=15):
            return None
        return timezone(size if offset[1] == "+" else -size)
    if name in _REGIONS:
        name = f"America/{_REGIONS[name]}"
    try:
        return zones.named_zone(name)
    except UsageError:
        return None
