"""A worktree's submodules. A commit holds only the commit that each is at, and nothing of its files."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lanemem.git import environment, index, links, paths, reflog
from lanemem.git.commands import Git


@dataclass(frozen=True)
class Submodule:
    # From the worktree's root, also for one inside another.
    path: str
    folder: Path
    # None unless it is checked out.
    git: Git | None
    git_in: Callable[[Path], Git]

    @classmethod
    def at(cls, root: Path, path: str, git_in: Callable[[Path], Git]) -> Submodule:
        folder = root / path
        git_dir = links.target_of(folder / ".git") or folder / ".git"
        git = None
        if not folder.is_symlink() and (git_dir / "HEAD").exists():
            git = git_in(folder)
        return cls(path, folder, git, git_in)

    async def head(self) -> str | None:
        if self.git is None:
            return None
        return await self.git.commit_of("HEAD")

    async def edited(self) -> list[str]:
        """The paths in it, from the worktree's root, that are not as its commit has them."""
        return [f"{self.path}/{path}" for path in await self._edited()]

    async def _edited(self) -> list[str]:
        if self.git is None:  # Git notices nothing that is written into such a folder.
            return _files_in(self.folder)
        listing = await index.listing(self.git)
        edited = listing.differing()
        if head := await self.head():
            edited.update(index.paths_of(await index.staged(self.git, head)))
        for path in listing.submodules:
            edited.update(await Submodule.at(self.folder, path, self.git_in).edited())
        return sorted(edited)

    async def has_local_commits(self, since: str | None) -> bool:
        """Whether it is at a commit that was made here, and that nobody else could fetch."""
        if self.git is None:
            return False
        published = ["--remotes"]
        if since and await self.git.commit_of(since):
            published.append(since)
        unpublished = await self.git("rev-list", "HEAD", "--not", *published)
        made_here = reflog.commits_made(await reflog.read(self.git))
        return not made_here.isdisjoint(unpublished.split())

    async def put_at(self, commit: str, parent: Git, left_alone: set[str]) -> None:
        """Undo all changes, apart from those to the paths that are left alone."""
        if self.git is None:
            for path in await self.edited():
                if not paths.is_under(path, left_alone):
                    paths.remove(self.folder / path.removeprefix(f"{self.path}/"))
            return
        if not await self.git.commit_of(commit):
            await parent("submodule", "--quiet", "update", "--checkout", "--force", "--", str(self.folder))
        await index.listing(self.git)  # Or a checkout would pass over what git was told to overlook.
        await self.git("checkout", "--quiet", "--force", "--detach", commit)
        inside = set()
        spared = []
        for path in left_alone:
            if path.startswith(f"{self.path}/"):
                from_here = path.removeprefix(self.path)
                inside.add(from_here.lstrip("/"))
                spared.append(f"--exclude={environment.literal_pattern(from_here)}")
        await self.git("clean", "-ffdq", *spared)
        listing = await index.listing(self.git)
        for path, inner_commit in listing.submodules.items():
            inner = Submodule.at(self.folder, path, self.git_in)
            await inner.put_at(inner_commit, self.git, inside)


async def relink(git: Git, folder: Path, git_dir: Path) -> None:
    """A submodule's links are relative, and lead nowhere once the repository has moved."""
    for parent, folders, names in os.walk(folder):
        link = Path(parent, ".git")
        folders[:] = [name for name in folders if not paths.holds_dependencies(Path(parent, name))]
        if ".git" not in names or link.parent == folder:
            continue
        old = links.target_of(link)
        if old is None or old.exists():
            continue
        new = git_dir / "modules" / str(old).partition(f"/worktrees/{git_dir.name}/modules/")[2]
        if (new / "HEAD").exists():
            links.point(link, new)
            await git("config", "--file", str(new / "config"), "core.worktree", parent)


def _files_in(folder: Path) -> list[str]:
    if folder.is_symlink():
        return []
    found = []
    for path in folder.rglob("*"):
        if path.is_symlink() or not path.is_dir():
            found.append(str(path.relative_to(folder)))
    return found
