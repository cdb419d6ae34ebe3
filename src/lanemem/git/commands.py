"""Running git. A command gives its output or raises: no failure passes for an answer."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO

from lanemem.errors import LanememError
from lanemem.git import environment, locks
from lanemem.system import faults, processes

_OWN_VARIABLES = {
    **environment.NO_PROMPTS,
    "GIT_OPTIONAL_LOCKS": "0",  # Otherwise `git status` rewrites the user's index.
    "LANGUAGE": "en",  # Some of its messages are read.
}
_LOCKED = re.compile(r"\.lock'|(?:cannot|could not|unable to) lock")


class GitError(LanememError):
    def __init__(self, message: str, code: int | None = None, said: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.said = said


@dataclass(frozen=True)
class Git:
    """Git in one folder."""

    folder: Path
    env: Mapping[str, str]
    timeout: float = 0
    # Where stale locks are cleared away.
    common_dir: Path | None = None

    async def __call__(self, *arguments: str, given: bytes = b"") -> str:
        return os.fsdecode(await self.raw(*arguments, given=given)).rstrip("\n")

    async def raw(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return await self._run(arguments, given)
        except GitError as error:
            if not (self.common_dir and _LOCKED.search(error.said)):
                raise
            await locks.clear_shared(self.common_dir, error.said)
        return await self._run(arguments, given)

    async def ask(self, *arguments: str, given: bytes = b"") -> str | None:
        """For questions to which git says no by exiting with 1."""
        try:
            return await self(*arguments, given=given)
        except GitError as error:
            if error.code != 1:
                raise
            return None

    async def fields(self, *arguments: str, given: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(await self.raw(*arguments, given=given)).split("\0")[:-1]

    async def commit_of(self, name: str) -> str | None:
        return await self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    async def contains(self, commit: str, tip: str) -> bool:
        return commit == tip or await self.ask("merge-base", "--is-ancestor", commit, tip) is not None

    async def changed_paths(self, old: str, new: str) -> list[str]:
        return await self.fields("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new)

    async def attribute(self, name: str, paths: list[str]) -> dict[str, str]:
        """Its value for those of the paths that have one."""
        if not paths:
            return {}
        answer = await self.fields("check-attr", "-z", "--stdin", name, given=joined(paths))
        values = zip(answer[::3], answer[2::3], strict=True)
        return {path: value for path, value in values if value != "unspecified"}

    async def make_commit(self, tree: str, parents: Iterable[str], message: str) -> str:
        """It runs no hook, and moves no branch."""
        options = []
        for parent in parents:
            options += ["-p", parent]
        return await self("commit-tree", "--no-gpg-sign", tree, *options, given=message.encode() + b"\n")

    def with_variables(self, variables: Mapping[str, str]) -> Git:
        return replace(self, env={**self.env, **variables})

    def with_settings(self, settings: Mapping[str, str]) -> Git:
        return replace(self, env=environment.with_settings(self.env, settings))

    async def _run(self, arguments: tuple[str, ...], given: bytes) -> bytes:
        if not self.folder.is_dir():
            raise GitError(f"{self.folder} is gone.")
        command = [_program(self.env.get("PATH")), *arguments]
        env = {**self.env, **_OWN_VARIABLES}
        with _scratch_file() as source, _scratch_file() as out, _scratch_file() as err:
            source.write(given)
            source.seek(0)
            code = await processes.run(
                command, self.folder, env, stdin=source, stdout=out, stderr=err, timeout=self.timeout
            )
            if code == 0:
                out.seek(0)
                return out.read()
            said = "\n".join(filter(None, (processes.tail_of(out), processes.tail_of(err))))
        message = f"`git {_verb(arguments)}` {processes.Finished(code, said).ending}: {said}"
        # With hooks on, the words may be those of a test that a hook has run.
        if faults.is_told_by(message) and "GIT_TRACE2_EVENT" not in env:
            raise faults.MachineFault(message)
        raise GitError(message, code, said)


def _verb(arguments: tuple[str, ...]) -> str:
    for word in arguments:
        if not word.startswith("-"):
            return word
    return arguments[0]


def joined(fields: Iterable[str]) -> bytes:
    """As a command that was given `-z` reads them."""
    return b"".join(os.fsencode(field) + b"\0" for field in fields)


def _scratch_file() -> IO[bytes]:
    """In memory where that can be had, since making a file costs a fifth of a git command."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("git"), "w+b")
    return tempfile.TemporaryFile()


@cache
def _program(path: str | None) -> str:
    """Found once, since a search for each of thousands of commands adds up."""
    return os.path.abspath(shutil.which("git", path=path) or "git")
