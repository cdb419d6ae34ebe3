"""Fingerprints of the files and symbols that a text names, to tell later whether they still stand.

A mark's name is a path from the checkout's root, or `path::symbol`. This is on the path of `lanemem add`,
so a text that names no code costs almost nothing.
"""

from __future__ import annotations

import os
import re
import time

from lanemem import file_paths, limits, times
from lanemem.home import Home

GONE = "gone"
CHANGED = "changed"
MOST_MARKS = 20

# Ends a mark that was taken in a linked worktree, whose files may not have been merged yet.
_IN_WORKTREE = "+"
_LARGEST_FILE = 2 * limits.MIB
_MOST_FILES = 50
_SEARCH_SECONDS = 0.5
_DEFINERS = "def|class|function|func|fn|struct|enum|trait|interface|type|const|let|var|module"


def take(text: str, home: Home) -> dict[str, str] | None:
    """Fingerprint what the text names. None if it names nothing that looks like code."""
    paths = file_paths.possible_in(text)
    marked = _marked_symbols(text)
    if not (paths or marked):
        return None
    root = home.checkout()
    if root is None:
        return {}
    symbols = sorted(marked | _likely_symbols(text))[:MOST_MARKS]
    marks: dict[str, str] = {}
    for path in paths:
        if found := _resolve(path, root):
            marks |= _marks_in(root, found, ["", *symbols])
    placed = {name.partition("::")[2] for name in marks}
    if unplaced := sorted(marked - placed):
        marks |= _marks_anywhere(unplaced[:MOST_MARKS], root)
    marks = dict(list(marks.items())[:MOST_MARKS])
    if marks and is_linked_worktree(root):
        for name in marks:
            marks[name] += _IN_WORKTREE
    return marks


def changes(marks: dict[str, str], root: str) -> list[dict[str, str]]:
    found = []
    for name, mark in marks.items():
        path, _, symbol = name.partition("::")
        if not _is_inside(path):
            continue
        now = _marks_in(root, path, [symbol]).get(name)
        is_absent = now is None and not os.path.exists(os.path.join(root, path))
        is_unmerged = is_absent and mark.endswith(_IN_WORKTREE) and not _was_committed(path, root)
        if now != mark.removesuffix(_IN_WORKTREE) and not is_unmerged:
            state = GONE if now is None else CHANGED
            found.append({"name": name, "state": state})
    return found


def changes_by_time(text: str, written: str, root: str) -> list[dict[str, str]]:
    """For a memory from another writer, which has no marks, the files' times have to do."""
    found = []
    for path in file_paths.possible_in(text):
        if not _is_inside(path):
            continue
        # The memory's time may have been cut to a whole second or millisecond.
        precision = 0.001 if "." in written else 1
        since = times.parse(written) / times.SECOND + precision
        full = os.path.join(root, path)
        folder = os.path.dirname(full)
        if os.path.isfile(full):
            # In a linked worktree, every file is as new as the worktree.
            if os.path.getmtime(full) > since and not is_linked_worktree(root):
                found.append({"name": path, "state": CHANGED})
            continue
        may_be_gone = "/" in path and "." in path[-6:] and os.path.isdir(folder)
        if may_be_gone and os.path.getmtime(folder) > since and _was_committed(path, root):
            found.append({"name": path, "state": GONE})
    return found


def is_linked_worktree(root: str) -> bool:
    return os.path.isfile(f"{root}/.git")


def _likely_symbols(text: str) -> set[str]:
    words = re.findall(r"\w+", text[:4000])
    return {word for word in words if word.isidentifier() and _looks_like_symbol(word)}


def _looks_like_symbol(word: str) -> bool:
    return "_" in word.strip("_") or not (word[1:].islower() or word.isupper() or len(word) < 3)


def _marked_symbols(text: str) -> set[str]:
    """Names that are plainly meant as code: `name` in backticks, or name()."""
    if "`" not in text and "()" not in text:
        return set()
    symbols = set()
    for match in re.finditer(r"`(?:\w{1,60}\.)?(\w{3,60})`|\b(\w{3,60})\(\)", text[:4000]):
        name = match[1] or match[2]
        if name.isidentifier() and name.isascii():
            symbols.add(name)
    return symbols


def _is_inside(path: str) -> bool:
    return path.isprintable() and not os.path.isabs(path) and ".." not in path.split("/")


