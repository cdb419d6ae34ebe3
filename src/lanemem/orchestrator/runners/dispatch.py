"""Runners as the place of a run's set-ups, attempts and checks.

Each lane still has a worktree with the supervisor, where nothing runs. It mirrors the lane's work: a job
starts from it, and what the job has pushed comes back into it. So merging and steering know of no runner.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskStatus

from lanemem import files, limits
from lanemem.access import runners
from lanemem.clients.base import Launch
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError, RedisDown
from lanemem.git import standing
from lanemem.git.exchange import Exchange
from lanemem.git.standing import Standing
from lanemem.git.worktree import Worktree
from lanemem.lanes import fixes
from lanemem.lanes.attempt import Verdict
from lanemem.lanes.executor import AgentResult, AgentRun
from lanemem.lanes.lane import Lane
from lanemem.lanes.place import Checked, Place
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator.runners import messages
from lanemem.orchestrator.runners.following import Follower
from lanemem.orchestrator.runners.link import Link, open_namespace
from lanemem.orchestrator.runners.messages import AttemptOrder, CheckOrder, Order, Report, Result
from lanemem.runs import model
from lanemem.runs.current_feature import failure_record
from lanemem.runs.model import AttemptRecord, Limits
from lanemem.runs.plans.plan import LanePlan
from lanemem.system.faults import MachineFault
from lanemem.system.processes import Finished
from lanemem.text import count

_WATCH_SECONDS = 1
_ATTEMPT_LOGS = re.compile(r"agent\.log|check-\d+\.log")
# Each names a file of the supervisor's, so the runner puts its own in their place.
_OWN_PATHS = ("LANEMEM_HOME", "LANEMEM_FEATURES")


class Runners(Place):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        assert context.record.remote is not None
        self._remote = context.record.remote
        self._link = Link(open_namespace(context.settings), context.settings["redis.url"])
        self._exchange = Exchange(context.repository.git, self._remote, context.run.id)
        self._attempts: set[Follower] = set()
        # None until they have been looked for, and while Redis is away.
        self._runners: list[runners.RunnerStatus] | None = None
        self._is_redis_away = False

    async def check_ready(self) -> None:
        await self._exchange.require_remote()
        self._use_slots_of(await to_thread.run_sync(runners.alive, self._link.namespace))

    @property
    def is_checking(self) -> bool:
        return any(follower.has_agent_ended for follower in self._attempts)

    async def serve(self, *, task_status: TaskStatus[None]) -> None:
        async with self._link.opened():
            await self._watch()
            task_status.started()
            while True:
                await anyio.sleep(_WATCH_SECONDS)
                await self._watch()

    async def _watch(self) -> None:
        context = self._context
        try:
            await self._link.stay_connected()
            found = await to_thread.run_sync(runners.alive, self._link.namespace, abandon_on_cancel=True)
        except RedisDown as outage:
            if not self._is_redis_away:
                context.log.warning("the run waits for Redis", reason=str(outage))
            self._runners, self._is_redis_away = None, True
            return
        if found and found != self._runners:
            names = ", ".join(f"{runner['name']} ({count(runner['slots'], 'slot')})" for runner in found)
            context.announce("runners_changed", names)
        elif found != self._runners:
            context.announce(
                "waiting_for_runners", "there is no runner. Start `lanemem runner` on some machine."
            )
        self._runners, self._is_redis_away = found, False
        self._use_slots_of(found)

    def _use_slots_of(self, found: list[runners.RunnerStatus]) -> None:
        context = self._context
        slots = max(sum(runner["slots"] for runner in found), 1)
        most = context.record.max_parallel or context.settings["lanes.max_parallel"] or slots
        context.max_parallel = context.slots.total_tokens = min(most, slots)

    async def recover(self, lane: Lane) -> None:
        for record in lane.record.attempts:
            if record.job:
                follower = self._follower_of(lane, record, record.job)
                await follower.call_off()
                await self._take_late_work(lane, record)
                record.forget_job()
                lane.save()

    async def _take_late_work(self, lane: Lane, record: AttemptRecord) -> None:
        if record.job_pushed is None:
            return
        tree, pushed = lane.worktree, model.built(Standing, record.job_pushed)
        await self._exchange.fetch(pushed.commits)
        files_now = await standing.files_of(tree, await standing.of(tree, lane.last_pass))
        if files_now == record.job_files:
            await standing.restore(tree, pushed)
        else:  # A person has worked here since.
            branch = f"{lane.side_branch}-late"
            await tree.git("update-ref", f"refs/heads/{branch}", pushed.work or pushed.commit)
            lane.note(f"What the runner {record.runner} had done is kept on the branch {branch}.")

    async def run_agent(self, run: AgentRun, prompt: str) -> AgentResult:
        lane, record = run.lane, run.record
        files.publish(run.folder / "prompt.md", prompt.encode(errors="replace"), durable=False)
        order = await self._attempt_order(run, prompt)
        await self._exchange.push(order.commits)
        record.job, record.job_files = order.job, await standing.files_of(lane.worktree, order.standing)
        lane.save()
        follower = self._follower_of(lane, record, order.job)
        self._attempts.add(follower)
        try:
            result = await follower.see_through(order, partial(self._must_end, follower))
        except anyio.get_cancelled_exc_class():
            await follower.call_off()
            with anyio.CancelScope(shield=True), suppress(LanememError, OSError):
                await self._mirror(lane, record, follower.standing)
            raise
        finally:
            self._attempts.remove(follower)
        with anyio.CancelScope(shield=True):
            await self._mirror(lane, record, follower.standing)
        return await self._take_result(run, result)

    def _must_end(self, follower: Follower) -> bool:
        """Once the run is at a limit no agent goes on, but its checks do."""
        return self._context.is_halted() and not (follower.has_agent_ended and self._runners)

    def _waits_in_vain(self) -> bool:
        return self._context.is_halted() and not self._runners

    def _follower_of(self, lane: Lane, record: AttemptRecord, job: str) -> Follower:
        folder = self._context.run.attempt_folder(lane.name, record.number)

        def place_of(log: str) -> Path | None:
            if log == messages.SETUP_LOG:
                return self._context.run.setup_log(lane.name)
            return folder / log if _ATTEMPT_LOGS.fullmatch(log) else None

        return Follower(self._link, job, place_of, partial(_take_report, lane, record))

    async def _attempt_order(self, run: AgentRun, prompt: str) -> Order:
        lane, task = run.lane, run.task
        branches = {}
        kept_on = lane.record.features.get(task.feature_id, model.FeatureRecord()).kept_on
        if kept_on and (commit := await lane.worktree.git.commit_of(f"refs/heads/{kept_on}")):
            branches[kept_on] = commit
        start = await standing.of(lane.worktree, lane.last_pass)
        order = self._order(start, [replace(lane.plan, source=None)])
        order.checklist = messages.as_text(task.checklist.data)
        order.attempt = AttemptOrder(
            kind=task.kind,
            feature=task.feature_id,
            prompt=prompt,
            is_last=task.is_last,
            is_judged=task.kind != model.PLAN,
            number=run.record.number,
            allowance=run.record.allowance,
            outcomes=[attempt.outcome for attempt in lane.record.attempts[:-1]],
            last_pass=lane.last_pass,
            session_state=files.read_state(SessionState(lane.settings_for(run.session)).path),
            last_failure=files.read_state(failure_record(lane.checklist_path)),
            branches=branches,
        )
        return order

    def _order(self, start: Standing, lanes: list[LanePlan]) -> Order:
        context = self._context
        # Limits are the supervisor's to keep, and on its runner the job is a local one.
        record = replace(
            context.record,
            lanes=lanes,
            checkout="",
            worktrees="",
            limits=Limits(),
            launch=Launch(),
            warnings=[],
            resets={},
            remote=None,
        )
        settings = {key: context.settings[key] for key in messages.SHARED_SETTINGS}
        return Order(
            os.urandom(8).hex(), context.run.id, self._link.channel, self._remote, record, settings, start
        )

    async def _mirror(self, lane: Lane, record: AttemptRecord, pushed: Standing | None) -> None:
        if pushed:
            await self._exchange.fetch(pushed.commits)
            await standing.restore(lane.worktree, pushed)
        record.forget_job()

    async def _take_result(self, run: AgentRun, result: Result) -> AgentResult:
        lane, record = run.lane, run.record
        for note in result.notes:
            lane.note(note)
        for branch, commit in result.branches.items():
            if branch.startswith(self._context.run.side_branch(lane.name)):
                await self._exchange.fetch([commit])
                await lane.worktree.git("update-ref", f"refs/heads/{branch}", commit)
        if result.fault:
            record.outcome = model.MACHINE
        self._raise_trouble(result)
        if result.is_lost or result.record is None or result.reading is None:
            run.was_halted = True
            if not self._context.is_halted() and record.runner:
                lane.note(
                    f"Attempt {record.number} was cut off on the runner {record.runner}, and does not count."
                )
                lane.announce("runner_lost", attempt=record.number, runner=record.runner)
            return AgentResult(record, run.folder, "", False)
        run.reading = result.reading
        record.tokens, record.cost = result.record.tokens, result.record.cost
        record.error, record.summary = result.record.error, result.record.summary
        record.is_claimed = result.record.is_claimed
        await to_thread.run_sync(run.note_own_edits)
        ran = AgentResult(record, run.folder, result.account, result.is_notable)
        if result.checklist is not None:
            files.publish(lane.checklist_path, messages.as_bytes(result.checklist), durable=False)
        if not result.is_judged:
            return ran
        lane.take_checklist_back()
        await self._note_checks(run, result)
        return ran._replace(verdict=Verdict(result.commit, result.failure, result.blocker))

    async def _note_checks(self, run: AgentRun, result: Result) -> None:
        """Fixes are learned here, since a check may fail on one runner and pass on another."""
        lane, feature_id = run.lane, run.task.feature_id
        for check in result.checks:
            log = run.folder / os.path.basename(check.log)
            await fixes.note_check(lane, check.command, feature_id, lane.worktree, log, check.has_passed)
            if check.has_passed and lane.worktree.is_held:
                variables = lane.environment(feature_id)
                await self._context.note_pass(
                    check.command, lane.worktree, variables, check.seconds, check.is_faithful
                )

    def _raise_trouble(self, result: Result) -> None:
        for warning in result.warnings:
            named = f"On the runner {result.runner}: {warning}"
            if named not in self._context.record.warnings:
                self._context.record.warn(named)
                self._context.log.warning(named)
        if result.fault:
            raise MachineFault(f"the runner {result.runner} cannot do its job: {result.fault}")
        if result.error:
            raise LanememError(f"On the runner {result.runner}: {result.error}")

    async def run_check(
        self, command: str, tree: Worktree, variables: Mapping[str, str], log: Path, is_final: bool
    ) -> Checked:
        logs = {messages.CHECK_LOG: log, messages.SETUP_LOG: self._context.run.setup_log(tree.folder.name)}
        while not self._waits_in_vain():
            order = self._check_order(command, tree, variables, is_final)
            await self._exchange.push(order.commits)
            follower = Follower(self._link, order.job, logs.get)
            try:
                result = await follower.see_through(order, self._waits_in_vain)
            except anyio.get_cancelled_exc_class():
                await follower.call_off()
                raise
            self._raise_trouble(result)
            if not result.is_lost:
                self._context.log.info("checked", runner=result.runner, exit_code=result.code)
                return Checked(Finished(result.code, result.tail), result.seconds)
        raise LanememError("There is no runner to check it.")

    def _check_order(
        self, command: str, tree: Worktree, variables: Mapping[str, str], is_final: bool
    ) -> Order:
        order = self._order(Standing(tree.held_commit, is_held=True), [])
        passed_on = {name: value for name, value in variables.items() if name not in _OWN_PATHS}
        order.check = CheckOrder(command, passed_on, is_final)
        if checklist := variables.get("LANEMEM_FEATURES"):
            order.checklist = messages.as_text(files.read_bytes(checklist, limits.CHECKLIST))
        return order


def _take_report(lane: Lane, record: AttemptRecord, report: Report) -> None:
    if report.tokens is not None:
        record.tokens = report.tokens
    if report.cost is not None:
        record.cost = report.cost
    if record.runner is None:
        record.runner = report.runner
        lane.save()
        lane.announce("attempt_taken", attempt=record.number, runner=report.runner)
    if report.standing:  # Its runner may be gone by the time that a killed supervisor is resumed.
        record.job_pushed = asdict(report.standing)
        lane.save()
    if report.has_agent_ended and record.outcome is None:
        record.ended = time.time()
        lane.save()
