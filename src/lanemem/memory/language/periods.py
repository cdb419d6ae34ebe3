"""The day, month or year that a query names."""

from __future__ import annotations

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
_EPOCH = datetime.date(1970, 1, 1)


class Period(NamedTuple):
    year: int | None
    month: int | None
    day: int | None

    def span(self, year: int) -> tuple[int, int]:
        """Its start and end. `year` serves if it names none."""
        year, month = self.year or year, self.month or 1
        start = datetime.date(year, month, 1) + datetime.timedelta((self.day or 1) - 1)
        months = month + (1 if self.month else 12) - 1
        end = (
            start + datetime.timedelta(1)
            if self.day
            else datetime.date(year + months // 12, months % 12 + 1, 1)
        )
        return (start - _EPOCH).days * times.DAY, (end - _EPOCH).days * times.DAY

    def closeness(self, moment: int) -> float:
        """1 inside it. Things are told after they happen, so it fades more slowly afterwards."""
        start, end = self.span(min(max(int(times.to_iso(moment)[:4]), 2), 9997))
        return math.exp(min(moment - start, (end - moment) / 7, 0) / times.DAY)


def named_in(text: str, words: list[str]) -> Period | None:
    if not any(word in MONTHS or (len(word) == 4 and word[:2] in ("19", "20")) for word in words):
        return None
    for form in _FORMS:
        if match := re.search(form, text.lower()):
            year, month, day = (match.groupdict().get(part) for part in ("year", "month", "day"))
            number = None if month is None else MONTHS.index(month) + 1 if month in MONTHS else int(month)
            period = Period(int(year) if year else None, number, int(day) if day else None)
            if (period.year or 2000) in range(1900, 2200) and (number or 1) <= 12 and (period.day or 1) <= 31:
                return period
    return None
