"""Preparing a run: everything that can be refused is refused before anything is made."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from structlog.typing import FilteringBoundLogger

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.lanes import git, runs
from lanemem.lanes.context import RunContext
from lanemem.lanes.plan import Plan
from lanemem.orchestrator.supervisor import Supervisor

_MOST_NAMED = 50


@dataclass(frozen=True)
class Options:
    command: str
    folder: Path
    environment: Mapping[str, str]
    base: str = "HEAD"
    max_parallel: int | None = None
    max_attempts: int | None = None
    dry_run: bool = False


async def mega(settings: Settings, plan: Plan, options: Options, log: FilteringBoundLogger) -> dict[str, Any]:
    """Run a plan's lanes to their end, and report."""
    run = runs.Run.new(settings.home)
    launchers = run.folder / "bin"
    search_path = os.pathsep.join((str(launchers), options.environment.get("PATH", os.defpath)))
    environment = {**options.environment, "PATH": search_path}
    repository = await git.open_repository(options.folder, environment, settings["lanes.check_timeout"])
    base = await git.base_commit(repository, options.base)
    worktrees = runs.worktrees_folder(run, repository.folder, environment)
    if changed := await git.uncommitted(repository):
        more = {"more": len(changed) - _MOST_NAMED} if len(changed) > _MOST_NAMED else {}
        log.warning("uncommitted changes are left out of the lanes", files=changed[:_MOST_NAMED], **more)
    if await repository.maybe("cat-file", "-e", f"{base}:.gitmodules") is not None:
        log.warning(
            "submodules are empty in lanes until an agent or a check runs `git submodule update --init`"
        )
    if await repository.maybe("rev-parse", "--verify", "--quiet", "refs/heads/lanemem"):
        raise LanememError("a branch named 'lanemem' leaves no room for branches under lanemem/. Rename it.")
    max_attempts = options.max_attempts or settings["lanes.max_attempts"]
    context = RunContext(run, settings, repository, worktrees, options.command, plan.check, max_attempts, log)
    supervisor = Supervisor(context, plan, base, options.max_parallel or settings["lanes.max_parallel"])
    if options.dry_run:
        return supervisor.report() | {"run": None, "branch": None, "status": "dry-run"}
    settings.home.make()
    for lane in plan.lanes:
        settings.home.reserve_name(lane.agent)
    files.make_folder(worktrees)
    _write_launcher(launchers / "lanemem")
    return await supervisor.run()


def _write_launcher(path: Path) -> None:
    """Give agents this very lanemem, whether or not it is on the user's PATH."""
    # -P keeps the worktree's own modules off the import path.
    files.publish(path, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m lanemem "$@"\n'))
    path.chmod(0o700)
