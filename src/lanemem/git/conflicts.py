"""Merging in a worktree, and finding out whether someone has really resolved the conflicts."""

from __future__ import annotations

import os
import re
from itertools import product

from lanemem.git import hooks, index, paths
from lanemem.git.commands import Git, GitError
from lanemem.git.index import Change, Entry, Listing
from lanemem.git.worktree import Worktree

# The stages of a conflict in git's index.
_OURS = 2
_THEIRS = 3
_MARKER_SIZE = 7
_PATHS_AT_ONCE = 500


async def merge(tree: Worktree, commit: str, message: str, with_hooks: bool = False) -> list[str]:
    """Merge into a held worktree, whatever the user's settings prefer, and return the conflicts.

    Without any, it is then held at the result. With some, it is handed over for an agent to resolve them.
    """
    options = (
        "--quiet",
        "--ff",
        "--commit",
        "--no-squash",
        "--no-verify-signatures",
        "--no-log",
        "--no-edit",
    )
    strategy = f"--strategy={tree.repository.merge_strategy}"
    return await _combine(tree, ("merge", *options, strategy, "-m", message, commit), with_hooks)


async def cherry_pick(tree: Worktree, commit: str) -> list[str]:
    """As `merge`, but with the changes of that one commit alone."""
    strategy = f"--strategy={tree.repository.merge_strategy}"
    return await _combine(tree, ("cherry-pick", "--keep-redundant-commits", strategy, commit), False)


async def _combine(tree: Worktree, command: tuple[str, ...], with_hooks: bool) -> list[str]:
    await tree.refresh()
    # Git would not overwrite these, though they are nobody's work. It has no care for a missing file.
    in_the_way = [path for path in tree.results.laid if paths.digest(tree.folder / path) != "folder"]
    for path in in_the_way:
        paths.remove(tree.folder / path)
    await _empty_replaced_submodules(tree, command[-1])
    try:
        if with_hooks:
            await hooks.run_git(tree, *command)
        else:
            await tree.git(*command)
    except GitError:
        listing = await tree.listing()
        if not listing.unmerged:
            raise
    else:
        await tree.listing()
        await tree.hold_at(await tree.head())
        return []
    await index.write_files(tree.git, [path for path in in_the_way if path in listing.modified])
    await tree.complete(await tree.listing())
    tree.state.conflicts = {path: paths.digest(tree.folder / path) for path in listing.unmerged}
    tree.release()
    return sorted(listing.unmerged)


async def _empty_replaced_submodules(tree: Worktree, incoming: str) -> None:
    """Git would take their files for untracked ones, where a commit puts plain files in their place."""
    filled = [path for path in tree.results.laid if (tree.folder / path / ".git").exists()]
    if not filled:
        return
    base = await tree.git.ask("merge-base", "HEAD", incoming)
    if not base:
        return
    for change in await index.between(tree.git, base, incoming):
        if change.path in filled and not (change.new and change.new.mode == index.SUBMODULE):
            paths.remove(tree.folder / change.path)


async def unresolved(tree: Worktree, listing: Listing) -> list[str]:
    """A sandboxed agent cannot stage, so it is enough to have changed the file and left no marker."""
    sizes = await tree.git.attribute("conflict-marker-size", list(listing.unmerged))
    found = []
    for path, sides in listing.unmerged.items():
        file = tree.folder / path
        if paths.digest(file) == tree.state.conflicts.get(path):
            found.append(path)
        elif paths.is_plain_file(file):
            content = file.read_bytes()
            versions = await _versions(tree.git, path, sides)
            # Of a merge that the agent began itself, we do not know what git left. It is our side, if any.
            is_untouched = path not in tree.state.conflicts and content in versions[:1]
            marker = _marker(sizes.get(path), "<=>|")
            if is_untouched or len(marker.findall(content)) > len(marker.findall(b"\n".join(versions))):
                found.append(path)
    return found


def without_markers(tree: Worktree) -> list[str]:
    """The conflicts that are as git left them, and do not look like any."""
    found = []
    for path, left in tree.state.conflicts.items():
        file = tree.folder / path
        has_markers = paths.is_plain_file(file) and re.search(rb"(?m)^<+ HEAD", file.read_bytes())
        if paths.digest(file) == left and not has_markers:
            found.append(path)
    return found


