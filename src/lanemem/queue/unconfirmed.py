"""The lines that this home has forwarded, kept until the owner confirms that they are stored.

Each has a mark. Marks sort in the order of the lines, and are partly random, so that a copy of this home
never gives the same one to another line.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lanemem import files, limits, times
from lanemem.home import Home
from lanemem.queue.lines import BATCH_BYTES, BATCH_LINES, Batch

# Files are only ever written whole, so that none can be torn. This size keeps that cheap, and them few.
_FILE_BYTES = 64 * limits.KIB
_SUFFIX = ".lines"


class KeptLine(NamedTuple):
    mark: str
    line: bytes


class Unconfirmed:
    """Anyone may read them. Only the holder of the drain lock changes them.

    A file is named by the first mark that it ever held.
    """

    def __init__(self, home: Home) -> None:
        self._folder = home.unconfirmed
        self._last_fetched = ""

    def is_empty(self) -> bool:
        return not self._names()

    def last_mark(self) -> str:
        """Empty if nothing is kept."""
        for name in reversed(self._names()):
            if kept := self._read(name):
                return kept[-1].mark
        return ""

    def holds(self, mark: str) -> bool:
        names = self._names()
        position = bisect_right(names, mark)
        return position > 0 and any(kept.mark == mark for kept in self._read(names[position - 1]))

    def after(self, mark: str) -> Iterator[KeptLine]:
        """The lines behind a mark, the oldest first. Behind the empty mark are all of them."""
        names = self._names()
        for name in names[max(bisect_right(names, mark) - 1, 0) :]:
            for kept in self._read(name):
                if kept.mark > mark:
                    yield kept

    def some_after(self, mark: str, most_bytes: int) -> list[KeptLine]:
        """As many of those as fit, but at least one."""
        found: list[KeptLine] = []
        size = 0
        for kept in self.after(mark):
            size += len(kept.line)
            if found and (size > most_bytes or len(found) == BATCH_LINES):
                break
            found.append(kept)
        return found

    def add(self, lines: list[bytes]) -> None:
        names = self._names()
        newest: list[KeptLine] = []
        if names:
            newest = self._read(names[-1])
        stem = times.id_after(newest[-1].mark if newest else "")
        added = [KeptLine(f"{stem}{position:04x}", line) for position, line in enumerate(lines)]
        if newest and sum(len(kept.line) for kept in newest) < _FILE_BYTES:
            self._write(names[-1], newest + added)
        else:
            self._write(added[0].mark, added)

    def erase_through(self, mark: str) -> None:
        for name in self._names():
            if name > mark:
                break
            held = self._read(name)
            left = [kept for kept in held if kept.mark > mark]
            if not left:
                files.remove(self._path(name))
            elif len(left) < len(held):
                self._write(name, left)
        for name in os.listdir(self._folder):
            if name.endswith(".tmp"):  # Left by a process that was killed as it wrote.
                files.remove(os.path.join(self._folder, name))

    # The rest is what the drain needs, in a home that stores such lines itself.

    def mark(self) -> Callable[[], bool]:
        last = self.last_mark()
        return lambda: not last or not self.holds(last)

    def fetch(self) -> Batch | None:
        oldest = self.some_after("", BATCH_BYTES)
        if not oldest:
            return None
        batch = Batch()
        for mark, line in oldest:
            batch.read(line, mark, times.of_id(mark))
        self._last_fetched = oldest[-1].mark
        return batch

    def acknowledge(self) -> None:
        self.erase_through(self._last_fetched)

    def pending(self) -> int:
        return sum(1 for _ in self.after(""))

    def lag(self) -> float:
        oldest = next(self.after(""), None)
        if oldest is None:
            return 0
        return age_of(oldest.mark)

    def _names(self) -> list[str]:
        return files.names_in(self._folder, _SUFFIX)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name + _SUFFIX)

    def _read(self, name: str) -> list[KeptLine]:
        found = []
        try:
            with open(self._path(name), "rb") as file:
                for row in file:
                    mark, _, line = row.removesuffix(b"\n").partition(b" ")
                    found.append(KeptLine(mark.decode(errors="replace"), line))
        except FileNotFoundError:
            pass
        return found

    def _write(self, name: str, lines: list[KeptLine]) -> None:
        rows = [b"%s %s\n" % (mark.encode(), line) for mark, line in lines]
        files.publish(self._path(name), b"".join(rows))


def age_of(mark: str) -> float:
    """Seconds since a mark or an id was made."""
    return max(times.now() - times.of_id(mark), 0) / times.SECOND
