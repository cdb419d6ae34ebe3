"""Making a run's worktrees, setting them up, and finding them again after a crash."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

import anyio

from lanemem import files
from lanemem.errors import LanememError
from lanemem.lanes.history.runs import Run
from lanemem.lanes.repository.git import Git
from lanemem.lanes.spawning import processes
from lanemem.redaction import redact

# No lane can have this name, since lane names hold no at signs.
MERGING = "@merge"


class Worktrees:
    def __init__(self, run: Run, repository: Git, folder: Path, setup: str | None) -> None:
        self.folder = folder
        self._run = run
        self._repository = repository
        self._setup = setup
        # Two `git worktree add` at once can trip over each other's half-made folders.
        self._adding = anyio.Lock()

    async def make(self, name: str, start: str, branch: str | None) -> Git:
        """No agent may have worked in the folder: what a crash left of it is thrown away."""
        folder = self.folder / name
        shutil.rmtree(folder, ignore_errors=True)
        files.make_folder(self.folder)
        async with self._adding:
            # Forced twice, since git may still list the folder, locked.
            add, where = ("worktree", "add", "--quiet", "--force", "--force"), (str(folder), start)
            if branch is None or await self._repository.maybe(*add, "-b", branch, *where) is None:
                await self._repository(*add, "--detach", *where)
                if branch:  # It exists, and may hold work in progress.
                    await self._repository.in_worktree(folder)(
                        "checkout", "--quiet", "--ignore-other-worktrees", branch
                    )
        return self._repository.in_worktree(folder)

    def reopen(self, name: str) -> Git | None:
        """None if it has been removed."""
        if not (self.folder / name).is_dir():
            return None
        return self._excluding(self._repository.in_worktree(self.folder / name))

    async def set_up(self, git: Git, env: dict[str, str], carried: tuple[str, ...] = ()) -> Git:
        """Return git for the worktree such that it ignores what the set-up made."""
        for file in carried:
            source, copy = self._repository.folder / file, git.folder / file
            if source.is_file() and not copy.exists():
                copy.parent.mkdir(exist_ok=True)
                shutil.copy(source, copy)
        if self._setup:
            log = self._run.folder / "setup" / f"{git.folder.name}.log"
            env = {**git.env, **env, "LANEMEM_CHECKOUT": str(self._repository.folder)}
            finished = await processes.run_shell(self._setup, git.folder, env, log, git.timeout)
            if finished.code != 0:
                raise LanememError(f"The set-up `{redact(self._setup)}` {finished.ending}.\n{finished.tail}")
        if self._setup or carried:
            await self._note_untracked(self._repository.in_worktree(git.folder), carried)
        return self._excluding(git)

    async def _note_untracked(self, git: Git, carried: tuple[str, ...]) -> None:
        """Git reads one file of excludes, so ours begins with the user's."""
        made = await git.paths("ls-files", "--others", "--exclude-standard", "--directory")
        # The folder of a carried file is still the agent's to add to.
        made = [path for path in made if not any(file.startswith(path) for file in carried)] + list(carried)
        config = git.env.get("XDG_CONFIG_HOME") or os.path.join(git.env.get("HOME", ""), ".config")
        theirs = Path(await git.maybe("config", "--type=path", "core.excludesFile") or f"{config}/git/ignore")
        ours = "".join("\n/" + re.sub(r"([*?\[\\ ])", r"\\\1", path) for path in made)
        files.publish(
            self._excludes(git), (theirs.read_bytes() if theirs.is_file() else b"") + os.fsencode(ours)
        )

    def _excludes(self, git: Git) -> Path:
        return self._run.excludes(git.folder.name)

    def _excluding(self, git: Git) -> Git:
        path = self._excludes(git)
        return git.with_settings({"core.excludesFile": str(path)}) if path.exists() else git
