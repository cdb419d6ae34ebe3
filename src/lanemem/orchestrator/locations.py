"""Where a run works: the paths that were typed, and a repository that has since been moved or copied."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from structlog.typing import FilteringBoundLogger

from lanemem.errors import LanememError, UsageError
from lanemem.git import index, links, protection
from lanemem.git.repository import Repository
from lanemem.lanes.worktrees import Worktrees
from lanemem.runs import model
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.plans.plan import Plan
from lanemem.runs.request import RunRequest
from lanemem.runs.store import Run


async def resolve_paths(
    repository: Repository,
    record: RunRecord,
    plan: Plan,
    typed_in: Path,
    asked: RunRequest,
    log: FilteringBoundLogger,
) -> None:
    """Make the run's folder and its lanes' protected paths count from the repository's root."""
    root, beside_plan = repository.folder, [plan.file.parent] if plan.file else []
    if asked.folder:
        record.folder = await _folder(repository, record.base, asked.folder, [typed_in, root])
    elif plan.folder:
        record.folder = await _folder(repository, record.base, plan.folder, [root, *beside_plan])
    elif typed_in.resolve() != root:
        log.warning("agents and checks run at the repository's root. To run them here, give `--folder .`")
    patterns = await resolve_protected(repository, record, plan, typed_in, log)
    for path in asked.protect:
        record.protect += patterns[path]


async def resolve_protected(
    repository: Repository, record: RunRecord, plan: Plan, typed_in: Path, log: FilteringBoundLogger
) -> dict[str, list[str]]:
    """Of the plan's lanes. Return the patterns that each typed path stands for."""
    starts = [typed_in, repository.folder / record.folder]
    if plan.file:
        starts.append(plan.file.parent)
    resolver = protection.Resolver(repository, record.base, starts)
    patterns: dict[str, list[str]] = {}
    for lane in plan.lanes:
        typed = [*plan.protect, *lane.protect]
        for path in typed:
            patterns[path] = patterns.get(path) or await resolver.resolve(path)
        lane.protect = list(dict.fromkeys(pattern for path in typed for pattern in patterns[path]))
    for warning in resolver.warnings:
        log.warning(warning)
    return patterns


async def _folder(repository: Repository, base: str, typed: str, starts: list[Path]) -> str:
    for start in starts:
        place = (start / Path(typed).expanduser()).resolve()
        if place == repository.folder:
            return ""
        if place.is_relative_to(repository.folder):
            folder = str(place.relative_to(repository.folder))
            entry = await index.entry_in(repository.git, base, folder)
            if entry and entry.mode == index.FOLDER:
                return folder
    raise UsageError(
        f"the folder {typed!r} is not one that git tracks in this repository. Correct or commit it."
    )


async def find_again(
    run: Run, record: RunRecord, typed_in: Path, open_at: Callable[[Path], Awaitable[Repository]]
) -> Repository:
    """A home that lies in a repository is moved and copied with it, and then that one is meant."""
    home, found, complaint = Path(run.home.path).resolve(), [], ""
    for folder in filter(os.path.isdir, dict.fromkeys([Path(record.checkout), typed_in, home.parent.parent])):
        try:
            repository = await open_at(folder)
        except LanememError as error:
            complaint = complaint or str(error)
            continue
        if await repository.git.commit_of(record.base):
            if home.is_relative_to(repository.common_dir) or home.is_relative_to(repository.folder):
                return repository
            found.append(repository)
    if not found:
        raise LanememError(
            f"the repository of the run {run.id} is no longer in {record.checkout}. "
            f"Run this where it is now. {complaint}".strip()
        )
    return found[0]


async def follow(
    run: Run, record: RunRecord, lanes: dict[str, LaneRecord], repository: Repository, new_folder: Path
) -> None:
    """Bring the records up to date. A copy gets worktrees of its own, in `new_folder`."""
    old_checkout, old_folder = Path(record.checkout), Path(record.worktrees)
    record.checkout = str(repository.folder)
    for plan in record.lanes:
        if plan.source and Path(plan.source).is_relative_to(old_checkout):
            plan.source = str(repository.folder / Path(plan.source).relative_to(old_checkout))
    names = (*lanes, *Worktrees(run, record, repository).supervisors())
    theirs = [name for name in names if links.belongs_to_another(repository, old_folder / name)]
    for name in theirs:
        await Worktrees(run, record, repository).remove(name)
        if name in lanes and lanes[name].status != model.MERGED:
            lanes[name].note(f"This repository is a copy. Uncommitted work stays in {old_folder / name}.")
    if theirs:  # The original may have been moved, and the copy put in its place.
        record.worktrees = f"{new_folder}-{os.urandom(2).hex()}"
    elif not old_folder.is_dir():
        record.worktrees = str(new_folder)
