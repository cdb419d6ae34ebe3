"""Checksums of the commits that have been imported, by which a rewritten one is known again.

They outlast a `forget`, which is why a rebase or a squash does not bring forgotten words back.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple
from zlib import crc32

from lanemem import files
from lanemem.data.history import messages
from lanemem.data.history.log import Commit
from lanemem.home import Home

# So much of a hash is the id of its memory.
ID_LENGTH = 12
_MOST_PATHS = 20
# A revert names its commit by at least so many characters.
_SHORTEST_HASH = 7


@lru_cache(maxsize=16_384)
def _checksum_of_path(path: str) -> str:
    return f"{crc32(path.encode()):x}"


class LedgerLine(NamedTuple):
    """What is remembered of one imported commit."""

    hash: str
    # The id of the memory that has its words. That is another commit's, if this is a rewrite of that.
    memory: str
    time: str
    # Checksums with commas between them: of its paragraphs, the subject first, and of its paths.
    parts: str
    paths: str

    @classmethod
    def of(cls, commit: Commit, paragraphs: list[str]) -> LedgerLine:
        parts: list[str] = []
        for paragraph in paragraphs:
            parts += map(messages.checksum, messages.parts(paragraph))
        paths = map(_checksum_of_path, commit.paths[:_MOST_PATHS])
        return cls(commit.hash, commit.hash[:ID_LENGTH], str(commit.time), ",".join(parts), ",".join(paths))

    @property
    def subject(self) -> str:
        return self.parts.partition(",")[0]

    @property
    def content(self) -> tuple[str, str, str]:
        """What a cherry-pick leaves as it is."""
        return self.time, self.parts, self.paths

    def may_be_rewrite_of(self, other: LedgerLine) -> bool:
        shares_a_file = not set(self.paths.split(",")).isdisjoint(other.paths.split(","))
        return shares_a_file or self.time == other.time


class Ledger:
    def __init__(self, home: Home) -> None:
        self._path = home.history_ledger
        self._unsaved: list[LedgerLine] = []
        self.by_hash: dict[str, LedgerLine] = {}
        self.by_content: dict[tuple[str, str, str], LedgerLine] = {}
        for line in self._read():
            self._index(line)

    def add(self, line: LedgerLine) -> None:
        self._index(line)
        self._unsaved.append(line)
        if "by_subject" in vars(self):
            self.by_subject[line.subject] = line
        if "_by_start" in vars(self):
            self._by_start[line.hash[:_SHORTEST_HASH]].append(line.hash)

    def save(self) -> None:
        if self._unsaved:
            lines = [" ".join(line) + " .\n" for line in self._unsaved]
            files.append_synced(self._path, "".join(lines).encode())
        self._unsaved = []

    def find(self, start_of_hash: str) -> LedgerLine | None:
        if start_of_hash in self.by_hash:
            return self.by_hash[start_of_hash]
        if len(start_of_hash) < 40:
            for name in self._by_start[start_of_hash[:_SHORTEST_HASH]]:
                if name.startswith(start_of_hash):
                    return self.by_hash[name]
        return None

    @cached_property
    def by_subject(self) -> dict[str, LedgerLine]:
        """The latest commit with each."""
        return {line.subject: line for line in self.by_hash.values()}

    @cached_property
    def _by_start(self) -> defaultdict[str, list[str]]:
        hashes = defaultdict(list)
        for name in self.by_hash:
            hashes[name[:_SHORTEST_HASH]].append(name)
        return hashes

    def _index(self, line: LedgerLine) -> None:
        self.by_hash[line.hash] = line
        self.by_content.setdefault(line.content, line)

    def _read(self) -> Iterable[LedgerLine]:
        if not os.path.exists(self._path):
            return
        with open(self._path, encoding="ascii", errors="replace") as file:
            for written in file:
                *fields, end = written.split(" ")
                if end == ".\n" and len(fields) == len(LedgerLine._fields):  # Otherwise a crash has torn it.
                    yield LedgerLine(*fields)


class LeftBehind:
    """The imported commits that the current branch does not have. A new one may be a rewrite of these."""

    def __init__(self, commits: Iterable[LedgerLine]) -> None:
        self._by_part: dict[str, list[LedgerLine]] = {}
        self._by_moment: dict[tuple[str, str], LedgerLine] = {}
        for line in commits:
            for part in line.parts.split(","):
                self._by_part.setdefault(part, []).append(line)
            self._by_moment[line.time, line.paths] = line
            self._by_moment[line.time, line.subject] = line
        self.is_empty = not self._by_part

    def sources_of(self, new: LedgerLine) -> dict[str, LedgerLine]:
        """For each paragraph of a new commit that one of these has already, that one."""
        sources: dict[str, LedgerLine] = {}
        for part in new.parts.split(","):
            for old in self._by_part.get(part, ()):
                if new.may_be_rewrite_of(old):
                    sources[part] = old
        return sources

    def reworded_as(self, new: LedgerLine) -> LedgerLine | None:
        """One of the same time, and subject or files, with words that the new one has dropped."""
        old = self._by_moment.get((new.time, new.subject)) or self._by_moment.get((new.time, new.paths))
        if old is None or set(old.parts.split(",")) <= set(new.parts.split(",")):
            return None
        return old
