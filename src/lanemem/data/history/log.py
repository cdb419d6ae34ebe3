"""Reading commits from git. It only reads, and can run inside a hook, so it does without `git.commands`."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from lanemem import limits
from lanemem.errors import LanememError, describe
from lanemem.git import environment
from lanemem.text import one_line

# No field or path holds a NUL, and none but a message is empty. So a commit begins after an empty field.
_FORMAT = "%x00%H %at %P%n%an <%ae>%n%B"
# Each overrides a setting that would change the output. Finding renames would fetch a partial clone's files.
_PLAIN = "-z --name-only --root --no-renames --no-relative --no-show-signature --no-notes --encoding=UTF-8"
# In characters, so that the bytes stay within what a memory may have.
_LONGEST_MESSAGE = 32_000


class Commit(NamedTuple):
    hash: str
    # When it was written, in Unix seconds. A rebase keeps that.
    time: int
    has_parent: bool
    author: str
    # Of these two, only as much as a memory keeps.
    message: str
    paths: list[str]


class Log:
    """Of one checkout."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._env = environment.cleaned(os.environ) | environment.NO_PROMPTS | {"GIT_FLUSH": "0"}

    def head(self) -> str | None:
        """None before the first commit."""
        return "".join(self.hashes("--max-count=1", "HEAD")) or None

    def has(self, commit: str) -> bool:
        return bool(self.hashes("--max-count=1", commit))

    def hashes(self, *selection: str) -> list[str]:
        """As `git rev-list` selects them. A commit that is missing selects nothing."""
        return b"".join(self._output("rev-list", "--ignore-missing", *selection, "--")).decode().split()

    def commits(self, selection: list[str]) -> Iterator[Commit]:
        """The oldest first. Git goes on reading while the caller works."""
        rest = bytearray()
        arguments = ["log", *_PLAIN.split(), f"--format={_FORMAT}", "--reverse", *selection, "--"]
        for chunk in self._output(*arguments):
            rest += chunk
            if b"\0\0" in rest[-len(chunk) - 1 :]:  # A huge commit is not searched again with each chunk.
                *records, rest = rest.split(b"\0\0")
                yield from map(_commit, records)
        if rest:
            yield _commit(rest)

    def _output(self, *arguments: str) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as complaints:
            with self._start(arguments, complaints) as process:
                assert process.stdout is not None
                while chunk := os.read(process.stdout.fileno(), limits.MIB):
                    yield chunk
            if process.returncode != 0:
                complaints.seek(0)
                said = one_line(complaints.read(2000).decode(errors="replace"), 300)
                raise LanememError(f"git cannot read the history of {self._root}: {said}")

    def _start(self, arguments: tuple[str, ...], complaints: IO[bytes]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *arguments],
                cwd=self._root,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                pipesize=limits.MIB,
            )
        except OSError as error:
            raise LanememError(f"cannot start git ({describe(error)}).") from None


def _commit(record: bytearray) -> Commit:
    header, *paths = record.decode(errors="replace").strip("\0").split("\0", limits.PATHS + 1)
    first_line, author, message = header.split("\n", 2)
    name, time, parents = first_line.split(" ", 2)
    if paths:
        paths[0] = paths[0].removeprefix("\n")
    return Commit(
        name, int(time or 0), bool(parents), author, message[:_LONGEST_MESSAGE], paths[: limits.PATHS]
    )
