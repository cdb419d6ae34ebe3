"""Makes an editable install import a worktree's copy of the project.

This file is copied beside each worktree as `sitecustomize.py`, which Python runs once it has read the
`.pth` files. It runs in the project's Python, which may be as old as 3.7 and has no lanemem.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

# Filled in in the copy.
WORKTREE = ""
# Folders that hold other copies of the project, each with the number of levels down to a copy's root.
COPIES: dict[str, int] = {}
# Folders of links into a copy, and the folders that the links lead to.
LINK_TREES: dict[str, list[str]] = {}


def in_copy(path: str, copies: dict[str, int]) -> str | None:
    """The path from the root of the copy that it lies in. What is installed there is not the project."""
    real = os.path.realpath(path) + os.sep
    if "/site-packages/" in real or real.startswith(os.path.realpath(sys.base_prefix) + "/lib/python"):
        return None
    for folder, levels in copies.items():
        if real.startswith(folder + os.sep):
            parts = real[len(folder) + 1 :].split(os.sep)
            return os.sep.join(parts[levels:]).rstrip(os.sep)
    return None


def _moved(path: str) -> str:
    if not os.path.isabs(path):
        return path
    inside = in_copy(path, COPIES)
    if inside is None:
        return path
    return os.path.normpath(os.path.join(WORKTREE, inside))


def _redirect_finder(finder: Any) -> None:
    find_spec = finder.find_spec

    def find_in_worktree(name: str, *arguments: Any, **options: Any) -> ModuleSpec | None:
        spec: ModuleSpec | None = find_spec(name, *arguments, **options)
        if spec is None or not spec.origin or _moved(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        moved = _moved(spec.origin)
        if not os.path.exists(moved):
            return None
        return spec_from_file_location(name, moved)

    is_class = isinstance(finder, type)
    if is_class:
        finder.find_spec = staticmethod(find_in_worktree)
    else:
        finder.find_spec = find_in_worktree


class _LinkedPackages:
    """`flit install --symlink` puts a link to the checkout's package among the installed ones."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path:  # A package's modules are found from where the package is.
            return None
        for entry in sys.path:
            for link in (f"{entry}/{name}", f"{entry}/{name}.py"):
                if str(entry).endswith("site-packages") and os.path.islink(link) and _moved(link) != link:
                    from importlib.machinery import PathFinder

                    spec = PathFinder.find_spec(name, [os.path.dirname(_moved(link))])
                    if spec is None:
                        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
                    return spec
        return None


def _redirect() -> None:
    folders = []
    for entry in sys.path:
        folders += LINK_TREES.get(entry, [entry])
    sys.path[:] = map(_moved, folders)
    for finder in sys.meta_path:
        if hasattr(finder, "find_spec") and "importlib" not in getattr(finder, "__module__", ""):
            _redirect_finder(finder)
    sys.meta_path.insert(0, _LinkedPackages)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # Setuptools finds namespace packages by these tables.
            for package, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[package] = _moved(path)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(_moved, paths)


def _run_the_hidden_one() -> None:
    """The environment may have a `sitecustomize` of its own."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = ours
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    _redirect()
    _run_the_hidden_one()
