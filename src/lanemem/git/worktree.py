"""One worktree. It is either an agent's to change, or held by the supervisor at one commit.

While it is held, it is a faithful checkout: the commit's files as git writes them, with only the
set-up's results and ignored files added. Nothing else there is worth keeping, so whatever a check or a
crash leaves is undone, and is never taken for an agent's work.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import anyio

from lanemem import files
from lanemem.git import environment, index, links, locks, paths, submodules
from lanemem.git.commands import Git, GitError
from lanemem.git.index import Listing
from lanemem.git.repository import Repository
from lanemem.git.setup_results import SetupResults
from lanemem.git.submodules import Submodule

# What git keeps of a merge, a rebase and the like that has not ended.
_UNFINISHED = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer", "BISECT_START", "BISECT_LOG"),
)


class Position(NamedTuple):
    commit: str
    # A commit whose files are to be in the worktree, staged, in place of the first one's.
    work: str | None = None
    merge_head: str | None = None


@dataclass
class _State:
    # Where the supervisor holds the worktree.
    held_at: Position | None = None
    # Each conflict of the merge that is under way, and the digest of its file as git left it.
    conflicts: dict[str, str] = field(default_factory=dict)
    # The blobs of the `.gitattributes` files, under which the files were written.
    attributes: list[str] | None = None
    # How many steps of the reflog have been looked at.
    steps_seen: int = 0
    # The files under protected paths that git ignored after the set-up.
    protected_ignored: list[str] = field(default_factory=list)
    needs_teardown: bool = False
    is_set_up: bool = False
    # The commit that the set-up last ran on.
    set_up_at: str | None = None
    # How often the run's set-up had been corrected by then.
    setup_revision: int = 0
    port: int | None = None


def private_folder(worktree: Path) -> Path:
    """The supervisor's own files lie beside a worktree, out of its agent's way."""
    return worktree.parent / "@private" / worktree.name


class Worktree:
    def __init__(
        self,
        repository: Repository,
        folder: Path,
        branch: str | None,
        start: str,
        note: Callable[[str], None],
    ) -> None:
        self.repository = repository
        self.folder = folder
        self.ref = branch and f"refs/heads/{branch}"
        self.note = note
        self.private = private_folder(folder)
        # For every process that runs here.
        self.variables: dict[str, str] = {}
        self.state = _State(**files.read_state(self.private / "state.json"))
        self.state.held_at = self.state.held_at and Position(*self.state.held_at)
        self.results = SetupResults(self, self.private)
        # The empty folders that the last checkout of an agent's work removed.
        self.emptied: list[str] = []
        self.git_dir = Path()
        self.git = repository.git
        self._start = start
        self._visit: str | None = None
        self._tracked: Iterable[str] = ()
        self._fresh: tuple[object, ...] = ()
        self._settings: dict[str, str] = {}

    @property
    def is_held(self) -> bool:
        return self.state.held_at is not None

    @property
    def held_commit(self) -> str:
        """The one whose files a held worktree has."""
        assert self.state.held_at is not None
        return self._visit or self.state.held_at.work or self.state.held_at.commit

    @property
    def env(self) -> dict[str, str]:
        """lanemem's git settings are included on condition, so that they reach no other repository."""
        condition = f"includeIf.gitdir:{environment.literal_pattern(str(self.git_dir))}.path"
        env = {**self.repository.env, **self.variables, "LANEMEM_CHECKOUT": str(self.repository.folder)}
        env["GIT_CEILING_DIRECTORIES"] = str(self.folder.parent)
        return environment.with_settings(env, {condition: str(self.private / "gitconfig")})

    @property
    def git_with_hooks(self) -> Git:
        return replace(self.git, env=self.env)

    def save(self) -> None:
        files.write_state(self.private / "state.json", asdict(self.state))

    def submodule(self, path: str) -> Submodule:
        return Submodule.at(self.folder, path, lambda at: self.repository.git_in(at, self.repository.env))

    async def mend(self) -> None:
        """Make sure that git acts on this repository here, whatever was done to `.git`, and is not locked.

        None of the run's processes may be at work in the worktree.
        """
        if not self.folder.is_dir():
            raise GitError(f"{self.folder} is gone.")
        link = self.folder / ".git"
        git_dir = links.find_git_dir(self.repository, self.folder)
        if link.is_dir() and not link.is_symlink():
            self.note(f"A new repository had taken the place of .git. It is kept in {self.keep(['.git'])}.")
        is_new = git_dir is None
        git_dir = git_dir or await links.register(self.repository, self.folder, self._start)
        self._use(git_dir)
        if links.target_of(link) != git_dir:
            links.point(link, git_dir)
            await submodules.relink(self.git, self.folder, git_dir)
        locks.remove_under(git_dir)
        files.remove(self.private / "index.lock")
        if self.ref:
            locks.remove_for(self.repository.common_dir, self.ref)
        if is_new:
            await self.move_head(await self.branch_tip() or self._start)

    def _use(self, git_dir: Path) -> None:
        if git_dir == self.git_dir and self.private.is_dir():
            return
        self.git_dir = git_dir
        self.write_excludes()
        self._settings = {**self.repository.settings, **_abilities(self.private)}
        self._settings["core.excludesFile"] = str(self.private / "excludes")
        config = os.fsencode(environment.config_file(self._settings))
        files.publish(self.private / "gitconfig", config, durable=False)
        place = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.folder)}
        env = environment.with_settings(self.repository.env, self._settings) | place
        self.git = self.repository.git_in(self.folder, env)

    def write_excludes(self) -> None:
        """Git reads one file of excludes, so ours begins with the user's."""
        ours = "".join(f"\n/{environment.literal_pattern(path)}" for path in sorted(self.results.untracked))
        content = self.repository.global_excludes + os.fsencode(ours)
        files.publish(self.private / "excludes", content, durable=False)

    def keep(self, kept: Iterable[str], move: Callable[[Path, Path], object] = shutil.move) -> Path:
        """Put what no commit can hold into a new folder, and return that."""
        parent = self.folder.parent / "@kept" / self.folder.name
        folder = parent / str(len(files.names_in(parent)) + 1)
        for path in kept:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            move(self.folder / path, folder / path)
        return folder

    async def position(self) -> tuple[str | None, str | None]:
        """The branch that it is on, and its commit. Reading two files is far quicker than git."""
        with suppress(OSError, ValueError):
            ref = (self.git_dir / "HEAD").read_text("utf-8").strip().removeprefix("ref: ")
            if not ref.startswith("refs/"):
                return None, ref
            return ref, bytes.fromhex((self.repository.common_dir / ref).read_text()).hex() or None
        return await self.git.ask("symbolic-ref", "--quiet", "HEAD"), await self.git.commit_of("HEAD")

    async def head(self) -> str:
        _, head = await self.position()
        return head or await self.git("rev-parse", "--verify", "HEAD")

    async def branch_tip(self) -> str | None:
        if not self.ref:
            return None
        return await self.git.commit_of(self.ref)

    @property
    def merge_head(self) -> str | None:
        with suppress(FileNotFoundError):
            return (self.git_dir / "MERGE_HEAD").read_text().partition("\n")[0] or None
        return None

    @property
    def is_rebasing(self) -> bool:
        return any((self.git_dir / name).exists() for name in ("rebase-merge", "rebase-apply/onto"))

    def set_merge_head(self, commit: str | None) -> None:
        """It also ends whatever else git had not finished."""
        for name in _UNFINISHED:
            paths.remove(self.git_dir / name)
        if commit:
            (self.git_dir / "MERGE_HEAD").write_text(f"{commit}\n")

    async def move_head(self, commit: str) -> None:
        """And the worktree's branch. No file changes."""
        ref = self.ref
        if self._visit:
            ref = None
        on, head = await self.position()
        if (on, head) == (ref, commit):
            return
        await self.git("update-ref", "--no-deref", ref or "HEAD", commit)
        if ref and on != ref:
            await self.git("symbolic-ref", "HEAD", ref)

    async def listing(self) -> Listing:
        if not (self.git_dir / "index").exists():
            await self.git("read-tree", await self.git.commit_of("HEAD") or self._start)
        try:
            listing = await index.listing(self.git)
        except GitError as error:
            if "index file" not in error.said:
                raise
            files.remove(self.git_dir / "index")  # It is damaged.
            await self.git("read-tree", await self.git.commit_of("HEAD") or self._start)
            listing = await index.listing(self.git)
        self._tracked = listing.entries
        return listing

    async def filled_submodules(self) -> list[str]:
        return [path for path in (await self.listing()).submodules if self.submodule(path).git]

    async def ignored(self) -> list[str]:
        """What git ignores. A folder that a pattern names stands for all that is in it."""
        listed = await self.git.fields("ls-files", "-z", "-oi", "--exclude-standard", "--directory")
        found = {path.rstrip("/") for path in listed}
        # Any other folder is listed too, with its contents, if they are all ignored.
        return sorted(found - set(map(os.path.dirname, found)))

    async def hold_at(self, commit: str, work: str | None = None, merge_head: str | None = None) -> None:
        """Whatever the worktree has that is worth keeping must be in a commit by now."""
        position = Position(commit, work, merge_head)
        if position != self.state.held_at:
            self.state.held_at = position
            self.state.conflicts = {}
            self.save()
        await self.refresh()

    async def move_to(self, commit: str) -> None:
        """As `hold_at`, but what has changed in its files may be left for the refresh that follows."""
        await self.mend()
        position = Position(commit)
        if position != self.state.held_at or self._fresh != await self._stamp(position):
            await self.hold_at(commit)

    async def hand_over(self) -> None:
        """From now on, what changes here is an agent's work, or a person's."""
        if self.is_held:
            await self.refresh()
            self.release()

    def release(self) -> None:
        self.state.held_at = None
        self._fresh = ()
        self.save()

    @asynccontextmanager
    async def visiting(self, commit: str) -> AsyncIterator[None]:
        """Hold it at another commit for a while, off its branch."""
        self._visit = commit
        try:
            await self.refresh()
            yield
        except anyio.get_cancelled_exc_class():  # Its lane may go on, though the visitor does not.
            self._visit = None
            with anyio.CancelScope(shield=True):
                await self.refresh()
            raise
        finally:
            self._visit = None
        await self.refresh()

    async def refresh(self, is_thorough: bool = False) -> None:
        """Undo all that has been done since it was held. Unless thorough, it first looks if anything has."""
        assert self.state.held_at is not None
        position = self.state.held_at
        if self._visit:
            position = Position(self._visit)
        await self.mend()
        if not is_thorough and self._fresh == await self._stamp(position) and await self._looks_untouched():
            return
        is_after_agent = not self._fresh
        self._fresh = ()
        self.set_merge_head(None)
        stale = self._tracked
        is_new = self._has_no_files()
        listing, emptied = await self._check_out(position.work or position.commit, is_new)
        await self.move_head(position.commit)
        self._remove_once_tracked(stale, listing)
        if not is_new:
            await self._remove_stale_output()
        await self.complete(listing)
        self.set_merge_head(position.merge_head)
        if is_after_agent:
            self.emptied = [path for path in emptied if not (self.folder / path).exists()]
        self._fresh = await self._stamp(position)

    async def complete(self, listing: Listing) -> None:
        """Once git has written the files: bring the submodules along, and add the set-up's results."""
        for path, recorded in listing.submodules.items():
            commit = self.results.commit_for(path, recorded)
            await self.submodule(path).put_at(commit, self.git, self.results.left_alone)
        await self.results.lay(listing)

    async def _stamp(self, position: Position) -> tuple[object, ...]:
        return position, await self.position(), self.merge_head, files.stamp(self.git_dir / "index")

    async def _looks_untouched(self) -> bool:
        if not self.results.is_empty:
            return False
        return not await self.git("ls-files", "--modified", "--others", "--directory", "--exclude-standard")

    def _has_no_files(self) -> bool:
        with suppress(PermissionError):
            return os.listdir(self.folder) == [".git"]
        return False

    async def _check_out(self, commit: str, is_new: bool = False) -> tuple[Listing, list[str]]:
        """Return the files, and the folders that were removed.

        An index of our own knows each file as git wrote it, so git writes again every file that has been
        touched since, even one that differs only in what a filter or a line ending hides.
        """
        own_index = self.private / "index"
        git = self.git.with_variables({"GIT_INDEX_FILE": str(own_index)})
        try:
            await git("read-tree", "--reset", "-u", commit)
        except GitError:  # Our index is damaged, or a folder cannot be written.
            files.remove(own_index)
            paths.make_writable(self.folder)
            await git("read-tree", "--reset", "-u", commit)
        shutil.copy2(own_index, self.git_dir / "index")
        emptied = [] if is_new else await self._clean()
        listing = await self.listing()
        attributes = []
        for path, entry in listing.entries.items():
            if path.endswith(".gitattributes"):
                attributes.append(entry.blob)
        if attributes != self.state.attributes:
            is_stale = self.state.attributes is not None
            self.state.attributes = attributes
            if is_stale:
                files.remove(own_index)
                listing, _ = await self._check_out(commit)
            self.save()
        return listing, emptied

    async def _clean(self) -> list[str]:
        # A `!` in a `.gitignore` outranks the excludes file, but not these.
        spared = [f"--exclude=/{environment.literal_pattern(path)}" for path in self.results.left_alone]
        try:
            said = await self.git("clean", "-ffd", *spared)
        except GitError:
            paths.make_writable(self.folder)
            said = await self.git("clean", "-ffd", *spared)
        return [line.removeprefix("Removing ") for line in said.splitlines() if line.endswith("/")]

    async def _remove_stale_output(self) -> None:
        """Ignored files could keep alive what the commit has removed.

        A `__pycache__` keeps its folder importable. And where no agent works, whatever is neither the
        set-up's nor a cache was built from another commit.
        """
        for path in await self.ignored():
            place = self.folder / path
            if place.name == "__pycache__":
                is_stale = not any(place.parent.glob("*.py"))
            else:
                is_given = self.results.owns(path) or self.results.has_within(path)
                is_stale = self.ref is None and not is_given and not paths.holds_dependencies(place)
            if is_stale:
                with suppress(OSError):  # It may be another user's, and its folder is seldom empty.
                    self._remove_around_results(path)
                    os.removedirs(place.parent)

    def _remove_around_results(self, path: str) -> None:
        """An ignored folder may hold a file that was copied in, such as one of `.worktreeinclude`."""
        if path in self.results.untracked:
            return
        place = self.folder / path
        holds_result = any(result.startswith(f"{path}/") for result in self.results.untracked)
        if not holds_result or place.is_symlink() or not place.is_dir():
            paths.remove(place)
            return
        for name in os.listdir(place):
            self._remove_around_results(f"{path}/{name}")

    def _remove_once_tracked(self, stale: Iterable[str], listing: Listing) -> None:
        """`git clean` spares a file that another commit had, if it matches an ignore pattern."""
        for path in set(stale) - listing.entries.keys():
            is_spared = paths.is_under(path, self.results.left_alone)
            if not is_spared and paths.is_reached_directly(self.folder, path):
                with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                    (self.folder / path).unlink()


def _abilities(folder: Path) -> Mapping[str, str]:
    """Of the worktrees' file system. The repository's config tells of the checkout's, or is wrong."""
    probe = folder / "probe"
    probe.touch(0o600)
    probe.chmod(0o600)
    has_modes = not probe.stat().st_mode & 0o100
    ignores_case = (folder / "PROBE").exists()
    return {"core.fileMode": str(has_modes).lower(), "core.ignoreCase": str(ignores_case).lower()}
