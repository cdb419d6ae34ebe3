"""Starting, resuming and stopping runs. All that can be refused is refused before anything is made.

`start` and `resume` take over the process that calls them: its signals, and the children that it gets.
"""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from lanemem import children, files, zones
from lanemem.clients import registry
from lanemem.clients.base import Client
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.git import included, index
from lanemem.git.repository import Repository, open_repository
from lanemem.identity import MAIN
from lanemem.lanes.editable import installs
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import cleaning, places, preflight, runners, spending
from lanemem.orchestrator.supervisor import Supervisor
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
from lanemem.system import cleanup, processes, watchdog

_MOST_NAMED = 50
_SECONDS_TO_STOP = 30
# Those of a session that starts a run are not its lanes'.
_NOT_INHERITED = (
    "LANEMEM_SESSION",
    "LANEMEM_FEATURE",
    "LANEMEM_FEATURES",
    "LANEMEM_TASK",
    "LANEMEM_PORT",
    "CLAUDE_PROJECT_DIR",
    children.NO_MEMORY,
)

# It is entered once the run can be stopped by a signal, and is given the run's id.
Display = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Observer:
    log: FilteringBoundLogger
    display: Display = nullcontext


async def start(settings: Settings, asked: RunRequest, pace: Pace, observer: Observer) -> RunSummary:
    """Run the lanes to their end."""
    plan, run, typed_in = request.plan_of(asked), Run.new(settings.home), _folder(settings)
    limits = budget.read_limits(Limits(), pace.budgets, pace.until, zones.local_zone(settings))
    repository = await repository_of(run, settings, typed_in)
    record = RunRecord(
        lanes=plan.lanes,
        checkout=str(repository.folder),
        worktrees=str(
            store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], os.environ)
        ),
        base=await repository.base_commit(asked.base),
        check=plan.check,
        setup=plan.setup,
        teardown=plan.teardown,
        no_memory=plan.no_memory,
        plans_first=asked.features_checklist,
        max_parallel=pace.max_parallel,
        max_attempts=pace.max_attempts or settings["lanes.max_attempts"],
        limits=limits,
        user=settings.identity.user,
        app=settings.identity.app,
        number=finding.next_number(settings.home),
        launch=plan.launch,
        overruled=request.overruled_by(asked),
        remote=request.remote_of(asked),
    )
    await places.resolve_paths(repository, record, plan, typed_in, asked, observer.log)
    lanes = {name: LaneRecord(checklist) for name, checklist in plan.checklists.items()}
    await _look_at_checkout(repository, record, observer.log)
    has_agents = any(lane.launch.client or lane.launch.command for lane in record.lanes)
    context = await prepare(
        Records(run, record, lanes), repository, observer.log, has_agents or not asked.dry_run
    )
    if asked.dry_run:
        summary = summaries.of_run(run, record, lanes)
        return {
            **summary,
            "run": None,
            "branch": None,
            "status": "dry-run",
            "max_parallel": context.max_parallel,
        }
    settings.home.make()
    for lane in plan.lanes:
        settings.home.reserve_name(lane.agent)
    with commands.holding_new(context.records) as context.database:
        return await _supervise(context, observer, None)


async def resume(settings: Settings, asked: ResumeRequest, pace: Pace, observer: Observer) -> RunSummary:
    """Go on with a run. One that was ended on purpose has to be named, or given a new limit.

    A lane or a correction is also handed to a supervisor that is at work, and then this returns at once.
    """
    run = (
        finding.find_lane(settings, asked.lane, asked.run)
        if asked.lane
        else finding.find_run(settings, asked.run)
    )
    budget.read_limits(
        Limits(), pace.budgets, pace.until, zones.local_zone(settings)
    )  # A typo is refused first.
    if asked.lane or asked.is_correction:
        steering.refuse_own_agents(run, settings.identity)
        if await _hand_in(settings, run, asked, observer.log):
            if pace != Pace():
                observer.log.warning("the run is going, so its limits stay. Stop it to change them.")
            return summaries.of_run(*read_run(run))
    seconds = _SECONDS_TO_STOP if asked.lane or asked.is_correction else 0.5
    with commands.locked(run, seconds), commands.holding(run) as held:
        cleanup.end(lambda: cleanup.marked(run.mark))
        _, record, lanes = records = held.records
        record.limits = budget.read_limits(
            record.limits, pace.budgets, pace.until, zones.local_zone(settings)
        )
        is_meant = bool(asked != ResumeRequest() or pace.budgets or pace.until)
        _take_up_additions(held, observer.log)
        if reason := _why_not(records, is_meant):
            observer.log.info("nothing to resume", run=run.id, reason=reason)
            _name_crashed(settings, observer.log)
            return summaries.of_run(*records)
        record.max_parallel = pace.max_parallel or record.max_parallel
        record.max_attempts = pace.max_attempts or record.max_attempts
        context = await _take_over(settings, held, observer.log, needs_agents=True)
        if asked.lane:
            return await _supervise(context, observer, {asked.lane})
        for lane in lanes.values():
            if _goes_on(lane, is_meant):
                states.take(states.RESUME, lane)
                lane.is_stopped_alone = False
        states.revive_skipped(record, lanes)
        return await _supervise(context, observer, None)


