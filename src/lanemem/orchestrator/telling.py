"""What a supervisor tells main, and what it leaves in memory, of its lanes and of the run."""

from __future__ import annotations

from contextlib import suppress

from anyio import to_thread

from lanemem import limits
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.inbox import calls, messages
from lanemem.lanes import outcomes
from lanemem.lanes.lane import Lane
from lanemem.lanes.run_context import RunContext
from lanemem.learning.dreams import dreaming
from lanemem.queue.envelope import Envelope
from lanemem.runs import model, summaries
from lanemem.text import cut, one_line


class Teller:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._session = Session(context.settings)

    def of_start(self, lane: Lane) -> None:
        self._remember([outcomes.fate(self._session.writer, lane.name, lane.record)])

    def of_end(self, lane: Lane, is_news: bool = True) -> None:
        """It is no news to a person who has just stopped or dropped the lane."""
        context, writer = self._context, self._session.writer
        state = summaries.of_lane(*context.records, lane.plan)
        # The run says once for all that it is paused, and a question has had its message.
        if is_news and lane.record.status != model.PAUSED and not state["waiting"]:
            progress = f"{state['passing']} of {state['total']} features pass{summaries.remarks(state)}"
            lines = [
                f"Goal: {one_line(lane.plan.goal, 500)}",
                f"Run branch: {context.run.branch}",
                *state["notes"],
            ]
            title = calls.title_of_lane(lane.name, state["status"], progress)
            needs_person = state["status"] != model.MERGED or state["no_changes"]
            lane.tell_main(title, cut("\n".join(lines), limits.TEXT // 2), needs_person)
        fate = outcomes.fate(writer, lane.name, lane.record)
        self._remember([fate, *outcomes.outcomes(writer, context.run.id, lane.plan, lane.record)])

    def of_run(self) -> None:
        """If it has paused or failed for a reason of its own."""
        run, record, _ = self._context.records
        if record.status not in (model.PAUSED, model.FAILED) or not record.reason:
            return
        title = calls.title_of_run(run.id, record.status)
        body = f"{record.reason}\nWhen that is put right: lanemem resume {run.id}"
        with suppress(LanememError):
            self._session.send_message(title, body, source="mega", needs_person=True)

    async def settle_calls(self) -> None:
        await to_thread.run_sync(calls.settle, self._session, self._context.records)

    def notify(self) -> None:
        with Session(self._context.settings) as session:
            messages.notify(session, self._context.log.warning)

    def pass_on(self, may_dream: bool) -> None:
        """When the run has ended."""
        context = self._context
        try:
            self._session.pipeline.pass_on()
        except LanememError as error:
            context.log.warning("some writes are still queued", reason=str(error))
        self._session.close()
        self.notify()
        if may_dream and context.settings["dream.every"]:
            with suppress(LanememError, OSError):  # `dream status` tells of a failure.
                dreaming.dream(context.settings, may_ask=context.halt is None)

    def _remember(self, envelopes: list[Envelope]) -> None:
        try:
            self._session.send(*envelopes)
        except LanememError as error:
            self._context.log.error("cannot record what became of a lane", reason=str(error))
