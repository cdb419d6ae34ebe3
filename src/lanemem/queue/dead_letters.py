"""Lines that could not be applied, kept with their secrets masked until someone retries or drops them."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lanemem import files, times
from lanemem.home import Home
from lanemem.redaction import redact, redact_stream


class DeadLetter(NamedTuple):
    id: str
    at: str
    reason: str
    line: str
    # The whole of a line that is too long for `line`.
    file: str | None = None

    @classmethod
    def of(cls, letter_id: str, reason: str, line: str) -> "DeadLetter":
        return cls(letter_id, times.to_iso(times.now()), redact(reason), redact(line))


class DeadLetters:
    """Anyone may read them. Only the holder of the drain lock changes them."""

    def __init__(self, home: Home) -> None:
        self._folder = home.dead_letters
        self.path = os.path.join(self._folder, "letters.jsonl")

    def add(self, letters: list[DeadLetter]) -> None:
        if letters:
            files.append_synced(self.path, _encode(letters))

    def oversized(self, letter_id: str, reason: str, chunks: Iterable[str]) -> DeadLetter:
        """Copy a line that is too long to hold into a file of its own, and make its letter."""
        files.make_folder(self._folder)
        name = f"{letter_id}.txt"
        beginning = ""
        with open(self.file_of(name), "wb", opener=files.open_private) as file:
            for chunk in redact_stream(chunks):
                if not beginning:
                    beginning = chunk[:200]
                file.write(chunk.encode(errors="surrogateescape"))
            file.flush()
            files.sync(file.fileno())
        return DeadLetter.of(letter_id, reason, beginning)._replace(file=name)

    def __iter__(self) -> Iterator[DeadLetter]:
        if not os.path.exists(self.path):
            return
        seen = set()  # A drain that dies before it acknowledges adds the same letters again.
        with open(self.path, "rb") as file:
            for line in file:
                try:
                    letter = DeadLetter(**json.loads(line))
                except (ValueError, TypeError):
                    continue  # Half written by a drain that died, and so written again after it.
                if letter.id not in seen:
                    seen.add(letter.id)
                    yield letter

    def remove(self, ids: set[str]) -> None:
        if not ids:
            return
        kept = [letter for letter in self if letter.id not in ids]
        files.publish(self.path, _encode(kept))
        for name in ids.intersection(files.names_in(self._folder, ".txt")):
            files.remove(self.file_of(f"{name}.txt"))

    def file_of(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def count(self) -> int:
        return sum(1 for _ in self)


def _encode(letters: list[DeadLetter]) -> bytes:
    lines = [json.dumps(letter._asdict()) + "\n" for letter in letters]
    return "".join(lines).encode()
