"""A run's plan, from a plan file or from bare goals, checked before anything starts."""

from __future__ import annotations

import graphlib
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lanemem import files, limits
from lanemem.clients.base import Launch
from lanemem.clients.wiring import CLIENTS
from lanemem.config import parse_toml
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.identity import MAIN, check_label, check_name, fold_name
from lanemem.redaction import redact
from lanemem.runs.plans.checklist import Checklist
from lanemem.text import cut

_LAUNCH_KEYS = ("client", "command", "model", "args")
_TRAITS = ("domain", "complexity", "skills", "type")
_PLAN_KEYS = ("check", "setup", "teardown", "folder", "protect", "lane", *_LAUNCH_KEYS)
_LANE_KEYS = ("name", "goal", "agent", "after", "features", "checklist", "protect", *_LAUNCH_KEYS, *_TRAITS)
_FEATURE_KEYS = ("description", "check", "id", "after", *_TRAITS)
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
    protect: list[str] = field(default_factory=list)
    launch: Launch = field(default_factory=Launch)
    teardown: str | None = None
    # Where in the repository agents and checks run.
    folder: str | None = None
    file: Path | None = None


def check_launch(launch: Launch) -> Launch:
    if launch.client and launch.command:
        raise UsageError("there is both a client and a command. Keep one.")
    if launch.client not in (None, *CLIENTS):
        raise UsageError(unknown("client", launch.client, CLIENTS))
    if launch.command and (launch.model or launch.args):
        raise UsageError("a model and arguments are for a client. With a command, write them into it.")
    return launch


def launch_of(lane: Launch, plan: Launch, flags: Launch) -> Launch:
    """The lane's own choice, else the flags', else the plan's. A model never passes to another client."""
    chosen = next((launch for launch in (lane, flags, plan) if launch.client or launch.command), Launch())
    if chosen.command:
        return Launch(command=chosen.command)
    general = flags.client or plan.client
    fitting = [
        lane,
        *(other for other in (flags, plan) if (other.client or general or chosen.client) == chosen.client),
    ]
    model = next((launch.model for launch in fitting if launch.model), None)
    return Launch(chosen.client, None, model, next((launch.args for launch in fitting if launch.args), []))


def from_goals(goals: list[str]) -> Plan:
    lanes = []
    taken = {MAIN}
    for goal in map(str.strip, goals):
        if not goal:
            raise UsageError("a goal is empty. Say what the lane should do.")
        limits.check_size("a goal", goal, limits.TEXT)
        stem = cut("-".join(re.findall(r"\w+", fold_name(redact(goal)))), _NAME_BYTES).rstrip("-") or "lane"
        name = next(n for n in (stem, *(f"{stem}-{i}" for i in range(2, len(taken) + 2))) if n not in taken)
        taken.add(name)
        lanes.append(LanePlan(name, goal, name, is_bare=True))
    return Plan(lanes, {lane.name: generated(lane.name, [lane.goal]) for lane in lanes})


def read_plan(path: Path) -> Plan:
    document = parse_toml(files.read_text(path, limits.SETTINGS_FILE), path)
    try:
        _only(document, _PLAN_KEYS)
        tables = document.get("lane")
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise UsageError("it has no lanes. Begin each with [[lane]].")
        lanes = [_lane(table, path.parent) for table in tables]
        plan = Plan(
            [lane for lane, _ in lanes],
            {lane.name: checklist for lane, checklist in lanes},
            _string(document, "check"),
            _string(document, "setup"),
            _protected(document),
            _launch(document),
            _string(document, "teardown"),
            _string(document, "folder"),
            path.absolute(),
        )
        _check_names(plan.lanes)
        _check_order({lane.name: lane.after for lane in plan.lanes}, "lane")
    except LanememError as error:
        raise LanememError(f"{path}: {error}") from None
    return plan


def _lane(table: dict[str, Any], folder: Path) -> tuple[LanePlan, Checklist]:
    _only(table, _LANE_KEYS)
    if "name" not in table:
        raise UsageError("a lane has no name. Give each one.")
    name = check_name("lane", table["name"])
    if not re.fullmatch(r"[\w.+-]+", name) or ".." in name or name.endswith((".", ".lock")):
        raise UsageError(f"lane {name!r} cannot name a git branch. Use letters, digits, - and _.")
    try:
        return _named_lane(name, table, folder)
    except LanememError as error:
        raise LanememError(f"lane {name!r}: {error}") from None


