"""Starting, resuming and stopping runs. All that can be refused is refused before anything is made.

`start` and `resume` take over the process that calls them: its signals, and the children that it gets.
"""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from lanemem import children, files, zones
from lanemem.clients import registry
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.git import included, index
from lanemem.git.repository import Repository, open_repository
from lanemem.identity import MAIN
from lanemem.lanes.editable import installs
from lanemem.lanes.run_context import Progress, RunContext
from lanemem.orchestrator import cleaning, places, preflight, reports, spending
from lanemem.orchestrator.reports import Records
from lanemem.orchestrator.supervisor import Supervisor
from lanemem.runs import budget, events, model, request, store, summaries
from lanemem.runs.model import LaneRecord, Limits, RunRecord
from lanemem.runs.request import Pace, RunRequest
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

# It is entered once the run can be stopped by a signal, and is given a way to ask how the run is going.
Display = Callable[[Callable[[], Progress]], AbstractContextManager[object]]


@dataclass(frozen=True)
class Observer:
    log: FilteringBoundLogger
    display: Display = nullcontext


async def start(settings: Settings, asked: RunRequest, pace: Pace, observer: Observer) -> RunSummary:
    """Run the lanes to their end."""
    plan, run, typed_in = request.plan_of(asked), Run.new(settings.home), _folder(settings)
    limits = budget.read_limits(Limits(), pace.budgets, pace.until, zones.local_zone(settings))
    repository = await _open_repository(run, settings, typed_in)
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
        number=store.next_number(settings.home),
    )
    await places.resolve_paths(repository, record, plan, typed_in, asked.folder, observer.log)
    lanes = {name: LaneRecord(checklist) for name, checklist in plan.checklists.items()}
    await _look_at_checkout(repository, record, observer.log)
    context = await _prepare(Records(run, record, lanes), repository, observer.log, asked.dry_run)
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
    files.make_folder(run.folder)
    with _holding(run):
        for name, lane_record in lanes.items():
            lane_record.write(run, name)
            lane_record.checklist.write(run.checklist(name))
        return await _supervise(context, observer)


async def resume(settings: Settings, run_id: str | None, pace: Pace, observer: Observer) -> RunSummary:
    """Go on with a run. One that was ended on purpose has to be named, or given a new limit."""
    run = store.find_run(settings, run_id)
    with _holding(run):
        cleanup.end(lambda: cleanup.marked(run.mark))
        _, record, lanes = records = reports.read_run(run, is_live=False)
        record.limits = budget.read_limits(
            record.limits, pace.budgets, pace.until, zones.local_zone(settings)
        )
        is_meant = bool(run_id is not None or pace.budgets or pace.until)
        if reason := _why_not(records, is_meant):
            observer.log.info("nothing to resume", run=run.id, reason=reason)
            _name_crashed(settings, observer.log)
            return summaries.of_run(*records)
        record.max_parallel = pace.max_parallel or record.max_parallel
        record.max_attempts = pace.max_attempts or record.max_attempts
        repository = await _find_again(run, record, settings)
        folder = store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], os.environ)
        await places.follow(run, record, lanes, repository, folder)
        await _refuse_if_checked_out(run, record, repository)
        context = await _prepare(records, repository, observer.log, is_dry_run=False)
        if not run.events.exists():
            events.append(run, *events.from_records(record, lanes))
        for lane in filter(_is_unfinished, lanes.values()):
            lane.status = model.PENDING
        files.remove(run.stop_request)
        return await _supervise(context, observer)


async def stop(settings: Settings, run: Run) -> RunSummary:
    files.touch(run.stop_request)
    with _holding(run, _SECONDS_TO_STOP):
        cleanup.end(lambda: cleanup.marked(run.mark))
        _, record, lanes = reports.read_run(run, is_live=False)
        if record.status in (model.CRASHED, model.INTERRUPTED, model.PAUSED):
            record.status, record.reason = model.STOPPED, "`lanemem stop` was run"
            record.write(run)
        files.remove(run.stop_request)
        if record.teardown:
            await cleaning.tear_down(await _find_again(run, record, settings), run)
    return summaries.of_run(run, record, lanes)


async def clean(settings: Settings) -> cleaning.Cleaned:
    return await cleaning.clean(settings, await open_repository(_folder(settings), os.environ))


def _folder(settings: Settings) -> Path:
    if settings.home.folder is None:
        raise LanememError("the current folder has been removed. Go to the project's checkout.")
    return Path(settings.home.folder)


def _name_crashed(settings: Settings, log: FilteringBoundLogger) -> None:
    for run in store.all_runs(settings):
        if files.read_state(run.record).get("status") == model.RUNNING and not run.is_live:
            log.warning("another run has crashed", go_on_with=f"lanemem resume {run.id}")


