"""Staging an agent's work, and keeping out of it what does not belong in a commit."""

from __future__ import annotations

import os
from pathlib import Path

from lanemem import limits
from lanemem.git import index, paths
from lanemem.git.commands import GitError, joined
from lanemem.git.index import Change, Entry, Listing
from lanemem.git.repository import read_if_there
from lanemem.git.worktree import Worktree

# GitHub and GitLab refuse a push that holds a larger file.
_LARGEST_FILE = 100 * limits.MIB
_TOO_LARGE = f"git hosts refuse files over {limits.size_name(_LARGEST_FILE)}"


class Stager:
    def __init__(self, tree: Worktree, last_pass: str) -> None:
        self.tree = tree
        self.last_pass = last_pass
        # What was staged, and then taken out again.
        self._rejected: set[tuple[str, Entry | None]] = set()

    async def listing(self) -> Listing:
        """A repository that was staged with no submodule to say where it leads is listed as untracked."""
        tree = self.tree
        listing = await tree.listing()
        unknown = [path for path in listing.submodules if path not in tree.results.laid]
        if not unknown:
            return listing
        declared = await tree.git.ask("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")
        nested = []
        for change in await index.staged(tree.git, self.last_pass):
            is_declared = f"\n{change.path}\0" in (declared or "")
            if change.path in unknown and change.old is None and not is_declared:
                nested.append(change.path)
        await index.set_entries(tree.git, dict.fromkeys(nested))
        return await tree.listing()

    async def refusal(self, listing: Listing) -> str | None:
        """Name work that a commit would silently lack."""
        if nested := listing.nested_repositories:
            return (
                f"These folders have a .git of their own, which keeps their files out: {paths.named(nested)}"
            )
        for path in listing.submodules:
            if edited := await self._edits_in(path):
                return (
                    f"A commit cannot hold changes inside the submodule {path}: {paths.named(edited)}\n"
                    "Undo them, and do the work outside it. If it cannot be done so, block the feature."
                )
            if await self._has_local_commits(path):
                return (
                    f"The submodule {path} is at a commit that only this worktree has, so nobody else could "
                    "check it out. Put it at a published commit. If it cannot be done so, block the feature."
                )
        return None

    async def has_work(self) -> bool:
        """Whether the worktree holds anything of an agent's that its commit lacks."""
        tree = self.tree
        listing = await self.listing()
        if listing.unmerged or await self.refusal(listing) or await index.staged(tree.git, "HEAD"):
            return True
        for path, recorded in listing.submodules.items():
            if await tree.submodule(path).head() not in (None, tree.results.commit_for(path, recorded)):
                return True
        changed = {*listing.modified, *listing.untracked, *tree.results.laid} - set(listing.submodules)
        return any(tree.results.is_agents(path) for path in changed)

    async def stage(self, listing: Listing) -> list[Change]:
        """Return how the index then differs from the last pass."""
        await self._move_hidden_away(listing)
        if self.tree.results.reclaim(listing.untracked):
            listing.untracked = (await self.tree.listing()).untracked
        # Before git spends minutes and the disk on them.
        self._move_away(await self._too_large(listing.untracked), _TOO_LARGE)
        await self.tree.git("add", "--all")
        return await self.correct(listing)

    async def correct(self, listing: Listing, only: set[str] | None = None) -> list[Change]:
        """Take out of the index what is not the agent's, or must not be committed."""
        git = self.tree.git
        changes = await index.staged(git, self.last_pass)
        entries = await self.tree.results.agents_entries(listing) | await self._unmoved_submodules(listing)
        for change in await self._unwanted(changes):
            entries[change.path] = change.old
        if only is not None:
            entries = {path: entries[path] for path in only & entries.keys()}
        if not entries:
            return changes
        await index.set_entries(git, entries)
        for change in changes:
            if entries.get(change.path, change.new) != change.new:
                self._rejected.add((change.path, change.new))
        return await index.staged(git, self.last_pass)

    async def taints(self, changes: list[Change]) -> bool:
        """Whether the agent's own commits hold something that is kept out of ours."""
        for change in changes:
            if (change.path, change.new) in self._rejected or self._is_left_alone(change):
                return True
        return bool(await self._large_blobs(changes))

    async def snapshot(self, message: str) -> str:
        """Save all that is in the worktree as a commit on no branch, and in a folder what git cannot hold."""
        tree = self.tree
        listing = await self.listing()
        while nested := listing.nested_repositories:
            kept = tree.keep(f"{path}/.git" for path in nested)
            tree.note(
                f"The .git of {paths.named(nested)} was moved to {kept}, so that git could keep the files."
            )
            listing = await tree.listing()
        for path in listing.submodules:
            await self._keep_work_in(path)
        try:
            await self.stage(listing)
        except GitError:
            await self._stage_what_git_takes(listing)
        head = await tree.git.commit_of("HEAD") or self.last_pass
        files = await tree.git("write-tree")
        if files == await tree.git("rev-parse", f"{head}^{{tree}}"):
            return head
        return await tree.git.make_commit(files, [head], message)

    async def _stage_what_git_takes(self, listing: Listing) -> None:
        refused = []
        for path in (*listing.modified, *listing.unmerged, *listing.untracked):
            try:
                await self.tree.git("update-index", "--add", "--remove", "--replace", "--", path)
            except GitError:
                refused.append(path)
        present = [path for path in refused if os.path.lexists(self.tree.folder / path)]
        self._move_away(present, "git cannot add them")
        await self.stage(await self.tree.listing())

    async def _edits_in(self, submodule: str) -> list[str]:
        results = self.tree.results
        edited = []
        for path in await self.tree.submodule(submodule).edited():
            if paths.is_cache(path) or paths.is_under(path, results.left_alone):
                continue
            if not results.is_as_laid(path):
                edited.append(path)
        return edited

    async def _has_local_commits(self, path: str) -> bool:
        laid = self.tree.results.laid.get(path)
        since = None
        if laid:
            since = laid.digest
        return await self.tree.submodule(path).has_local_commits(since)

    async def _keep_work_in(self, path: str) -> None:
        submodule = self.tree.submodule(path)
        laid = self.tree.results.laid.get(path)
        edited = await self._edits_in(path)
        if submodule.git and laid and await self._has_local_commits(path):
            for name in await submodule.git.changed_paths(laid.digest, "HEAD"):
                edited.append(f"{path}/{name}")
        if edited:
            kept = self.tree.keep(edited, paths.copy)
            self.tree.note(
                f"No commit can hold the changes to {paths.named(set(edited))}. They are in {kept}."
            )

    async def _unmoved_submodules(self, listing: Listing) -> dict[str, Entry | None]:
        """One that the agent has not moved may lag behind a merge, or be where the set-up put it."""
        entries: dict[str, Entry | None] = {}
        for path, recorded in listing.submodules.items():
            laid = self.tree.results.laid.get(path)
            if laid is None or await self.tree.submodule(path).head() != laid.digest:
                continue
            if recorded == laid.digest:
                entries[path] = laid.entry
            else:
                entries[path] = listing.entries[path]
        return entries

    async def _unwanted(self, changes: list[Change]) -> list[Change]:
        root = self.tree.folder
        results = self.tree.results
        results.reclaim(change.path for change in changes if change.old is None)
        # What the project had already, and the agent has only moved, is no new burden.
        known = {change.old for change in changes}
        left_alone = []
        large = []
        links = []
        for change in changes:
            if self._is_left_alone(change):
                left_alone.append(change)
            elif results.is_as_laid(change.path) or change.new in known:
                continue
            elif _is_large(root / change.path):
                large += await self._large_blobs([change])
            elif _leads_out(root, change):
                links.append(change)
        self._move_away(index.paths_of(large), _TOO_LARGE)
        await self._take_out_links(index.paths_of(links))
        return left_alone + large + links

    def _is_left_alone(self, change: Change) -> bool:
        return change.old is None and paths.is_under(change.path, self.tree.results.left_alone)

    async def _too_large(self, new: list[str]) -> list[str]:
        """A filter such as Git LFS may make a file small, and one that was only renamed is no new burden."""
        large = [path for path in new if _is_large(self.tree.folder / path)]
        if not large or await self.tree.git("ls-files", "--deleted"):
            return []
        filtered = await self.tree.git.attribute("filter", large)
        return [path for path in large if path not in filtered]

    async def _large_blobs(self, changes: list[Change]) -> list[Change]:
        """Apart from those that the project has already, or that replace one as large."""
        blobs = set()
        for change in changes:
            for side in (change.old, change.new):
                if side and side.is_file:
                    blobs.add(side.blob)
        sizes = await index.sizes(self.tree.git, blobs)
        large = {blob for blob, size in sizes.items() if size > _LARGEST_FILE}
        found = []
        for change in changes:
            if not (change.new and change.new.blob in large) or (change.old and change.old.blob in large):
                continue
            if change.new.blob not in await self.tree.git("ls-tree", "-r", self.last_pass):
                found.append(change)
        return found

    async def _take_out_links(self, links: list[str]) -> None:
        """One that stands in for an ignored folder, as `node_modules` may, stays and counts as ignored."""
        tree = self.tree
        removed = []
        for path in links:
            link = tree.folder / path
            target = os.readlink(link)
            link.unlink()
            as_folder = joined([f"./{path}/"])
            if await tree.git.ask("check-ignore", "--no-index", "-z", "--stdin", given=as_folder):
                link.symlink_to(target)
                tree.results.leave_alone([path])
                tree.note(f"{path} is a link out of the worktree, and was not committed.")
            else:
                removed.append(f"{path} -> {target}")
        if removed:
            tree.note(f"These links led out of the worktree, and were removed: {paths.named(removed)}")

    async def _move_hidden_away(self, listing: Listing) -> None:
        """A line added to `.git/info/exclude` during the run would let a check see what no commit has."""
        tree = self.tree
        repository = tree.repository
        if read_if_there(repository.local_excludes_file) == repository.local_excludes:
            return
        (tree.private / "local-excludes").write_bytes(repository.local_excludes)
        sources = [f"--exclude-from={tree.private / name}" for name in ("excludes", "local-excludes")]
        untracked = await tree.git.fields(
            "ls-files", "-z", "-o", "--exclude-per-directory=.gitignore", *sources
        )
        hidden = [path.rstrip("/") for path in set(untracked) - set(listing.untracked)]
        self._move_away(hidden, "only .git/info/exclude ignores them, and did not when the run began")

    def _move_away(self, moved: list[str], reason: str) -> None:
        if moved:
            kept = self.tree.keep(moved)
            self.tree.note(f"Not committed, since {reason}: {paths.named(moved)}. They were moved to {kept}.")


def _is_large(path: Path) -> bool:
    return paths.is_plain_file(path) and path.stat().st_size > _LARGEST_FILE


def _leads_out(root: Path, change: Change) -> bool:
    """An absolute link always does: in any other checkout, it would lead back to this worktree."""
    if not (change.new and change.new.mode == index.LINK and (root / change.path).is_symlink()):
        return False
    target = os.path.normpath(os.path.join(os.path.dirname(change.path), os.readlink(root / change.path)))
    return os.path.isabs(target) or target.split("/")[0] in ("..", ".git")
