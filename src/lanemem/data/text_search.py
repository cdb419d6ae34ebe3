"""Finding forgotten texts in other files: as they are, inside JSON, cut short, and under their refs."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from lanemem import limits

# A shorter line is as likely to stand somewhere by chance.
_SHORTEST = 8
_HEAD_BYTES = 40
_FEW = 100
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
        self._agents: dict[bytes, tuple[bytes, ...]] = {}
        for agent, _, key in (ref.encode().partition(b"#") for ref in refs):
            self._agents[key] = (*self._agents.get(key, ()), agent)
        lines = {
            line.strip()
            for text in texts
            for full in text.splitlines()
            for line in (full, *full.split(" :: "))
        }
        forms = {form for line in lines if len(line.encode()) >= _SHORTEST for form in _forms(line)}
        # By a word that any match must hold. Those without one, and all if they are few, are always tried.
        self._by_word: dict[bytes, list[bytes]] = {}
        for form in sorted(forms, key=len, reverse=True):
            inner = _WORD.findall(form[:_HEAD_BYTES])[1:-1] if len(forms) > _FEW else []
            self._by_word.setdefault(max(inner, key=len, default=b""), []).append(form)

    @classmethod
    def of_longest_lines(cls, texts: Iterable[str]) -> TextSearch:
        """Finds copies of the texts, where a shared greeting or title is none."""
        return cls((max(text.replace(" :: ", "\n").split("\n"), key=len) for text in texts), whole=True)

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        for ref in _REF_END.finditer(data) if self._agents else ():
            if data.endswith(self._agents.get(ref[1], ()), 0, ref.start()):
                blocks = (form.match(data, ref.end()) for form in _UNDER_A_HEADING)
                yield from (block.span(1) for block in islice(filter(None, blocks), 1))
        words = {b"", *_WORD.findall(data)} if len(self._by_word) > 1 else self._by_word.keys()
        for word in words & self._by_word.keys():
            for needle in self._by_word[word]:
                start = data.find(needle[:_HEAD_BYTES])
                while start >= 0:
                    end = start + _shared_length(needle, data[start : start + len(needle)])
                    if not self._whole or end - start == len(needle) or end >= len(data.rstrip()):
                        yield start, _at_a_boundary(data, start, end)
                    start = data.find(needle[:_HEAD_BYTES], end)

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
                yield from ((offset + start, offset + end) for start, end in self.spans(data))


def _shared_length(needle: bytes, found: bytes) -> int:
    differences = (place for place, pair in enumerate(zip(needle, found, strict=False)) if pair[0] != pair[1])
    return len(found) if needle == found else next(differences, len(found))


def _forms(line: str) -> set[bytes]:
    return {
        line.encode(),
        *(json.dumps(line, ensure_ascii=is_ascii)[1:-1].encode() for is_ascii in (False, True)),
    }


def _at_a_boundary(data: bytes, start: int, end: int) -> int:
    """Not inside a character, or an escape of JSON's."""
    while end > start and end < len(data) and 0x80 <= data[end] < 0xC0:
        end -= 1
    for escape in re.finditer(rb"\\(?:u[0-9a-f]{4}|.)", data[start : end + 5]):
        if escape.start() < end - start < escape.end():
            return start + escape.start()
    return end