async def serve_commands(settings: Settings, run: Run, observer: Observer) -> RunSummary:
    """Supervise a run that has ended for as long as commands wait, and start no agent."""
    with commands.locked(run), commands.holding(run) as held:
        cleanup.end(lambda: cleanup.marked(run.mark))
        context = await _take_over(settings, held, observer.log, needs_agents=False)
        return await _supervise(context, observer, set())


async def try_out(settings: Settings, run: Run, command: Command) -> None:
    """Refuse a new lane or a correction for what `mega` would have refused."""
    _, record, lanes = records = read_run(run)
    steering.apply(records, command, at_work=())
    repository = await _find_again(run, record, settings)
    if command.correction:
        preflight.check_agents(record, _clients(record), repository.env["PATH"])
    copied_in = await included.find(repository)
    await preflight.check_commands(record, lanes, repository.git, is_set_up=False, included=copied_in)


async def stop(settings: Settings, run: Run) -> RunSummary:
    files.touch(run.stop_request)
    with commands.locked(run, _SECONDS_TO_STOP), commands.holding(run) as held:
        cleanup.end(lambda: cleanup.marked(run.mark))
        _, record, lanes = held.records
        if record.status in states.STOP_RUN.sources:
            states.take(states.STOP_RUN, record)
            record.reason = "`lanemem stop` was run"
            held.database.save(record, lanes)
        files.remove(run.stop_request)
        if record.teardown:
            await cleaning.tear_down(await _find_again(run, record, settings), held)
    return summaries.of_run(*held.records)


async def clean(settings: Settings) -> cleaning.Cleaned:
    return await cleaning.clean(settings, await open_repository(_folder(settings), os.environ))


def _folder(settings: Settings) -> Path:
    if settings.home.folder is None:
        raise LanememError("the current folder has been removed. Go to the project's checkout.")
    return Path(settings.home.folder)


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
        await places.resolve_protected(repository, record, plan, _folder(settings), log)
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


async def _take_over(
    settings: Settings, held: Held, log: FilteringBoundLogger, needs_agents: bool
) -> RunContext:
    run, record, lanes = held.records
    repository = await _find_again(run, record, settings)
    folder = store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], os.environ)
    await places.follow(run, record, lanes, repository, folder)
    await _refuse_if_checked_out(run, record, repository)
    context = await prepare(held.records, repository, log, needs_agents)
    context.database = held.database
    files.remove(run.stop_request)
    return context


def _name_crashed(settings: Settings, log: FilteringBoundLogger) -> None:
    for run in finding.all_runs(settings):
        heading = heading_of(run)
        if heading and heading.status == model.RUNNING and not run.is_live:
            log.warning("another run has crashed", go_on_with=f"lanemem resume {run.id}")


def _why_not(records: Records, is_meant: bool) -> str | None:
    run, record, lanes = records
    on_purpose = f"it was stopped on purpose. To go on, name it: lanemem resume {run.id}"
    is_stopped = record.status == model.STOPPED and record.reason != model.LANE_WAS_STOPPED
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


