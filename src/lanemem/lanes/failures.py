"""What is told of a check that failed: the end of its output, and its error if that came earlier."""

from __future__ import annotations

import os
import re
from pathlib import Path

from anyio import to_thread

from lanemem import limits
from lanemem.memory.language.error_lines import Output
from lanemem.redaction import redact
from lanemem.system.processes import Finished
from lanemem.text import squeezed

_LOG_BYTES = 2 * limits.MIB


async def described(check: str, finished: Finished, log: Path, folder: Path) -> str:
    lines = [f"The check `{redact(check)}` {finished.ending}."]
    if log.stat().st_size > len(finished.tail.encode()) + 100:
        shown = squeezed("\n".join(key_lines(Output(finished.tail, str(folder)))))
        causes = key_lines(await to_thread.run_sync(read_output, log, folder))
        if earlier := [line for line in causes if squeezed(line) not in shown]:
            lines += [*earlier, "[...]"]
    return "\n".join([*lines, finished.tail])


def without_commands(failure: str) -> str:
    """A check's command is the same for all lanes, and says nothing of what went wrong."""
    return re.sub(r"(?s)The check `.*?` (?:exited with -?\d+|ran out of time)\.", "", failure)


def read_output(log: Path, folder: Path) -> Output:
    with open(log, "rb") as file:
        data = file.read(_LOG_BYTES)
        size = file.seek(0, os.SEEK_END)
        if size > _LOG_BYTES:
            file.seek(max(size - _LOG_BYTES, _LOG_BYTES))
            data += b"\n" + file.read()
    return Output(data.decode(errors="replace"), str(folder))


def key_lines(output: Output) -> list[str]:
    return [redact(line) for line in output.causes_of_failure()]