def _why_not(records: Records, is_meant: bool) -> str | None:
    run, record, lanes = records
    if record.status == model.STOPPED:
        if limit := budget.exceeded(record.limits, model.all_attempts(lanes), record.seconds):
            return f"{limit}. To go on, give a new --budget or --until, or `none`."
        if not is_meant:
            return f"it was stopped on purpose. To go on, name it: lanemem resume {run.id}"
    if record.status not in (model.PASSED, model.FAILED) or files.names_in(run.answers):
        return None
    for lane in lanes.values():
        # Failing again every few minutes would help nobody, so a failed lane too waits to be named.
        if _is_unfinished(lane) and (is_meant or lane.status != model.FAILED):
            return None
    return "it has ended. `lanemem report` says what is left."


def _is_unfinished(lane: LaneRecord) -> bool:
    return lane.status not in (model.MERGED, model.BLOCKED, model.CONFLICT, model.SKIPPED)


async def _refuse_if_checked_out(run: Run, record: RunRecord, repository: Repository) -> None:
    """One of the run's own worktrees does not count: its agent is brought back."""
    where = await repository.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{run.branch}")
    if where and Path(where).parent != Path(record.worktrees):
        raise LanememError(
            f"{run.branch} is checked out in {where}, and would move under you. Switch away first."
        )


@contextmanager
def _holding(run: Run, seconds: float = 0.5) -> Iterator[None]:
    lock = run.lock()
    if not lock.acquire(seconds):
        raise LanememError(f"process {lock.holder()} is supervising the run {run.id}, and holds its lanes.")
    try:
        yield
    finally:
        lock.release()


async def _open_repository(run: Run, settings: Settings, folder: Path) -> Repository:
    environment = dict(os.environ)
    for name in _NOT_INHERITED:
        environment.pop(name, None)
    environment["PATH"] = os.pathsep.join((str(run.folder / "bin"), environment.get("PATH", os.defpath)))
    # Unique, so that the watchdog of a killed supervisor does not end the next one's processes.
    environment[children.SUPERVISED] = f"{run.mark}{os.getpid()}-{time.time_ns()}/"
    return await open_repository(folder, environment, settings["lanes.check_timeout"])


async def _find_again(run: Run, record: RunRecord, settings: Settings) -> Repository:
    return await places.find_again(run, record, _folder(settings), partial(_open_repository, run, settings))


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


async def _prepare(
    records: Records, repository: Repository, log: FilteringBoundLogger, is_dry_run: bool
) -> RunContext:
    run, record, lanes = records
    settings = Settings(run.home, agent=MAIN, run=run.id, user=record.user, app=record.app)
    clients = {lane.launch.client: registry.named(lane.launch.client) for lane in record.lanes}
    has_agents = any(lane.launch.client or lane.launch.command for lane in record.lanes)
    if has_agents or not is_dry_run:
        preflight.check_agents(record, clients, repository.env["PATH"])
    context = RunContext(run, record, lanes, settings, repository, clients, log)
    copied_in = context.worktrees.included = await included.find(repository)
    await preflight.check_commands(record, lanes, repository.git, is_set_up=False, included=copied_in)
    checks = preflight.all_checks(record, lanes)
    context.worktrees.installs = await installs.find(repository, record, checks, copied_in)
    for client in clients.values():
        for warning in await client.prepare(settings, repository.folder, repository.env):
            record.warn(warning)
    for notice in (*record.warnings, spending.warning_of_cap(settings), _warning_of_keys(context)):
        if notice:
            log.warning(notice)
    return context


def _warning_of_keys(context: RunContext) -> str | None:
    passed_on = []
    for name, client in context.clients.items():
        for variable in client.key_variables:
            if context.repository.env.get(variable):
                passed_on.append(f"{variable} is passed on to {name}")
    if not passed_on:
        return None
    return f"{', and '.join(passed_on)}. That may move the bill from your subscription to the key."


async def _supervise(context: RunContext, observer: Observer) -> RunSummary:
    _write_launcher(context.run.folder / "bin" / "lanemem", context.repository.env)
    with watchdog.watching(context.repository.env[children.SUPERVISED]) as watchdog_id:
        processes.waited_for.add(watchdog_id)
        await Supervisor(context).run(lambda: observer.display(context.progress))
    return summaries.of_run(context.run, context.record, context.lanes)


def _write_launcher(path: Path, environment: Mapping[str, str]) -> None:
    """Give agents this very lanemem, whether or not it is on the user's PATH."""
    # The worktree's own modules stay off its import path.
    import_path = f"PYTHONPATH={shlex.quote(environment.get('PYTHONPATH', ''))}"
    command = shlex.join(children.python("lanemem"))
    files.publish(path, os.fsencode(f'#!/bin/sh\nexport {import_path}\nexec {command} "$@"\n'))
    path.chmod(0o700)
