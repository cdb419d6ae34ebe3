"""One job on a runner: a run of its own with at most one lane, carried out by the code of local runs.

It has a new worktree, and leaves nothing behind. So it does not matter which runner gets a lane's next job.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import anyio
from anyio import to_thread
from structlog.typing import FilteringBoundLogger

from lanemem import children, files, limits
from lanemem.config import Settings
from lanemem.context.session_state import SessionState
from lanemem.errors import LanememError, describe
from lanemem.git import standing
from lanemem.git.commands import GitError
from lanemem.git.exchange import Exchange
from lanemem.git.repository import Repository
from lanemem.git.standing import Standing
from lanemem.git.worktree import Worktree
from lanemem.lanes import attempt, working
from lanemem.lanes.executor import AgentRun, Task
from lanemem.lanes.lane import Lane, variables_of
from lanemem.lanes.prompt import Brief
from lanemem.lanes.run_context import RunContext
from lanemem.lanes.turns import Turns
from lanemem.lanes.worktrees import MERGING, SetupFailed, Worktrees
from lanemem.orchestrator import start
from lanemem.orchestrator.runners import messages
from lanemem.orchestrator.runners.messages import AttemptOrder, CheckOrder, Order, RanCheck, Report, Result
from lanemem.orchestrator.runners.reporting import Reporter
from lanemem.runs import store
from lanemem.runs.current_feature import failure_record
from lanemem.runs.database import RunDatabase
from lanemem.runs.model import AttemptRecord, LaneRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.records import Records
from lanemem.runs.store import Run
from lanemem.system import cleanup, faults, processes
from lanemem.system.ports import Ports

ORDER_FILE = "order.json"
# Keeps what a runner has fetched, so that the next fetch brings only what is new.
_FETCHED_REF = "refs/lanemem/fetched"


@dataclass
class Machine:
    """What the jobs of one runner share."""

    name: str
    settings: Settings
    checkout: Path
    log: FilteringBoundLogger
    # Begins the marks of all their processes.
    mark: str
    ports: Ports
    turns: Turns = field(default_factory=lambda: Turns(one_at_a_time=False))
    adding: anyio.Lock = field(default_factory=anyio.Lock)
    fetching: anyio.Lock = field(default_factory=anyio.Lock)
    hook_turn: anyio.Lock = field(default_factory=anyio.Lock)


@dataclass(frozen=True)
class JobRun(Run):
    """Its files and branches are the job's own, so a runner may share a repository with the supervisor."""

    job: str
    runner_mark: str

    @property
    def folder(self) -> Path:
        return Path(self.home.jobs, self.job)

    @property
    def mark(self) -> str:
        return f"{self.runner_mark}{self.job}/"

    @property
    def branches(self) -> str:
        return f"lanemem/job/{self.job}"

    @property
    def supervisors_side_branches(self) -> str:
        """What stands in the supervisor's repository for `side_branch()`."""
        return super().side_branch()

    def lane_branch(self, lane: str) -> str:
        return f"{self.branches}/lane/{lane}"

    def side_branch(self, *name: object) -> str:
        return "/".join(map(str, (self.branches, "blocked", *name)))


class _JobPorts(Ports):
    """One port of the runner's. Its locks are the process's, so all jobs have to go through one file."""

    def __init__(self, shared: Ports, job: str) -> None:
        self._shared, self._job = shared, job

    def reserve(self, worktree: str, preferred: int | None) -> int:
        return self._shared.reserve(self._job, preferred)


class _ReportingLane(Lane):
    """It only tells of its checks. The supervisor learns from them."""

    def __init__(self, context: RunContext, plan: LanePlan, reporter: Reporter) -> None:
        super().__init__(context, plan)
        self.checks: dict[str, RanCheck] = {}
        self._reporter = reporter
        self._has_ignored_files: bool | None = None

    async def run_check(
        self,
        check: str,
        feature_id: str,
        tree: Worktree,
        log: Path,
        is_final: bool = True,
        may_reuse: bool = False,
    ) -> str | None:
        context = self.context
        if self._has_ignored_files is None:
            self._has_ignored_files = await self.has_more_than_the_commit()
        is_faithful = not self._has_ignored_files and not await context.worktrees.is_stale(tree)
        failure = await context.check(check, tree, self.environment(feature_id), log, is_final)
        seconds = self.record.of(feature_id).check_seconds
        if check == context.record.check:
            seconds = context.check_seconds
        self.checks[log.name] = RanCheck(check, log.name, failure is None, seconds, is_faithful)
        self._reporter.add_log(log.name, log, tree.folder)
        return failure


