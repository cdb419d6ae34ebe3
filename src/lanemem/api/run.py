"""`Run`: watching one run, and steering it."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypedDict

from lanemem import authority, limits, times
from lanemem.access.session import Session
from lanemem.api.part import Opened, Part, as_list, awaited
from lanemem.errors import LanememError, NotFound, UsageError, unknown
from lanemem.identity import MAIN
from lanemem.inbox import calls
from lanemem.orchestrator import reports
from lanemem.orchestrator.reports import Report
from lanemem.redaction import redact
from lanemem.runs import (
    commands,
    decisions,
    logs,
    model,
    records,
    states,
    steering,
    store,
    summaries,
)
from lanemem.runs.corrections import NewLane
from lanemem.runs.events import Event
from lanemem.runs.model import RUNNING, Answer, AttemptRecord
from lanemem.runs.records import Records
from lanemem.runs.request import Pace
from lanemem.runs.steering import Command, Reply
from lanemem.runs.summaries import LaneSummary, RunSummary, Spending, progress, remarks, shown_status
from lanemem.text import one_line, refuse_placeholder

__all__ = [
    "RUNNING",
    "AttemptRecord",
    "Event",
    "LaneSummary",
    "Records",
    "Report",
    "Run",
    "RunSummary",
    "Spending",
    "progress",
    "remarks",
    "shown_status",
]

_LOOK_SECONDS = 0.05
_SECONDS_FOR_LEFTOVERS = 10


class Said(TypedDict):
    # person or agent, and then which one.
    origin: str
    agent: str | None


class Told(Said):
    id: str
    state: str
    # Whether the lane has ended, so that nobody reads the message unless it goes on.
    has_ended: bool


class Steered(TypedDict):
    run: str
    lane: str
    # Whether a supervisor takes it up. Otherwise what needs an agent waits for a resume.
    live: bool


class Unblocked(Steered, Said):
    # The features' ids. With none, it was a merge.
    unblocked: list[str]
    # The decision that keeps the answer.
    ref: str | None


class Reopened(Steered, Said):
    feature: str
    # The decision that keeps the feedback.
    ref: str | None


class Finished(Steered):
    # Where the run's branch now is.
    commit: str | None
    # The lane's. It is `merged` unless features are left.
    status: str
    # The lanes that have work to do now.
    pending: list[str]


class Dropped(TypedDict):
    run: str
    lane: str
    # Where the run's branch now is.
    commit: str | None
    # The branch with its work. None if it had not begun.
    kept_on: str | None
    # The lanes that come after it, or changed its files after it.
    built_on: list[str]
    # The others whose worktrees had its work.
    started_from: list[str]


class Run(Part):
    """One run, whoever started it."""

    id: str

    def __init__(
        self, opened: Opened, run_id: str, supervisor: subprocess.Popen[bytes] | None = None
    ) -> None:
        super().__init__(opened)
        self.id = run_id
        self._run = store.Run(self._settings.home, run_id)
        self._supervisor = supervisor

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    def events(self) -> Iterator[Event]:
        """From the run's beginning, and as they happen until it ends. The last has the type `run_ended`."""
        return records.follow_events(self._run)

    def wait(self) -> RunSummary:
        """Until the run has ended and none of its processes is left. Return what `mega --json` prints."""
        if self._supervisor:
            self._supervisor.wait()
        while self._run.is_live:
            time.sleep(_LOOK_SECONDS)
        summary = self.summary()
        if summary["status"] == model.CRASHED:
            from lanemem.system import cleanup

            cleanup.await_end(self._run.mark, _SECONDS_FOR_LEFTOVERS)
        return summary

    def summary(self) -> RunSummary:
        """As the run stands now."""
        return summaries.of_run(*self.records())

    def report(self) -> Report:
        """What needs you, what merged, what failed and why, what it cost and what was learned."""
        return reports.report(self._session, self._run)

    def records(self) -> Records:
        """All that the supervisor has written down. Unlike the report, its shape may change."""
        return records.read_run(self._run)

    def logs(
        self, lane: str, *, follow: bool = False, raw: bool = False, most_bytes: int | None = None
    ) -> Iterator[str]:
        """The output of a lane's agent and checks. `most_bytes` keeps only the end of each log."""
        return logs.lines(self._run, self._known(lane), follow, raw, most_bytes)

    def stop(self, lane: str | None = None) -> RunSummary:
        """End the run and its processes, or one lane while the others go on. Work in progress is kept."""
        from lanemem.orchestrator import resuming

        if lane is not None:
            self._steer(Command(steering.STOP, self._steerable(lane)))
            return self.summary()
        summary = awaited(resuming.stop, self._settings, self._run)
        if summary["status"] != model.STOPPED:
            self._notice("it had ended already.")
        calls.settle(self._session, self.records())
        return summary

    def add_lane(
        self, name: str, goal: str, *, check: str | None = None, after: str | Sequence[str] | None = None
    ) -> Steered:
        """With one feature, and the run's agent."""
        from lanemem.orchestrator import resuming
        from lanemem.runs.plans import plan_file

        steering.refuse_own_agents(self._run, self._settings.identity)
        plan, checklist = plan_file.lane_of(name, goal.strip(), check, as_list(after))
        command = Command(steering.ADD_LANE, plan.name, new_lane=NewLane.of(plan, checklist))
        awaited(resuming.try_out, self._settings, self._run, command)
        self._settings.home.reserve_name(plan.agent)
        return self._steered(plan.name, self._steer(command))

    def reopen(
        self, lane: str, feedback: str, *, feature: str | None = None, as_agent: bool = False
    ) -> Reopened:
        """Send passed work back to its agent, with feedback for its prompt. That is kept as a decision.

        Whose words it counts as is decided as for `answer`. By default the last pass is meant.
        """
        found = self.records()
        feature_id = steering.to_reopen(found, self._steerable(lane), feature)
        refuse_placeholder("your feedback", feedback)
        limits.check_size("the feedback", feedback, limits.QUERY)
        if not feedback.strip():
            raise UsageError("the feedback is empty. Say what should be different.")
        agent = self._acting_agent(as_agent)
        text = decisions.feedback_text(found.lanes[lane], feature_id, feedback)
        said = self._keep_as_decision(found, lane, feature_id, text, agent)
        reply = self._steer(Command(steering.REOPEN, lane, [feature_id], said))
        return {**self._steered(lane, reply), **_said(agent), "feature": feature_id, "ref": said.ref}

    def drop(self, lane: str, *, force: bool = False) -> Dropped:
        """Take a lane's work out of the run's branch with a new commit, and keep it on a branch.

        If the checks fail without that work, it refuses, unless forced.
        """
        steering.require(states.DROP, self._steerable(lane), self.records())
        reply = self._steer(Command(steering.DROP, lane, is_forced=force))
        return {
            "run": self.id,
            "lane": lane,
            "commit": reply.commit,
            "kept_on": self.records().lanes[lane].kept_on,
            "built_on": reply.built_on,
            "started_from": reply.started_from,
        }

    def done(self, lane: str, *, features: str | Sequence[str] | None = None) -> Finished:
        """Commit, check and merge what a person has left in the lane's worktree.

        It has to pass for these features, or else for all that are open.
        """
        record = steering.require(states.FINISH_BY_HAND, self._steerable(lane), self.records())
        ids = [record.checklist.get(feature_id).id for feature_id in as_list(features)]
        reply = self._steer(Command(steering.DONE, lane, ids))
        after = self.records().lanes
        return {
            **self._steered(lane, reply),
            "commit": reply.commit,
            "status": after[lane].status,
            "pending": [name for name, other in after.items() if other.status == model.PENDING],
        }

    def answer(
        self, lane: str, text: str | None = None, *, feature: str | None = None, as_agent: bool = False
    ) -> Unblocked:
        """Give blocked features, or a merge that failed, new attempts.

        A text goes into the next prompt, and is kept as a decision. It counts as the owner's, unless it
        comes from an agent, a lane or a job. A program that passes on a model's words says `as_agent`.
        """
        found = self.records()
        unblocked = steering.to_unblock(found, self._known(lane), feature, text)
        agent = self._acting_agent(as_agent)
        answer = None
        if text is not None:
            said = decisions.text_of(found.lanes[lane], unblocked[0], text)
            answer = self._keep_as_decision(found, lane, unblocked[0], said, agent)
        reply = self._steer(Command(steering.UNBLOCK, lane, unblocked, answer))
        ref = answer.ref if answer else None
        return {**self._steered(lane, reply), **_said(agent), "unblocked": unblocked, "ref": ref}

    def tell(self, lane: str, text: str, *, as_agent: bool = False) -> Told:
        """Send a lane a message. Hooks deliver it after the next tool, and later prompts hold it.

        Whose words it counts as is decided as for `answer`.
        """
        refuse_placeholder("your message", text)
        _, record, lanes = self.records()
        recipient = record.lane(self._known(lane)).agent
        sender = self._acting_agent(as_agent)
        title = one_line(redact(text), 200)
        fields = {"agent": recipient, "sender": sender, "title": title}
        if title != text:
            fields["text"] = text
        if sender is None:
            fields |= {"id": authority.PERSONS_MESSAGE + times.new_id(), "source": "the owner"}
        with Session(self._settings.replaced(run=self.id, lane=lane)) as session:
            envelope = session.writer.envelope("message", **fields)
            state = session.send(envelope)
        unread = summaries.why_unread(self._run, record, lane, lanes[lane])
        if unread:
            self._notice(unread)
        return {
            "id": envelope.id,
            "state": state,
            **_said(sender),
            "has_ended": unread is not None,
        }

    def _acting_agent(self, as_agent: bool) -> str | None:
        agent = authority.acting_agent(self._settings.identity)
        if agent is None and as_agent:
            return self._settings.identity.agent
        return agent

    def _steerable(self, lane: str) -> str:
        steering.refuse_own_agents(self._run, self._settings.identity)
        return self._known(lane)

    def _steer(self, command: Command) -> Reply:
        supervise = None
        if command.kind in steering.WITH_CHECKS:
            from lanemem.orchestrator.supervisor_process import launch

            supervise = partial(launch, self._settings, self._run, Pace(), self._notice)
        reply = commands.send(self._run, command, supervise)
        calls.settle(self._session, self.records())
        return reply

    def _steered(self, lane: str, reply: Reply) -> Steered:
        return {"run": self.id, "lane": lane, "live": reply.is_live}

    def _keep_as_decision(
        self, found: Records, lane: str, feature_id: str, text: str, agent: str | None
    ) -> Answer:
        """The decision belongs to the run's user and app, as the question does."""
        answer = Answer(redact(text), agent)
        me, owner = self._settings.identity, found.record
        scope = {"run": me.run or self.id, "user": owner.user or me.user, "app": owner.app or me.app}
        try:
            with Session(self._settings.replaced(agent=agent or MAIN, **scope)) as session:
                answer.ref = decisions.store(
                    session, found.lanes[lane], feature_id, answer.text, agent is None
                )
        except LanememError as error:
            self._notice(f"the lane gets the answer, but later runs will not: {error}")
        return answer

    def _known(self, lane: str) -> str:
        if lane not in self._run.lane_names():
            raise NotFound(unknown("lane", lane, self._run.lane_names()))
        return lane


class DryRun(Run):
    """What `start` gives for `dry_run`. Nothing was made, so it has a summary and no more."""

    def __init__(self, opened: Opened, summary: RunSummary) -> None:
        super().__init__(opened, "")
        self._summary = summary

    def events(self) -> Iterator[Event]:
        return iter(())

    def wait(self) -> RunSummary:
        return self._summary

    def summary(self) -> RunSummary:
        return self._summary


def _said(agent: str | None) -> Said:
    return {"origin": "agent" if agent else authority.PERSON, "agent": agent}
