"""`project.oversight`: what needs a person over all runs, and what there is to know of one lane."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from lanemem import files
from lanemem.access import account_totals
from lanemem.access.status import Status, status
from lanemem.api.part import Part, awaited
from lanemem.api.run import Run
from lanemem.errors import LanememError, NotFound
from lanemem.inbox import calls, messages
from lanemem.memory.hits import HitFields
from lanemem.memory.index import index
from lanemem.memory.stores.messages import Message
from lanemem.orchestrator import lane_diffs
from lanemem.orchestrator.lane_diffs import Diff
from lanemem.runs import finding, model, records, store, summaries
from lanemem.runs import needs as run_needs
from lanemem.runs.database import RunDatabase
from lanemem.runs.events import Event
from lanemem.runs.needs import NO_CHANGES, QUESTION, RESUME, Need
from lanemem.runs.records import Records
from lanemem.runs.summaries import RunSummary
from lanemem.text import count

__all__ = ["Call", "Diff", "Given", "Oversight", "Overview"]

MESSAGE, HEALTH = "message", "health"
# What holds up the most comes first. Within a kind, the newest run does.
_URGENCY = (
    QUESTION,
    model.PAUSED,
    model.CRASHED,
    HEALTH,
    model.CONFLICT,
    model.FAILED,
    model.BLOCKED,
    MESSAGE,
    model.INTERRUPTED,
    model.STOPPED,
)


@dataclass
class Call:
    """Something that needs a person."""

    kind: str
    reasons: list[str]
    run: str | None = None
    lane: str | None = None
    feature: str | None = None
    # The line of a failed check that says why.
    error: str | None = None
    # answer, unblock, resume, or resume without limits.
    way_on: str | None = None
    # Other things to do about it.
    commands: list[str] = field(default_factory=list)
    # A message's id, and whether that is still in the inbox file.
    message: str | None = None
    is_in_file: bool = False


class Overview(NamedTuple):
    # The most urgent first.
    needs: list[Call]
    # The newest first.
    runs: list[RunSummary]


class Glance(NamedTuple):
    """What an overview has of one run. It holds for as long as the run's files have these stamps."""

    summary: RunSummary
    calls: list[Call]
    database_stamp: str
    worktrees: str
    worktrees_stamp: str


class Given(NamedTuple):
    ref: str
    # When it was given, such as in a prompt or after a tool.
    moments: list[str]
    # None if it has been forgotten, or the caller may not see it.
    hit: HitFields | None


