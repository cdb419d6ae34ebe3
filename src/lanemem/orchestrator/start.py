"""Starting a run. All that can be refused is refused before anything is made.

`start` takes over the process that calls it: its signals, and the children that it gets.
"""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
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
from lanemem.orchestrator import locations, preflight, runners, spending
from lanemem.orchestrator.supervisor import Supervisor
from lanemem.runs import (
    budget,
    commands,
    finding,
    request,
    store,
    summaries,
)
from lanemem.runs.model import LaneRecord, Limits, RunRecord
from lanemem.runs.records import Records
from lanemem.runs.request import Pace, RunRequest
from lanemem.runs.store import Run
from lanemem.runs.summaries import RunSummary
from lanemem.system import processes, watchdog

_MOST_NAMED = 50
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
    plan, run, typed_in = request.plan_of(asked), Run.new(settings.home), current_folder(settings)
    limits = budget.read_limits(Limits(), pace.budgets, pace.until, zones.local_zone(settings))
    repository = await repository_of(run, settings, typed_in)
    worktrees = store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], os.environ)
    record = RunRecord(
        lanes=plan.lanes,
        checkout=str(repository.folder),
        worktrees=str(worktrees),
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
    await locations.resolve_paths(repository, record, plan, typed_in, asked, observer.log)
    lanes = {name: LaneRecord(checklist) for name, checklist in plan.checklists.items()}
    await _look_at_checkout(repository, record, observer.log)
    has_agents = any(lane.launch.client or lane.launch.command for lane in record.lanes)
    needs_agents = has_agents or not asked.dry_run
    context = await prepare(Records(run, record, lanes), repository, observer.log, needs_agents)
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
        return await supervise(context, observer, None)


def current_folder(settings: Settings) -> Path:
    if settings.home.folder is None:
        raise LanememError("the current folder has been removed. Go to the project's checkout.")
    return Path(settings.home.folder)


async def repository_of(run: Run, settings: Settings, folder: Path) -> Repository:
    environment = dict(os.environ)
    for name in _NOT_INHERITED:
        environment.pop(name, None)
    environment["PATH"] = os.pathsep.join((str(run.folder / "bin"), environment.get("PATH", os.defpath)))
    # Unique, so that the watchdog of a killed supervisor does not end the next one's processes.
    environment[children.SUPERVISED] = f"{run.mark}{os.getpid()}-{time.time_ns()}/"
    return await open_repository(folder, environment, settings["lanes.check_timeout"])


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
    clients = clients_of(record)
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
        await context.prepare_client(client)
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


def clients_of(record: RunRecord) -> dict[str | None, Client]:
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


async def supervise(context: RunContext, observer: Observer, chosen: set[str] | None) -> RunSummary:
    """Only the `chosen` lanes start, or all if that is None."""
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
