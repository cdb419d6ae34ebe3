"""Starting, resuming and stopping runs. All that can be refused is refused before anything is made."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from structlog.typing import FilteringBoundLogger

from lanemem import children, files, zones
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.lanes import budget, clients, preflight
from lanemem.lanes.history import records, runs
from lanemem.lanes.history.records import LaneRecord, Limits, RunRecord
from lanemem.lanes.history.runs import Run
from lanemem.lanes.plans.plan import Plan
from lanemem.lanes.repository import git
from lanemem.lanes.repository.git import Git
from lanemem.lanes.run_context import RunContext
from lanemem.lanes.spawning import processes, strays, warden
from lanemem.orchestrator.prompting.briefing import Briefing
from lanemem.orchestrator.running import reporting, spending
from lanemem.orchestrator.running.supervisor import Supervisor

_MOST_NAMED = 50
_SECONDS_TO_STOP = 30
# Those of a session that starts a run are not its lanes'.
_NOT_INHERITED = (
    "LANEMEM_SESSION",
    "LANEMEM_FEATURE",
    "LANEMEM_FEATURES",
    "LANEMEM_TASK",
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


async def mega(
    settings: Settings, plan: Plan, options: Options, base: str, plans_first: bool, dry_run: bool
) -> dict[str, Any]:
    """Run a plan's lanes to their end, and report."""
    run, identity = Run.new(settings.home), settings.identity
    limits = budget.read_limits(Limits(), options.budgets, options.until, zones.local_zone(settings))
    repository = await _open_repository(run, Path.cwd(), settings, options)
    record = RunRecord(
        plan.lanes,
        str(repository.folder),
        str(runs.worktrees_folder(run, repository.folder, options.environment)),
        await git.base_commit(repository, base),
        plan.check,
        plan.setup,
        plans_first,
        options.max_parallel,
        options.max_attempts or settings["lanes.max_attempts"],
        limits,
        identity.user,
        identity.app,
    )
    lanes = {name: LaneRecord(checklist) for name, checklist in plan.checklists.items()}
    await _look_at_checkout(repository, record.base, options.log)
    context = await _prepare(run, record, lanes, repository, options, dry_run)
    if dry_run:
        dry = {"run": None, "branch": None, "status": "dry-run", "max_parallel": context.max_parallel}
        return reporting.summary(run, record, lanes) | dry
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
    run = runs.find_run(settings, run_id)
    with _holding(run):
        strays.end(lambda: strays.marked(f"{run.id}/"))
        record, lanes = reporting.read_run(run, is_live=False)
        is_meant = run_id is not None or options.budgets or options.until
        record.limits = budget.read_limits(
            record.limits, options.budgets, options.until, zones.local_zone(settings)
        )
        if reason := _why_not(run, record, lanes, bool(is_meant)):
            options.log.info("nothing to resume", run=run.id, reason=reason)
            _name_crashed(settings, options.log)
            return reporting.summary(run, record, lanes)
        record.max_parallel = options.max_parallel or record.max_parallel
        record.max_attempts = options.max_attempts or record.max_attempts
        folder = Path(record.checkout) if os.path.isdir(record.checkout) else Path.cwd()
        repository = await _open_repository(run, folder, settings, options)
        if where := await repository("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{run.branch}"):
            raise LanememError(
                f"{run.branch} is checked out in {where}, and would move under you. Switch away first."
            )
        context = await _prepare(run, record, lanes, repository, options, dry_run=False)
        for lane in filter(_is_unfinished, lanes.values()):
            lane.status = records.PENDING
        files.remove(run.stop_request)
        return await _supervise(context, options)


def stop(settings: Settings, run_id: str | None) -> dict[str, Any]:
    """By default the newest run that is live, or else the newest."""
    live = (run for run in runs.all_runs(settings) if run_id is None and run.is_live)
    run = next(live, None) or runs.find_run(settings, run_id)
    files.touch(run.stop_request)
    with _holding(run, _SECONDS_TO_STOP):
        strays.end(lambda: strays.marked(f"{run.id}/"))
        record, lanes = reporting.read_run(run, is_live=False)
        if record.status in (records.CRASHED, records.INTERRUPTED, records.PAUSED):
            record.status, record.reason = records.STOPPED, "`lanemem stop` was run"
            record.write(run)
        files.remove(run.stop_request)
    return reporting.summary(run, record, lanes)


def _name_crashed(settings: Settings, log: FilteringBoundLogger) -> None:
    for run in runs.all_runs(settings):
        if files.read_state(run.record).get("status") == records.RUNNING and not run.is_live:
            log.warning("another run has crashed", go_on_with=f"lanemem resume {run.id}")


