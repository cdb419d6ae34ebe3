"""Changes to files, as a few masked lines. Of a file that git ignores, only the name is kept."""

from __future__ import annotations

import os
import re
import time

from lanemem import code_marks, limits
from lanemem.redaction import redact
from lanemem.text import fingerprint, printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.access.failures import Action
    from lanemem.context.tool_calls import Edit

LARGEST = 200 * limits.KIB
_MOST_LINES = 40
# Masked with a change, since a secret such as a private key may be known only by a line far above.
_LINES_AROUND = 120
_MOST_NAMES = 100
_MOST_FILES = 30
_WIDTH = 160
_SECONDS_FOR_GIT = 0.3
_GENERATED = (".lock", "-lock.json", "-lock.yaml", ".sum", ".min.js", ".map", ".snap")
_DEFINITION = (
    r"(?m)\b(?:def|class|function|func|fn|struct|enum|trait|interface|type|const|mod) +(\w+)"
    r"|^(?:exports\.)?(\w+) *=|(\w+) *\([^()\n]*\)[\w :]*\{|add_(?:argument|parser)\(.-*([\w-]+)"
)


def of_command(session: str, text: str, typed_key: str) -> Action:
    action = _action(session)
    action["command"] = text
    action["after"] = typed_key
    return action


def of_file(session: str, path: str, before: str | None, after: str | None, is_new: bool) -> Action:
    """With no content, it is only known to have changed."""
    action = _action(session)
    action["path"] = path
    action["is_new"] = is_new
    action["after"] = str(action["at"])
    if before is None or after is None or max(len(before), len(after)) > LARGEST or "\0" in before + after:
        return action
    action["before"] = fingerprint(before)
    action["after"] = fingerprint(after)
    if not path.endswith(_GENERATED):
        removed, added = _difference(before, after)
        action["diff"] = _marked("-", removed) + _marked("+", added)
        definitions = re.findall(_DEFINITION, "\n".join(line[:300] for line in added))
        names = ["".join(groups) for groups in definitions]
        action["defines"] = names[:_MOST_NAMES]
    return action


class Checkout:
    """Reads the changes that a session makes in its checkout."""

    def __init__(self, root: str, session: str, seconds_for_git: float | None = None) -> None:
        self._seconds = seconds_for_git or _SECONDS_FOR_GIT
        self._root = os.path.realpath(root)
        self._session = session
        self._is_repository = os.path.exists(f"{root}/.git")

    def edited(self, edit: Edit, shown_path: str) -> Action:
        is_new = edit.verb == "Created"
        if not self.open_to_all([edit.path]):
            return of_file(self._session, shown_path, None, None, is_new)
        before: str | None = edit.before
        after = edit.after
        # A piece of a line says little, and the name that gives a secret away may be outside it.
        if edit.is_part and after and (content := _read(edit.path)) and after in content:
            before, after = _undone(content, edit.before, after), content
        elif edit.is_bare_value:
            before = None
        return of_file(self._session, shown_path, before, after, is_new)

    def written(self, path: str, shown_path: str) -> Action:
        """By a shell command, which does not say what the file held. The last commit has to stand in."""
        if not self._is_repository or not self.open_to_all([path]):
            return of_file(self._session, shown_path, None, None, is_new=False)
        relative = os.path.relpath(os.path.realpath(path), self._root)
        committed = self._git("cat-file", "blob", f"HEAD:{relative}").encode(errors="replace").decode()
        action = of_file(self._session, shown_path, committed, _read(path), is_new=not committed)
        if len(action["diff"]) >= _MOST_LINES // 2:  # Most of it is earlier work.
            action["diff"] = []
        return action

    def changed_since(self, moment: float) -> list[str]:
        """The files that differ from git's index, and were written after that."""
        listed = self._git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        paths = []
        for name in listed.split("\0")[:-1][:1000]:
            path = os.path.join(self._root, name)
            if os.path.isfile(path) and os.path.getmtime(path) > moment and "__pycache__" not in name:
                paths.append(path)
        return paths if len(paths) <= _MOST_FILES else []

    def open_to_all(self, paths: list[str]) -> list[str]:
        """Those that are surely in the checkout and not ignored. If git does not answer, none is."""
        inside = {}
        for path in paths:
            real = os.path.realpath(path.replace("\0", ""))
            name = real.removeprefix(f"{self._root}/")
            if name != real and name.isprintable() and ".git" not in name.split("/"):
                inside[path] = name
        if not self._is_repository:
            return [path for path, name in inside.items() if "/." not in f"/{name}"]
        if not inside:
            return []
        names = [f"./{name}" for name in inside.values()]
        answers = self._git("check-ignore", "--no-index", "--verbose", "--non-matching", *names).splitlines()
        found = []
        for path, answer in zip(inside, answers, strict=False):
            if answer.startswith("::\t") or ":!" in answer.partition("\t")[0]:
                found.append(path)
        return found

    def _git(self, *arguments: str) -> str:
        return code_marks.ask_git(self._root, *arguments, seconds=self._seconds)


def _action(session: str) -> Action:
    return {
        "session": session,
        "at": time.time(),
        "command": None,
        "before": "",
        "after": "",
        "path": None,
        "is_new": False,
        "diff": [],
        "defines": [],
    }


def _read(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, encoding="utf-8", errors="replace", newline="") as file:
            return file.read(LARGEST + 1)
    except OSError:
        return None


def _undone(content: str, old: str, new: str) -> str | None:
    """The file before an edit. None if the new text stands in lines that differ, any of which it may be."""
    holding = {line for line in content.splitlines() if new in line}
    return content.replace(new, old, 1) if len(holding) < 2 else None


def _difference(before: str, after: str) -> tuple[list[str], list[str]]:
    """The lines that only the one has, and those that only the other has."""
    old, new = before.splitlines(), after.splitlines()
    start = max(_lines_in_common(old, new) - _LINES_AROUND, 0)
    end = max(_lines_in_common(old[start:][::-1], new[start:][::-1]) - 2 * _LINES_AROUND, 0)
    old = redact("\n".join(old[start : len(old) - end])).splitlines()
    new = redact("\n".join(new[start : len(new) - end])).splitlines()
    return _lacking_in(new, old), _lacking_in(old, new)


def _lines_in_common(old: list[str], new: list[str]) -> int:
    for number, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return number
    return min(len(old), len(new))


def _lacking_in(others: list[str], lines: list[str]) -> list[str]:
    left: dict[str, int] = {}
    for line in others:
        left[line] = left.get(line, 0) + 1
    lacking = []
    for line in lines:
        left[line] = left.get(line, 0) - 1
        if left[line] < 0 and line.strip():
            lacking.append(line)
    return lacking


def _marked(sign: str, lines: list[str]) -> list[str]:
    return [f"{sign} {printable(line.strip())[:_WIDTH]}" for line in lines[:_MOST_LINES]]
