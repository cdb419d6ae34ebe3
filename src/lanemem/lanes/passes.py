"""Which checks have passed on which trees, so that none runs twice on the same."""

from __future__ import annotations

import os
from pathlib import Path

from anyio import to_thread

from lanemem.git import paths
from lanemem.git.worktree import Worktree
from lanemem.text import fingerprint

# Beyond these, what two worktrees hold besides their commit is taken to differ.
_MOST_FILES = 2000
_MOST_BYTES = 32 * 1024 * 1024

Key = tuple[object, ...]


class Passes:
    def __init__(self) -> None:
        self._passed: set[Key] = set()
        self._trees: dict[str, str] = {}

    async def keys(self, tree: Worktree, check: Key) -> set[Key]:
        """For a check that is about to run in a held worktree. It is known by either of two keys.

        A check also sees the set-up's results and ignored files. So a pass holds in the same worktree,
        and in another only if those are the same there.
        """
        subject = await self._subject(tree, check)
        keys = {_in_worktree(subject, tree)}
        if additions := await _additions(tree):
            keys.add((*subject, additions))
        return keys

    async def has_passed_in(self, tree: Worktree, check: Key) -> bool:
        """By the first of its keys, for which no file has to be read."""
        return _in_worktree(await self._subject(tree, check), tree) in self._passed

    async def _subject(self, tree: Worktree, check: Key) -> Key:
        commit = tree.held_commit
        if commit not in self._trees:
            self._trees[commit] = await tree.git("rev-parse", f"{commit}^{{tree}}")
        return (self._trees[commit], tree.state.setup_revision, *check)

    def add(self, keys: set[Key]) -> None:
        self._passed |= keys

    def has(self, keys: set[Key]) -> bool:
        return not self._passed.isdisjoint(keys)


def _in_worktree(subject: Key, tree: Worktree) -> Key:
    return (*subject, tree.folder, tree.state.set_up_at)


async def _additions(tree: Worktree) -> str | None:
    """A fingerprint of all that it holds besides its commit. None if that is too much to compare."""
    known = [f"{path} {laid.digest}" for path, laid in tree.results.laid.items()]
    if (tree.folder / ".gitmodules").exists():
        known += await tree.filled_submodules()
    ignored = [path for path in await tree.ignored() if not paths.is_cache(path)]
    digests: list[str] | None = []
    if ignored:
        digests = await to_thread.run_sync(_digests, tree.folder, ignored)
    if digests is None:
        return None
    return fingerprint("\0".join(sorted(known + digests)))


def _digests(root: Path, waiting: list[str]) -> list[str] | None:
    digests: list[str] = []
    size = 0
    try:
        while waiting:
            path = waiting.pop()
            place = root / path
            size += place.lstat().st_size
            if len(digests) + len(waiting) > _MOST_FILES or size > _MOST_BYTES:
                return None
            digests.append(f"{path} {paths.digest(place)}")
            if place.is_dir() and not place.is_symlink():
                waiting += [f"{path}/{name}" for name in os.listdir(place) if not paths.is_cache(name)]
    except OSError:  # Such as another user's file.
        return None
    return digests
