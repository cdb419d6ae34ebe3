"""Files that git ignores, and that worktrees get from the checkout all the same."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from lanemem import files, limits
from lanemem.git import paths
from lanemem.git.commands import joined
from lanemem.git.repository import Repository

_FILE = ".worktreeinclude"


async def find(repository: Repository) -> list[str]:
    """The paths that match `.worktreeinclude` and that git ignores, as Claude Code reads it."""
    if not (repository.folder / _FILE).is_file():
        return []
    written = files.read_text(repository.folder / _FILE, limits.SETTINGS_FILE)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as patterns:
        patterns.write(written.replace("\r", "\n"))  # To git, a carriage return alone ends no line.
        patterns.flush()
        matching = await repository.git.fields("ls-files", "-z", "-oi", f"--exclude-from={patterns.name}")
    # Without the dot, git would take a name that begins with a colon for a pathspec.
    given = joined(f"./{path}" for path in matching)
    # None of them is tracked, and git would go through its whole index for each.
    ignored = await repository.git.ask("check-ignore", "--no-index", "-z", "--stdin", given=given)
    return [os.path.normpath(path) for path in (ignored or "").split("\0")[:-1]]


def copy(checkout: Path, worktree: Path, wanted: Iterable[tuple[str, str]]) -> list[str]:
    """Each pair is a path in the checkout and one in the worktree. Return those that were missing there."""
    copied = []
    for source_path, path in wanted:
        source = checkout / source_path
        target = worktree / path
        if (
            os.path.lexists(target)
            or not os.path.lexists(source)
            or not paths.is_reached_directly(worktree, path)
        ):
            continue
        paths.copy(source, target)
        if source.is_symlink() and not source.resolve().is_relative_to(checkout):
            target.unlink()  # If it is relative, it leads nowhere from here.
            target.symlink_to(source.resolve())
        copied.append(path)
    return copied
