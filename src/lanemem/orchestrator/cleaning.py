"""Tidying up after runs: teardowns that a crash left undone, and the lanes whose work is merged."""

import os
from pathlib import Path
from typing import TypedDict

from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.git.exchange import Exchange
from lanemem.git.repository import Repository, open_repository
from lanemem.git.staging import Stager
from lanemem.git.worktree import Worktree
from lanemem.lanes.lane import variables_of
from lanemem.lanes.worktrees import Worktrees
from lanemem.orchestrator import start
from lanemem.runs import commands, model
from lanemem.runs.commands import Held
from lanemem.runs.finding import all_runs
from lanemem.runs.model import LaneRecord
from lanemem.runs.records import Records, read_run
from lanemem.runs.store import Run


class RemovedLane(TypedDict):
    run: str
    # None if the whole run had to be kept.
    lane: str | None
    branch: str


class KeptLane(RemovedLane):
    reason: str


class Cleaned(TypedDict):
    removed: list[RemovedLane]
    kept: list[KeptLane]


async def clean(settings: Settings) -> Cleaned:
    repository = await open_repository(start.current_folder(settings), os.environ)
    report: Cleaned = {"removed": [], "kept": []}
    for run in all_runs(settings):
        lock = run.lock()
        try:
            # Held meanwhile, so that no `resume` starts in what is being removed.
            if lock.acquire():
                with commands.holding(run) as held:
                    await tear_down(repository, held)
                    await _clean_run(repository, held.records, report, is_over=True)
            else:
                await _clean_run(repository, read_run(run), report, is_over=False)
        except (LanememError, OSError) as error:
            report["kept"].append(
                {"run": run.id, "lane": None, "branch": run.branch, "reason": describe(error)}
            )
        finally:
            lock.release()
    return report


async def tear_down(repository: Repository, held: Held) -> None:
    """End what a run's set-ups began, where its supervisor could not."""
    run, record, _ = held.records
    if record.teardown is None:
        return
    worktrees = Worktrees(run, record, repository)
    variables = {plan.name: variables_of(run, record, plan) for plan in record.lanes}
    for name in (*variables, *worktrees.supervisors()):
        if tree := worktrees.find(name, record.base, record.warn):
            await worktrees.tear_down(tree, variables.get(name, {}))
    held.database.save(record)


async def _clean_run(repository: Repository, records: Records, report: Cleaned, is_over: bool) -> None:
    run, record, lanes = records
    worktrees = Worktrees(run, record, repository)
    for name, lane in lanes.items():
        branch = run.lane_branch(name)
        if not await repository.git.commit_of(f"refs/heads/{branch}"):
            continue
        entry: RemovedLane = {"run": run.id, "lane": name, "branch": branch}
        reason: str | None = "its run is still going"
        if is_over:
            reason = await _remove(repository, worktrees, run, name, lane)
        if reason:
            report["kept"].append({**entry, "reason": reason})
        else:
            report["removed"].append(entry)
    if is_over:
        for name in worktrees.supervisors():
            await worktrees.remove(name)
        worktrees.remove_if_empty()
        await _remove_refs(repository, records)


async def _remove_refs(repository: Repository, records: Records) -> None:
    """Those under which the commits of a run on runners have travelled."""
    run, record, lanes = records
    if record.remote is None:
        return
    if any(attempt.job for attempt in model.all_attempts(lanes)):
        raise LanememError(
            f"{record.remote} may have the only copy of some work. `lanemem resume` fetches it."
        )
    await Exchange(repository.git, record.remote, run.id).remove_refs()


async def _remove(
    repository: Repository, worktrees: Worktrees, run: Run, lane: str, record: LaneRecord
) -> str | None:
    """Return the reason if the lane has to stay."""
    git, branch = repository.git, run.lane_branch(lane)
    tip = await git("rev-parse", "--verify", f"refs/heads/{branch}")
    if not await _is_merged(repository, run, tip):
        return "its work is not merged"
    if record.needs_ignored_files:
        return "a feature depends on files that git ignores, and only its worktree has them"
    try:
        tree = worktrees.find(lane, tip, record.note)
        if tree and (reason := await _why_to_keep(tree, run, tip)):
            return reason
        where = await git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
        if where and Path(where).parent != worktrees.folder:
            return f"its branch is checked out in {where}"
        await worktrees.remove(lane)
        await git("update-ref", "-d", f"refs/heads/{branch}", tip)
    except (LanememError, OSError) as error:
        return describe(error)
    return None


async def _why_to_keep(tree: Worktree, run: Run, tip: str) -> str | None:
    if (tree.folder / ".git").is_dir():
        return "its worktree has become a repository of its own"
    await tree.mend()
    if (tree.git_dir / "locked").exists():
        return "its worktree is locked"
    if await Stager(tree, tip).has_work() or not await _is_merged(tree.repository, run, await tree.head()):
        return "its worktree holds uncommitted work"
    return None


async def _is_merged(repository: Repository, run: Run, commit: str) -> bool:
    """Into the run's branch, or the user's."""
    for name in (f"refs/heads/{run.branch}", "HEAD"):
        tip = await repository.git.commit_of(name)
        if tip and await repository.git.contains(commit, tip):
            return True
    return False
