"""Running a lane's agent once, within the limits. A run that the client cut short is repeated for free."""

from __future__ import annotations

import os
import time
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from anyio import to_thread

from lanemem import children, code_marks, files, limits
from lanemem.access import accounts
from lanemem.access.session import Session
from lanemem.clients.base import ACCOUNT, BUSY, CAPPED, ClientOutput, read_log
from lanemem.context.builder import ContextBuilder
from lanemem.errors import LanememError
from lanemem.git import environment
from lanemem.lanes import fixes, prompt, work_summary
from lanemem.lanes.lane import Lane
from lanemem.memory.entries import task_outcomes
from lanemem.redaction import redact
from lanemem.runs import model
from lanemem.runs.model import AttemptRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.system import cleanup, processes
from lanemem.text import one_line

if TYPE_CHECKING:
    from lanemem.lanes.attempt import Verdict

_SECONDS_FOR_GIT = 10
_LARGEST_LOG = 8 * 1024 * limits.MIB


class Task(NamedTuple):
    kind: str
    feature_id: str
    brief: prompt.Brief
    query: str
    # As the agent is to find it.
    checklist: Checklist
    # The failure that the prompt tells of.
    failure: str | None = None
    # Whether no other attempt would follow a failure.
    is_last: bool = False


class AgentResult(NamedTuple):
    record: AttemptRecord
    folder: Path
    # How the agent ended, for a prompt or a message, and whether that is worth telling.
    account: str
    is_notable: bool
    # Set if the work has been judged already, where it was done.
    verdict: Verdict | None = None


async def run_agent(lane: Lane, task: Task) -> AgentResult:
    while True:
        await _await_turn(lane)
        if lane.context.worktrees.is_corrected(lane.worktree):
            await lane.set_up()
        await lane.worktree.hand_over()
        run = AgentRun(lane, task)
        try:
            ran = await run.run()
        finally:
            run.record.ended = run.record.ended or time.time()
        run.record.outcome = _excuse(lane, run)
        if run.record.outcome is None:
            return ran
        lane.save(lane.checklist)


async def _await_turn(lane: Lane) -> None:
    context, gate = lane.context, lane.context.gates.get(lane.plan.launch.client or "")
    context.check_halt()
    while gate and (gate.is_closed or not lane.has_started_agent):
        if gate.is_hopeless:
            context.pause(
                f"{lane.plan.launch.client} is at its limit or unreachable until {_clock(gate.opens_at)}"
            )
        if gate.is_closed:
            lane.slot.give_up()  # Lanes of other clients go on meanwhile.
            await context.wait_until(gate.opens_at)
            await lane.slot.take()
        await context.wait_until(gate.book_start())
        lane.has_started_agent = True
    context.check_halt()


def _excuse(lane: Lane, run: AgentRun) -> str | None:
    """Why this run does not count as an attempt, if it does not."""
    client, reading, context = lane.plan.launch.client or "", run.reading, lane.context
    complaint = one_line(redact(reading.complaint), 500)
    if run.was_halted:
        return model.INTERRUPTED
    if reading.trouble == ACCOUNT:
        context.pause(f"{client} has an authentication or credit error: {complaint}")
    elif reading.trouble == BUSY:
        context.gates[client].close(reading.reset)
        context.save()
        until = _clock(context.gates[client].opens_at)
        lane.log.warning(
            "waiting out a rate limit or an outage", client=client, until=until, reason=complaint
        )
    elif not run.is_excused:
        if client:
            context.gates[client].note_success()
        return None
    return reading.trouble