class Oversight(Part):
    """It changes nothing. A run or a store that cannot be read gets a notice, and the rest is given."""

    def overview(self) -> Overview:
        """What needs a person, in all runs, the inbox and the queue."""
        glances = self._glances()
        runs = [glance.summary for glance in glances]
        needs = self._calls_of_inbox(runs) + self._calls_of_health()
        for glance in glances:
            for call in glance.calls:
                # Nothing can be done about it, so it would stay for ever.
                if call.kind != NO_CHANGES or glance is glances[0]:
                    needs.append(call)
        needs.sort(key=_urgency)
        return Overview(needs, runs)

    def runs(self) -> list[RunSummary]:
        """All of them, the newest first."""
        return [glance.summary for glance in self._glances()]

    def needs_of(self, run: Run) -> list[Call]:
        return list(self._glance_at(run._run).calls)

    def events_so_far(self, run: Run) -> list[Event]:
        """Unlike `run.events()`, it does not wait for more."""
        with RunDatabase.open(run._run) as database:
            return database.events()

    def diffs(self, run: Run, lane: str, most_lines: int | None = None) -> list[Diff]:
        """A lane's committed work: each of its merges, what is not merged, and what was set aside."""
        found = run.records()
        found.record.lane(lane)  # Refuses a lane that the run does not have.
        return awaited(lane_diffs.of_lane, found, lane, most_lines)

    def memory_given(self, run: Run, lane: str) -> list[Given]:
        """What prompts and hooks have told a lane, in that order. What it recalled itself is in its log."""
        _, record, lanes = run.records()
        moments = account_totals.given_to(self._settings, record.lane(lane).agent, run.id, lane)
        for feature in lanes[lane].features.values():
            for answer in feature.answers:
                if answer.ref:
                    moments.setdefault(answer.ref, []).append("as an answer")
        given = []
        for ref, when in moments.items():
            hit = None
            with suppress(NotFound):
                hit = self._session.show(ref).value
            given.append(Given(ref, when, hit))
        return given

    def health(self) -> Status:
        """The status once the queue has been read. Until then, an unreadable line looks like any other."""
        try:
            self._session.heads()
        except LanememError as error:
            self._notice(str(error))
        return status(self._session.pipeline)

    def _glances(self) -> list[Glance]:
        glances = []
        for run in finding.all_runs(self._settings):
            try:
                glances.append(self._glance_at(run))
            except LanememError as error:
                self._notice(str(error))
        return glances

    def _glance_at(self, run: store.Run) -> Glance:
        """A run that has ended is read again only once it has been steered, or its worktrees cleaned away."""
        stamp = index.stamp(str(run.database))
        known = self._opened.glances.get(run.id)
        if known and (known.database_stamp, known.worktrees_stamp) == (stamp, files.stamp(known.worktrees)):
            return known
        was_live = run.is_live
        found = records.read_run(run)
        worktrees = found.record.worktrees
        worktrees_stamp = files.stamp(worktrees)
        glance = Glance(summaries.of_run(*found), _calls_of_run(found), stamp, worktrees, worktrees_stamp)
        # A run that release 0.1.0 has left has no database, and so no stamp.
        if stamp and not was_live and found.record.status != model.RUNNING:
            self._opened.glances[run.id] = glance
        return glance

    def _calls_of_health(self) -> list[Call]:
        state = self.health()
        reasons = [f"The store of {agent}: {problem}" for agent, problem in state["problems"].items()]
        if state["redis"] and state["redis"]["outage"]:
            reasons.append(state["redis"]["outage"])
        commands = ["lanemem doctor"] if reasons else []
        if state["dead_letters"]:
            reasons.append(
                f"{count(state['dead_letters'], 'line')} of the queue could not be read or applied."
            )
            commands.append("lanemem dead list")
        return [Call(HEALTH, reasons, commands=commands)] if reasons else []

    def _calls_of_inbox(self, runs: list[RunSummary]) -> list[Call]:
        stored: list[Message] = []
        try:
            stored = messages.unread(self._session).value
        except LanememError as error:
            self._notice(str(error))
        in_file = messages.in_file(self._session, self._notice)
        run_ids = {run["run"] for run in runs}
        needs = []
        for message in reversed(stored + in_file):
            # A run's own calls would only say again what its records say.
            is_said_already = message["run"] in run_ids and calls.is_supervisors(message)
            if messages.needs_person(message) and not is_said_already:
                reason = f"{message['title']}\n{message['body']}".strip()
                call = Call(MESSAGE, [reason], message=message["id"], is_in_file=message in in_file)
                needs.append(call)
        return needs


def _urgency(call: Call) -> int:
    if call.kind in _URGENCY:
        return _URGENCY.index(call.kind)
    return len(_URGENCY)


def _calls_of_run(found: Records) -> list[Call]:
    return [_call(found, need) for need in run_needs.of_run(*found)]


def _call(found: Records, need: Need) -> Call:
    call = Call(need.kind, [], found.run.id, need.lane, need.feature)
    for line in need.lines:
        if isinstance(line, str):
            call.reasons.append(line)
        elif line.way_on:
            call.way_on = line.way_on
        else:
            call.commands.append(line.line)
    if call.lane is None and call.kind in (model.PASSED, model.FAILED) and not found.record.reason:
        call.kind = model.PAUSED  # It has been given work since it ended.
    if call.lane and call.kind == model.FAILED and found.record.status != model.RUNNING:
        call.way_on = RESUME
    if call.kind == model.BLOCKED and call.lane and call.feature:
        attempts = found.lanes[call.lane].attempts_at(call.feature)
        if attempts:
            call.error = attempts[-1].error
    return call
