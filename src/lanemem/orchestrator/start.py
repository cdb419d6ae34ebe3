"""Starting, resuming and stopping runs. All that can be refused is refused before anything is made."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from structlog.typing import FilteringBoundLogger

from lanemem import children, files, zones
from lanemem.access.session import Session
from lanemem.clients import registry
from lanemem.config import Settings
from lanemem.context.builder import ContextBuilder
from lanemem.errors import LanememError
from lanemem.git import included, index
from lanemem.git.repository import Repository, open_repository
from lanemem.identity import MAIN
from lanemem.lanes.editable import installs
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import cleaning, places, preflight, reports, spending
from lanemem.orchestrator.supervisor import Supervisor
from lanemem.runs import budget, model, store
from lanemem.runs.model import LaneRecord, Limits, RunRecord
from lanemem.runs.plans.plan import Plan
from lanemem.runs.store import Run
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
)


@dataclass(frozen=True)
class Options:
    environment: Mapping[str, str]
    log: FilteringBoundLogger
    max_parallel: int | None = None
    max_attempts: int | None = None
    budgets: list[str] = field(default_factory=list)
    until: str | None = None
    # Shows a run for as long as it is entered.
    display: Callable[[RunContext], AbstractContextManager[object]] = nullcontext


@dataclass(frozen=True)
class Start:
    # Relative paths count from here.
    typed_in: Path
    base: str = "HEAD"
    # Takes the place of the plan's.
    folder: str | None = None
    plans_first: bool = False
    is_dry_run: bool = False


async def mega(settings: Settings, plan: Plan, options: Options, start: Start) -> dict[str, Any]:
    """Run a plan's lanes to their end, and report."""
    run, identity, dry_run = Run.new(settings.home), settings.identity, start.is_dry_run
    limits = budget.read_limits(Limits(), options.budgets, options.until, zones.local_zone(settings))
    repository = await _open_repository(run, start.typed_in, settings, options.environment)
    record = RunRecord(
        plan.lanes,
        str(repository.folder),
        str(store.worktrees_folder(run, repository.folder, settings["lanes.worktrees"], options.environment)),
        await repository.base_commit(start.base),
        plan.check,
        plan.setup,
        start.plans_first,
        options.max_parallel,
        options.max_attempts or settings["lanes.max_attempts"],
        limits,
        identity.user,
        identity.app,
        number=store.next_number(settings.home),
        teardown=plan.teardown,
    )
    await places.resolve_paths(repository, record, plan, start.typed_in, start.folder, options.log)
    lanes = {name: LaneRecord(checklist) for name, checklist in plan.checklists.items()}
    await _look_at_checkout(repository, record, options.log)
    context = await _prepare(run, record, lanes, repository, options, dry_run)
    if dry_run:
        dry = {"run": None, "branch": None, "status": "dry-run", "max_parallel": context.max_parallel}
        return reports.summary(run, record, lanes) | dry
    settings.home.make()
    for lane in plan.lanes:
        settings.home.reserve_name(lane.agent)
    files.make_folder(run.folder)
    with _holding(run):
        for name, lane_record in lanes.items():
            lane_record.write(run, name)
            lane_record.checklist.write(run.checklist(name))
        return await _supervise(context, options)


async def resume(settings: Settings, run_id: str | None, options: Options) -> dict[str, Any]:
    """Go on with a run. One that was ended on purpose has to be named, or given a new limit."""
    run = store.find_run(settings, run_id)
    with _holding(run):
        cleanup.end(lambda: cleanup.marked(run.mark))
        record, lanes = reports.read_run(run, is_live=False)
        is_meant = run_id is not None or options.budgets or options.until
        record.limits = budget.read_limits(
            record.limits, options.budgets, options.until, zones.local_zone(settings)
        )
        if reason := _why_not(run, record, lanes, bool(is_meant)):
            options.log.info("nothing to resume", run=run.id, reason=reason)
            _name_crashed(settings, options.log)
            return reports.summary(run, record, lanes)
        record.max_parallel = options.max_parallel or record.max_parallel
        record.max_attempts = options.max_attempts or record.max_attempts
        repository = await _find_again(run, record, settings, options.environment)
        folder = store.worktrees_folder(
            run, repository.folder, settings["lanes.worktrees"], options.environment
        )
        await places.follow(run, record, lanes, repository, folder)
        where = await repository.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{run.branch}")
        if where and Path(where).parent != Path(record.worktrees):
            raise LanememError(
                f"{run.branch} is checked out in {where}, and would move under you. Switch away first."
            )
        context = await _prepare(run, record, lanes, repository, options, dry_run=False)
        for lane in filter(_is_unfinished, lanes.values()):
            lane.status = model.PENDING
        files.remove(run.stop_request)
        return await _supervise(context, options)


async def stop(settings: Settings, run_id: str | None, environment: Mapping[str, str]) -> dict[str, Any]:
    """By default the newest run that is live, or else the newest."""
    live = (run for run in store.all_runs(settings) if run_id is None and run.is_live)
    run = next(live, None) or store.find_run(settings, run_id)
    files.touch(run.stop_request)
    with _holding(run, _SECONDS_TO_STOP):
        cleanup.end(lambda: cleanup.marked(run.mark))
        record, lanes = reports.read_run(run, is_live=False)
        if record.status in (model.CRASHED, model.INTERRUPTED, model.PAUSED):
            record.status, record.reason = model.STOPPED, "`lanemem stop` was run"
            record.write(run)
        files.remove(run.stop_request)
        if record.teardown:
            await cleaning.tear_down(await _find_again(run, record, settings, environment), run)
    return reports.summary(run, record, lanes)


