"""A job's reports on their way from its runner. Secrets are masked before a log leaves the machine."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lanemem import limits
from lanemem.orchestrator.runners.link import Link
from lanemem.orchestrator.runners.messages import AGENT_LOG, Report, as_text
from lanemem.redaction import redact

_REPORT_CHARACTERS = 64 * limits.KIB
_REPORTS_AT_ONCE = 4
# Of an agent's output, so much is passed on in all, and at one look. Of another log, its two ends are.
_MOST_AGENT_BYTES = 32 * limits.MIB
_BYTES_AT_A_LOOK = limits.MIB
_END_BYTES = limits.MIB
_LEFT_OUT = b"[The runner has left out some of this output, which is too long.]\n"


class Reporter:
    def __init__(self, link: Link, job: str, runner: str) -> None:
        self.delivery = os.urandom(6).hex()
        self._link = link
        self._job = job
        self._runner = runner
        self._unsent: list[Report] = []
        self._count = 0
        # How much of the agent's log has been passed on.
        self._agent_bytes = 0

    def add(self, report: Report) -> None:
        self._count += 1
        report.runner, report.delivery, report.number = self._runner, self.delivery, self._count
        self._unsent.append(report)

    async def send(self) -> None:
        """What Redis does not take stays for the next call."""
        while batch := self._unsent[:_REPORTS_AT_ONCE]:
            await self._link.add_reports(self._job, batch)
            self._unsent = [report for report in self._unsent if report.number > batch[-1].number]

    def add_agent_output(self, path: Path, is_finished: bool) -> None:
        """The whole lines that are new, so that no secret is cut in two."""
        with open(path, "rb") as log:
            log.seek(self._agent_bytes)
            while self._agent_bytes < _MOST_AGENT_BYTES:
                new = log.read(_BYTES_AT_A_LOOK) + log.readline(_BYTES_AT_A_LOOK)
                if not is_finished and len(new) < _BYTES_AT_A_LOOK:
                    new = new[: new.rfind(b"\n") + 1]
                self._agent_bytes += len(new)
                self._add_text(AGENT_LOG, redact(as_text(new)))
                if not (new and is_finished):
                    return
        if is_finished:
            self._add_text(AGENT_LOG, redact(as_text(_end_of(path, self._agent_bytes))))

    def add_log(self, name: str, path: Path, worktree: Path) -> None:
        """A finished one. Its paths count from the worktree's root, since that is gone after the job."""
        with suppress(FileNotFoundError), open(path, "rb") as log:
            start = log.read(_END_BYTES) + log.readline(_END_BYTES)
            text = as_text(start + _end_of(path, len(start)))
            self.add(Report(log=name, begins=True))
            self._add_text(name, redact(text.replace(f"{worktree}/", "")))

    def _add_text(self, name: str, text: str) -> None:
        for start in range(0, len(text), _REPORT_CHARACTERS):
            self.add(Report(log=name, text=text[start : start + _REPORT_CHARACTERS]))


def _end_of(path: Path, offset: int) -> bytes:
    """What follows an offset, or as much of its end as is passed on."""
    with open(path, "rb") as log:
        size = log.seek(0, os.SEEK_END)
        if size - offset <= _END_BYTES:
            log.seek(offset)
            return log.read(_END_BYTES)
        log.seek(size - _END_BYTES)
        log.readline()
        return _LEFT_OUT + log.read(_END_BYTES)
