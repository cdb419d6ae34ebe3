"""A run's plan: its lanes, their features, and which agent each lane runs."""

from __future__ import annotations

import graphlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from lanemem import limits
from lanemem.clients.base import Launch
from lanemem.clients.registry import NAMES
from lanemem.errors import UsageError, unknown
from lanemem.identity import MAIN, check_label, fold_name
from lanemem.redaction import redact
from lanemem.runs.plans.checklist import Checklist
from lanemem.text import cut

# Of a lane that has features and no goal.
DEFAULT_GOAL = "Finish the checklist"

_NAME_BYTES = 40


@dataclass
class LanePlan:
    name: str
    goal: str
    agent: str
    after: list[str] = field(default_factory=list)
    launch: Launch = field(default_factory=Launch)
    # Paths that its agent may not change.
    protect: list[str] = field(default_factory=list)
    # What its features are like, unless they say so themselves.
    traits: dict[str, str] = field(default_factory=dict)
    # The file that the checklist was copied from.
    source: str | None = None
    # Its one feature is its goal.
    is_bare: bool = False


@dataclass
class Plan:
    lanes: list[LanePlan]
    checklists: dict[str, Checklist]
    check: str | None = None
    setup: str | None = None
    teardown: str | None = None
    # Where in the repository agents and checks run.
    folder: str | None = None
    protect: list[str] = field(default_factory=list)
    launch: Launch = field(default_factory=Launch)
    file: Path | None = None
    no_memory: bool = False


def from_goals(goals: list[str]) -> Plan:
    plan = Plan([], {})
    taken = {MAIN: 1}
    for goal in map(str.strip, goals):
        if not goal:
            raise UsageError("a goal is empty. Say what the lane should do.")
        limits.check_size("a goal", goal, limits.TEXT)
        check_text("description", goal)
        name = _name_for(goal, taken)
        plan.lanes.append(LanePlan(name, goal, name, is_bare=True))
        feature = {"id": f"{name}-1", "description": goal, "check": None, "passes": False}
        plan.checklists[name] = Checklist.of([feature], "features")
    return plan


def _name_for(goal: str, taken: dict[str, int]) -> str:
    """Take a free name. `taken` has the last number put after each, since goals often begin alike."""
    words = re.findall(r"\w+", fold_name(redact(goal)))
    stem = cut("-".join(words), _NAME_BYTES).rstrip("-") or "lane"
    name = stem
    while name in taken:
        taken[stem] += 1
        name = f"{stem}-{taken[stem]}"
    taken[name] = 1
    return name


def check_launch(launch: Launch) -> Launch:
    if launch.client and launch.command:
        raise UsageError("there is both a client and a command. Keep one.")
    if launch.client not in (None, *NAMES):
        raise UsageError(unknown("client", launch.client, NAMES))
    if launch.command and (launch.model or launch.args):
        raise UsageError("a model and arguments are for a client. With a command, write them into it.")
    return launch


def launch_of(lane: Launch, plan: Launch, flags: Launch) -> Launch:
    """The lane's own choice, else the flags', else the plan's. A model never passes to another client."""
    chosen = Launch()
    for launch in (lane, flags, plan):
        if launch.command:
            return Launch(command=launch.command)
        if launch.client:
            chosen.client = launch.client
            break
    general = flags.client or plan.client or chosen.client
    for launch in (lane, flags, plan):
        if launch is lane or (launch.client or general) == chosen.client:
            chosen.model = chosen.model or launch.model
            chosen.args = chosen.args or launch.args
    return chosen


def check_text(key: str, value: str | None) -> None:
    if value is not None and not value.strip():
        raise UsageError(f"{key} must be a string that is not empty.")
    if value and "\0" in value:
        raise UsageError(f"{key} holds a NUL character, which no command can be given. Take it out.")


def check_protected(path: str) -> str:
    if not path:
        raise UsageError("protect names an empty path. Give a file or a folder.")
    check_text("protect", path)
    return path


def check_features(checklist: Checklist) -> None:
    checklist.check_tags()
    to_be_built = set()
    for feature in checklist.features:
        check_text("description", feature.description)
        check_text("check", feature.check)
        check_label("a feature's id", feature.id)
        if not feature.left_out:
            to_be_built.add(feature.id)
    # Features that are left out, or kept in another checklist, are no reason to wait.
    waits = {}
    for feature in checklist.features:
        waits[feature.id] = sorted(to_be_built.intersection(feature.depends_on))
    check_order(waits, "feature")


def check_order(waits: dict[str, list[str]], what: str) -> None:
    for name, others in waits.items():
        for other in others:
            if other not in waits:
                raise UsageError(f"{name!r} comes after an {unknown(what, other, waits)}")
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        raise UsageError(f"{what}s wait for each other in a cycle: {' -> '.join(error.args[1])}.") from None
