"""Commits on their way between machines, through a remote and under one run's own refs.

A ref is named by its commit and never moves, so nobody who pushes late can displace another's work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import anyio

from lanemem.errors import LanememError
from lanemem.git.commands import Git, GitError
from lanemem.redaction import redact
from lanemem.system.faults import MachineFault

_PAUSES = (0.2, 1, 3, 6)
_REFS_AT_ONCE = 200
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--recurse-submodules=no")


class Exchange:
    def __init__(self, git: Git, remote: str, run_id: str) -> None:
        self._git = git
        self._remote = remote
        self._prefix = f"refs/lanemem/{run_id}"
        # What the remote is known to have.
        self._there: set[str] = set()
        self._pushing: dict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def require_remote(self) -> None:
        names = (await self._git("remote")).split("\n")
        if self._remote not in names:
            raise LanememError(
                f"the repository in {self._git.folder} has no remote {self._remote!r}, and commits travel "
                f"through that. Add it with `git remote add {self._remote} URL`."
            )

    async def push(self, commits: Iterable[str]) -> None:
        for commit in commits:
            async with self._pushing[commit]:
                if commit not in self._there:
                    await self._talk(*_PUSH, "--", self._remote, f"{commit}:{self._ref(commit)}")
                    self._there.add(commit)

    async def fetch(self, commits: Iterable[str]) -> None:
        """Of those that were pushed. No ref here is made for them."""
        wanted = sorted(set(commits))
        if not await self._has_all(wanted):
            await self._talk(*_FETCH, "--refmap=", "--", self._remote, *map(self._ref, wanted))
        self._there.update(wanted)

    async def remove_refs(self) -> None:
        listed = await self._git("ls-remote", "--", self._remote, f"{self._prefix}/*")
        refs = [line.partition("\t")[2] for line in listed.splitlines()]
        for start in range(0, len(refs), _REFS_AT_ONCE):
            await self._git(*_PUSH, "--delete", "--", self._remote, *refs[start : start + _REFS_AT_ONCE])

    def _ref(self, commit: str) -> str:
        return f"{self._prefix}/{commit}"

    async def _has_all(self, commits: list[str]) -> bool:
        """With all that they need, which a fetch that was cut off may not have brought."""
        try:
            await self._git("rev-list", "--quiet", "--objects", *commits, "--not", "--all")
        except GitError:
            return False
        return True

    async def _talk(self, *arguments: str) -> None:
        """A network drops connections, and two machines may push one commit at once."""
        for pause in (*_PAUSES, None):
            try:
                await self._git(*arguments)
                return
            except GitError as error:
                if pause is None:
                    raise MachineFault(
                        f"the remote {self._remote} cannot be used. {redact(str(error))}"
                    ) from None
                await anyio.sleep(pause)
