"""Logs of long-running commands, on standard error. They hold ids and counts, never stored text."""

import io
import os
import sys
from contextlib import suppress

import structlog
from structlog.typing import FilteringBoundLogger, Processor


class _Stderr:
    """A run or a worker goes on when nobody reads its log any more."""

    def msg(self, line: str) -> None:
        with suppress(OSError, ValueError):
            if isinstance(sys.stderr, io.TextIOWrapper):
                os.write(sys.stderr.fileno(), f"{line}\n".encode(errors="backslashreplace"))
            else:  # A live table has taken it over, and prints the line above itself.
                print(line, file=sys.stderr)

    debug = info = warning = error = msg


def make_logger(*, as_json: bool = False, level: int = 20) -> FilteringBoundLogger:
    """Make a logger of our own, leaving structlog's global set-up to the host program."""
    colors = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    renderer: Processor
    if as_json:
        renderer = structlog.processors.JSONRenderer()
    else:
        renderer = structlog.dev.ConsoleRenderer(colors=colors)
    logger: FilteringBoundLogger = structlog.wrap_logger(
        _Stderr(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer],
    )
    return logger
