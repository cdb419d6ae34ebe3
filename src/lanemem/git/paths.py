"""Handling whatever lies at a path in a worktree: a file, a link or a folder."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_CACHE = re.compile(r"(?:^|/)(?:__pycache__|\.[\w.-]*cache|\.DS_Store)(?:/|$)|\.pyc$")
_MOST_NAMED = 20


def digest(path: Path) -> str:
    """Differs whenever git would see a difference. Empty if nothing is there."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return ""
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return "folder"
    with open(path, "rb") as file:
        return f"{mode & stat.S_IXUSR} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def is_reached_directly(root: Path, path: str) -> bool:
    """Writing through a link that has taken a folder's place would change files somewhere else."""
    for parent in Path(path).parents[:-1]:
        if (root / parent).is_symlink() or (root / parent).is_file():
            return False
    return True


def remove(path: Path) -> None:
    try:
        _remove(path)
    except PermissionError:
        _allow_writing(path.parent)
        make_writable(path)
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def make_writable(folder: Path) -> None:
    """Some tools leave folders that cannot be written."""
    if not folder.is_dir() or folder.is_symlink():
        return
    _allow_writing(folder)
    with suppress(PermissionError):
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                make_writable(Path(entry.path))


def _allow_writing(folder: Path) -> None:
    with suppress(PermissionError):  # It is another user's, as a container leaves them.
        folder.chmod(folder.stat().st_mode | 0o700)


def changed_at(path: Path) -> int:
    try:
        return path.lstat().st_ctime_ns
    except (FileNotFoundError, NotADirectoryError):
        return 0


def copy(source: Path, target: Path) -> None:
    """Make the target the same as the source, also if that does not exist."""
    remove(target)
    if not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def is_under(path: str, places: set[str]) -> bool:
    return place_of(path, places) is not None


def place_of(path: str, places: set[str]) -> str | None:
    """The one of the places that it is, or lies in."""
    while path:
        if path in places:
            return path
        path = os.path.dirname(path)
    return None


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def holds_dependencies(folder: Path) -> bool:
    """Tools write there as they run, so a change in such a folder is nobody's work."""
    if folder.name in ("node_modules", "site-packages") or folder.suffix == ".egg-info":
        return True
    return is_cache(folder.name) or any((folder / name).exists() for name in ("pyvenv.cfg", "CACHEDIR.TAG"))


def named(paths: Iterable[str]) -> str:
    """For a message."""
    listed = sorted(paths)
    names = ", ".join(listed[:_MOST_NAMED])
    if len(listed) > _MOST_NAMED:
        return f"{names} and {len(listed) - _MOST_NAMED} more"
    return names