def _named_lane(name: str, table: dict[str, Any], folder: Path) -> tuple[LanePlan, Checklist]:
    agent = check_name("agent", table.get("agent", name))
    if fold_name(agent) == MAIN:
        raise UsageError(f"no lane may act as agent {MAIN!r}. Give it another name or agent.")
    goal, file = _string(table, "goal"), _string(table, "checklist")
    if file and "features" in table:
        raise UsageError("it has both features and a checklist. Keep one.")
    if not (goal or file or table.get("features")):
        raise UsageError("it has no goal and no features. Give it one or both.")
    source = (folder / Path(file).expanduser()).resolve() if file else None
    checklist = Checklist.read(source) if source else generated(name, table.get("features") or [goal])
    checklist.check_tags()
    if not checklist.features:
        raise UsageError(f"{source} has no features. Add some.")
    check_features(checklist)
    lane = LanePlan(
        name, goal or "Finish the checklist", agent, _names(table), _launch(table), _protected(table)
    )
    lane.traits, lane.source = _traits(table), str(source) if source else None
    lane.is_bare = not (file or table.get("features"))
    return lane, checklist


def check_features(checklist: Checklist) -> None:
    for feature in checklist.features:
        for key in ("description", "check"):
            _string(feature._asdict(), key)
    ids = {check_label("a feature's id", feature.id) for feature in checklist.features}
    ids -= {feature.id for feature in checklist.left_out}
    # Features that are left out, or kept in another checklist, are no reason to wait.
    _check_order({f.id: [i for i in f.depends_on if i in ids] for f in checklist.features}, "feature")


def _launch(table: dict[str, Any]) -> Launch:
    args = table.get("args", [])
    try:
        args = shlex.split(args) if isinstance(args, str) else _strings(table, "args")
    except ValueError as error:
        raise UsageError(f"args cannot be read: {error}") from None
    return check_launch(
        Launch(_string(table, "client"), _string(table, "command"), _string(table, "model"), args)
    )


def _protected(table: dict[str, Any]) -> list[str]:
    return [check_protected(path) for path in _strings(table, "protect")]


def check_protected(path: str) -> str:
    if not path:
        raise UsageError("protect names an empty path. Give a file or a folder.")
    return path


def _traits(table: dict[str, Any]) -> dict[str, str]:
    return {key: check_label(key, " ".join(_strings(table, key))) for key in _TRAITS if key in table}


def _strings(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and "\0" not in item for item in values):
        raise UsageError(f"{key} must be a list of strings.")
    return values


def generated(lane: str, entries: object) -> Checklist:
    if not isinstance(entries, list):
        raise UsageError("features must be a list.")
    features = []
    for number, entry in enumerate(entries, start=1):
        table = entry if isinstance(entry, dict) else {"description": entry}
        _only(table, _FEATURE_KEYS)
        feature = {
            "id": check_label("a feature's id", table.get("id", f"{lane}-{number}")),
            "description": _string(table, "description"),
            "check": _string(table, "check"),
            "passes": False,
        }
        features.append(
            feature | _traits(table) | ({"depends_on": _names(table)} if "after" in table else {})
        )
    checklist = Checklist.of(features, "features")
    _check_order({feature.id: list(feature.depends_on) for feature in checklist.features}, "feature")
    return checklist


def _only(table: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in table:
        if key not in keys:
            raise UsageError(unknown("key", key, keys))


def _string(table: dict[str, Any], key: str) -> str | None:
    value = table.get(key)
    if value is not None and not (isinstance(value, str) and value.strip()):
        raise UsageError(f"{key} must be a string that is not empty.")
    if value and "\0" in value:
        raise UsageError(f"{key} holds a NUL character, which no command can be given. Take it out.")
    return value


def _names(table: dict[str, Any]) -> list[str]:
    after = table.get("after", [])
    return [check_label("a name in after", name) for name in (after if isinstance(after, list) else [after])]


def _check_names(lanes: list[LanePlan]) -> None:
    names: dict[str, LanePlan] = {}
    agents: dict[str, str] = {}
    for lane in lanes:
        first = names.setdefault(fold_name(lane.name), lane)
        if first is not lane:
            raise UsageError(f"lanes {first.name!r} and {lane.name!r} have one name, case aside. Rename one.")
        if (agent := agents.setdefault(fold_name(lane.agent), lane.agent)) != lane.agent:
            raise UsageError(f"agents {agent!r} and {lane.agent!r} differ only by case. Rename one.")


def _check_order(waits: dict[str, list[str]], what: str) -> None:
    for name, others in waits.items():
        for other in others:
            if other not in waits:
                raise UsageError(f"{name!r} comes after an {unknown(what, other, waits)}")
    try:
        graphlib.TopologicalSorter(waits).prepare()
    except graphlib.CycleError as error:
        raise UsageError(f"{what}s wait for each other in a cycle: {' -> '.join(error.args[1])}.") from None
