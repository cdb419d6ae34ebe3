"""Keeping up with the repository: before a read, its new commits and changed shared files are taken in.

Hooks and `recall` pass here, so finding that nothing has changed takes only a look at files' times.
"""

from __future__ import annotations

import os
import stat

from lanemem import authority, files
from lanemem.config import Settings
from lanemem.home import SHARED_FOLDER, Home, git_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_SUFFIXES = (".md", ".markdown", ".MD", ".Md")


def catch_up(settings: Settings) -> str | None:
    """Return the reason if something could not be taken in yet."""
    root = followed_checkout(settings)
    if root is None:
        return None
    has_new_files = _have_files_changed(settings, root)
    has_new_commits = _has_head_moved(settings, root)
    if not has_new_files and not has_new_commits:
        return None
    from lanemem.data import updating

    return updating.update(settings, root, shared_files=has_new_files, history=has_new_commits)


def is_due(settings: Settings) -> bool:
    root = followed_checkout(settings)
    if root is None:
        return False
    return _have_files_changed(settings, root) or _has_head_moved(settings, root)


def unreadable_files(settings: Settings) -> list[str]:
    """A sentence for each shared file that could not be read, as of the last read."""
    return list(files.read_state(settings.home.shared_state).get("problems", ()))


def followed_checkout(settings: Settings) -> str | None:
    """The main checkout, from whichever worktree it is asked for, so that no lane's edits count."""
    if settings.is_global:
        return None
    home = settings.home
    root = home.workspace()
    if os.path.isdir(f"{root}/.git"):
        return root
    if not os.path.exists(f"{root}/.git"):  # A project without git, or else a folder that is no project.
        return root if os.path.isdir(f"{root}/{SHARED_FOLDER}") or home.path.startswith(f"{root}/") else None
    # A bare repository has only worktrees. Those of a run lie in a folder that has the run's name.
    is_of_run = os.path.isdir(os.path.join(home.runs, os.path.basename(os.path.dirname(root))))
    if is_of_run or authority.is_in_lane(settings.identity):
        return None
    return root


def shared_files(root: str) -> dict[str, os.stat_result | None]:
    """By their names in the folder: each Markdown file, each link, and with None what cannot be looked at."""
    return dict(_each_file(root))


def _each_file(root: str) -> Iterable[tuple[str, os.stat_result | None]]:
    folder = f"{root}/{SHARED_FOLDER}"
    if not os.path.isdir(folder):
        return []
    if os.path.islink(folder) or os.path.islink(os.path.dirname(folder)):
        return [("", None)]
    return _list(folder, "")


def _list(folder: str, prefix: str) -> Iterable[tuple[str, os.stat_result | None]]:
    try:
        # With a descriptor, the kernel need not walk the whole path for each file.
        fd = os.open(f"{folder}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        yield prefix, None
        return
    try:
        for name in os.listdir(fd):
            if name[0] == ".":
                continue
            try:
                status = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:  # Git is switching branches.
                continue
            except OSError:
                yield prefix + name, None
                continue
            if name.endswith(_SUFFIXES) or stat.S_ISLNK(status.st_mode):
                yield prefix + name, status
            elif stat.S_ISDIR(status.st_mode):
                yield from _list(folder, f"{prefix}{name}/")
    finally:
        os.close(fd)


def stamp_of_files(listed: Iterable[tuple[str, os.stat_result | None]]) -> str:
    """Any write, rename or change of mode moves a file's ctime, which no program can set back."""
    number = total = 0
    for _, status in listed:
        number += 1
        if status:
            total += status.st_ctime_ns + status.st_size
    return f"{number} {total}"


def stamp_of_head(root: str) -> str | None:
    """Changes whenever the current commit does. None outside git, and in the middle of a rebase."""
    folders = git_folders(root)
    if folders is None:
        return None
    own, common = folders
    if os.path.isdir(f"{own}/rebase-merge") or os.path.isdir(f"{own}/rebase-apply"):
        return None
    head = _content(f"{own}/HEAD")
    parts = [head, _content(f"{common}/{head.removeprefix('ref: ')}")]
    for path in (f"{common}/packed-refs", f"{common}/reftable/tables.list", f"{own}/reftable/tables.list"):
        parts.append(files.stamp(path))
    parts.append(files.stamp(f"{common}/shallow"))
    return " ".join(parts)


def name_of_repository(home: Home, root: str) -> str:
    """Several may use one home, and only the one that was imported is followed. A home's own may be moved."""
    _, common = git_folders(root) or ("", root)
    if home.path.startswith(f"{common}/"):
        return "."
    return common


def _content(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(1000)).strip()
    except OSError:
        return ""


def _have_files_changed(settings: Settings, root: str) -> bool:
    known = files.read_state(settings.home.shared_state).get("stamp", stamp_of_files([]))
    # Keeping thousands of files' times would cost a quarter as much again as reading them.
    return bool(stamp_of_files(_each_file(root)) != known)


def _has_head_moved(settings: Settings, root: str) -> bool:
    state = files.read_state(settings.home.history_state)
    if not state or not settings["history.follow"]:
        return False
    if state.get("repository") != name_of_repository(settings.home, root):
        return False
    return stamp_of_head(root) not in (None, state.get("stamp"))
