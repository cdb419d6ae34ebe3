"""What a worktree holds besides its commit: the set-up's results. Checks see them, and no commit does."""

from __future__ import annotations

import os
import stat
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from lanemem import files, limits
from lanemem.git import index, paths
from lanemem.git.index import Entry, Listing

if TYPE_CHECKING:
    from lanemem.git.worktree import Worktree

# Beyond these, a folder or a file that the set-up made is left alone, and no copy of it is kept.
_MOST_FILES = 500
_LARGEST_FILE = 16 * limits.MIB


class Laid(NamedTuple):
    """A path that differs from its commit through nobody's work."""

    entry: Entry | None
    # Of the file, or the commit that a submodule is at.
    digest: str


class _Watch(TypedDict):
    """How a worktree was when a set-up or a teardown began."""

    digests: dict[str, str]
    work: list[str]
    empty_folders: list[str]
    ignored: list[str]


class SetupResults:
    def __init__(self, tree: Worktree, folder: Path) -> None:
        self._tree = tree
        self._copies = folder / "results"
        self._path = folder / "results.json"
        saved = files.read_state(self._path)
        # Each file that the set-up wrote or removed, and what the commit had there.
        self._files = {path: _entry(base) for path, base in saved.get("files", {}).items()}
        # Each submodule that it moved: from which commit, and to which.
        self._moves: dict[str, list[str]] = saved.get("moves", {})
        self._empty_folders: set[str] = set(saved.get("empty_folders", ()))
        # Never committed and never removed, whoever changes them.
        self.left_alone: set[str] = set(saved.get("left_alone", ()))
        # What it made that git ignores, and when it ended by the file system's clock.
        self.ignored: set[str] = set(saved.get("ignored", ()))
        self._ended_at: int = saved.get("ended_at", 0)
        self._watch: _Watch | None = saved.get("watch")
        # As of the last checkout.
        self.laid: dict[str, Laid] = {}
        for path, (entry, digest) in saved.get("laid", {}).items():
            self.laid[path] = Laid(_entry(entry), digest)

    @property
    def untracked(self) -> set[str]:
        return self.left_alone | {path for path, base in self._files.items() if base is None}

    @property
    def is_empty(self) -> bool:
        return not (self._files or self._empty_folders or self.laid)

    def leave_alone(self, new: Iterable[str]) -> None:
        self.left_alone.update(new)
        self._save()
        self._tree.write_excludes()

    def preserve(self, path: str) -> None:
        """Bring a file that git ignores back to what it is now, at every checkout."""
        self._record(path, None)
        self.leave_alone([path])

    def is_as_laid(self, path: str) -> bool:
        return path in self.laid and self.laid[path].digest == paths.digest(self._tree.folder / path)

    def is_agents(self, path: str) -> bool:
        """For a path that differs from the commit, or was laid."""
        is_gone = path in self.untracked and not os.path.lexists(self._tree.folder / path)
        return not (is_gone or self.is_as_laid(path) or paths.is_under(path, self.left_alone))

    def owns(self, path: str) -> bool:
        return paths.is_under(path, self.untracked | self.ignored | self._empty_folders)

    def has_within(self, folder: str) -> bool:
        """Git names a folder that holds only ignored files, and not those files."""
        return any(path.startswith(f"{folder}/") for path in self.left_alone)

    def commit_for(self, submodule: str, recorded: str) -> str:
        moved_from, moved_to = self._moves.get(submodule, (recorded, recorded))
        if moved_from == recorded:
            return moved_to
        return recorded

    def forget(self) -> dict[str, Entry | None]:
        """So that the set-up can run again on the commit alone. Return what `bring_back` needs."""
        forgotten = {path: base for path, base in self._files.items() if path not in self.left_alone}
        for path in forgotten:
            del self._files[path]
        self._moves = {}
        self.leave_alone(())
        return forgotten

    def bring_back(self, forgotten: dict[str, Entry | None]) -> None:
        self._files = forgotten | self._files
        self.leave_alone(())

    def reclaim(self, new: Iterable[str]) -> bool:
        """Leave alone what the set-up made, and git has stopped ignoring. Return whether there is any."""
        reclaimed = set()
        dependencies = self._ignored_dependencies()
        for path in new:
            if not paths.is_under(path, self.ignored) or paths.is_under(path, self.left_alone):
                continue
            if folder := paths.place_of(path, dependencies):
                reclaimed.add(folder)
            elif paths.changed_at(self._tree.folder / path) <= self._ended_at:
                reclaimed.add(path)
        if reclaimed:
            self.leave_alone(reclaimed)
        return bool(reclaimed)

    def _ignored_dependencies(self) -> set[str]:
        return {path for path in self.ignored if paths.holds_dependencies(self._tree.folder / path)}

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        """What changes meanwhile is the set-up's, unless an agent's uncommitted work is in the same file."""
        tree = self._tree
        await self.take_in_unfinished()
        before = await tree.listing()
        digests = {path: paths.digest(tree.folder / path) for path in await self._differing(before)}
        self._watch = {
            "digests": digests,
            "work": [path for path in digests if not self.is_as_laid(path)],
            "empty_folders": sorted(await self._empty_folders_now()),
            "ignored": await tree.ignored(),
        }
        self._save()
        try:
            yield
        except Exception:
            await self.take_in_unfinished(before)
            raise
        await self.take_in_unfinished(before)

    async def take_in_unfinished(self, before: Listing | None = None) -> None:
        """Also for a set-up that a stop or a crash has cut off."""
        tree = self._tree
        watch = self._watch
        if watch is None:
            return
        await tree.mend()
        after = await tree.listing()
        if before and after.entries != before.entries:
            staged = dict(after.entries.items() ^ before.entries.items())
            await index.set_entries(tree.git, {path: before.entries.get(path) for path in staged})
            after = await tree.listing()
        changed = await self._differing(after) | set(watch["digests"])
        changed -= set(watch["work"])
        self.left_alone |= too_much_to_copy(tree.folder, sorted(changed - after.entries.keys()), after)
        for path in changed:
            is_left_alone = paths.is_under(path, self.left_alone) and path not in self._files
            if not is_left_alone and watch["digests"].get(path) != paths.digest(tree.folder / path):
                self._record(path, after.entries.get(path))
        for path, recorded in after.submodules.items():
            await self._note_submodule(path, recorded)
        self.ignored |= set(await tree.ignored()) - set(watch["ignored"])
        self.leave_alone(())
        self._empty_folders |= await self._empty_folders_now() - set(watch["empty_folders"])
        self._watch = None
        self._ended_at = paths.changed_at(self._path)
        self._save()

    async def _note_submodule(self, path: str, recorded: str) -> None:
        head = await self._tree.submodule(path).head() or recorded
        if head != recorded:
            self._moves[path] = [recorded, head]
        self.laid[path] = Laid(Entry(index.SUBMODULE, recorded), head)

    async def _differing(self, listing: Listing) -> set[str]:
        differing = listing.differing() | set(self._files)
        for path in listing.submodules:
            differing.discard(path)
            differing.update(await self._tree.submodule(path).edited())
        return differing

    async def _empty_folders_now(self) -> set[str]:
        root = self._tree.folder
        found = set()
        for top in await self._tree.git.fields("ls-files", "-z", "-o", "--directory", "--exclude-standard"):
            for parent, folders, names in os.walk(root / top):
                if not (folders or names):
                    found.add(os.path.relpath(parent, root))
                folders[:] = [name for name in folders if not paths.holds_dependencies(Path(parent, name))]
        return found

    def _record(self, path: str, base: Entry | None) -> None:
        paths.copy(self._tree.folder / path, self._copies / path)
        self._files[path] = base
        self.laid[path] = Laid(base, paths.digest(self._copies / path))

    async def lay(self, listing: Listing) -> None:
        """Add the results to a fresh checkout."""
        root = self._tree.folder
        had_any = bool(self.laid)
        self.laid = {}
        # Git calls a file changed that it has just written, if it was committed under other attributes.
        for path in listing.modified:
            self.laid[path] = Laid(listing.entries[path], paths.digest(root / path))
        for path, recorded in listing.submodules.items():
            self.laid[path] = Laid(listing.entries[path], self.commit_for(path, recorded))
        for path, base in self._files.items():
            entry = listing.entries.get(path)
            is_free = path not in listing.unmerged and paths.is_reached_directly(root, path)
            if is_free and paths.digest(root / path) == paths.digest(self._copies / path):
                # Where the commit has it so, an agent's own `git add` has swept it up.
                self.laid[path] = Laid(base, paths.digest(root / path))
            elif is_free and await self._lay_file(path, base, entry):
                self.laid[path] = Laid(entry, paths.digest(root / path))
        for path in self._empty_folders:
            if paths.is_reached_directly(root, path) and not os.path.lexists(root / path):
                (root / path).mkdir(parents=True)
        if had_any or self.laid:
            self._save()

    async def _lay_file(self, path: str, base: Entry | None, entry: Entry | None) -> bool:
        """Where the commit has changed the file too, the set-up's change is added if it still fits."""
        file = self._tree.folder / path
        copy = self._copies / path
        if paths.digest(file) == "folder":
            return False
        if entry == base:
            paths.copy(copy, file)
            return True
        if not (base and base.is_file and paths.is_plain_file(file) and paths.is_plain_file(copy)):
            return False
        original = await index.as_checked_out(self._tree.git, path, base)
        both = await index.merged_text(self._tree.git, original, copy.read_bytes(), file.read_bytes())
        if both is not None:
            file.write_bytes(both)
        return both is not None

    async def agents_entries(self, listing: Listing) -> dict[str, Entry | None]:
        """What the index should hold for the files that were laid, so that only an agent's work is in it."""
        entries = {}
        submodules = set(listing.submodules)
        for path, laid in self.laid.items():
            if paths.is_under(path, submodules) or paths.is_under(path, self.left_alone):
                continue
            if laid.entry and laid.entry.mode == index.SUBMODULE:
                continue
            if self.is_as_laid(path):
                entries[path] = laid.entry
            elif path in self._files and paths.is_plain_file(self._tree.folder / path):
                entries[path] = await self._without_result(path)
        return entries

    async def _without_result(self, path: str) -> Entry:
        """The agent's file, less the set-up's change where the two can be told apart."""
        git = self._tree.git
        file = self._tree.folder / path
        copy = self._copies / path
        content = file.read_bytes()
        base = self._files[path]
        if base and base.is_file and paths.is_plain_file(copy):
            original = await index.as_checked_out(git, path, base)
            own = await index.merged_text(git, copy.read_bytes(), original, content)
            if own is not None:
                content = own
        blob = await git("hash-object", "-w", "--stdin", f"--path={path}", given=content)
        if file.stat().st_mode & stat.S_IXUSR:
            return Entry(index.EXECUTABLE, blob)
        return Entry(index.FILE, blob)

    def _save(self) -> None:
        state = {
            "files": self._files,
            "moves": self._moves,
            "empty_folders": sorted(self._empty_folders),
            "left_alone": sorted(self.left_alone),
            "laid": self.laid,
            "ignored": sorted(self.ignored),
            "ended_at": self._ended_at,
            "watch": self._watch,
        }
        files.write_state(self._path, state)


