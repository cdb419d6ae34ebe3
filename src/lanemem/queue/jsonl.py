"""The reading end of the queue file, safe beside writers that take no lock.

The file is renamed to a segment, never truncated. A writer that opened it earlier may still append
there, so a segment is read until it is old and nobody has it open, and only then deleted.
"""

import codecs
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from lanemem import files, limits, times
from lanemem.home import Home
from lanemem.queue.dead_letters import DeadLetters
from lanemem.queue.lines import BATCH_BYTES, BATCH_LINES, Batch
from lanemem.redaction import redact

# Covers a writer that has looked the file up by its old name, but does not yet count as having it open.
GRACE_SECONDS = 1.0


class Segment(NamedTuple):
    name: str
    path: str
    status: os.stat_result
    offset: int

    @property
    def unread(self) -> bool:
        return self.offset < self.status.st_size

    @property
    def spent(self) -> bool:
        # A rename sets ctime, and so does every write.
        return not self.unread and abs(time.time() - self.status.st_ctime) >= GRACE_SECONDS


class JsonlQueue:
    def __init__(self, home: Home, batch_lines: int = BATCH_LINES) -> None:
        self._batch_lines = batch_lines
        self._home = home
        self._folder = home.segments
        self._offsets_path = home.offsets
        self._fetched: dict[str, int] = {}

    def mark(self) -> Callable[[], bool]:
        tail = {inode: size for inode, _, size in self._unread()}

        def reached() -> bool:
            if not tail:
                return True
            return all(offset >= tail.get(inode, 0) for inode, offset, _ in self._unread())

        return reached

    def fetch(self) -> Batch | None:
        self._rotate()
        segments = self._segments()
        self._fetched = {segment.name: segment.offset for segment in segments}
        batch = Batch()
        room = BATCH_BYTES
        for segment in segments:
            if segment.unread and room > 0 and len(batch) < self._batch_lines:
                self._fetched[segment.name] = self._read(segment, batch, room)
                room -= self._fetched[segment.name] - segment.offset
        if room == BATCH_BYTES:  # Not a byte was read.
            return None
        return batch

    def acknowledge(self) -> None:
        # Not synced: offsets that are lost only cause a replay, which receipts make harmless.
        files.write_state(self._offsets_path, self._fetched)

    def pending(self) -> int:
        total = 0
        for segment in self._unread_segments():
            total += count_lines(segment.path, segment.offset)
        return total + count_lines(self._home.queue)

    def holds_secrets(self) -> bool:
        """Whether a segment that is read but too young to delete has another writer's secret in it."""
        for segment in self._segments():
            if not segment.unread:
                with suppress(FileNotFoundError), open(segment.path, "rb") as file:
                    for chunk in _chunks(file, segment.offset):
                        if redact(chunk) != chunk:
                            return True
        return False

    def lag(self) -> float:
        unread = self._unread_segments()
        age = age_of_line(self._home.queue, 0)
        if unread:
            age = max(age, age_of_line(unread[0].path, unread[0].offset))
        return age

    def has_new_file(self) -> bool:
        live = _stat(self._home.queue)
        return live is not None and live.st_size > 0

    def has_segments(self) -> bool:
        return bool(files.names_in(self._folder))

    def has_spent_segments(self) -> bool:
        return any(segment.spent for segment in self._segments())

    def is_idle(self) -> bool:
        """Whether there is nothing to read and nothing to delete."""
        if self.has_new_file():
            return False
        return not any(segment.unread or segment.spent for segment in self._segments())

    def tidy(self) -> None:
        """Delete the segments that are read to the end and can grow no more."""
        done = {segment.path: segment.offset for segment in self._segments() if segment.spent}
        for path in done.keys() - _open_for_writing(list(done)):
            if os.stat(path).st_size <= done[path]:
                os.unlink(path)

    def blank_what_is_read(self) -> None:
        """For segments that cannot be deleted yet. Their unread lines keep their places, and so their ids."""
        for segment in self._segments():
            with open(segment.path, "r+b") as file:
                while (left := segment.offset - file.tell()) > 0:
                    chunk = file.read(min(left, limits.MIB))
                    if not chunk:
                        break
                    if chunk.strip():
                        file.seek(-len(chunk), os.SEEK_CUR)
                        file.write(b" " * (len(chunk) - 1) + b"\n")

    def _unread(self) -> list[tuple[int, int, int]]:
        """Inode, offset and size of each file with unread bytes. An inode stays the same through a rename."""
        found = []
        live = _stat(self._home.queue)  # First, so that a rename meanwhile shows it twice and not never.
        if live and live.st_size:
            found.append((live.st_ino, 0, live.st_size))
        for segment in self._unread_segments():
            found.append((segment.status.st_ino, segment.offset, segment.status.st_size))
        return found

    def _unread_segments(self) -> list[Segment]:
        return [segment for segment in self._segments() if segment.unread]

    def _segments(self) -> list[Segment]:
        """List the segments, oldest first."""
        names = files.names_in(self._folder, ".jsonl")
        if not names:
            return []
        offsets = files.read_state(self._offsets_path)
        segments = []
        # Sizes are taken newest first. Then a writer's later line is never in reach before its earlier one.
        for name in reversed(names):
            path = f"{self._folder}/{name}.jsonl"
            if status := _stat(path):
                segments.append(Segment(name, path, status, offsets.get(name, 0)))
        return segments[::-1]

    def take_in(self, path: str) -> None:
        """Make a file the newest segment."""
        files.make_folder(self._folder)
        name = times.id_after(max(files.names_in(self._folder, ".jsonl"), default=""))
        os.rename(path, f"{self._folder}/{name}.jsonl")

    def _rotate(self) -> None:
        if not self.has_new_file():
            return
        self.take_in(self._home.queue)
        # Made here so that it is private, whatever the umask of the next `>>`.
        files.touch(self._home.queue)
        files.sync_folder(self._folder)
        files.sync_folder(self._home.path)

    def _read(self, segment: Segment, batch: Batch, room: int) -> int:
        """Read whole lines into the batch, and return the offset after them."""
        offset = segment.offset
        stop = min(segment.status.st_size, offset + room)
        at = segment.status.st_mtime_ns // 1_000_000 * 1000
        with open(segment.path, "rb") as file:
            file.seek(offset)
            for _ in range(self._batch_lines - len(batch)):
                line = file.readline(limits.LINE + 1)
                if line == b"\n" and offset < stop:
                    offset += 1
                    line = file.readline(limits.LINE + 1)
                if offset >= stop:
                    break
                # A line's place is its id, so a replay is a duplicate and a real repeat is not.
                line_id = f"{segment.name}-{offset:x}"
                if line.endswith(b"\n"):
                    batch.read(line[:-1], line_id, at)
                    offset += len(line)
                elif self._read_unended(file, line, line_id, at, batch):
                    offset = file.tell()
                else:
                    break
        return offset

    def _read_unended(self, file: BinaryIO, line: bytes, line_id: str, at: int, batch: Batch) -> bool:
        """Take a line that is over the limit or lacks its line break, unless it is still being written."""
        start = file.tell() - len(line)
        ended = len(line) > limits.LINE and _skip_line(file)
        end = file.tell()
        if not ended and (_open_for_writing([file.name]) or os.fstat(file.fileno()).st_size != end):
            return False
        if len(line) <= limits.LINE:
            batch.read(line, line_id, at)
            return True
        file.seek(start)
        reason = str(limits.too_long("the line", limits.LINE))
        batch.dead.append(DeadLetters(self._home).oversized(line_id, reason, _chunks(file, end)))
        return True


