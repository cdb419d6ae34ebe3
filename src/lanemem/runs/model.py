"""What a run writes down as it goes. `resume`, `report` and `credit` need nothing else."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar

from lanemem.clients.base import Launch
from lanemem.errors import NotFound, unknown
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature

T = TypeVar("T")
# A record as JSON holds it.
Fields = Mapping[str, Any]

# A run's statuses. `crashed` is never written: it is `running` with no supervisor.
RUNNING, PASSED, FAILED, PAUSED, STOPPED = "running", "passed", "failed", "paused", "stopped"
INTERRUPTED, CRASHED = "interrupted", "crashed"
# A lane's further statuses.
PENDING, MERGED, BLOCKED, CONFLICT, SKIPPED = "pending", "merged", "blocked", "conflict", "skipped"
DROPPED = "dropped"
# The reason of a run that has ended with all its lanes but such a one.
LANE_WAS_STOPPED = "a lane was stopped with `lanemem stop --lane`"
# Its reason once that lane has gone on alone. Nobody has stopped the run, so a plain `resume` takes it up.
LANES_WAIT = "some lanes have yet to start. `lanemem resume` starts them"
REASONS_OF_SINGLE_LANES = (LANE_WAS_STOPPED, LANES_WAIT)
# What an attempt is for.
FEATURE, MERGE, PLAN = "feature", "merge", "plan"
# Attempts that the machine cut short. After a broken hook the work is whole, and only has to be judged.
MACHINE, BROKEN_HOOK = "machine", "hook"


@dataclass
class Limits:
    dollars: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    # In Unix seconds, as are all times in these records.
    until: float | None = None


@dataclass
class RunRecord:
    lanes: list[LanePlan]
    checkout: str
    worktrees: str
    base: str
    check: str | None
    setup: str | None
    plans_first: bool
    max_parallel: int | None
    max_attempts: int
    limits: Limits
    user: str | None
    app: str | None
    status: str = RUNNING
    # Why it is paused or stopped.
    reason: str | None = None
    started: float = field(default_factory=time.time)
    ended: float | None = None
    # How long supervisors have worked on it.
    seconds: float = 0
    # When each client's rate limit ends.
    resets: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Its place among the home's runs, which a clock that jumps cannot change. Release 0.1.0 gave none.
    number: int = 0
    teardown: str | None = None
    # Where agents and checks run, from the repository's root.
    folder: str = ""
    # The newest commit that passed on the run's branch.
    tip: str | None = None
    # Whether its agents work with nothing recalled or injected.
    no_memory: bool = False
    # The agent of a lane that is added later.
    launch: Launch = field(default_factory=Launch)
    # The plan's keys that options have overruled, and overrule in a corrected plan too.
    overruled: list[str] = field(default_factory=list)
    # What `--protect` has named.
    protect: list[str] = field(default_factory=list)
    # How often the set-up has been corrected.
    setup_revision: int = 0
    # Whether it has been corrected since its branch was last verified.
    is_tip_unchecked: bool = False
    # For a run on runners, the git remote through which its commits travel.
    remote: str | None = None

    @classmethod
    def from_fields(cls, fields: Fields) -> RunRecord:
        plans = [lane_plan(lane) for lane in fields["lanes"]]
        launch = built(Launch, fields.get("launch", {}))
        limits = built(Limits, fields["limits"])
        return built(cls, {**fields, "lanes": plans, "limits": limits, "launch": launch})

    def lane(self, name: str) -> LanePlan:
        for plan in self.lanes:
            if plan.name == name:
                return plan
        raise NotFound(unknown("lane", name, [plan.name for plan in self.lanes]))

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


@dataclass
class AttemptRecord:
    number: int
    task: str
    feature: str
    started: float
    ended: float | None = None
    # passed, failed, blocked, or why it did not count: interrupted, busy, account, capped, machine, hook.
    outcome: str | None = None
    tokens: int | None = None
    cost: float | None = None
    # The most that the client was allowed to spend.
    allowance: float | None = None
    # The line of a failed check that says why.
    error: str | None = None
    is_claimed: bool = False
    # The agent's account of its work, and the memory that keeps it once the attempt has passed.
    summary: str | None = None
    summary_ref: str | None = None
    # The first of the files that it changed, if it passed.
    paths: list[str] = field(default_factory=list)
    # The runner that has taken it.
    runner: str | None = None
    # Until its work is back: the job's key, the tree with the files that it started from, and its last push.
    job: str | None = None
    job_files: str | None = None
    job_pushed: Fields | None = None

    @property
    def counts(self) -> bool:
        return self.outcome in (PASSED, FAILED, BLOCKED)

    def forget_job(self) -> None:
        self.job = self.job_files = self.job_pushed = None


class PassedCheck(TypedDict):
    command: str
    exit_code: int


class Evidence(TypedDict):
    """Of a pass."""

    checks: list[PassedCheck]
    commit: str
    at: str


@dataclass
class Answer:
    """What was said of a feature that was blocked, or was sent back."""

    # With the question, as `memory.answers` joins them.
    text: str
    # None for a person.
    agent: str | None = None
    # The decision that keeps it.
    ref: str | None = None


@dataclass
class FeatureRecord:
    # Failed attempts since it was begun, reopened or unblocked.
    tries: int = 0
    failure: str | None = None
    evidence: Evidence | None = None
    is_merged: bool = False
    was_broken: bool = False
    question: str | None = None
    answers: list[Answer] = field(default_factory=list)
    # The side branch with its failed work.
    kept_on: str | None = None
    # The first of the files that this work changed.
    parked_paths: list[str] = field(default_factory=list)
    # Whether the next attempt starts from that work, since it was not what had to change.
    takes_up_parked: bool = False
    # Whether it had passed, and was sent back with feedback. That is its latest answer.
    is_sent_back: bool = False
    # How long its own check last took.
    check_seconds: float = 0


@dataclass
class Passes:
    """The attempts with which one feature passed. There are several if it was reopened."""

    attempts: list[AttemptRecord] = field(default_factory=list)

    @property
    def summary(self) -> str | None:
        summaries = [attempt.summary for attempt in self.attempts if attempt.summary]
        return "\n".join(dict.fromkeys(summaries)) or None

    @property
    def paths(self) -> list[str]:
        paths = []
        for attempt in self.attempts:
            paths += attempt.paths
        return list(dict.fromkeys(paths))


@dataclass
class MergeRecord:
    """One lane's step on the run's branch."""

    lane: str
    before: str
    after: str
    at: float
    # Whether it takes the lane's work out again.
    is_drop: bool = False


@dataclass
class LaneRecord:
    # The supervisor's own copy. The file beside the record is the agent's to write in.
    checklist: Checklist
    status: str = PENDING
    worktree: str | None = None
    # The newest commit that may be merged, and the newest that was.
    last_pass: str | None = None
    merged: str | None = None
    is_planned: bool = False
    # The first of the files that git ignores and only its worktree has, and whether a pass depends on them.
    ignored: list[str] = field(default_factory=list)
    needs_ignored_files: bool = False
    merge_tries: int = 0
    # Why it is not merged, or could not go on.
    problem: str | None = None
    features: dict[str, FeatureRecord] = field(default_factory=dict)
    attempts: list[AttemptRecord] = field(default_factory=list)
    # What was corrected or is otherwise worth knowing, in the order in which it happened.
    notes: list[str] = field(default_factory=list)
    # Whether its merges changed any file. None before the first.
    has_changes: bool | None = None
    # The first of the files that they changed, and how many there are.
    files: list[str] = field(default_factory=list)
    file_count: int = 0
    # Whether its agent has mended a merge that has not yet gone through.
    has_mended: bool = False
    # Whether it is in the merge queue.
    is_queued: bool = False
    # By `stop --lane`, so that a bare `resume` leaves it alone.
    is_stopped_alone: bool = False
    # The branch with the work of a lane that was dropped.
    kept_on: str | None = None

    @classmethod
    def from_fields(cls, fields: Fields, checklist: Checklist) -> LaneRecord:
        features = {key: _feature_record(one) for key, one in fields["features"].items()}
        attempts = [built(AttemptRecord, attempt) for attempt in fields["attempts"]]
        return built(cls, {**fields, "checklist": checklist, "features": features, "attempts": attempts})

    def of(self, feature_id: str) -> FeatureRecord:
        return self.features.setdefault(feature_id, FeatureRecord())

    def attempts_at(self, feature_id: str) -> list[AttemptRecord]:
        return [one for one in self.attempts if one.task == FEATURE and one.feature == feature_id]

    def passes(self) -> Mapping[str, Passes]:
        """For any feature's id. It goes through all attempts, so call it once for many features."""
        passes: defaultdict[str, Passes] = defaultdict(Passes)
        for attempt in self.attempts:
            if attempt.task == FEATURE and attempt.outcome == PASSED:
                passes[attempt.feature].attempts.append(attempt)
        return passes

    def blank(self) -> None:
        """Drop all that agents, checks and people said while the lane ran."""
        self.problem, self.notes = None, []
        for attempt in self.attempts:
            attempt.error = attempt.summary = None
        for state in self.features.values():
            state.failure, state.question, state.answers = None, None, []
        for feature in self.checklist.features:
            if feature.blocker:
                self.checklist = self.checklist.blocked(feature.id, "The reason was forgotten.")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    @property
    def counted_attempts(self) -> int:
        return sum(attempt.counts for attempt in self.attempts)

    @property
    def merged_features(self) -> list[Feature]:
        return [
            feature for feature in self.checklist.features if feature.passes and self.of(feature.id).is_merged
        ]

    @property
    def passed_features(self) -> list[Feature]:
        return [feature for feature in self.checklist.features if feature.passes]

    @property
    def status_once_merged(self) -> str:
        return MERGED if self.checklist.is_complete else BLOCKED

    @property
    def changed_nothing(self) -> bool:
        return self.status == MERGED and self.has_changes is False

    @property
    def is_mending_merge(self) -> bool:
        """Then its worktree holds the run's branch, and the agent's work on that."""
        was_cut_off = self.attempts and self.attempts[-1].task == MERGE and not self.attempts[-1].counts
        return bool(self.merge_tries or self.has_mended or was_cut_off)

    @property
    def has_unmerged_passes(self) -> bool:
        return self.last_pass != self.merged or any(
            f.evidence and not f.is_merged for f in self.features.values()
        )

    @property
    def unverified(self) -> int:
        return sum(bool(f.evidence and not f.evidence["checks"]) for f in self.features.values())


def all_attempts(lanes: dict[str, LaneRecord]) -> Iterator[AttemptRecord]:
    for lane in lanes.values():
        yield from lane.attempts


def lane_plan(fields: Fields) -> LanePlan:
    return built(LanePlan, {**fields, "launch": built(Launch, fields["launch"])})


def _feature_record(fields: Fields) -> FeatureRecord:
    answers = []
    for answer in fields.get("answers", ()):
        if isinstance(answer, str):  # Release 0.1.0 kept only the text.
            answer = {"text": answer}
        answers.append(built(Answer, answer))
    return built(FeatureRecord, {**fields, "answers": answers})


def built(kind: type[T], fields: Fields) -> T:
    """A key that this version does not know is passed over."""
    return kind(**{key: value for key, value in fields.items() if key in kind.__annotations__})
