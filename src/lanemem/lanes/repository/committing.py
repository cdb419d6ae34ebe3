"""Committing whatever an agent left in its worktree, in whatever state it left git."""

from lanemem import files
from lanemem.lanes.repository.git import Git, GitError

_GITLINK_MODE = "160000"
_MARKER = "^(<<<<<<<|>>>>>>>) "


async def commit_work(git: Git, branch: str, last_pass: str, message: str, is_claimed: bool) -> str | None:
    """Commit to the lane's branch, on top of its last pass. Return the reason if that cannot be done."""
    before = await return_to(git, branch)
    is_merging = (git.git_dir / "MERGE_HEAD").exists()
    if is_merging and (conflicts := await _unresolved(git, is_claimed)):
        return f"These files have unresolved conflicts: {', '.join(conflicts)}"
    try:
        added = await git("add", "--all", "--verbose")
        if (before != last_pass or "/'" in added) and (nested := await _nested_repositories(git, last_pass)):
            await git("--literal-pathspecs", "update-index", "--force-remove", "--", *nested)
            return f"These folders have a .git of their own, which keeps their files out: {', '.join(nested)}"
        await _commit(git, message, is_merging)
        if before != last_pass and not await git.contains(last_pass):
            await git.merge(last_pass, f"Merge the passed work of branch '{branch}'")
    except GitError as error:
        return f"The commit was refused. {error}"
    return None


async def return_to(git: Git, branch: str) -> str | None:
    """If the agent switched branches, bring its work back to ours, so that no other is committed to."""
    ref = f"refs/heads/{branch}"
    # The agent's processes are gone, so these locks are ones that they left behind.
    for lock in (git.git_dir / "index", git.git_dir / "HEAD", git.git_dir.parent.parent / ref):
        files.remove(f"{lock}.lock")
    on, commit = await git.position()
    if on == ref:
        return commit
    await git.maybe("rebase", "--quit")
    await git.maybe("update-ref", ref, "HEAD")  # Fails on an orphan branch, which has no commit to bring.
    await git("symbolic-ref", "HEAD", ref)
    return await git.head()


async def unhide_changes(git: Git) -> None:
    """A file that git is told to overlook would be changed for the check, and unchanged in the commit."""
    listed = await git.paths("ls-files", "-v")
    hidden = [
        line[2:]
        for line in listed
        if (line[0].islower() or line[0] == "S") and (git.folder / line[2:]).exists()
    ]
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
        await git("update-index", flag, "--", *hidden[:2000])


async def restore_protected(git: Git, patterns: list[str], baselines: list[str]) -> list[str]:
    """Undo changes to protected paths, and name them.

    A path that equals any of the baselines is unchanged.
    """
    if not patterns:
        return []
    specs = [f":({magic}){pattern}" for pattern in patterns for magic in ("top", "top,glob")]
    listings = [
        await git("diff", "--name-only", "--no-renames", "-z", base, "HEAD", "--", *specs)
        for base in baselines
    ]
    changed = sorted(set.intersection(*(set(listing.split("\0")) for listing in listings)) - {""})
    for start in range(0, len(changed), 500):
        restore = ("restore", "--staged", "--worktree", f"--source={baselines[-1]}")
        await git("--literal-pathspecs", *restore, "--", *changed[start : start + 500])
    if changed:
        await git("commit", "--quiet", "--no-verify", "-m", "chore: restore protected paths")
    return changed


async def new_markers(git: Git, since: str, commit: str) -> list[str]:
    """The files that have more conflict markers than they had."""
    touched = await git.paths("diff", "--name-only", "--no-textconv", "-G", _MARKER, since, commit)
    return [path for path in touched if await _markers(git, path, commit) > await _markers(git, path, since)]


async def _markers(git: Git, path: str, *commit: str) -> int:
    counted = await git.maybe("--literal-pathspecs", "grep", "-hcE", _MARKER, *commit, "--", path)
    return int(counted.split()[0]) if counted else 0


async def _commit(git: Git, message: str, is_merging: bool) -> None:
    try:
        await git("commit", "--quiet", *(("--no-edit", "--cleanup=strip") if is_merging else ("-m", message)))
    except GitError:
        if is_merging or await git.maybe("diff", "--cached", "--quiet") is None:
            raise


async def _unresolved(git: Git, is_claimed: bool) -> list[str]:
    """A sandboxed agent cannot `git add`, so a file counts as resolved once its markers are gone.

    Where git wrote none, as for a binary or a deleted file, it takes the agent's word.
    """
    unresolved = []
    for path in await git.conflicts():
        content = (git.folder / path).read_bytes() if (git.folder / path).is_file() else b"\0"
        stages = (await git("--literal-pathspecs", "ls-files", "--unmerged", "--", path)).splitlines()
        had_markers = b"\0" not in content[:8000] and {"2", "3"} <= {stage.split()[2] for stage in stages}
        if b"\n<<<<<<< " in b"\n" + content or b"\n>>>>>>> " in content or not (had_markers or is_claimed):
            unresolved.append(path)
    return unresolved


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