async def _versions(git: Git, path: str, sides: dict[int, Entry]) -> list[bytes]:
    versions = []
    for entry in (sides.get(_OURS), sides.get(_THEIRS)):
        if entry and entry.is_file:
            versions.append(await index.as_checked_out(git, path, entry))
    return versions


async def new_markers(git: Git, since: str, commit: str) -> list[str]:
    """The files that have more conflict markers than they had."""
    changes = await index.between(git, since, commit)
    files = {}
    removed = {}
    for change in changes:
        if change.new is None:
            removed[os.path.basename(change.path)] = change.old
        elif change.new.is_file:
            files[change.path] = change
    suspects = await _with_marker_characters(git, commit, list(files))
    sizes = await git.attribute("conflict-marker-size", suspects)
    known = {change.old for change in changes}
    found = []
    for path in suspects:
        # A file about conflicts may have been moved.
        old = files[path].old or removed.get(os.path.basename(path))
        new = files[path].new
        marker = _marker(sizes.get(path), "<>")
        count_before = len(marker.findall(await _blob(git, old)))
        if new not in known and len(marker.findall(await _blob(git, new))) > count_before:
            found.append(path)
    return found


async def _with_marker_characters(git: Git, commit: str, files: list[str]) -> list[str]:
    search = ("--literal-pathspecs", "grep", "--text", "--no-color", "-lzE", "^(<+|>+) ", commit, "--")
    found = []
    for start in range(0, len(files), _PATHS_AT_ONCE):
        hits = await git.ask(*search, *files[start : start + _PATHS_AT_ONCE]) or ""
        for hit in hits.split("\0")[:-1]:
            found.append(hit.removeprefix(f"{commit}:"))
    return found


def _marker(size: str | None, characters: str) -> re.Pattern[bytes]:
    lengths = {_MARKER_SIZE}
    if size and size.isdecimal() and int(size):
        lengths.add(int(size))
    runs = "|".join(re.escape(character * length) for character, length in product(characters, lengths))
    return re.compile(rf"(?m)^(?:{runs})(?: |\r?$)".encode())


async def _blob(git: Git, entry: Entry | None) -> bytes:
    if entry and entry.is_file:
        return await git.raw("cat-file", "blob", entry.blob)
    return b""


async def undone(git: Git, tip: str, commit: str) -> list[str]:
    """The paths where a merge in a lane claims to hold the run's branch, but has dropped its changes.

    Git would take that for a decision, and remove the other lanes' work from the run's branch.
    """
    found = set()
    for line in (await git("rev-list", "--merges", "--parents", commit, "--not", tip)).splitlines():
        merged, *parents = line.split()
        ours = []
        theirs = []
        for parent in parents:
            if await git.contains(parent, tip):
                theirs.append(parent)
            else:
                ours.append(parent)
        if theirs and ours:
            found.update(await _dropped(git, ours[0], theirs[0], merged, commit))
    return sorted(found)


async def _dropped(git: Git, ours: str, theirs: str, merged: str, final: str) -> list[str]:
    base = await git.ask("merge-base", ours, theirs)
    if base is None:
        return []
    taken = set()
    new_names = set()
    for change in (*await index.between(git, ours, merged), *await index.between(git, ours, final)):
        taken.add(change.path)
        if change.old is None:
            new_names.add(os.path.basename(change.path))
    own = {}
    left_folders = set()
    for change in await index.between(git, base, ours):
        own[change.path] = change
        if change.new is None:
            left_folders.add(os.path.dirname(change.path))
    dropped = []
    for change in await index.between(git, base, theirs):
        # The lane may have moved a folder, and the other side's new file with it.
        was_moved = os.path.basename(change.path) in new_names and paths.is_under(change.path, left_folders)
        if change.path in taken or was_moved:
            continue
        if change.path not in own or await _would_have_merged(git, own[change.path], change):
            dropped.append(change.path)
    return dropped


async def _would_have_merged(git: Git, ours: Change, theirs: Change) -> bool:
    """Both sides changed a file. To keep one's own side of a real conflict is a resolution."""
    sides = (ours.old, ours.new, theirs.new)
    if not all(side and side.is_file for side in sides) or await git.attribute("merge", [ours.path]):
        return False
    base, own, other = [await _blob(git, side) for side in sides]
    return await index.merged_text(git, base, own, other) not in (None, own)
