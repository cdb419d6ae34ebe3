"""The two files that tie a worktree to its repository: `.git` in the one, and `gitdir` in the other.

They are written here, since `git worktree repair` in a copy of a repository would take over the
original's worktrees.
"""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from lanemem.git import paths
from lanemem.git.repository import Repository, read_if_there

# What git itself keeps in a git folder, apart from names in capitals.
_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.lock|(?:sharedindex|config|index|gc)(?:\..*)?|branches|commondir|description|gitdir|hooks|info"
    r"|lanemem|lfs|locked|logs|modules|objects|packed-refs|rebase-\w+|refs|reftable|remotes|rr-cache|sequencer"
    r"|shallow|worktrees|fsmonitor.*"
)


def target_of(link: Path) -> Path | None:
    """Where one of the two files points."""
    with suppress(OSError):
        written = os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
        if written and "\0" not in written:
            return Path(os.path.realpath(link.parent / written))
    return None


def find_git_dir(repository: Repository, folder: Path) -> Path | None:
    """The repository's own folder for a worktree, if it has one."""
    named = target_of(folder / ".git")
    if named and named.parent == repository.common_dir / "worktrees" and is_for(named, folder):
        return named
    for git_dir in repository.common_dir.glob("worktrees/*"):
        if is_for(git_dir, folder):
            return git_dir
    return None


def is_for(git_dir: Path, folder: Path) -> bool:
    points_back = target_of(git_dir / "gitdir")
    is_whole = all(read_if_there(git_dir / name) for name in ("HEAD", "commondir"))
    return is_whole and points_back is not None and points_back.parent == folder


def belongs_to_another(repository: Repository, folder: Path) -> bool:
    """So it is when this repository is a copy of the one that made the worktree."""
    named = target_of(folder / ".git")
    return named is not None and not named.is_relative_to(repository.common_dir) and is_for(named, folder)


async def register(repository: Repository, folder: Path, commit: str) -> Path:
    """Make a git folder for a worktree, and return it. No file is checked out, and `.git` is not written."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="@new-") as scratch:
        empty = Path(scratch, folder.name)
        # A sparse checkout's patterns would be copied.
        git = repository.git.with_settings({"core.sparseCheckout": "false", "core.logAllRefUpdates": "true"})
        await git("worktree", "add", "--quiet", "--no-checkout", "--detach", str(empty), commit)
        git_dir = target_of(empty / ".git")
        assert git_dir is not None
        (git_dir / "gitdir").write_bytes(os.fsencode(folder / ".git") + b"\n")
    if repository.has_filters:
        _share_keys(repository, git_dir)
    return git_dir


def point(link: Path, git_dir: Path) -> None:
    paths.remove(link)
    link.write_bytes(b"gitdir: " + os.fsencode(git_dir) + b"\n")


def _share_keys(repository: Repository, git_dir: Path) -> None:
    """Filters such as git-crypt look for their keys in each worktree's own git folder."""
    for source in (repository.git_dir, repository.common_dir):
        for entry in source.iterdir():
            if not _GITS_OWN.fullmatch(entry.name) and not os.path.lexists(git_dir / entry.name):
                (git_dir / entry.name).symlink_to(os.path.relpath(entry, git_dir))