def too_much_to_copy(root: Path, made: list[str], listing: Listing) -> set[str]:
    """Of new paths: folders of dependencies, other repositories, and whatever is large."""
    known = _tracked_folders(listing)
    by_folder = defaultdict(list)
    for path in made:
        by_folder[os.path.dirname(path)].append(path)
    found: set[str] = set()
    counts: Counter[str] = Counter()
    for folder, contents in by_folder.items():
        if paths.is_under(folder, found):
            continue
        new = [parent for parent in _from_the_top(folder) if parent not in known]
        if dependencies := [parent for parent in new if paths.holds_dependencies(root / parent)]:
            found.add(dependencies[0])
            continue
        found.update(path for path in contents if _is_large(root / path))
        if new:
            counts[new[0]] += len(contents)
    return found | {folder for folder, count in counts.items() if count > _MOST_FILES}


def _tracked_folders(listing: Listing) -> set[str]:
    folders = {"", *listing.submodules}
    for path in listing.entries:
        folder = os.path.dirname(path)
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    return folders


def _from_the_top(folder: str) -> list[str]:
    """For `a/b/c`, that is `a`, `a/b` and `a/b/c`."""
    return list(accumulate(Path(folder).parts, os.path.join))


def _is_large(path: Path) -> bool:
    if path.is_symlink() or not path.exists():
        return False
    return path.is_dir() or path.stat().st_size > _LARGEST_FILE


def _entry(saved: list[str] | None) -> Entry | None:
    if not saved:
        return None
    return Entry(*saved)
