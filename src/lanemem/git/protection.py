"""Paths that agents may not change: finding what a user's spelling means, and undoing changes."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lanemem.errors import UsageError
from lanemem.git import index, paths
from lanemem.git.commands import Git
from lanemem.git.repository import Repository
from lanemem.git.worktree import Worktree

_WILDCARD = re.compile(r"[*?\[]")
# Other tools' syntax, which git would take for part of a name.
_FOREIGN = re.compile(r"^[!:^'\"]|[,;|\\$]|\s[\w.*]|^\.\.\.|/\.\.\.")


class Resolver:
    """Turns what was typed into patterns that count from the repository's root."""

    def __init__(self, repository: Repository, base: str, folders: Sequence[Path]) -> None:
        """A relative path may count from the root or from any of the folders."""
        self.warnings: list[str] = []
        self._git = repository.git
        self._root = repository.folder
        self._base = base
        inside = [folder.resolve() for folder in folders if folder.resolve().is_relative_to(self._root)]
        self._folders = list(dict.fromkeys([self._root, *inside]))

    async def resolve(self, typed: str) -> list[str]:
        """Every reading that names something is protected. If none does, all are, against new files."""
        readings = self._readings(typed.strip())
        if not readings:
            raise UsageError(f"protect names {typed!r}, which is no path inside the checkout.")
        if found := [reading for reading in readings if await self._matches(reading)]:
            return found
        await self._refuse_near_miss(typed.strip(), readings)
        warning = f"protect names {typed!r}, but git tracks no such path at the run's base."
        if warning not in self.warnings:
            self.warnings.append(warning)
        return readings

    def _readings(self, typed: str) -> list[str]:
        typed = os.path.expanduser(typed)
        places = [folder / typed for folder in self._folders]
        if os.path.isabs(typed) and not Path(typed).resolve().is_relative_to(self._root):
            if os.path.lexists(typed) and not os.path.lexists(self._root / typed.lstrip("/")):
                return []
            places = [self._root / typed.lstrip("/")]  # As in a .gitignore.
        readings = []
        for place in places:
            # A link is protected together with what it leads to.
            for path in (Path(os.path.normpath(place)), place.resolve()):
                if path.is_relative_to(self._root) and path != self._root:
                    readings.append(str(path.relative_to(self._root)))
        return list(dict.fromkeys(readings))

    async def _matches(self, pattern: str, magic: str = "") -> bool:
        nothing = await self._git("hash-object", "-t", "tree", "--stdin")
        return bool(await index.between(self._git, nothing, self._base, *_pathspecs([pattern], magic)))

    async def _refuse_near_miss(self, typed: str, readings: list[str]) -> None:
        if _FOREIGN.search(typed):
            raise UsageError(
                f"protect names {typed!r}, which matches nothing. Give one path or glob at a time, with / "
                "between folders."
            )
        for reading in readings:
            if await self._matches(reading, ",icase"):
                raise UsageError(
                    f"protect names {typed!r}, but git has that path in another case. Correct it."
                )
            for parent in Path(reading).parents[:-1]:
                entry = await index.entry_in(self._git, self._base, str(parent))
                if entry and entry.mode == index.SUBMODULE:
                    raise UsageError(
                        f"protect names {typed!r}, inside a submodule. Protect {parent} instead."
                    )


async def restore(tree: Worktree, patterns: list[str], last_pass: str, tip: str) -> list[str]:
    """Undo changes to protected paths in a held worktree, and name them.

    What the lane has merged in from the run's branch is no change of its own.
    """
    if not patterns:
        return []
    git = tree.git
    head = await tree.head()
    specs = _pathspecs(patterns)
    changes = await index.between(git, last_pass, head, *specs)
    merged = changes and await git.ask("merge-base", head, tip)
    if merged and not await git.contains(merged, last_pass):
        own = set(index.paths_of(changes))
        changes = [change for change in await index.between(git, merged, head, *specs) if change.path in own]
    if changes:
        await index.set_entries(git, {change.path: change.old for change in changes})
        restored = await git.make_commit(await git("write-tree"), [head], "chore: restore protected paths")
        await tree.hold_at(restored)
    moved = await move_ignored_away(tree, patterns)
    return sorted(moved.union(index.paths_of(changes)))


async def move_ignored_away(tree: Worktree, patterns: list[str]) -> set[str]:
    """A check would see new ignored files under a protected path, though no commit has them."""
    if not patterns:
        return set()
    ignored = set(await _ignored(tree.git, tree.folder, patterns)) - set(tree.state.protected_ignored)
    if ignored:
        tree.keep(ignored)
    return ignored


async def note_ignored(tree: Worktree, patterns: list[str]) -> None:
    """After the set-up: what git ignores under the protected paths is to stay as it is."""
    tree.state.protected_ignored = []
    if patterns:
        tree.state.protected_ignored = await _ignored(tree.git, tree.folder, patterns)
    for path in tree.state.protected_ignored:
        is_left_alone = paths.is_under(os.path.dirname(path), tree.results.left_alone)
        if paths.is_plain_file(tree.folder / path) and not is_left_alone:
            tree.results.preserve(path)


async def _ignored(git: Git, root: Path, patterns: list[str]) -> list[str]:
    """Apart from caches and dependencies, which tools write as they run."""
    listed = await git.fields("ls-files", "-z", "-oi", "--exclude-standard", "--", *_pathspecs(patterns))
    is_dependency: dict[Path, bool] = {}
    found = []
    for path in listed:
        parents = Path(path).parents[:-1]
        for parent in parents:
            if parent not in is_dependency:
                is_dependency[parent] = paths.holds_dependencies(root / parent)
        if not (paths.is_cache(path) or any(is_dependency[parent] for parent in parents)):
            found.append(path.rstrip("/"))
    return found


def _pathspecs(patterns: list[str], magic: str = "") -> list[str]:
    specs = []
    for pattern in map(os.path.normpath, patterns):
        specs.append(f":(top{magic}){pattern}")
        if _WILDCARD.search(pattern):
            specs += [f":(top,glob{magic}){pattern}", f":(top,glob{magic}){pattern}/**"]
    return specs
