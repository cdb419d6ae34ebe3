"""Taking up a run that exists: to resume, correct or stop it, or to carry out a person's commands.

`resume` and `serve_commands` take over the process that calls them, as `start.start` does.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from lanemem import files, zones
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.git import included
from lanemem.git.repository import Repository
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import cleaning, locations, preflight, start
from lanemem.orchestrator.start import Observer
from lanemem.runs import (
    additions,
    budget,
    commands,
    corrections,
    finding,
    model,
    request,
    states,
    steering,
    store,
    summaries,
)
from lanemem.runs.commands import Held
from lanemem.runs.corrections import Correction
from lanemem.runs.database import heading_of
from lanemem.runs.model import LaneRecord, Limits, RunRecord
from lanemem.runs.records import Records, read_run
from lanemem.runs.request import Pace, ResumeRequest, RunRequest
from lanemem.runs.steering import Command
from lanemem.runs.store import Run
from lanemem.runs.summaries import RunSummary
from lanemem.system import cleanup

_SECONDS_TO_STOP = 30


async def resume(settings: Settings, asked: ResumeRequest, pace: Pace, observer: Observer) -> RunSummary:
    """Go on with a run. One that was ended on purpose has to be named, or given a new limit.

    A lane or a correction is also handed to a supervisor that is at work, and then this returns at once.
    """
    if asked.lane:
        run = finding.find_lane(settings, asked.lane, asked.run)
    else:
        run = finding.find_run(settings, asked.run)
    zone = zones.local_zone(settings)
    budget.read_limits(Limits(), pace.budgets, pace.until, zone)  # A typo is refused first.
    seconds_for_lock = 0.5
    if asked.lane or asked.is_correction:
        steering.refuse_own_agents(run, settings.identity)
        if await _hand_in(settings, run, asked, observer.log):
            observer.log.info("handed to the run", reason="it is going, and takes this up by itself.")
            if pace != Pace():
                observer.log.warning("the run is going, so its limits stay. Stop it to change them.")
            return summaries.of_run(*read_run(run))
        seconds_for_lock = _SECONDS_TO_STOP  # Its supervisor may be just ending.
    with _taken_up(run, seconds_for_lock) as held:
        _, record, lanes = records = held.records
        record.limits = budget.read_limits(record.limits, pace.budgets, pace.until, zone)
        is_meant = bool(asked != ResumeRequest() or pace.budgets or pace.until)
        _take_up_additions(held, observer.log)
        if reason := _why_not_resume(records, is_meant):
            observer.log.info("nothing to resume", run=run.id, reason=reason)
            _name_crashed(settings, observer.log)
            return summaries.of_run(*records)
        record.max_parallel = pace.max_parallel or record.max_parallel
        record.max_attempts = pace.max_attempts or record.max_attempts
        context = await _context_of(settings, held, observer.log, needs_agents=True)
        if asked.lane:
            return await start.supervise(context, observer, {asked.lane})
        for lane in lanes.values():
            if _goes_on(lane, is_meant):
                states.take(states.RESUME, lane)
                lane.is_stopped_alone = False
        states.revive_skipped(record, lanes)
        return await start.supervise(context, observer, None)


async def serve_commands(settings: Settings, run: Run, observer: Observer) -> RunSummary:
    """Supervise a run that has ended for as long as commands wait, and start no agent."""
    with _taken_up(run) as held:
        context = await _context_of(settings, held, observer.log, needs_agents=False)
        return await start.supervise(context, observer, set())


async def try_out(settings: Settings, run: Run, command: Command) -> None:
    """Refuse a new lane or a correction for what `mega` would have refused."""
    _, record, lanes = records = read_run(run)
    steering.apply(records, command, at_work=())
    repository = await _find_again(run, record, settings)
    if command.correction:
        preflight.check_agents(record, start.clients_of(record), repository.env["PATH"])
    copied_in = await included.find(repository)
    await preflight.check_commands(record, lanes, repository.git, is_set_up=False, included=copied_in)


async def stop(settings: Settings, run: Run) -> RunSummary:
    files.touch(run.stop_request)
    with _taken_up(run, _SECONDS_TO_STOP) as held:
        _, record, lanes = held.records
        if record.status in states.STOP_RUN.sources:
            states.take(states.STOP_RUN, record)
            record.reason = "`lanemem stop` was run"
            held.database.save(record, lanes)
        files.remove(run.stop_request)
        if record.teardown:
            await cleaning.tear_down(await _find_again(run, record, settings), held)
    return summaries.of_run(*held.records)


@contextmanager
def _taken_up(run: Run, seconds_for_lock: float = 0.5) -> Iterator[Held]:
    """Hold the run, and end the processes that an earlier supervisor has left."""
    with commands.locked(run, seconds_for_lock), commands.holding(run) as held:
        cleanup.end(lambda: cleanup.marked(run.mark))
        yield held


async def _hand_in(settings: Settings, run: Run, asked: ResumeRequest, log: FilteringBoundLogger) -> bool:
    """Return whether a supervisor has taken it up."""
    wanted = []
    if asked.is_correction:
        wanted.append(Command(steering.CORRECT, correction=await _correction(settings, run, asked, log)))
        await try_out(settings, run, wanted[0])
    if asked.lane:
        wanted.append(Command(steering.RESUME, asked.lane))
    is_live = False
    for command in wanted:
        is_live = commands.send(run, command).is_live
    return is_live


async def _correction(
    settings: Settings, run: Run, asked: ResumeRequest, log: FilteringBoundLogger
) -> Correction:
    record = read_run(run).record
    plan = None
    if asked.plan:
        plan = request.read_plan(RunRequest(plan=asked.plan))
        repository = await _find_again(run, record, settings)
        await locations.resolve_protected(repository, record, plan, start.current_folder(settings), log)
    return corrections.of_request(record, asked, plan)


def _take_up_additions(held: Held, log: FilteringBoundLogger) -> None:
    run, record, lanes = held.records
    for plan in record.lanes:
        lane = lanes[plan.name]
        for path in additions.files_of(run, plan):
            found = additions.take_up(lane, path, is_source=path != run.checklist(plan.name))
            for refusal in found.refusals:
                log.warning("a change to the checklist was not taken up", lane=plan.name, reason=refusal)
            if found.added:
                additions.give_work(lane)
            if found.added or found.refusals:
                held.database.save_lane(plan.name, lane)


async def _context_of(
    settings: Settings, held: Held, log: FilteringBoundLogger, needs_agents: bool
) -> RunContext:
    run, record, lanes = held.records
    repository = await _find_again(run, record, settings)
    folder = store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], os.environ)
    await locations.follow(run, record, lanes, repository, folder)
    await _refuse_if_checked_out(run, record, repository)
    context = await start.prepare(held.records, repository, log, needs_agents)
    context.database = held.database
    files.remove(run.stop_request)
    return context


def _name_crashed(settings: Settings, log: FilteringBoundLogger) -> None:
    for run in finding.all_runs(settings):
        heading = heading_of(run)
        if heading and heading.status == model.RUNNING and not run.is_live:
            log.warning("another run has crashed", go_on_with=f"lanemem resume {run.id}")


def _why_not_resume(records: Records, is_meant: bool) -> str | None:
    run, record, lanes = records
    on_purpose = f"it was stopped on purpose. To go on, name it: lanemem resume {run.id}"
    is_stopped = record.status == model.STOPPED and record.reason not in model.REASONS_OF_SINGLE_LANES
    if is_stopped:
        if limit := budget.exceeded(record.limits, model.all_attempts(lanes), record.seconds):
            return f"{limit}. To go on, give a new --budget or --until, or `none`."
        return None if is_meant else on_purpose
    if record.status not in (model.PASSED, model.FAILED, model.STOPPED) or record.is_tip_unchecked:
        return None
    for lane in lanes.values():
        # Failing again every few minutes would help nobody, so a failed lane too waits to be named.
        if _goes_on(lane, is_meant) and (is_meant or lane.status != model.FAILED):
            return None
    if record.status == model.STOPPED:
        return on_purpose
    return "it has ended. `lanemem report` says what is left."


def _goes_on(lane: LaneRecord, is_meant: bool) -> bool:
    return lane.status in states.RESUME.sources and (is_meant or not lane.is_stopped_alone)


async def _refuse_if_checked_out(run: Run, record: RunRecord, repository: Repository) -> None:
    """One of the run's own worktrees does not count: its agent is brought back."""
    where = await repository.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{run.branch}")
    if where and Path(where).parent != Path(record.worktrees):
        raise LanememError(
            f"{run.branch} is checked out in {where}, and would move under you. Switch away first."
        )


async def _find_again(run: Run, record: RunRecord, settings: Settings) -> Repository:
    return await locations.find_again(
        run, record, start.current_folder(settings), partial(start.repository_of, run, settings)
    )
