"""What someone asks of `mega` or `resume`, as plain data that can be handed to another process."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from lanemem.clients.base import Launch
from lanemem.errors import UsageError
from lanemem.runs.plans import plan
from lanemem.runs.plans.plan import Plan


@dataclass
class Pace:
    """The options that `resume` can change."""

    max_parallel: int | None = None
    max_attempts: int | None = None
    budgets: list[str] = field(default_factory=list)
    until: str | None = None

    def __post_init__(self) -> None:
        for flag, number in (("max-parallel", self.max_parallel), ("max-attempts", self.max_attempts)):
            if number is not None and (type(number) is not int or number < 1):
                raise UsageError(f"--{flag} must be a whole number, 1 or more.")


@dataclass
class ResumeRequest:
    """Each field is the option of `resume` with that name."""

    run: str | None = None
    lane: str | None = None
    check: str | None = None
    setup: str | None = None
    plan: str | None = None

    def __post_init__(self) -> None:
        _check_options(self, ("lane", "check", "setup", "plan"))

    @property
    def is_correction(self) -> bool:
        return bool(self.check or self.setup or self.plan)


@dataclass
class RunRequest:
    """Each field is the option of `mega` with that name."""

    goals: list[str] = field(default_factory=list)
    goals_file: str | None = None
    plan: str | None = None
    client: str | None = None
    model: str | None = None
    client_args: str | None = None
    command: str | None = None
    check: str | None = None
    setup: str | None = None
    teardown: str | None = None
    folder: str | None = None
    protect: list[str] = field(default_factory=list)
    features_checklist: bool = False
    no_memory: bool = False
    base: str = "HEAD"
    dry_run: bool = False
    runners: bool = False
    remote: str | None = None


def plan_of(request: RunRequest) -> Plan:
    """The goals or the plan file, with the options in the place of the file's own."""
    _check_options(request, ("client", "command", "check", "setup", "teardown", "folder", "model"))
    flags = plan.check_launch(Launch(request.client, request.command, request.model, _words(request)))
    chosen = read_plan(request)
    chosen.check = request.check or chosen.check
    chosen.setup = request.setup or chosen.setup
    chosen.teardown = request.teardown or chosen.teardown
    chosen.no_memory = request.no_memory or chosen.no_memory
    chosen.protect += map(plan.check_protected, request.protect)
    for lane in chosen.lanes:
        lane.launch = plan.launch_of(lane.launch, chosen.launch, flags)
    chosen.launch = plan.launch_of(Launch(), chosen.launch, flags)
    return chosen


def remote_of(request: RunRequest) -> str | None:
    _check_options(request, ("remote",))
    if request.runners:
        return request.remote or "origin"
    if request.remote:
        raise UsageError("--remote is for a run on runners. Give --runners too.")
    return None


def overruled_by(request: RunRequest) -> list[str]:
    """The keys of a plan in whose place the request has options."""
    keys = [key for key in ("check", "setup", "teardown") if getattr(request, key)]
    if request.client or request.command or request.model or request.client_args:
        keys.append("launch")
    return keys


def _check_options(request: RunRequest | ResumeRequest, names: tuple[str, ...]) -> None:
    for name in names:
        value = getattr(request, name)
        if value is not None and not value.strip():
            raise UsageError(f"--{name} is empty. Give it a value or leave it out.")
        plan.check_text(f"--{name}", value)


def _words(request: RunRequest) -> list[str]:
    try:
        return shlex.split(request.client_args or "")
    except ValueError as error:
        raise UsageError(f"--client-args cannot be read: {error}.") from None


def read_plan(request: RunRequest) -> Plan:
    """Each reader is imported only when it is needed, since both bring a library."""
    goals = list(request.goals)
    if request.plan and (goals or request.goals_file):
        raise UsageError("give either goals or --plan, not both.")
    if not (request.plan or goals or request.goals_file):
        raise UsageError("there is nothing to do. Give goals, --goals-file or --plan.")
    if goals and goals[0].endswith((".toml", ".txt")) and os.path.isfile(goals[0]):
        raise UsageError(f"{goals[0]} is a file. Pass it with --plan or --goals-file.")
    if request.plan:
        from lanemem.runs.plans import plan_file

        return plan_file.read_plan(Path(request.plan))
    if request.goals_file:
        from lanemem.runs.plans.goals import read_goals

        goals += read_goals(Path(request.goals_file))
    return plan.from_goals(goals)
