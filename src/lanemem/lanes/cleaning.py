"""Removing the worktrees and branches of lanes whose work is merged."""

from contextlib import suppress
from pathlib import Path

from lanemem import files
from lanemem.home import Home
from lanemem.lanes.git import Git, GitError
from lanemem.lanes.runs import Run, all_runs


async def clean(home: Home, repository: Git) -> dict[str, list[dict[str, str]]]:
    report: dict[str, list[dict[str, str]]] = {"removed": [], "kept": []}
    for run in all_runs(home):
        lock = run.lock()
        is_over = lock.acquire()
        lock.release()
        for lane in files.read_state(run.record).get("lanes", []):
            branch = run.lane_branch(lane["name"])
            if await repository.maybe("rev-parse", "--verify", "--quiet", f"refs/heads/{branch}"):
                reason = await _remove(repository, run, branch) if is_over else "it is running"
                entry = {"run": run.id, "lane": lane["name"], "branch": branch}
                report["kept" if reason else "removed"].append(entry | ({"reason": reason} if reason else {}))
    return report


async def _remove(repository: Git, run: Run, branch: str) -> str | None:
    """Return the reason if the lane has to stay."""
    tip = f"refs/heads/{branch}"
    if not (await repository.contains(tip, f"refs/heads/{run.branch}") or await repository.contains(tip)):
        return "its work is not merged"
    try:
        if worktree := await repository("for-each-ref", "--format=%(worktreepath)", tip):
            await repository("worktree", "remove", worktree)  # Refused if it holds uncommitted changes.
            with suppress(OSError):
                Path(worktree).parent.rmdir()
        await repository("branch", "--quiet", "-D", branch)
    except GitError as error:
        return str(error)
    return None
