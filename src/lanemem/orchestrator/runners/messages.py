"""What a supervisor and a runner tell each other. It is all JSON, and unknown keys are passed over."""

from __future__ import annotations

import json
from dataclasses import dataclass, field

from lanemem.clients.base import ClientOutput
from lanemem.errors import LanememError
from lanemem.git.standing import Standing
from lanemem.runs.model import AttemptRecord, Fields, RunRecord, built

# Raised only by a change that an older runner would get wrong.
VERSION = 1
AGENT_LOG = "agent.log"
SETUP_LOG = "setup.log"
CHECK_LOG = "check.log"
# The supervisor's settings that hold on a runner too.
SHARED_SETTINGS = ("lanes.attempt_timeout", "lanes.silence_timeout", "lanes.check_timeout")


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
        fields = json.loads(text)
        if fields["version"] > VERSION:
            raise LanememError("its lanemem is too old for this supervisor. Upgrade it.")
        fields["record"] = RunRecord.from_fields(fields["record"])
        return built(cls, _with_parts(fields, standing=Standing, attempt=AttemptOrder, check=CheckOrder))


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
        return built(cls, _with_parts(json.loads(text), standing=Standing))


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
        fields = _with_parts(json.loads(text), record=AttemptRecord, reading=ClientOutput)
        checks = [built(RanCheck, check) for check in fields.get("checks", ())]
        return built(cls, {**fields, "checks": checks})


def as_json(message: Order | Report | Result) -> str:
    return json.dumps(message, default=vars)


def as_text(data: bytes) -> str:
    """Any bytes, so that `as_bytes` gives them back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _with_parts(fields: Fields, **kinds: type) -> Fields:
    whole = dict(fields)
    for name, kind in kinds.items():
        if fields.get(name):
            whole[name] = built(kind, fields[name])
    return whole
