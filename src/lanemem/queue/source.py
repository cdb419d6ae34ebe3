"""What the drain needs of a queue."""

from collections.abc import Callable
from typing import Protocol

from lanemem import limits
from lanemem.queue.lines import Batch

# Large enough to spread a commit's cost thin, and small enough to bound memory.
BATCH_LINES = 20_000
BATCH_BYTES = 8 * limits.MIB


class Source(Protocol):
    """`fetch` and `acknowledge` are for the holder of the drain lock."""

    def mark(self) -> Callable[[], bool]:
        """Note the tail. The function returned says whether all before it has been acknowledged."""

    def fetch(self) -> Batch | None:
        """Read the oldest lines not yet acknowledged, if there are any. They stay queued."""

    def acknowledge(self) -> None:
        """Let go of the lines last fetched."""

    def pending(self) -> int:
        """Count the lines not yet acknowledged."""

    def lag(self) -> float:
        """Seconds since the oldest of them was queued, or 0."""


class Stream(Source, Protocol):
    """A queue that other homes write to as well. It may raise `RedisDown`."""

    # Whether the last fetch took all that there was.
    fetched_all: bool
