"""What the processes that lanemem starts have in common: how they begin, and how they know what they are."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# Each is set in the environment of a lane's processes, of a cron job, and of a dream's proposer.
SUPERVISED, JOB, DREAMING = "LANEMEM_SUPERVISED", "LANEMEM_JOB", "LANEMEM_DREAMING"
# A lane's prompt begins so. It has its memory in it, and hooks add none.
LANE_PROMPT = "You are the lane `"


def python(module: str, *arguments: str) -> list[str]:
    """With -P, no file in the current folder can pass for a module."""
    return [sys.executable, "-P", "-m", module, *arguments]


def detach(script: str, environment: Mapping[str, str], actions: Sequence[tuple[int, int, int]] = ()) -> int:
    """Start a shell script, with Python as `$0`, where a terminal's signals do not reach. Return its id."""
    command = ["sh", "-c", script, sys.executable]
    try:
        return os.posix_spawn("/bin/sh", command, environment, file_actions=actions, setsid=True)
    except NotImplementedError:  # Portable builds of Python, such as conda's, lack setsid here.
        return os.posix_spawn("/bin/sh", command, environment, file_actions=actions, setpgroup=0)
