"""What the drain needs of a queue."""

from collections.abc import Callable
from typing import Protocol

from lanemem import limits
from lanemem.queue.lines import Batch

# Large enough to spread a commit's cost thin, and small enough to bound memory.
BATCH_LINES = 20_000
BATCH_BYTES = 8 * limits.MIB


class Source(Protocol):
    """`fetch`, `acknowledge` and `tidy` are for the holder of the drain lock."""

    def mark(self) -> Callable[[], bool]:
        """Note the tail. The function returned says whether all before it has been acknowledged."""

    def fetch(self) -> Batch | None:
        """Read the oldest lines not yet acknowledged, if there are any. They stay queued."""

    def acknowledge(self) -> None:
        """Let go of the lines last fetched."""

    def pending(self) -> int:
        """Count the lines not yet acknowledged."""
