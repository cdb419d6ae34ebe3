"""The attempt's log: plain lines for people, and a few lines of JSON that `clients/acp.py` reads."""

import json
import sys

from lanemem import limits
from lanemem.text import well_formed

_MOST_NOISE = limits.MIB
_LONGEST_UNFINISHED_LINE = 10_000


class Log:
    def __init__(self) -> None:
        self._unfinished = ""
        self._noise = 0

    def event(self, kind: str, **fields: object) -> None:
        self._finish_line()
        _write(json.dumps({"type": kind, **fields}))

    def line(self, text: str) -> None:
        self._finish_line()
        _write_text(text)

    def piece(self, text: str) -> None:
        """A message comes in pieces. Whole lines are written, so that a secret can be recognised."""
        whole, line_break, self._unfinished = (self._unfinished + text).rpartition("\n")
        if line_break:
            _write_text(whole)
        if len(self._unfinished) > _LONGEST_UNFINISHED_LINE:
            self._finish_line()

    def noise(self, data: bytes) -> None:
        """What the agent prints beside the protocol. Endless noise must not pass for a sign of life."""
        room = _MOST_NOISE - self._noise
        if room <= 0 or not data.strip():
            return
        self._noise += len(data)
        _write_text(data[:room].decode(errors="replace").rstrip())
        if self._noise >= _MOST_NOISE:
            _write(f"[more than {limits.size_name(_MOST_NOISE)} of noise: the rest is left out]")

    def _finish_line(self) -> None:
        if self._unfinished:
            _write_text(self._unfinished)
            self._unfinished = ""


def _write_text(text: str) -> None:
    """Indented if need be, so that no words of the agent's can pass for an event."""
    indented = f"\n{text}".replace("\n{", "\n {")
    _write(indented[1:])


def _write(line: str) -> None:
    sys.stdout.buffer.write(f"{well_formed(line)}\n".encode())
    sys.stdout.buffer.flush()
