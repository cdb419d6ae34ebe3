"""What the processes that lanemem starts have in common: how they begin, and how they know what they are."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

# Each is set in the environment of a lane's processes, of a cron job, and of a dream's proposer.
SUPERVISED = "LANEMEM_SUPERVISED"
JOB = "LANEMEM_JOB"
DREAMING = "LANEMEM_DREAMING"
# Set for the agents of `mega --no-memory`.
NO_MEMORY = "LANEMEM_NO_MEMORY"
# A lane's prompt begins so. It has its memory in it, and hooks add none.
LANE_PROMPT = "You are the lane `"
# So does the reason for blocking a reply, which some clients then pass on as a prompt.
OBJECTION = "lanemem checks claims about earlier work."
OWN_PROMPTS = (LANE_PROMPT, OBJECTION)

# Under GitHub Actions, Gemini CLI strips its children's variables, apart from those that begin so.
_SPARED = "GEMINI_CLI_"
_OURS = "LANEMEM_"


def with_spare_copies(environment: Mapping[str, str]) -> dict[str, str]:
    """Add a copy of each of lanemem's variables, under a name that Gemini CLI passes on."""
    copied = dict(environment)
    for name, value in environment.items():
        if name.startswith(_OURS):
            copied[_SPARED + name] = value
    return copied


def restore_variables() -> None:
    """In a lane's process whose variables were stripped, set them again from their spare copies."""
    if _SPARED + SUPERVISED not in os.environ:
        return
    # While the mark is there nothing was stripped, so a variable that is missing was unset on purpose.
    were_stripped = SUPERVISED not in os.environ
    for name in list(os.environ):
        if name.startswith(_SPARED + _OURS):
            # The copies go, or they would undo what we leave out of our own children's environments.
            value = os.environ.pop(name)
            if were_stripped:
                os.environ.setdefault(name.removeprefix(_SPARED), value)


def supervisor_mark(environment: Mapping[str, str]) -> str:
    """The mark of the run that started a process with this environment, or nothing."""
    return environment.get(SUPERVISED) or environment.get(_SPARED + SUPERVISED, "")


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