def _resolve(path: str, root: str) -> str | None:
    for full in (os.path.join(root, path), path):
        if os.path.isfile(full) and _is_inside(relative := os.path.relpath(full, root)):
            return relative
    return None


def _marks_in(root: str, path: str, symbols: list[str]) -> dict[str, str]:
    """The marks of those symbols that a file defines. The empty symbol is the file itself."""
    from zlib import crc32

    full = os.path.join(root, path)
    try:
        if not os.path.isfile(full):
            return {}
        with open(full, "rb") as file:
            source = file.read(_LARGEST_FILE).replace(b"\r\n", b"\n")
    except OSError:
        return {}
    marks = {}
    for symbol in symbols:
        if not symbol:
            marks[path] = f"{crc32(source):08x}"
        elif definition := _definition(source, symbol.encode()):
            marks[f"{path}::{symbol}"] = f"{crc32(definition):08x}"
    return marks


def _definition(source: bytes, symbol: bytes) -> bytes | None:
    """Every definition of a symbol in a file: its decorators, its line, and the lines indented under it."""
    if symbol not in source:
        return None
    lines = [*source.split(b"\n"), b""]
    found = []
    for number, line in enumerate(lines):
        if symbol in line and _defines(line, symbol, lines[number + 1]):
            start = number
            end = number + 1
            while start and lines[start - 1].lstrip().startswith((b"@", b"#[")):
                start -= 1
            depth = len(line) - len(line.lstrip()) + 1
            in_string = line.count(b'"""') % 2
            while end < len(lines) and (in_string or lines[end][:depth].strip() in (b"", b")", b"{")):
                in_string ^= lines[end].count(b'"""') % 2
                end += 1
            found.append(b"\n".join(lines[start:end]).rstrip())
    return b"\n".join(found) or None


def _defines(line: bytes, symbol: bytes, next_line: bytes) -> bool:
    before, _, after = line.partition(symbol)
    if after[:1].isalnum() or after[:1] == b"_" or before[-1:] not in (b"", b" ", b"\t", b"*"):
        return False
    keyword = b"".join(before.split()[-1:]).decode(errors="replace")
    is_assigned = not before and after.lstrip()[:1] in (b"=", b":")
    has_body = after[:1] == b"(" and (after.rstrip().endswith(b"{") or next_line.strip() == b"{")
    return keyword in _DEFINERS.split("|") or is_assigned or (has_body and keyword not in ("if", "while"))


def _marks_anywhere(symbols: list[str], root: str) -> dict[str, str]:
    patterns = []
    for symbol in symbols:
        patterns += ["-e", symbol]
    paths = ask_git(root, "grep", "-lzIFw", "--untracked", *patterns).split("\0")
    marks: dict[str, str] = {}
    for path in paths[:-1][:_MOST_FILES]:
        if _is_inside(path):
            marks |= _marks_in(root, path, symbols)
    if len(marks) > 2 * len(symbols):  # Defined all over, so none of them is meant.
        return {}
    return marks


def _was_committed(path: str, root: str) -> bool:
    return bool(ask_git(root, "rev-list", "-1", "HEAD", "--", f":(literal){path}"))


def ask_git(root: str, *arguments: str, seconds: float = _SEARCH_SECONDS) -> str:
    """Briefly: neither a write nor a read waits for the search of a huge checkout."""
    if not os.path.exists(f"{root}/.git"):
        return ""
    import select  # With os.posix_spawnp, since importing subprocess takes longer than git does.

    reading, writing = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, writing, 1), (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    with open(reading, "rb", buffering=0) as pipe:
        try:
            child = os.posix_spawnp("git", ["git", "-C", root, *arguments], os.environ, file_actions=streams)
        except OSError:
            return ""
        finally:
            os.close(writing)
        waiting = select.poll()
        waiting.register(pipe)
        output = b""
        deadline = time.monotonic() + seconds
        while waiting.poll(max(deadline - time.monotonic(), 0) * 1000) and (chunk := pipe.read(65_536)):
            output += chunk
    try:
        if os.waitpid(child, os.WNOHANG) == (0, 0):
            os.kill(child, 9)
            os.waitpid(child, 0)
    except (ChildProcessError, ProcessLookupError):  # The host ignores SIGCHLD, so git went unwaited.
        pass
    return os.fsdecode(output)
