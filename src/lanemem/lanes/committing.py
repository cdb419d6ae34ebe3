"""Committing whatever an agent left in its worktree, in whatever state it left git."""

from lanemem import files
from lanemem.lanes.git import Git, GitError

_GITLINK_MODE = "160000"


async def commit_work(git: Git, branch: str, last_pass: str, message: str) -> str | None:
    """Commit to the lane's branch, on top of its last pass. Return the reason if that cannot be done."""
    # The agent's processes are gone, so a lock on this worktree's index is one that they left behind.
    files.remove(git.folder / await git("rev-parse", "--git-path", "index.lock"))
    await _return_to(git, f"refs/heads/{branch}")
    if conflicts := await git.conflicts():
        return f"These files have unresolved conflicts: {', '.join(conflicts)}"
    try:
        await git("add", "--all")
        if nested := await _nested_repositories(git, last_pass):
            await git("--literal-pathspecs", "update-index", "--force-remove", "--", *nested)
            return f"These folders have a .git of their own, which keeps their files out: {', '.join(nested)}"
        if await git.maybe("diff", "--cached", "--quiet") is None:
            await git("commit", "--quiet", "-m", message)
        if not await git.contains(last_pass):
            await git.merge(last_pass, f"Merge the passed work of branch '{branch}'")
    except GitError as error:
        return f"The commit was refused. {error}"
    return None


async def _return_to(git: Git, ref: str) -> None:
    """If the agent switched branches, bring its work back to ours, so that no other is committed to."""
    if await git.maybe("symbolic-ref", "--quiet", "HEAD") != ref:
        await git.maybe("update-ref", ref, "HEAD")  # Fails on an orphan branch, which has no commit to bring.
        await git("symbolic-ref", "HEAD", ref)


async def _nested_repositories(git: Git, since: str) -> list[str]:
    """New folders that git would record as a bare link, with no submodule to say where it leads."""
    fields = await git.paths("diff", "--cached", "--raw", "--no-renames", "--diff-filter=A", since)
    links = [
        path
        for entry, path in zip(fields[::2], fields[1::2], strict=True)
        if entry.split()[1] == _GITLINK_MODE
    ]
    submodules = links and await git.maybe("config", "--file", ".gitmodules", "--get-regexp", r"\.path$")
    return [path for path in links if f".path {path}\n" not in f"{submodules}\n"]