def _clock(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


class AgentRun:
    def __init__(self, lane: Lane, task: Task) -> None:
        self.reading = ClientOutput()
        self.was_halted = False
        number = len(lane.record.attempts) + 1
        self.record = AttemptRecord(number, task.kind, task.feature_id, time.time())
        self.record.allowance = lane.context.allowance()
        lane.record.attempts.append(self.record)
        self.lane, self.task = lane, task
        self.folder = lane.context.run.attempt_folder(lane.name, number)
        # Under this name the prompt's memory is noted, so that hooks do not give it again.
        self.session = f"{lane.context.run.id}/{lane.name}/{number}" if lane.plan.launch.client else None
        self._ending = "ran out of time"
        self._size, self._grew_at = 0, time.monotonic()

    @property
    def is_excused(self) -> bool:
        """Whether its client met a trouble that is not the agent's fault."""
        trouble, allowance = self.reading.trouble, self.record.allowance
        if trouble == CAPPED:
            return bool(allowance and (self.reading.cost or 0) >= allowance * 0.99)
        return trouble in (ACCOUNT, BUSY)

    async def run(self) -> AgentResult:
        lane = self.lane
        task = self.task
        with lane.context.database.transaction():
            lane.lend_checklist(task.checklist, may_change=task.kind == model.PLAN)
            lane.announce(
                "attempt_started", task=task.kind, feature=task.feature_id, attempt=self.record.number
            )
        return await lane.context.place.run_agent(self, await to_thread.run_sync(self._prepare))

    async def execute(self, text: str) -> AgentResult:
        """On this machine, with this prompt."""
        lane, path = self.lane, self.folder / "agent.log"
        with processes.open_log(path) as log, open(path, "rb") as unread:
            with open(self.folder / "prompt.md", "w+b", opener=files.open_private) as stdin:
                stdin.write(text.encode(errors="replace"))
                stdin.seek(0)
                try:
                    code = await self._execute(stdin, log, unread)
                finally:
                    self.read(unread, is_finished=True)
                    processes.mask_secrets(log)
            tail = processes.tail_of(log)
        await to_thread.run_sync(self.note_own_edits)
        lane.client.finish(code, tail, self.reading)
        self.record.summary = work_summary.collect(lane, self.reading.last_message)
        if code is not None:
            self._ending = f"exited with {code}"
        said = redact(self.reading.complaint)
        if not said and self.reading.tokens is None:  # Otherwise the log ends with the client's events.
            said = tail
        account = f"The agent {self._ending}.\n{said}".strip()
        return AgentResult(self.record, self.folder, account, code != 0 or bool(self.reading.complaint))

    async def _execute(self, stdin: IO[bytes], log: IO[bytes], unread: IO[bytes]) -> int | None:
        lane = self.lane
        mark = f"{lane.worktree.env[children.SUPERVISED]}{lane.name}/"
        env = {**lane.worktree.env, **environment.NO_PROMPTS, **lane.client.environment}
        env |= lane.environment(self.task.feature_id)
        env |= {children.SUPERVISED: mark, "LANEMEM_TASK": self.task.kind}
        if self.session:
            env["LANEMEM_SESSION"] = self.session
        if lane.context.record.no_memory:
            env[children.NO_MEMORY] = "1"
        self._grew_at = time.monotonic()
        code = await processes.run(
            lane.client.command(lane.plan.launch, self.record.allowance),
            lane.context.worktrees.working_folder(lane.worktree),
            lane.client.starting_environment(env),
            stdin=stdin,
            stdout=log,
            stderr=log,
            timeout=lane.context.settings["lanes.attempt_timeout"],
            must_end=lambda: self._must_end(unread),
            stop_signal=lane.client.stop_signal,
        )
        # What it left running could change the worktree while that is being checked.
        if cleanup.marked(mark, cleanup.orphans(processes.waited_for)):
            await to_thread.run_sync(cleanup.end, lambda: cleanup.marked(mark))
        return code

    def _must_end(self, unread: IO[bytes]) -> bool:
        self.read(unread, is_finished=False)
        size = os.fstat(unread.fileno()).st_size
        silence = self.lane.context.settings["lanes.silence_timeout"]
        if size != self._size:
            self._size, self._grew_at = size, time.monotonic()
        if silence and time.monotonic() - self._grew_at > silence:
            self._ending = f"printed nothing for {silence:g} s, and was ended"
            return True
        if size > _LARGEST_LOG:
            self._ending = f"printed more than {limits.size_name(_LARGEST_LOG)}, and was ended"
            return True
        self.was_halted = self.lane.context.is_halted()
        return self.was_halted or self.reading.is_stuck

    def read(self, unread: IO[bytes], is_finished: bool) -> None:
        read_log(self.lane.client, unread, self.reading, is_finished)
        self.record.tokens, self.record.cost = self.reading.tokens, self.reading.cost

    def _prepare(self) -> str:
        """Return the prompt. This waits for the disk, so it runs beside the other lanes."""
        lane, task = self.lane, self.task
        work_summary.discard(lane)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        memory = ""
        try:
            memory = self._memory()
        except LanememError as error:
            lane.log.warning("no memory for the prompt", reason=str(error))
        return prompt.whole(lane, task.brief, memory, task.kind)

    def _memory(self) -> str:
        lane, task = self.lane, self.task
        subject = task.checklist.get(task.feature_id).description
        traits = task_outcomes.traits_of(subject, lane.plan.traits | task.checklist.details(task.feature_id))
        settings = lane.settings_for(self.session)
        settings.no_memory = lane.context.record.no_memory
        asked = fixes.for_attempt(lane, task.failure)
        with Session(settings) as session:
            block = ContextBuilder(session).for_attempt(
                task.query, traits, self._changed_files(), asked, known=task.brief.refs
            )
        fixes.note_shown(lane, task.failure, block)
        accounts.note_chance(settings, accounts.LANE_PROMPT, block)
        return block.text

    def _changed_files(self) -> list[str]:
        """What the lane has changed and not yet merged."""
        lane = self.lane
        if self.record.number == 1 or not lane.record.merged:
            return []
        listing = ("diff", "--name-only", "--no-renames", "-z", lane.record.merged, "--")
        names = code_marks.ask_git(str(lane.worktree.folder), *listing, seconds=_SECONDS_FOR_GIT)
        return names.split("\0")[:-1]

    def note_own_edits(self) -> None:
        try:
            with Session(self.lane.settings_for(None)) as session:
                session.note_own_edits()
        except (LanememError, OSError) as error:  # Its notes may then be said to be outdated.
            self.lane.log.warning("cannot compare the lane's notes with its edits", reason=str(error))