def _why_not(run: Run, record: RunRecord, lanes: dict[str, LaneRecord], is_meant: bool) -> str | None:
    if record.status == records.STOPPED:
        attempts = (attempt for lane in lanes.values() for attempt in lane.attempts)
        if limit := budget.exceeded(record.limits, attempts, record.seconds):
            return f"{limit}. To go on, give a new --budget or --until, or `none`."
        if not is_meant:
            return f"it was stopped on purpose. To go on, name it: lanemem resume {run.id}"
    if record.status in (records.PASSED, records.FAILED):
        # Failing again every few minutes would help nobody, so a failed lane too waits to be named.
        waiting = [
            lane
            for lane in lanes.values()
            if _is_unfinished(lane) and (is_meant or lane.status != records.FAILED)
        ]
        if not (waiting or files.names_in(run.answers)):
            return "it has ended. `lanemem report` says what is left."
    return None


def _is_unfinished(lane: LaneRecord) -> bool:
    return lane.status not in (records.MERGED, records.BLOCKED, records.CONFLICT, records.SKIPPED)


@contextmanager
def _holding(run: Run, seconds: float = 0.5) -> Iterator[None]:
    lock = run.lock()
    if not lock.acquire(seconds):
        raise LanememError(f"process {lock.holder()} is supervising the run {run.id}, and holds its lanes.")
    try:
        yield
    finally:
        lock.release()


async def _open_repository(run: Run, folder: Path, settings: Settings, options: Options) -> Git:
    environment = {name: value for name, value in options.environment.items() if name not in _NOT_INHERITED}
    environment["PATH"] = os.pathsep.join((str(run.folder / "bin"), environment.get("PATH", os.defpath)))
    # Unique, so that the warden of a killed supervisor does not end the next one's processes.
    environment[children.SUPERVISED] = f"{run.id}/{os.getpid()}-{time.time_ns()}/"
    return await git.open_repository(folder, environment, settings["lanes.check_timeout"])


async def _look_at_checkout(repository: Git, base: str, log: FilteringBoundLogger) -> None:
    if changed := await git.uncommitted(repository):
        more = {"more": len(changed) - _MOST_NAMED} if len(changed) > _MOST_NAMED else {}
        log.warning("uncommitted changes are left out of the lanes", files=changed[:_MOST_NAMED], **more)
    if await repository.maybe("cat-file", "-e", f"{base}:.gitmodules") is not None:
        log.warning("submodules are empty in lanes unless the set-up runs `git submodule update --init`")
    if await repository.commit_of("refs/heads/lanemem"):
        raise LanememError("a branch named 'lanemem' leaves no room for branches under lanemem/. Rename it.")


async def _prepare(
    run: Run,
    record: RunRecord,
    lanes: dict[str, LaneRecord],
    repository: Git,
    options: Options,
    dry_run: bool,
) -> RunContext:
    settings = Settings(run.home.path, agent=MAIN, run=run.id, user=record.user, app=record.app)
    used = {name: clients.named(name) for name in {lane.launch.client for lane in record.lanes}}
    if not dry_run or any(lane.launch.client or lane.launch.command for lane in record.lanes):
        preflight.check_agents(record, used, repository.env["PATH"])
    await preflight.check_commands(record, lanes, repository, is_set_up=False)
    record.warnings = [
        w
        for client in used.values()
        for w in await client.prepare(settings, repository.folder, repository.env)
    ]
    for warning in [*record.warnings, *filter(None, [spending.warning_of_cap(settings)])]:
        options.log.warning(warning)
    return RunContext(
        run, record, lanes, settings, repository, used, options.log, _brief, await git.has_hooks(repository)
    )


def _brief(session: Session, query: str, traits: dict[str, str | None]) -> str:
    return Briefing(session).for_attempt(query, traits).text


async def _supervise(context: RunContext, options: Options) -> dict[str, Any]:
    _write_launcher(context.run.folder / "bin" / "lanemem")
    with warden.watching(context.repository.env[children.SUPERVISED]) as warden_id, options.display(context):
        processes.waited_for.add(warden_id)
        await Supervisor(context).run()
    return reporting.summary(context.run, context.record, context.lanes)


def _write_launcher(path: Path) -> None:
    """Give agents this very lanemem, whether or not it is on the user's PATH."""
    # -P keeps the worktree's own modules off the import path.
    files.publish(path, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m lanemem "$@"\n'))
    path.chmod(0o700)
