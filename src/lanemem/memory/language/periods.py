"""The day, month or year that a query names."""

import datetime
import math
import re
from typing import NamedTuple

from lanemem import times
from lanemem.memory.language.english import MONTHS

_MONTH = "|".join(MONTHS)
_FORMS = (
    r"\b(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d))?\b",
    rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})\b,? ?(?P<year>\d{{4}})?",
    rf"\b(?P<month>{_MONTH}) (?P<day>\d\d?)(?:st|nd|rd|th)?\b,? ?(?P<year>\d{{4}})?",
    rf"\b(?P<month>{_MONTH}),? (?:of )?(?P<year>\d{{4}})\b",
    rf"\b(?:in|of|during|since) (?P<month>{_MONTH})\b",
    r"\b(?:in|of|during) (?P<year>(?:19|20)\d\d)\b",
)
_SLOWER_AFTERWARDS = 7
_EPOCH = datetime.date(1970, 1, 1)


class Period(NamedTuple):
    year: int | None
    month: int | None
    day: int | None

    def span(self, year: int) -> tuple[int, int]:
        """Its start and end. `year` serves if it names none."""
        year = self.year or year
        start = datetime.date(year, self.month or 1, 1)
        if self.day:  # Added, since the month may have no such day.
            start += datetime.timedelta(days=self.day - 1)
            end = start + datetime.timedelta(days=1)
        elif self.month and self.month < 12:
            end = datetime.date(year, self.month + 1, 1)
        else:
            end = datetime.date(year + 1, 1, 1)
        return (start - _EPOCH).days * times.DAY, (end - _EPOCH).days * times.DAY

    def closeness(self, moment: int) -> float:
        """1 inside it. Things are told after they happen, so it fades more slowly afterwards."""
        year = int(times.to_iso(moment)[:4])
        start, end = self.span(min(max(year, 2), 9997))  # So that its end is a date too.
        distance = max(start - moment, (moment - end) / _SLOWER_AFTERWARDS, 0)
        return math.exp(-distance / times.DAY)

    @property
    def is_plausible(self) -> bool:
        if self.year and not 1900 <= self.year < 2200:
            return False
        return (self.month or 1) <= 12 and (self.day or 1) <= 31


def named_in(text: str, words: list[str]) -> Period | None:
    if not any(map(_is_month_or_year, words)):
        return None
    for form in _FORMS:
        match = re.search(form, text.lower())
        if match is None:
            continue
        parts = match.groupdict()
        period = Period(_number(parts.get("year")), _number(parts.get("month")), _number(parts.get("day")))
        if period.is_plausible:
            return period
    return None


def _is_month_or_year(word: str) -> bool:
    return word in MONTHS or (len(word) == 4 and word.startswith(("19", "20")))


def _number(part: str | None) -> int | None:
    if part is None:
        return None
    if part in MONTHS:
        return MONTHS.index(part) + 1
    return int(part)
