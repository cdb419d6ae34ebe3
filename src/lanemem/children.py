"""What the processes that lanemem starts have in common: how they begin, and how they know what they are."""

import sys

# Each is set in the environment of a lane's processes, of a cron job, and of a dream's proposer.
SUPERVISED, JOB, DREAMING = "LANEMEM_SUPERVISED", "LANEMEM_JOB", "LANEMEM_DREAMING"
# A lane's prompt begins so. It has its memory in it, and hooks add none.
LANE_PROMPT = "You are the lane `"


def python(module: str, *arguments: str) -> list[str]:
    """With -P, no file in the current folder can pass for a module."""
    return [sys.executable, "-P", "-m", module, *arguments]
