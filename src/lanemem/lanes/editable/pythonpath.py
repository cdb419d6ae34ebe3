"""Whether a check keeps PYTHONPATH, judged by its text and by the Makefile or the scripts that it names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lanemem import limits

_SCRIPTS = re.compile(r"(?<![\w./-])[\w./-]+\.sh\b|(?<![\w.])\./[\w./-]+")
_CONTINUATION = re.compile(r"\\\r?\n")
_RUNS_TESTS = re.compile(r"(?m)^[^#\n]*(?:pytest|unittest|export PYTHONPATH).*")
# Python's options are counted, since a long line of them would take quadratic time.
_DROPS = re.compile(
    r"\bpython[\d.]*\s+(?:-\w+\s+){0,16}-[bBdOqsSuv]*[IE]"
    r"|\benv\s+(?:-i\b|-\s|--ignore-env)"
    r"|(?:unset|-u)\s+PYTHONPATH"
)
# As a shell or make assigns it. `${PYTHONPATH:=src}` only gives it a default.
_SETS = re.compile(r"(?<![\w{])PYTHONPATH(?:=|[ \t]*:{0,2}=[ \t]*)(\S*)")
_WORKING_FOLDER = re.compile(r"\${1,2}[{(]?(?:PWD|pwd|CURDIR)[})]?")


def line_that_loses_it(check: str, root: Path, folder: str, own_folders: list[str]) -> str | None:
    """The check runs in `folder`. It may set the path to the project's `own_folders`, as in `PYTHONPATH=src`.

    Both count from the repository's `root`.
    """
    needed = set(map(os.path.normpath, own_folders))
    for line in (check, *_test_lines_behind(check, root / folder)):
        if _DROPS.search(line) or _replaces(line, needed, folder):
            return line.strip()
    return None


def _test_lines_behind(check: str, folder: Path) -> Iterator[str]:
    scripts = _SCRIPTS.findall(check)
    if re.search(r"\bmake\b", check):
        scripts += ["Makefile", "makefile", "GNUmakefile"]
    for script in dict.fromkeys(scripts):
        text = _CONTINUATION.sub("", _start_of(folder / script))
        for line in _RUNS_TESTS.findall(text):
            yield line.partition(" # ")[0]


def _start_of(script: Path) -> str:
    with suppress(OSError):
        if script.is_file():  # Opening a pipe would wait for ever.
            with open(script, "rb") as file:
                return file.read(limits.SETTINGS_FILE).decode("utf-8-sig", errors="replace")
    return ""


def _replaces(line: str, needed: set[str], folder: str) -> bool:
    for value in _SETS.findall(line):
        plain = re.sub(r"['\";]", "", _WORKING_FOLDER.sub(".", value))
        named = {os.path.normpath(os.path.join(folder, entry)) for entry in plain.split(os.pathsep) if plain}
        if "PYTHONPATH" not in value and not needed <= named:
            return True
    return False
