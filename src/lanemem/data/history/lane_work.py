"""The commits that this home's lanes made. Their words are in memory already, as the lanes' summaries."""

from __future__ import annotations

import math
import re
from contextlib import suppress

from lanemem import files
from lanemem.config import Settings
from lanemem.data.history import messages
from lanemem.data.history.log import Commit
from lanemem.errors import LanememError
from lanemem.redaction import redact
from lanemem.text import one_line

_LANE_IN_SUBJECT = re.compile(r"\b(?:feat|chore)\(([^()\n]+)\): ")
_WIDTH_OF_SUBJECT = 72


class LaneWork:
    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self._unread = set()
        for run in files.names_in(self._home.runs):
            for lane in files.names_in(f"{self._home.runs}/{run}/lanes"):
                self._unread.add((run, lane))
        self._spans: dict[str, tuple[float, float]] = {}
        self._lanes: set[str] = set()
        self._passes: set[str] = set()
        # By checksums: the summary's ref for each subject that a lane wrote, and the summaries' paragraphs.
        self.subjects: dict[str, str | None] = {}
        self.parts: set[str] = set()

    def look_into(self, commits: list[Commit]) -> None:
        """Read the records of the lanes that these commits name, or that were at work when they were made."""
        if not self._unread:
            return
        named = set()
        for commit in commits:
            named.update(_LANE_IN_SUBJECT.findall(commit.message))
        first = min(commit.time for commit in commits)
        last = max(commit.time for commit in commits)
        for run, lane in sorted(self._unread):
            started, ended = self._span(run)
            if lane in named or (started - 1 <= last and first <= ended):
                self._unread.remove((run, lane))
                with suppress(LanememError):  # The record is damaged, or has yet to be written.
                    self._read(run, lane)

    def has_made(self, commit: Commit, subject: str) -> bool:
        if not self._lanes:
            return False
        named = _LANE_IN_SUBJECT.match(commit.message)
        if named is None or named[1] not in self._lanes:
            return False
        is_checklist = re.fullmatch(r"chore\(.*\): update \S+", commit.message.strip()) is not None
        return subject in self.subjects or commit.hash in self._passes or is_checklist

    def _span(self, run: str) -> tuple[float, float]:
        from lanemem.runs.database import RunDatabase  # Only a home that has runs needs these.
        from lanemem.runs.store import Run

        if run not in self._spans:
            self._spans[run] = (0, math.inf)
            with suppress(LanememError), RunDatabase.open(Run(self._home, run)) as database:
                record = database.record()
                self._spans[run] = (record.started, record.ended or math.inf)
        return self._spans[run]

    def _read(self, run: str, lane: str) -> None:
        from lanemem.runs.records import read_lane
        from lanemem.runs.store import Run

        record = read_lane(Run(self._home, run), lane)
        self._lanes.add(lane)
        passes = record.passes()
        for feature in record.checklist.features:
            subject = one_line(f"feat({lane}): {redact(feature.description)}", _WIDTH_OF_SUBJECT)
            refs = [attempt.summary_ref for attempt in passes[feature.id].attempts]
            self.subjects[messages.checksum(subject)] = refs[-1] if refs else None
            if evidence := record.of(feature.id).evidence:
                self._passes.add(evidence["commit"])
        self.parts.update(self.subjects)
        for attempt in record.attempts:
            for paragraph in messages.paragraphs(attempt.summary or ""):
                self.parts.update(map(messages.checksum, messages.parts(paragraph)))
