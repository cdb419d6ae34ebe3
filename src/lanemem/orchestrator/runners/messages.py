"""What a supervisor and a runner tell each other. It is all JSON, and unknown keys are passed over."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from lanemem import limits
from lanemem.clients.base import ClientOutput
from lanemem.errors import LanememError
from lanemem.git.standing import Standing
from lanemem.runs import field_types
from lanemem.runs.model import AttemptRecord, Fields, RunRecord, T, built

# Raised only by a change that an older runner would get wrong.
VERSION = 1
AGENT_LOG = "agent.log"
SETUP_LOG = "setup.log"
CHECK_LOG = "check.log"
# The supervisor's settings that hold on a runner too.
SHARED_SETTINGS = ("lanes.attempt_timeout", "lanes.silence_timeout", "lanes.check_timeout")


class Unreadable(LanememError):
    """A message is damaged, or too long."""


@dataclass
class AttemptOrder:
    kind: str
    feature: str
    prompt: str
    is_last: bool
    # Whether the work is to be committed and checked. A plan is not.
    is_judged: bool
    number: int
    allowance: float | None
    # Those of the lane's earlier attempts.
    outcomes: list[str | None]
    last_pass: str
    # What the prompt has told of memory, so that hooks do not tell it again.
    session_state: Fields
    last_failure: Fields
    # The side branches that the prompt may name, with their commits.
    branches: dict[str, str]


@dataclass
class CheckOrder:
    command: str
    variables: dict[str, str]
    is_final: bool


@dataclass
class Order:
    """One job: an attempt with its checks, or one check."""

    job: str
    run: str
    # The supervisor listens there for as long as it lives.
    channel: str
    remote: str
    # With no lane but the attempt's, and none of the supervisor's paths.
    record: RunRecord
    settings: dict[str, float]
    standing: Standing
    checklist: str | None = None
    attempt: AttemptOrder | None = None
    check: CheckOrder | None = None
    version: int = VERSION

    @property
    def commits(self) -> list[str]:
        commits = [self.record.base, self.record.tip or self.record.base, *self.standing.commits]
        if self.attempt:
            commits += [self.attempt.last_pass, *self.attempt.branches.values()]
        return list(dict.fromkeys(commits))

    @classmethod
    def read(cls, text: str) -> Order:
        with _reading(text, "the supervisor's order") as fields:
            if fields["version"] > VERSION:
                raise LanememError("its lanemem is too old for this supervisor. Upgrade it.")
            fields = {**fields, "record": RunRecord.from_fields(fields["record"])}
            return _checked(cls, fields, standing=Standing, attempt=AttemptOrder, check=CheckOrder)


@dataclass
class Report:
    """News of a job while it runs."""

    runner: str = ""
    # Tells one runner's go at the job from another's, and its reports from their repeats.
    delivery: str = ""
    number: int = 0
    # The name of a log, and text that goes at its end or, if it `begins`, in its place.
    log: str | None = None
    text: str = ""
    begins: bool = False
    tokens: int | None = None
    cost: float | None = None
    # What has been pushed.
    standing: Standing | None = None
    has_agent_ended: bool = False
    # After this one, none of the job's processes is left.
    is_last: bool = False

    @classmethod
    def read(cls, text: bytes) -> Report:
        with _reading(text, "its report") as fields:
            report = _checked(cls, fields, standing=Standing)
            as_bytes(report.text)  # A log has to take it.
            return report


@dataclass
class RanCheck:
    command: str
    log: str
    has_passed: bool
    seconds: float
    # Whether its worktree had only the commit, and what a set-up on that commit gives.
    is_faithful: bool


@dataclass
class Result:
    delivery: str = ""
    runner: str = ""
    # The job was not finished, through nobody's fault, and is to be given out again.
    is_lost: bool = False
    # Something that no agent can put right, which pauses the run.
    fault: str | None = None
    # Something that fails the lane.
    error: str | None = None
    # Of a check.
    code: int | None = None
    tail: str = ""
    seconds: float = 0
    # Of an attempt.
    record: AttemptRecord | None = None
    reading: ClientOutput | None = None
    account: str = ""
    is_notable: bool = False
    is_judged: bool = False
    commit: str | None = None
    failure: str | None = None
    blocker: str | None = None
    checks: list[RanCheck] = field(default_factory=list)
    # As a planner has left it.
    checklist: str | None = None
    # Side branches with work that was set aside, and their commits.
    branches: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, text: str) -> Result:
        with _reading(text, "its result") as fields:
            checks = [built(RanCheck, check) for check in fields.get("checks", ())]
            result = _checked(cls, {**fields, "checks": checks}, record=AttemptRecord, reading=ClientOutput)
            as_bytes(result.checklist or "")  # A file has to take it.
            return result


def as_json(message: Order | Report | Result) -> str:
    return json.dumps(message, default=vars)


def as_text(data: bytes) -> str:
    """Any bytes, so that `as_bytes` gives them back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@contextmanager
def _reading(text: str | bytes, what: str) -> Iterator[Fields]:
    if len(text) > limits.RUN_RECORD:
        raise Unreadable(f"{what} is over the limit of {limits.size_name(limits.RUN_RECORD)}.")
    try:
        yield json.loads(text)
    except field_types.WRONG_SHAPE as error:
        raise Unreadable(
            f"{what} cannot be read ({type(error).__name__}: {error}). "
            "See that both machines have the same lanemem, and that nothing else writes to its keys in Redis."
        ) from None


def _checked(kind: type[T], fields: Fields, **kinds_of_parts: type) -> T:
    whole = dict(fields)
    for name, kind_of_part in kinds_of_parts.items():
        if fields.get(name):
            whole[name] = built(kind_of_part, fields[name])
    message = built(kind, whole)
    field_types.check(message, kind, "it")
    return message