def _name_crashed(settings: Settings, log: FilteringBoundLogger) -> None:
    for run in store.all_runs(settings):
        if files.read_state(run.record).get("status") == model.RUNNING and not run.is_live:
            log.warning("another run has crashed", go_on_with=f"lanemem resume {run.id}")


def _why_not(run: Run, record: RunRecord, lanes: dict[str, LaneRecord], is_meant: bool) -> str | None:
    if record.status == model.STOPPED:
        attempts = (attempt for lane in lanes.values() for attempt in lane.attempts)
        if limit := budget.exceeded(record.limits, attempts, record.seconds):
            return f"{limit}. To go on, give a new --budget or --until, or `none`."
        if not is_meant:
            return f"it was stopped on purpose. To go on, name it: lanemem resume {run.id}"
    if record.status in (model.PASSED, model.FAILED):
        # Failing again every few minutes would help nobody, so a failed lane too waits to be named.
        waiting = [
            lane
            for lane in lanes.values()
            if _is_unfinished(lane) and (is_meant or lane.status != model.FAILED)
        ]
        if not (waiting or files.names_in(run.answers)):
            return "it has ended. `lanemem report` says what is left."
    return None


def _is_unfinished(lane: LaneRecord) -> bool:
    return lane.status not in (model.MERGED, model.BLOCKED, model.CONFLICT, model.SKIPPED)


@contextmanager
def _holding(run: Run, seconds: float = 0.5) -> Iterator[None]:
    lock = run.lock()
    if not lock.acquire(seconds):
        raise LanememError(f"process {lock.holder()} is supervising the run {run.id}, and holds its lanes.")
    try:
        yield
    finally:
        lock.release()


async def _open_repository(
    run: Run, folder: Path, settings: Settings, inherited: Mapping[str, str]
) -> Repository:
    environment = {name: value for name, value in inherited.items() if name not in _NOT_INHERITED}
    environment["PATH"] = os.pathsep.join((str(run.folder / "bin"), environment.get("PATH", os.defpath)))
    # Unique, so that the warden of a killed supervisor does not end the next one's processes.
    environment[children.SUPERVISED] = f"{run.mark}{os.getpid()}-{time.time_ns()}/"
    return await open_repository(folder, environment, settings["lanes.check_timeout"])


async def _find_again(
    run: Run, record: RunRecord, settings: Settings, inherited: Mapping[str, str]
) -> Repository:
    return await places.find_again(
        run, record, Path.cwd(), lambda folder: _open_repository(run, folder, settings, inherited)
    )


async def _look_at_checkout(repository: Repository, record: RunRecord, log: FilteringBoundLogger) -> None:
    if changed := await repository.uncommitted():
        more = {"more": len(changed) - _MOST_NAMED} if len(changed) > _MOST_NAMED else {}
        log.warning("uncommitted changes are left out of the lanes", files=changed[:_MOST_NAMED], **more)
    if "submodule" not in (record.setup or "") and await index.entry_in(
        repository.git, record.base, ".gitmodules"
    ):
        log.warning("submodules are empty in lanes unless the set-up runs `git submodule update --init`")
    if await repository.git.commit_of("refs/heads/lanemem"):
        raise LanememError("a branch named 'lanemem' leaves no room for branches under lanemem/. Rename it.")


async def _prepare(
    run: Run,
    record: RunRecord,
    lanes: dict[str, LaneRecord],
    repository: Repository,
    options: Options,
    dry_run: bool,
) -> RunContext:
    settings = Settings(run.home, agent=MAIN, run=run.id, user=record.user, app=record.app)
    used = {name: registry.named(name) for name in {lane.launch.client for lane in record.lanes}}
    if not dry_run or any(lane.launch.client or lane.launch.command for lane in record.lanes):
        preflight.check_agents(record, used, repository.env["PATH"])
    context = RunContext(run, record, lanes, settings, repository, used, options.log, _brief)
    worktrees = context.worktrees
    worktrees.included = await included.find(repository)
    await preflight.check_commands(
        record, lanes, repository.git, is_set_up=False, included=worktrees.included
    )
    worktrees.installs = await installs.find(
        repository, record, preflight.all_checks(record, lanes), worktrees.included
    )
    for client in used.values():
        for warning in await client.prepare(settings, repository.folder, repository.env):
            record.warn(warning)
    for warning in filter(
        None, [*record.warnings, spending.warning_of_cap(settings), _warning_of_keys(context)]
    ):
        options.log.warning(warning)
    return context


def _warning_of_keys(context: RunContext) -> str | None:
    passed_on = [
        f"{variable} is passed on to {name}"
        for name, client in context.clients.items()
        for variable in client.key_variables
        if context.repository.env.get(variable)
    ]
    if not passed_on:
        return None
    return f"{', and '.join(passed_on)}. That may move the bill from your subscription to the key."


def _brief(session: Session, query: str, traits: dict[str, str | None]) -> str:
    return ContextBuilder(session).for_attempt(query, traits).text


async def _supervise(context: RunContext, options: Options) -> dict[str, Any]:
    _write_launcher(context.run.folder / "bin" / "lanemem", options.environment)
    with (
        watchdog.watching(context.repository.env[children.SUPERVISED]) as warden_id,
        options.display(context),
    ):
        processes.waited_for.add(warden_id)
        await Supervisor(context).run()
    return reports.summary(context.run, context.record, context.lanes)


def _write_launcher(path: Path, environment: Mapping[str, str]) -> None:
    """Give agents this very lanemem, whether or not it is on the user's PATH."""
    # The worktree's own modules stay off its import path.
    import_path = f"PYTHONPATH={shlex.quote(environment.get('PYTHONPATH', ''))}"
    command = shlex.join(children.python("lanemem"))
    files.publish(path, os.fsencode(f'#!/bin/sh\nexport {import_path}\nexec {command} "$@"\n'))
    path.chmod(0o700)