class _ReportingRun(AgentRun):
    def __init__(self, lane: Lane, task: Task, reporter: Reporter) -> None:
        super().__init__(lane, task)
        self._reporter = reporter
        self._spent: tuple[int | None, float | None] = (None, None)

    def read(self, unread: IO[bytes], is_finished: bool) -> None:
        super().read(unread, is_finished)
        self._reporter.add_agent_output(self.folder / messages.AGENT_LOG, is_finished)
        if self._spent != (self.record.tokens, self.record.cost):
            self._spent = (self.record.tokens, self.record.cost)
            self._reporter.add(Report(tokens=self.record.tokens, cost=self.record.cost))


class Job:
    def __init__(self, machine: Machine, order: Order, reporter: Reporter) -> None:
        self.result = Result(is_lost=True)
        self._machine = machine
        self._order = order
        self._reporter = reporter
        self._run = JobRun(machine.settings.home, order.run, order.job, machine.mark)
        self._closing = ExitStack()
        # Each is set once it exists.
        self._repository: Repository | None = None
        self._exchange: Exchange | None = None
        self._context: RunContext | None = None
        self._lane: _ReportingLane | None = None
        # Whether the worktree has the lane's work, and whether only the agent changes it just now.
        self._has_work = False
        self._is_agents_turn = False
        self._pushed = order.standing

    async def carry_out(self) -> None:
        """If this is cancelled, the result stays lost."""
        try:
            context = await self._open()
        except (LanememError, OSError) as error:
            self.result = Result(fault=describe(error))
            return
        try:
            if self._order.attempt:
                self.result = await self._attempt(context, self._order.attempt)
            elif self._order.check:
                self.result = await self._check(context, self._order.check)
        except (LanememError, OSError) as error:
            if context.pause_if_machines(error) and context.halt:
                self.result = Result(fault=context.halt[1])
            else:
                self.result = Result(error=describe(error))

    async def _open(self) -> RunContext:
        machine, order, run = self._machine, self._order, self._run
        files.make_folder(run.folder)
        self._closing.enter_context(run.lock())
        files.publish(run.folder / ORDER_FILE, messages.as_json(order).encode(), durable=False)
        repository = await self._find_repository()
        self._exchange = exchange = Exchange(repository.git, order.remote, order.run)
        await exchange.require_remote()
        async with machine.fetching:
            await exchange.fetch(order.commits)
            with suppress(GitError):  # Another runner in this repository is doing the same.
                await repository.git("update-ref", _FETCHED_REF, order.record.tip or order.record.base)
        lanes = {plan.name: self._lane_record() for plan in order.record.lanes}
        records = Records(run, order.record, lanes)
        context = await start.prepare(records, repository, machine.log.bind(job=order.job), bool(lanes))
        context.settings = context.settings.replaced(**order.settings)
        context.turns = machine.turns
        context.worktrees.share(machine.turns, _JobPorts(machine.ports, order.job), machine.adding)
        RunDatabase.create(run, order.record, lanes)
        context.database = self._closing.enter_context(RunDatabase.open(run))
        start.write_launcher(run.folder / "bin" / "lanemem", repository.env)
        self._context = context
        return context

    async def _find_repository(self) -> Repository:
        machine, record = self._machine, self._order.record
        settings = machine.settings.replaced(**self._order.settings)
        found = await start.repository_of(self._run, settings, machine.checkout)
        self._repository = replace(found, hook_turn=machine.hook_turn)
        folder = store.worktrees_folder(self._run, found.folder, settings["lanes.worktrees"], os.environ)
        record.checkout, record.worktrees = str(found.folder), str(folder.with_name(f"job-{self._order.job}"))
        return self._repository

    def _checklist(self) -> Checklist:
        return Checklist(messages.as_bytes(self._order.checklist or ""), "features.json")

    def _lane_record(self) -> LaneRecord:
        asked = self._order.attempt
        assert asked is not None
        record = LaneRecord(self._checklist(), last_pass=asked.last_pass, merged=asked.last_pass)
        for number, outcome in enumerate(asked.outcomes, start=1):
            record.attempts.append(AttemptRecord(number, asked.kind, asked.feature, 0, 0, outcome))
        return record

    async def _attempt(self, context: RunContext, asked: AttemptOrder) -> Result:
        self._lane = lane = _ReportingLane(context, context.record.lanes[0], self._reporter)
        lane.checklist.write(lane.checklist_path)
        await self._open_lane(lane, asked)
        task = Task(asked.kind, asked.feature, Brief("", "", []), "", lane.checklist)
        run = _ReportingRun(lane, task, self._reporter)
        run.record.allowance = asked.allowance
        lane.lend_checklist(task.checklist, may_change=not asked.is_judged)
        files.make_folder(run.folder)
        if asked.last_failure:
            files.write_state(failure_record(lane.checklist_path), asked.last_failure)
        if asked.session_state:
            files.write_state(SessionState(lane.settings_for(run.session)).path, asked.session_state)
        self._is_agents_turn = True
        ran = await run.execute(self._with_own_names(asked.prompt))
        self._is_agents_turn = False
        self._reporter.add(Report(has_agent_ended=True))
        result = Result(
            record=run.record, reading=run.reading, account=ran.account, is_notable=ran.is_notable
        )
        if not asked.is_judged:
            result.checklist = ""
            with suppress(LanememError):
                result.checklist = messages.as_text(files.read_bytes(lane.checklist_path, limits.CHECKLIST))
        elif not run.is_excused:
            verdict = await attempt.judge(lane, task, ran, asked.is_last)
            result.commit, result.failure, result.blocker = verdict.commit, verdict.failure, verdict.blocker
            result.is_judged, result.checks = True, list(lane.checks.values())
            await working.note_ignored(lane, f"on the runner {self._machine.name}, until its job ends")
        return result

    async def _open_lane(self, lane: Lane, asked: AttemptOrder) -> None:
        """The set-up runs on the last pass, as it would have in a worktree that had stayed."""
        try:
            await lane.open(asked.last_pass)
        finally:
            self._report_setup(lane.name)
        for branch, commit in asked.branches.items():
            await lane.worktree.git("update-ref", f"refs/heads/{self._with_own_names(branch)}", commit)
        await standing.restore(lane.worktree, replace(self._order.standing, is_held=False))
        self._has_work = True

    async def _check(self, context: RunContext, asked: CheckOrder) -> Result:
        run, worktrees = self._run, context.worktrees
        variables = dict(asked.variables)
        if self._order.checklist is not None:
            checklist = run.folder / "features.json"
            files.publish(checklist, self._checklist().data, durable=False)
            variables |= {"LANEMEM_HOME": run.home.path, "LANEMEM_FEATURES": str(checklist)}
        tree = await worktrees.make(MERGING, self._order.standing.commit, context.record.warn, {})
        try:
            await worktrees.set_up(tree, {})
        except SetupFailed as failure:  # The commit may have broken it, and so does not pass.
            context.blame_full_disk(str(failure))
            self._reporter.add(Report(log=messages.CHECK_LOG, text=f"{failure}\n", begins=True))
            return Result(code=1, tail=str(failure))
        finally:
            self._report_setup(MERGING)
        await tree.refresh()
        log = run.folder / messages.CHECK_LOG
        finished, seconds = await context.place.run_check(asked.command, tree, variables, log, asked.is_final)
        self._reporter.add_log(messages.CHECK_LOG, log, tree.folder)
        return Result(code=finished.code, tail=finished.tail, seconds=seconds)

    def _report_setup(self, name: str) -> None:
        log = self._run.setup_log(name)
        self._reporter.add_log(messages.SETUP_LOG, log, Path(self._order.record.worktrees, name))

    async def push_new_commits(self) -> None:
        """While the job runs, so that another runner could go on from them."""
        if not (self._lane and self._has_work):
            return
        tree = self._lane.worktree
        branch, head = await tree.position()
        if head is None or head == self._pushed.commit or branch != tree.ref:
            return
        # While the supervisor's code has the worktree, only a commit that is held is whole.
        is_settled = self._is_agents_turn or (tree.state.held_at and tree.held_commit == head)
        if is_settled and not await self._is_tainted(head):
            await self._push(Standing(head))

    async def _is_tainted(self, commit: str) -> bool:
        assert self._lane is not None
        return await standing.is_tainted(
            self._lane.worktree, commit, self._lane.last_pass, self._order.commits
        )

    async def _push(self, reached: Standing) -> None:
        assert self._exchange is not None
        await self._exchange.push(reached.commits)
        self._pushed = reached
        self._reporter.add(Report(standing=reached))

    async def hand_back(self) -> None:
        """However the job has ended: push all of its work."""
        lane = self._lane
        if not (lane and self._has_work):
            return
        # Only the agent's. Those of the set-up stay until the teardown has run.
        await _end_processes(f"{lane.worktree.env[children.SUPERVISED]}{lane.name}/")
        try:
            if not lane.worktree.is_held and (refusal := await lane.keeper.return_to_branch()):
                lane.note(refusal)
            await self._push(await self._publishable(lane, await standing.of(lane.worktree, lane.last_pass)))
            await self._push_side_branches(lane)
        except (LanememError, OSError) as error:
            if faults.is_machines(error):
                self.result = Result(fault=describe(error))
            elif not (self.result.fault or self.result.error):
                self.result = Result(error=describe(error))

    async def _publishable(self, lane: Lane, reached: Standing) -> Standing:
        """An agent's own commits may hold what must stay here. Their other changes go as unfinished work."""
        if reached.is_held or not await self._is_tainted(reached.commit):
            return reached
        before = self._order.standing
        files_now = await standing.files_of(lane.worktree, reached)
        work = await lane.worktree.git.make_commit(files_now, [before.commit], "Unfinished work")
        return Standing(before.commit, work, before.merge_head)

    async def _push_side_branches(self, lane: Lane) -> None:
        assert self._exchange is not None and self._order.attempt is not None
        given = set(map(self._with_own_names, self._order.attempt.branches))
        for branch, commit in (await self._branches(self._run.side_branch())).items():
            if branch not in given and not await self._is_tainted(commit):
                await self._exchange.push([commit])
                self.result.branches[branch] = commit

    async def _branches(self, prefix: str) -> dict[str, str]:
        assert self._repository is not None
        form = "--format=%(refname:lstrip=2) %(objectname)"
        listed = await self._repository.git("for-each-ref", form, f"refs/heads/{prefix}")
        return dict(line.split(" ") for line in listed.splitlines())

    def _with_own_names(self, text: str) -> str:
        """Of side branches."""
        return text.replace(self._run.supervisors_side_branches, self._run.side_branch())

    def answer(self) -> str:
        """The result, with the supervisor's names for branches, and paths from the worktree's root."""
        result = self.result
        result.runner, result.delivery = self._machine.name, self._reporter.delivery
        result.warnings = self._order.record.warnings
        if self._lane:
            result.notes = self._lane.record.notes
        text = messages.as_json(result)
        text = text.replace(self._run.side_branch(), self._run.supervisors_side_branches)
        name = self._lane.name if self._lane else MERGING
        worktree_in_json = json.dumps(f"{self._order.record.worktrees}/{name}/")[1:-1]
        return text.replace(worktree_in_json, "")

    async def clear_away(self) -> None:
        """Tear down, and remove the worktree, branches and files. Also for a runner that was killed."""
        try:
            repository = self._repository or await self._find_repository()
            worktrees = Worktrees(self._run, self._order.record, repository)
            worktrees.share(self._machine.turns, self._machine.ports, self._machine.adding)
            await self._remove_worktree(worktrees)
            await _end_processes(self._run.mark)
            for branch in await self._branches(self._run.branches):
                await repository.git("update-ref", "-d", f"refs/heads/{branch}")
        except (LanememError, OSError) as error:
            self._machine.log.warning("cannot clear a job away", job=self._order.job, reason=describe(error))
        finally:
            self._machine.ports.release_one(self._order.job)
            shutil.rmtree(self._run.folder, ignore_errors=True)
            self._closing.close()

    async def _remove_worktree(self, worktrees: Worktrees) -> None:
        record = self._order.record
        name, variables = MERGING, {}
        note: Callable[[str], None] = self._lane.note if self._lane else record.warn
        if record.lanes:
            name, variables = record.lanes[0].name, variables_of(self._run, record, record.lanes[0])
        if record.teardown and (tree := worktrees.find(name, record.base, note)):
            await worktrees.tear_down(tree, variables)
        await worktrees.remove(name)
        await to_thread.run_sync(shutil.rmtree, worktrees.folder, True)


async def _end_processes(mark: str) -> None:
    if cleanup.marked(mark, cleanup.orphans(processes.waited_for)):
        await to_thread.run_sync(cleanup.end, lambda: cleanup.marked(mark))