async def repository_of(run: Run, settings: Settings, folder: Path) -> Repository:
    environment = dict(os.environ)
    for name in _NOT_INHERITED:
        environment.pop(name, None)
    environment["PATH"] = os.pathsep.join((str(run.folder / "bin"), environment.get("PATH", os.defpath)))
    # Unique, so that the watchdog of a killed supervisor does not end the next one's processes.
    environment[children.SUPERVISED] = f"{run.mark}{os.getpid()}-{time.time_ns()}/"
    return await open_repository(folder, environment, settings["lanes.check_timeout"])


async def _find_again(run: Run, record: RunRecord, settings: Settings) -> Repository:
    return await places.find_again(run, record, _folder(settings), partial(repository_of, run, settings))


async def _look_at_checkout(repository: Repository, record: RunRecord, log: FilteringBoundLogger) -> None:
    changed = await repository.uncommitted()
    if len(changed) > _MOST_NAMED:
        changed[_MOST_NAMED:] = [f"and {len(changed) - _MOST_NAMED} more"]
    if changed:
        log.warning("uncommitted changes are left out of the lanes", files=changed)
    has_submodules = await index.entry_in(repository.git, record.base, ".gitmodules")
    if has_submodules and "submodule" not in (record.setup or ""):
        log.warning("submodules are empty in lanes unless the set-up runs `git submodule update --init`")
    if await repository.git.commit_of("refs/heads/lanemem"):
        raise LanememError("a branch named 'lanemem' leaves no room for branches under lanemem/. Rename it.")


async def prepare(
    records: Records, repository: Repository, log: FilteringBoundLogger, needs_agents: bool
) -> RunContext:
    run, record, lanes = records
    settings = Settings(run.home, agent=MAIN, run=run.id, user=record.user, app=record.app)
    clients = _clients(record)
    if needs_agents:
        preflight.check_agents(record, clients, repository.env["PATH"])
    context = RunContext(run, record, lanes, settings, repository, clients, log)
    if record.remote:
        await _use_runners(context)
        return context
    copied_in = context.worktrees.included = await included.find(repository)
    await preflight.check_commands(record, lanes, repository.git, is_set_up=False, included=copied_in)
    checks = preflight.all_checks(record, lanes)
    context.worktrees.installs = await installs.find(repository, record, checks, copied_in)
    if not needs_agents:
        return context
    for client in clients.values():
        for warning in await client.prepare(settings, repository.folder, repository.env):
            record.warn(warning)
    for notice in (*record.warnings, spending.warning_of_cap(settings), _warning_of_keys(context)):
        if notice:
            log.warning(notice)
    return context


async def _use_runners(context: RunContext) -> None:
    runners.require_docket()
    from lanemem.orchestrator.runners.dispatch import Runners

    await preflight.check_commands(context.record, context.lanes, context.repository.git, is_set_up=False)
    context.place = place = Runners(context)
    await place.check_ready()
    if notice := spending.warning_of_cap(context.settings):
        context.log.warning(notice)


def _clients(record: RunRecord) -> dict[str | None, Client]:
    return {lane.launch.client: registry.named(lane.launch.client) for lane in record.lanes}


def _warning_of_keys(context: RunContext) -> str | None:
    passed_on = []
    for name, client in context.clients.items():
        for variable in client.key_variables:
            if context.repository.env.get(variable):
                passed_on.append(f"{variable} is passed on to {name}")
    if not passed_on:
        return None
    return f"{', and '.join(passed_on)}. That may move the bill from your subscription to the key."


async def _supervise(context: RunContext, observer: Observer, chosen: set[str] | None) -> RunSummary:
    write_launcher(context.run.folder / "bin" / "lanemem", context.repository.env)
    with watchdog.watching(context.repository.env[children.SUPERVISED]) as watchdog_id:
        processes.waited_for.add(watchdog_id)
        await Supervisor(context, chosen).run(lambda: observer.display(context.run.id))
    return summaries.of_run(context.run, context.record, context.lanes)


def write_launcher(path: Path, environment: Mapping[str, str]) -> None:
    """Give agents this very lanemem, whether or not it is on the user's PATH."""
    # The worktree's own modules stay off its import path.
    import_path = f"PYTHONPATH={shlex.quote(environment.get('PYTHONPATH', ''))}"
    command = shlex.join(children.python("lanemem"))
    files.publish(path, os.fsencode(f'#!/bin/sh\nexport {import_path}\nexec {command} "$@"\n'))
    path.chmod(0o700)
