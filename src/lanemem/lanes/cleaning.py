"""Removing the worktrees and branches of lanes whose work is merged."""

from contextlib import suppress
from pathlib import Path

from lanemem.config import Settings
from lanemem.errors import Damaged, NewerVersion
from lanemem.lanes.history.records import LaneRecord, RunRecord
from lanemem.lanes.history.runs import Run, all_runs
from lanemem.lanes.repository.git import Git, GitError
from lanemem.lanes.repository.worktrees import MERGING

Report = dict[str, list[dict[str, str | None]]]


async def clean(settings: Settings, repository: Git) -> Report:
    report: Report = {"removed": [], "kept": []}
    for run in all_runs(settings):
        lock = run.lock()
        try:
            # Held meanwhile, so that no `resume` starts in what is being removed.
            await _clean_run(repository, run, lock.acquire(), report)
        except (Damaged, NewerVersion) as error:
            report["kept"].append({"run": run.id, "lane": None, "branch": run.branch, "reason": str(error)})
        finally:
            lock.release()
    return report


async def _clean_run(repository: Git, run: Run, is_over: bool, report: Report) -> None:
    record = RunRecord.read(run)
    for lane in record.lanes:
        branch = run.lane_branch(lane.name)
        if await repository.commit_of(f"refs/heads/{branch}"):
            reason = await _remove(repository, run, lane.name) if is_over else "it is running"
            entry = {"run": run.id, "lane": lane.name, "branch": branch}
            report["kept" if reason else "removed"].append(
                {**entry, **({"reason": reason} if reason else {})}
            )
    if is_over and (merging := Path(record.worktrees, MERGING)).exists():
        await repository.maybe("worktree", "remove", "--force", str(merging))


async def _remove(repository: Git, run: Run, lane: str) -> str | None:
    """Return the reason if the lane has to stay."""
    branch = run.lane_branch(lane)
    tip = f"refs/heads/{branch}"
    if not (await repository.contains(tip, f"refs/heads/{run.branch}") or await repository.contains(tip)):
        return "its work is not merged"
    if LaneRecord.read(run, lane).needs_ignored_files:
        return "a feature depends on files that git ignores, and only its worktree has them"
    try:
        if worktree := await repository("for-each-ref", "--format=%(worktreepath)", tip):
            excludes = {"core.excludesFile": str(run.excludes(lane))} if run.excludes(lane).exists() else {}
            # Refused if it holds uncommitted changes, which a setting of the user's could hide.
            await repository.with_settings(excludes | {"status.showUntrackedFiles": "normal"})(
                "worktree", "remove", worktree
            )
            with suppress(OSError):
                Path(worktree).parent.rmdir()
        await repository("branch", "--quiet", "-D", branch)
    except GitError as error:
        return "its worktree holds uncommitted work" if "--force" in str(error) else str(error)
    return None
