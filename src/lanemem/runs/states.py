"""The state machine: the steps by which the status of a lane or a run changes. It changes in no other way."""

from __future__ import annotations

from typing import NamedTuple

from lanemem.errors import LanememError
from lanemem.runs.model import (
    BLOCKED,
    CONFLICT,
    CRASHED,
    DROPPED,
    FAILED,
    INTERRUPTED,
    MERGED,
    PASSED,
    PAUSED,
    PENDING,
    RUNNING,
    SKIPPED,
    STOPPED,
    LaneRecord,
    RunRecord,
)

# A lane that ended with its run, or by a fault. It goes on at a `resume`.
CUT_SHORT = (STOPPED, PAUSED, INTERRUPTED, FAILED)
# A lane that needs nothing more.
SETTLED = (MERGED, DROPPED)
_IDLE = (PENDING, MERGED, BLOCKED, CONFLICT, SKIPPED, *CUT_SHORT)
_RUN_ENDINGS = (PASSED, FAILED, PAUSED, STOPPED, INTERRUPTED)


class WrongState(LanememError):
    pass


class Step(NamedTuple):
    # Completes "can be ...".
    name: str
    sources: tuple[str, ...]
    # The first is the default.
    targets: tuple[str, ...]


# What the supervisor does with a lane.
START = Step("started", (PENDING,), (RUNNING,))
SKIP = Step("skipped", (PENDING,), (SKIPPED,))
END = Step("ended", (RUNNING,), (MERGED, BLOCKED, CONFLICT))
CUT = Step("cut short", (PENDING, RUNNING), CUT_SHORT)
GIVE_BACK = Step("given back", (MERGED, BLOCKED, PENDING), (PENDING,))
# What a person does with one.
STOP = Step("stopped", (PENDING, RUNNING, *CUT_SHORT), (STOPPED,))
RESUME = Step("resumed", (PENDING, *CUT_SHORT), (PENDING,))
REOPEN = Step("reopened", (MERGED, BLOCKED, CONFLICT, PENDING, *CUT_SHORT), (PENDING,))
GIVE_WORK = Step("given more work", _IDLE, (PENDING,))
FINISH_BY_HAND = Step(
    "finished by hand", (BLOCKED, CONFLICT, MERGED, PENDING, *CUT_SHORT), (MERGED, BLOCKED, CONFLICT)
)
DROP = Step("dropped", (RUNNING, *_IDLE), (DROPPED,))

BEGIN_RUN = Step("begun", (RUNNING, CRASHED, *_RUN_ENDINGS), (RUNNING,))
END_RUN = Step("ended", (RUNNING,), _RUN_ENDINGS)
FIND_CRASHED = Step("found crashed", (RUNNING,), (CRASHED,))
STOP_RUN = Step("stopped", (CRASHED, INTERRUPTED, PAUSED), (STOPPED,))


def take(step: Step, record: LaneRecord | RunRecord, target: str | None = None) -> None:
    target = target or step.targets[0]
    if record.status not in step.sources or target not in step.targets:
        raise WrongState(f"what is {record.status} cannot be {step.name} and become {target}.")
    record.status = target


def require(step: Step, name: str, lanes: dict[str, LaneRecord], advice: str = "") -> None:
    """Refuse a person's step with the states that allow it, and the lanes that are in one."""
    if lanes[name].status in step.sources:
        return
    *most, last = dict.fromkeys(step.sources)
    fitting = [other for other, lane in lanes.items() if lane.status in step.sources]
    refusal = f"the lane {name} is {lanes[name].status}, so it cannot be {step.name}. {advice}".strip()
    raise WrongState(
        f"{refusal} To be {step.name}, a lane must be {', '.join(most)} or {last}. "
        f"Such lanes: {', '.join(fitting) or 'none'}."
    )


def revive_skipped(record: RunRecord, lanes: dict[str, LaneRecord]) -> None:
    """A skipped lane waits again once all the lanes before it are merged, or may yet be."""
    has_revived = True
    while has_revived:
        has_revived = False
        for plan in record.lanes:
            lane = lanes[plan.name]
            may_start = all(lanes[name].status in (MERGED, PENDING, RUNNING) for name in plan.after)
            if lane.status == SKIPPED and may_start:
                take(GIVE_WORK, lane)
                lane.problem, has_revived = None, True
