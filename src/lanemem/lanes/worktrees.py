"""A run's worktrees: making them, giving them what the project needs, and removing them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread

from lanemem import files
from lanemem.errors import LanememError
from lanemem.git import environment, hooks, included, links, paths, protection
from lanemem.git.repository import Repository, read_if_there
from lanemem.git.setup_results import too_much_to_copy
from lanemem.git.worktree import Worktree, private_folder
from lanemem.lanes.editable.installs import EditableInstalls
from lanemem.lanes.turns import Turns
from lanemem.redaction import redact
from lanemem.runs.model import RunRecord
from lanemem.runs.store import Run
from lanemem.system import processes
from lanemem.system.ports import Ports

# Begins the names of the supervisor's own. No lane can have one, since lane names hold no at signs.
MERGING = "@merge"

Note = Callable[[str], None]


class SetupFailed(LanememError):
    pass


class Worktrees:
    def __init__(
        self, run: Run, record: RunRecord, repository: Repository, turns: Turns | None = None
    ) -> None:
        self.folder = Path(record.worktrees)
        self.ports = Ports(self.folder.parent.parent / "ports.lock")
        # What each worktree gets from the checkout.
        self.included: list[str] = []
        # Until the set-up has failed on a commit on which it ran well before.
        self.is_repeatable = True
        self.installs = EditableInstalls({})
        self._run, self._record, self._repository = run, record, repository
        self._turns = turns or Turns(one_at_a_time=False)
        # Two `git worktree add` at once can trip over each other's half-made folders.
        self._adding = anyio.Lock()

    def share(self, turns: Turns, ports: Ports, adding: anyio.Lock) -> None:
        """With the other jobs of a runner."""
        self._turns, self.ports, self._adding = turns, ports, adding

    def find(self, name: str, start: str, note: Note) -> Worktree | None:
        """None if it has been removed, or if it is the original's and this repository is a copy."""
        tree = self._named(name, start, note)
        if not tree.folder.is_dir() or links.belongs_to_another(self._repository, tree.folder):
            return None
        if not tree.private.is_dir() and not name.startswith(MERGING):
            self._adopt(tree)
        return tree

    def supervisors(self) -> list[str]:
        """The names of the supervisor's own, also of those that a crash has left."""
        return sorted({MERGING, *(name for name in files.names_in(self.folder) if name.startswith(MERGING))})

    def _named(self, name: str, start: str, note: Note) -> Worktree:
        branch = None if name.startswith(MERGING) else self._run.lane_branch(name)
        return Worktree(self._repository, self.folder / name, branch, start, note)

    def _adopt(self, tree: Worktree) -> None:
        """Release 0.1.0 made it, and listed the set-up's results as lines of an ignore file."""
        lines = os.fsdecode(read_if_there(self._run.excludes(tree.folder.name))).splitlines()
        made = (re.sub(r"\\(.)", r"\1", line).strip("/") for line in lines if line.startswith("/"))
        tree.results.leave_alone(made)
        tree.state.is_set_up = True
        tree.save()

    async def make(self, name: str, start: str, note: Note, variables: Mapping[str, str]) -> Worktree:
        """No agent may have worked in the folder: what a crash left of it is thrown away."""
        if left := self.find(name, start, note):
            await self.tear_down(left, variables)
        await self.remove(name)
        tree = self._named(name, start, note)
        files.make_folder(self.folder)
        async with self._adding:
            tree.folder.mkdir()
            await tree.mend()
        # Its branch may exist already, with work in progress.
        await tree.hold_at(await tree.head())
        return tree

    async def remove(self, name: str) -> None:
        """In a copy of the repository, the folder is still the original's, and only git's entry goes."""
        folder = self.folder / name
        git_dir = links.find_git_dir(self._repository, folder)
        if not links.belongs_to_another(self._repository, folder):
            await to_thread.run_sync(self._remove_folder, folder)
            paths.remove(private_folder(folder))
        if git_dir:
            async with self._adding:
                paths.remove(git_dir)

    def _remove_folder(self, folder: Path) -> None:
        try:
            paths.remove(folder)
        except PermissionError:  # A container may have left files of root's.
            aside = folder.rename(folder.with_name(f"@unremovable-{os.urandom(4).hex()}"))
            self._record.warn(f"{aside} holds another user's files, and could not be removed.")

    def remove_if_empty(self) -> None:
        for folder in (private_folder(self.folder / MERGING).parent, self.folder):
            with suppress(OSError):
                folder.rmdir()

    async def set_up(
        self,
        tree: Worktree,
        variables: Mapping[str, str],
        carried: Sequence[str] = (),
        protect: Sequence[str] = (),
    ) -> None:
        """Whatever it lacks. What a crash kept from being torn down is torn down first."""
        await self.tear_down(tree, variables)
        self._give_variables(tree)
        await self._copy_in(tree, carried)
        if not tree.state.is_set_up or self.is_corrected(tree):
            await self._prepare(tree, variables, protect)

    async def is_stale(self, tree: Worktree) -> bool:
        """Whether there is a set-up that has not run on the worktree's commit, and can run again."""
        if self.is_corrected(tree):
            return True
        has_setup = bool(self._record.setup) and self._is_worked_in
        return has_setup and self.is_repeatable and tree.state.set_up_at != await tree.head()

    @property
    def _is_worked_in(self) -> bool:
        """With runners, the supervisor's worktrees only mirror theirs, and nothing runs there."""
        return self._record.remote is None

    def is_corrected(self, tree: Worktree) -> bool:
        """Whether the set-up is another than the one that ran there."""
        return tree.state.setup_revision != self._record.setup_revision

    async def set_up_again(
        self, tree: Worktree, variables: Mapping[str, str], protect: Sequence[str] = ()
    ) -> str | None:
        """For a held worktree. Return the failure, after which the earlier results stand."""
        await tree.refresh()
        await self.tear_down(tree, variables)
        forgotten = tree.results.forget()
        await tree.refresh(is_thorough=True)
        try:
            await self._prepare(tree, variables, protect)
        except SetupFailed as failure:
            tree.results.bring_back(forgotten)
            tree.state.is_set_up = True
            tree.save()
            return str(failure)
        return None

    async def _prepare(self, tree: Worktree, variables: Mapping[str, str], protect: Sequence[str]) -> None:
        tree.state.needs_teardown = self._record.teardown is not None and self._is_worked_in
        tree.state.is_set_up, tree.state.set_up_at = False, await tree.head()
        tree.state.setup_revision = self._record.setup_revision
        tree.save()
        if self._is_worked_in and (self._record.setup or hooks.post_checkout_of(tree)):
            async with tree.results.watching():
                await hooks.run_post_checkout(tree)
                await self._run_setup(tree, variables)
        await protection.note_ignored(tree, list(protect))
        tree.state.is_set_up = True
        tree.save()

    async def tear_down(self, tree: Worktree, variables: Mapping[str, str], seconds: float = 0) -> None:
        """It gets the variables that the set-up had. Its failure is noted, and changes no result."""
        command = self._record.teardown
        if not (command and tree.state.needs_teardown and tree.folder.is_dir()):
            return
        await tree.mend()
        tree.variables["LANEMEM_PORT"] = str(tree.state.port)
        log = self._run.folder / "setup" / f"{tree.folder.name}.teardown.log"
        async with tree.results.watching():
            finished = await self._run_in(tree, command, variables, log, seconds)
        if finished.code != 0:
            tree.note(f"The teardown `{redact(command)}` {finished.ending}.\n{finished.tail}".strip())
        tree.state.needs_teardown = tree.state.is_set_up = False
        tree.save()

    def working_folder(self, tree: Worktree) -> Path:
        """Where its agent and its checks run. A commit may have left that folder empty, and so removed it."""
        folder = tree.folder / self._record.folder
        if tree.folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _give_variables(self, tree: Worktree) -> None:
        """A worktree keeps its port where it can, since the set-up may have written that down."""
        tree.state.port = self.ports.reserve(tree.folder.name, tree.state.port)
        tree.save()
        tree.variables = {
            "LANEMEM_PORT": str(tree.state.port),
            **self.installs.variables(tree.folder, tree.private / "python", self._repository.env),
        }

    async def _copy_in(self, tree: Worktree, carried: Sequence[str]) -> None:
        wanted = [(path, path) for path in (*self.included, *self.installs.generated, *carried)]
        # A client looks for its files in the folder where it starts.
        wanted += [(path, os.path.join(self._record.folder, path)) for path in carried if self._record.folder]
        if not wanted:
            return
        listing = await tree.listing()
        untracked = [(source, path) for source, path in wanted if path not in listing.entries]
        copied = await to_thread.run_sync(included.copy, self._repository.folder, tree.folder, untracked)
        whole = too_much_to_copy(tree.folder, copied, listing)
        tree.results.leave_alone(whole | {path for path in copied if not paths.is_under(path, whole)})

    async def _run_setup(self, tree: Worktree, variables: Mapping[str, str]) -> None:
        command, log = self._record.setup, self._run.setup_log(tree.folder.name)
        if command is None:
            return
        finished = await self._turns.run(
            partial(self._run_in, tree, command, variables, log), log, is_final=True
        )
        if finished.code != 0:
            raise SetupFailed(f"The set-up `{redact(command)}` {finished.ending}.\n{finished.tail}")

    async def _run_in(
        self, tree: Worktree, command: str, variables: Mapping[str, str], log: Path, seconds: float = 0
    ) -> processes.Finished:
        env = {**tree.env, **environment.NO_PROMPTS, **variables}
        return await processes.run_shell(
            command, self.working_folder(tree), env, log, seconds or tree.git.timeout
        )
