"""Reading a plan's TOML, and the features that a planning agent hands in."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from lanemem import files, limits
from lanemem.clients.base import Launch
from lanemem.config import parse_toml
from lanemem.errors import LanememError, UsageError
from lanemem.identity import MAIN, check_label, check_name, fold_name
from lanemem.runs.plans import plan
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan, Plan
from lanemem.validation import Model, parse


def _usable(value: str, info: ValidationInfo) -> str:
    plan.check_text(str(info.field_name), value)
    return value


def _as_list(value: object) -> list[object]:
    """One item needs no brackets."""
    if isinstance(value, list):
        return value
    return [value]


def _as_name(value: object) -> str:
    return check_label("a name in after", value)


Text = Annotated[str, AfterValidator(_usable)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Paths = Annotated[list[Annotated[str, AfterValidator(plan.check_protected)]], BeforeValidator(_as_list)]
Names = Annotated[list[Annotated[str, BeforeValidator(_as_name)]], BeforeValidator(_as_list)]


class _Traits(Model):
    domain: Texts | None = None
    complexity: Texts | None = None
    skills: Texts | None = None
    type: Texts | None = None

    def traits(self) -> dict[str, str]:
        traits = {}
        for key in _Traits.model_fields:
            if key in self.model_fields_set:
                traits[key] = check_label(key, " ".join(getattr(self, key) or ()))
        return traits


class _Launching(Model):
    client: Text | None = None
    command: Text | None = None
    model: Text | None = None
    args: list[str] = Field(default_factory=list)
    protect: Paths = Field(default_factory=list)

    @field_validator("args", mode="before")
    @classmethod
    def _split(cls, args: object) -> object:
        if "\0" in "".join(map(str, _as_list(args))):
            raise UsageError("args holds a NUL character, which no command can be given. Take it out.")
        if not isinstance(args, str):
            return args
        try:
            return shlex.split(args)
        except ValueError as error:
            raise UsageError(f"args cannot be read: {error}") from None

    def launch(self) -> Launch:
        return plan.check_launch(Launch(self.client, self.command, self.model, self.args))


class _Feature(_Traits):
    description: Text | None = None
    check: Text | None = None
    id: object = None
    after: Names | None = None


class _Lane(_Traits, _Launching):
    name: object
    goal: Text | None = None
    agent: object = None
    after: Names = Field(default_factory=list)
    features: list[object] | None = None
    checklist: Text | None = None


class _Plan(_Launching):
    check: Text | None = None
    setup: Text | None = None
    teardown: Text | None = None
    folder: Text | None = None
    no_memory: bool = False
    # Each is parsed by itself, so that a complaint can name its lane.
    lane: object = None


def read_plan(path: Path) -> Plan:
    document = parse_toml(files.read_text(path, limits.SETTINGS_FILE), path)
    if "no-memory" in document:  # As the option is spelt.
        document["no_memory"] = document.pop("no-memory")
    try:
        return _plan_of(parse(_Plan, document), path)
    except LanememError as error:
        raise LanememError(f"{path}: {error}") from None


def features_of(lane: str, entries: object) -> Checklist:
    """Each entry is a description, or a table with one."""
    if not isinstance(entries, list):
        raise UsageError("features must be a list.")
    items = []
    for number, entry in enumerate(entries, start=1):
        if not isinstance(entry, dict):
            entry = {"description": entry}
        feature = parse(_Feature, entry)
        item: dict[str, object] = {
            "id": check_label("a feature's id", entry.get("id", f"{lane}-{number}")),
            "description": feature.description,
            "check": feature.check,
            "passes": False,
            **feature.traits(),
        }
        if feature.after is not None:
            item["depends_on"] = feature.after
        items.append(item)
    checklist = Checklist.of(items, "features")
    plan.check_order({feature.id: list(feature.depends_on) for feature in checklist.features}, "feature")
    return checklist


def lane_of(name: str, goal: str, check: str | None, after: list[str]) -> tuple[LanePlan, Checklist]:
    """A lane with one feature, as `lane add` makes it."""
    limits.check_size("a goal", goal, limits.TEXT)
    table = {"name": name, "goal": goal, "after": after, "features": [{"description": goal, "check": check}]}
    return _lane_of(_name_of({"name": name}), parse(_Lane, table), Path())


def _plan_of(given: _Plan, path: Path) -> Plan:
    tables = given.lane
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError("it has no lanes. Begin each with [[lane]].")
    result = Plan(
        lanes=[],
        checklists={},
        check=given.check,
        setup=given.setup,
        teardown=given.teardown,
        folder=given.folder,
        no_memory=given.no_memory,
        protect=given.protect,
        launch=given.launch(),
        file=path.absolute(),
    )
    for table in tables:
        name = _name_of(table)
        try:
            lane, result.checklists[name] = _lane_of(name, parse(_Lane, table), path.parent)
        except LanememError as error:
            raise LanememError(f"lane {name!r}: {error}") from None
        result.lanes.append(lane)
    _check_names(result.lanes)
    plan.check_order({lane.name: lane.after for lane in result.lanes}, "lane")
    return result


def _name_of(table: dict[str, object]) -> str:
    if "name" not in table:
        parse(_Lane, table | {"name": ""})  # It may be misspelt.
        raise UsageError("a lane has no name. Give each one.")
    name = check_name("lane", table["name"])
    if not re.fullmatch(r"[\w.+-]+", name) or ".." in name or name.endswith((".", ".lock")):
        raise UsageError(f"lane {name!r} cannot name a git branch. Use letters, digits, - and _.")
    return name


def _lane_of(name: str, given: _Lane, folder: Path) -> tuple[LanePlan, Checklist]:
    lane = LanePlan(name, given.goal or plan.DEFAULT_GOAL, name, given.after, given.launch(), given.protect)
    lane.traits = given.traits()
    if given.agent is not None:
        lane.agent = check_name("agent", given.agent)
    if fold_name(lane.agent) == MAIN:
        raise UsageError(f"no lane may act as agent {MAIN!r}. Give it another name or agent.")
    if given.checklist and given.features is not None:
        raise UsageError("it has both features and a checklist. Keep one.")
    if given.checklist:
        lane.source = str((folder / Path(given.checklist).expanduser()).resolve())
        checklist = Checklist.read(lane.source)
    elif given.features:
        checklist = features_of(name, given.features)
    elif given.goal:
        lane.is_bare = True
        checklist = features_of(name, [given.goal])
    else:
        raise UsageError("it has no goal and no features. Give it one or both.")
    if not checklist.features:
        raise UsageError(f"{lane.source} has no features. Add some.")
    plan.check_features(checklist)
    return lane, checklist


def _check_names(lanes: list[LanePlan]) -> None:
    names: dict[str, LanePlan] = {}
    agents: dict[str, str] = {}
    for lane in lanes:
        first = names.setdefault(fold_name(lane.name), lane)
        if first is not lane:
            raise UsageError(f"lanes {first.name!r} and {lane.name!r} have one name, case aside. Rename one.")
        agent = agents.setdefault(fold_name(lane.agent), lane.agent)
        if agent != lane.agent:
            raise UsageError(f"agents {agent!r} and {lane.agent!r} differ only by case. Rename one.")
