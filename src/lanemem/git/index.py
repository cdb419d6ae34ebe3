"""What git's index holds, how the files differ from it, and changing it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lanemem.git.commands import Git, GitError, joined

# Modes.
FILE = "100644"
EXECUTABLE = "100755"
LINK = "120000"
SUBMODULE = "160000"
FOLDER = "040000"
ABSENT = "000000"
# Otherwise `git merge-file` exits with the number of conflicts, or with 255 for a binary file.
_FATAL = (128, 129)


class Entry(NamedTuple):
    mode: str
    # Or a submodule's commit.
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class Change(NamedTuple):
    """A path that did not exist, or no longer does, has None."""

    path: str
    old: Entry | None
    new: Entry | None


@dataclass
class Listing:
    entries: dict[str, Entry] = field(default_factory=dict)
    # Each conflict's sides: 1 is the base, 2 is ours and 3 is theirs.
    unmerged: dict[str, dict[int, Entry]] = field(default_factory=dict)
    # Also those that were deleted.
    modified: list[str] = field(default_factory=list)
    untracked: list[str] = field(default_factory=list)
    # Git has been told to overlook changes to these. A sparse checkout leaves out the second kind.
    assumed_unchanged: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def differing(self) -> set[str]:
        """The paths that are not as the index has them."""
        differing = {*self.modified, *self.unmerged}
        for path in self.untracked:
            differing.add(path.rstrip("/"))
        return differing

    @property
    def nested_repositories(self) -> list[str]:
        return [path.rstrip("/") for path in self.untracked if path.endswith("/")]

    @property
    def submodules(self) -> dict[str, str]:
        """With the commit that each should be at."""
        return {path: entry.blob for path, entry in self.entries.items() if entry.mode == SUBMODULE}


async def listing(git: Git) -> Listing:
    """It first makes git look at every file again."""
    found = await _read(git)
    if not (found.assumed_unchanged or found.skipped):
        return found
    await git("update-index", "--no-assume-unchanged", "-z", "--stdin", given=joined(found.assumed_unchanged))
    await git("update-index", "--no-skip-worktree", "-z", "--stdin", given=joined(found.skipped))
    left_out = [path for path in found.skipped if not (git.folder / path).exists()]
    await write_files(git, left_out)
    return await _read(git)


async def _read(git: Git) -> Listing:
    found = Listing()
    options = ("-z", "-v", "--stage", "--modified", "--others", "--exclude-standard")
    for line in await git.fields("ls-files", *options):
        tag, _, rest = line.partition(" ")
        if tag == "?":
            found.untracked.append(rest)
            continue
        details, _, path = rest.partition("\t")
        mode, blob, stage = details.split()
        if stage != "0":
            found.unmerged.setdefault(path, {})[int(stage)] = Entry(mode, blob)
        elif tag in "Cc":
            found.modified.append(path)
        else:
            found.entries[path] = Entry(mode, blob)
            if tag.islower():
                found.assumed_unchanged.append(path)
            if tag in "Ss":
                found.skipped.append(path)
    return found


async def entry_in(git: Git, commit: str, path: str) -> Entry | None:
    line = await git("--literal-pathspecs", "ls-tree", "--full-tree", commit, "--", path)
    if not line:
        return None
    mode, _, blob = line.partition("\t")[0].split()
    return Entry(mode, blob)


async def set_entries(git: Git, entries: Mapping[str, Entry | None]) -> None:
    """None takes a path out. No file is touched."""
    removed = []
    lines = []
    for path, entry in entries.items():
        if entry is None:
            removed.append(path)
        else:
            lines.append(f"{entry.mode} {entry.blob}\t{path}")
    if removed:
        await git("update-index", "--force-remove", "-z", "--stdin", given=joined(removed))
    if lines:
        await git("update-index", "-z", "--index-info", given=joined(lines))


async def write_files(git: Git, paths: list[str]) -> None:
    if paths:
        await git("checkout-index", "--force", "--index", "-z", "--stdin", given=joined(paths))


async def staged(git: Git, commit: str) -> list[Change]:
    """How the index differs from a commit."""
    options = ("--cached", "-z", "--no-renames", "--ignore-submodules=none")
    return _changes(await git.fields("diff-index", *options, commit, "--"))


async def between(git: Git, old: str, new: str, *pathspecs: str) -> list[Change]:
    options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
    return _changes(await git.fields("diff-tree", *options, old, new, "--", *pathspecs))


async def made_by(git: Git, commits: list[str]) -> list[Change]:
    """Of a merge, that is what differs from all of its parents."""
    options = ("--stdin", "--root", "--no-commit-id", "-r", "-z", "-c", "--raw", "--ignore-submodules=none")
    return _changes(await git.fields("diff-tree", *options, given=_as_lines(commits)))


def paths_of(changes: Iterable[Change]) -> list[str]:
    return [change.path for change in changes]


def _as_lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def _changes(fields: list[str]) -> list[Change]:
    changes = []
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        # The modes of all parents and of the result, then their blobs, then a status.
        *words, _ = details.lstrip(":").split()
        modes = words[: len(words) // 2]
        blobs = words[len(words) // 2 :]
        changes.append(Change(path, old=_entry(modes[0], blobs[0]), new=_entry(modes[-1], blobs[-1])))
    return changes


def _entry(mode: str, blob: str) -> Entry | None:
    if mode == ABSENT:
        return None
    return Entry(mode, blob)


async def sizes(git: Git, blobs: set[str]) -> dict[str, int]:
    if not blobs:
        return {}
    lines = await git("cat-file", "--batch-check=%(objectname) %(objectsize)", given=_as_lines(blobs))
    return {blob: int(size) for blob, size in map(str.split, lines.splitlines())}


async def as_checked_out(git: Git, path: str, entry: Entry) -> bytes:
    """A blob's content after filters and line endings."""
    return await git.raw("cat-file", "--filters", f"--path={path}", entry.blob)


async def merged_text(git: Git, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to the base. None if they conflict, or are not text."""
    with tempfile.TemporaryDirectory() as folder:
        sides = []
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            side = Path(folder, name)
            side.write_bytes(content)
            sides.append(str(side))
        try:
            return await git.raw("merge-file", "--quiet", "--stdout", *sides)
        except GitError as error:
            if error.code is None or error.code in _FATAL:
                raise
            return None