def count_lines(path: str, offset: int = 0) -> int:
    """Count the lines that are not blank, however long they are."""
    total = 0
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            while line := file.readline(limits.LINE):
                if line.strip(b"\0 \t\r\n"):
                    total += 1
                if not line.endswith(b"\n"):
                    _skip_line(file)
    except FileNotFoundError:
        pass
    return total


def age_of_line(path: str, offset: int) -> float:
    """Seconds since the line at an offset was written. For another writer's line, that is a lower bound."""
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            start = file.read(400).strip()
            written = os.fstat(file.fileno()).st_mtime_ns // 1000
    except FileNotFoundError:
        return 0
    if not start:
        return 0
    if ours := re.match(rb'\{"v":\d+,"id":"(\w{16})"', start):
        written = min(written, times.of_id(ours[1].decode()))
    return max(times.now() - written, 0) / times.SECOND


def _skip_line(file: BinaryIO) -> bool:
    """Move past the current line, and say whether it had an end."""
    while chunk := file.readline(limits.LINE):
        if chunk.endswith(b"\n"):
            return True
    return False


def _chunks(file: BinaryIO, end: int) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    while chunk := file.read(min(limits.LINE, end - file.tell())):
        yield decoder.decode(chunk, final=file.tell() == end)


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _open_for_writing(paths: list[str]) -> set[str]:
    from lanemem.queue.open_files import open_for_writing

    return open_for_writing(paths)
