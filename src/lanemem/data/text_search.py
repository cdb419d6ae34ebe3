"""Finding forgotten texts in other files: as they are, inside JSON, cut short, and under their refs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator

from lanemem import limits

# A shorter line is as likely to stand somewhere by chance.
_SHORTEST = 8
_HEAD_BYTES = 40
_FEW = 100
_ALWAYS_TRIED = b""
_CHUNK = 8 * limits.MIB
_WORD = re.compile(rb"[A-Za-z0-9]+")
# A hit as lanemem prints it: its ref and heading, and then indented lines. The second form is inside JSON.
_REF_END = re.compile(rb"#([\w.:-]{1,64}) \|")
_UNDER_A_HEADING = (
    re.compile(rb'(?:[^"\\\n]|\\[^n])*((?:\\n {2}(?:[^"\\\n]|\\[^n])*)+)'),
    re.compile(rb"[^\n]*\n( {2}[^\n]*(?:\n {2}[^\n]*)*)"),
)


class TextSearch:
    def __init__(self, texts: Iterable[str], refs: Iterable[str] = (), *, whole: bool = False) -> None:
        """With `whole`, the beginning of a line counts only where the data ends with it."""
        self._whole = whole
        # The agents of the refs, by the id in each.
        self._agents: dict[bytes, list[bytes]] = {}
        for ref in refs:
            agent, _, row_id = ref.encode().partition(b"#")
            self._agents.setdefault(row_id, []).append(agent)
        lines = _encoded_lines(texts)
        # By a word that any match must hold. Those without one, and all if they are few, are always tried.
        self._lines_by_word: dict[bytes, list[bytes]] = {}
        for line in sorted(lines, key=len, reverse=True):
            word = _ALWAYS_TRIED
            if len(lines) > _FEW:
                whole_words = _WORD.findall(line[:_HEAD_BYTES])[1:-1]
                word = max(whole_words, key=len, default=_ALWAYS_TRIED)
            self._lines_by_word.setdefault(word, []).append(line)

    @classmethod
    def of_longest_lines(cls, texts: Iterable[str]) -> TextSearch:
        """Finds copies of the texts, where a shared greeting or title is none."""
        return cls(map(_longest_line, texts), whole=True)

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The start and the end of each find."""
        if self._agents:
            yield from self._spans_under_refs(data)
        words: Iterable[bytes] = self._lines_by_word
        if len(self._lines_by_word) > 1:
            words = {_ALWAYS_TRIED, *_WORD.findall(data)} & self._lines_by_word.keys()
        for word in words:
            for line in self._lines_by_word[word]:
                yield from self._spans_of_line(line, data)

    def _spans_under_refs(self, data: bytes) -> Iterator[tuple[int, int]]:
        for ref in _REF_END.finditer(data):
            agents = tuple(self._agents.get(ref[1], ()))
            if not data.endswith(agents, 0, ref.start()):
                continue
            for form in _UNDER_A_HEADING:
                if block := form.match(data, ref.end()):
                    yield block.span(1)
                    break

    def _spans_of_line(self, line: bytes, data: bytes) -> Iterator[tuple[int, int]]:
        head = line[:_HEAD_BYTES]
        start = data.find(head)
        while start >= 0:
            end = start + _shared_length(line, data[start : start + len(line)])
            if not self._whole or end - start == len(line) or end >= len(data.rstrip()):
                yield start, _at_a_boundary(data, start, end)
            start = data.find(head, end)

    def occur_in(self, text: str) -> bool:
        return any(self.spans(text.encode(errors="replace")))

    def masked(self, text: str) -> str:
        data = bytearray(text.encode(errors="replace"))
        for start, end in list(self.spans(bytes(data))):
            data[start:end] = b"*" * (end - start)
        return data.decode(errors="replace")

    def occur_in_file(self, path: str) -> bool:
        return any(self._in_file(path))

    def mask_file(self, path: str) -> None:
        """In place and at the same length, so that a process may go on appending."""
        if spans := list(self._in_file(path)):
            with open(path, "r+b") as file:
                for start, end in spans:
                    os.pwrite(file.fileno(), b"*" * (end - start), start)

    def _in_file(self, path: str) -> Iterator[tuple[int, int]]:
        with open(path, "rb") as file:
            for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK):
                data = os.pread(file.fileno(), _CHUNK + limits.LINE * 2, offset)
                for start, end in self.spans(data):
                    yield offset + start, offset + end


def _longest_line(text: str) -> str:
    return max(text.replace(" :: ", "\n").split("\n"), key=len)


def _encoded_lines(texts: Iterable[str]) -> set[bytes]:
    """Each line that is long enough, as it is and as JSON holds it. Both sides of a ` :: ` count too."""
    lines = set()
    for text in texts:
        for line in text.splitlines():
            lines.add(line.strip())
            lines.update(map(str.strip, line.split(" :: ")))
    encoded = set()
    for line in lines:
        if len(line.encode()) >= _SHORTEST:
            encoded.add(line.encode())
            encoded.add(json.dumps(line, ensure_ascii=False)[1:-1].encode())
            encoded.add(json.dumps(line)[1:-1].encode())
    return encoded


def _shared_length(line: bytes, found: bytes) -> int:
    """How far they are the same. `found` is no longer than the line."""
    if line != found:
        for position, byte in enumerate(found):
            if byte != line[position]:
                return position
    return len(found)


def _at_a_boundary(data: bytes, start: int, end: int) -> int:
    """Not inside a character, or an escape of JSON's."""
    while end > start and end < len(data) and 0x80 <= data[end] < 0xC0:
        end -= 1
    for escape in re.finditer(rb"\\(?:u[0-9a-f]{4}|.)", data[start : end + 5]):
        if escape.start() < end - start < escape.end():
            return start + escape.start()
    return end
