"""The files that a memory is about, as paths from the repository's root.

This is on the path of `lanemem add`, so a text that names no file costs almost nothing.
"""

from __future__ import annotations

import os

from lanemem import limits
from lanemem.errors import UsageError
from lanemem.home import Home

_MOST_NAMED = 20
_AROUND = dict.fromkeys(b"`'\"()[]{}<>,;:!?*#", " ")
_WITHOUT_ENDING = ("Makefile", "Dockerfile")
# By these, `rates.py` is told from `os.path` where no checkout can be asked.
_ENDINGS = frozenset(
    """astro bash c cc cfg clj cmake conf cpp cs css csv dart ex exs go gradle graphql h hpp hs html ini java
    js json jsx kt lock lua md mjs php pl prisma proto py rb rs rst scala scss sh sql svelte swift tf toml ts
    tsx txt vue xml yaml yml zig""".split()
)


def checked(given: object, home: Home) -> list[str]:
    """The paths that a caller gave, each once. The files need not exist."""
    if isinstance(given, str | os.PathLike):
        given = [given]
    if not isinstance(given, list | tuple):
        raise UsageError("paths must be a list of file paths.")
    if len(given) > limits.PATHS:
        raise UsageError(f"that is over the limit of {limits.PATHS} paths. Name the files that matter most.")
    paths: list[str] = []
    for one in given:
        if isinstance(one, os.PathLike):
            one = os.fspath(one)
        if not isinstance(one, str) or not one.strip() or "\0" in one:
            raise UsageError("a path must be a string that names a file, such as src/rates.py.")
        limits.check_size("a path", one, limits.PATH)
        path = from_root(one, home)
        if path is None:
            raise UsageError(f"{one} is no file in the repository. Give a path from its root.")
        if path not in paths:
            paths.append(path)
    return paths


def from_root(path: str, home: Home) -> str | None:
    """None for a path outside the repository.

    A relative one counts from the root, unless it plainly counts from the project's folder.
    """
    root = home.checkout() or "/"
    if not os.path.isabs(path):
        here = os.path.join(home.folder or root, path)
        is_here = os.path.lexists(here) and not os.path.lexists(os.path.join(root, path))
        if not is_here and not path.startswith("../"):
            return tidied(path)
        path = here
    plain = os.path.normpath(path)
    if plain.startswith(f"{root}/"):
        return plain.removeprefix(f"{root}/")
    for spelling in (plain, os.path.realpath(path)):
        for checkout in (root, os.path.realpath(root), home.workspace()):
            if spelling.startswith(f"{checkout}/"):
                return spelling.removeprefix(f"{checkout}/")
    return None


def tidied(path: str) -> str | None:
    """One spelling for `./src//a.py` and `src\\a.py`. None unless it names something below the root."""
    path = os.path.normpath(path.strip().replace("\\", "/"))
    if path in (".", "..") or path.startswith(("/", "../")):
        return None
    return path


def named_in(text: str) -> list[str]:
    """The files that a text surely names, whether or not they exist."""
    paths: list[str] = []
    for word in possible_in(text):
        path = tidied(word)
        if path and path not in paths and _is_surely_file(word):
            paths.append(path)
    return paths


def possible_in(text: str) -> list[str]:
    """The words of a text that may be paths. Only a checkout can tell which of them are."""
    if "/" not in text and "file" not in text and not _has_dot_inside_a_word(text):
        return []
    pieces = " ".join([word for word in text[:4000].split() if not word.isalpha() or word.endswith("file")])
    # In the second spelling, a letter of another script ends a path, as Chinese puts no space after one.
    if not pieces.isascii():
        pieces += " " + pieces.encode("ascii", "replace").decode()
    paths: list[str] = []
    for word in pieces.translate(_AROUND).split():
        path = word.rstrip(".")
        if path not in paths and _looks_like_path(path):
            paths.append(path)
            if len(paths) == _MOST_NAMED:
                break
    return paths


def _has_dot_inside_a_word(text: str) -> bool:
    return "." in text and text.count(".") > text.count(". ") + text.endswith(".")


def _looks_like_path(word: str) -> bool:
    if not word.isprintable() or len(word) >= limits.LABEL:
        return False
    _, dot, ending = word.rpartition(".")
    return "/" in word or (dot == "." and ending[:1].isalpha()) or word in _WITHOUT_ENDING


def _is_surely_file(word: str) -> bool:
    name = word.rpartition("/")[2]
    stem, _, ending = name.rpartition(".")
    if word == name and ending == "js" and stem.istitle():  # Node.js
        return False
    return name in _WITHOUT_ENDING or (bool(stem) and ending in _ENDINGS)
