"""A lane's `features.json`: what is next, and marking features in the file's own shape."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

from lanemem import files, json_text, limits, text
from lanemem.errors import LanememError, NotFound
from lanemem.runs.plans import left_out, shapes
from lanemem.runs.plans.shapes import Feature

if TYPE_CHECKING:
    from lanemem.files import StrPath


class FeatureSummary(TypedDict):
    id: str
    description: str
    check: str | None
    passes: bool
    blocker: str | None
    depends_on: list[str]
    left_out: str | None


class NextFeature(TypedDict):
    id: str
    description: str


class ChecklistSummary(TypedDict):
    total: int
    passing: int
    left_out: int
    next: NextFeature | None
    features: list[FeatureSummary]


class Checklist:
    """A value: marking a feature gives a new checklist."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self._name = name
        self._source = text.decode(data, name)
        self._document = json_text.parse(self._source, name)
        self.features = shapes.features_in(self._document, name)

    @classmethod
    def read(cls, path: StrPath) -> Checklist:
        return cls(files.read_bytes(path, limits.CHECKLIST), str(path))

    @classmethod
    def of(cls, features: Sequence[object], name: str) -> Checklist:
        source = json.dumps({"features": features}, indent=2, ensure_ascii=False)
        return cls(f"{source}\n".encode(), name)

    def write(self, path: StrPath) -> None:
        with suppress(OSError), open(path, "rb") as file:
            if file.read(len(self.data) + 1) == self.data:
                return
        files.publish(path, self.data, durable=False)  # The lane's record holds the lasting copy.

    def check_tags(self) -> None:
        """Refuse a task-master file of which one tag was taken for the whole, as one called `backlog` is."""
        filled = shapes.filled_tags(self._document)
        read = {feature.path[0] for feature in self.features}
        if filled & read and filled - read:
            raise shapes.several_tags(self._document, self._name)

    def get(self, feature_id: str) -> Feature:
        for feature in self.features:
            if feature.id == feature_id:
                return feature
        raise NotFound(f"{self._name} has no feature {feature_id!r}. `lanemem lane show` lists them.")

    @property
    def passing(self) -> int:
        return sum(feature.passes for feature in self.features)

    @property
    def left_out(self) -> list[Feature]:
        """The features that are not to be built: cancelled, deferred and the like."""
        return [feature for feature in self.features if feature.left_out]

    @property
    def is_complete(self) -> bool:
        return all(feature.passes or feature.left_out for feature in self.features)

    @property
    def next(self) -> Feature | None:
        """The first feature that is not passing, left out, blocked, or waiting on another in this file."""
        unfinished = {}
        for feature in self.features:
            if not feature.passes and not feature.left_out:
                unfinished[feature.id] = feature
        fallback = None
        for feature in unfinished.values():
            if feature.blocker or not unfinished.keys().isdisjoint(feature.depends_on):
                continue
            owners = self._owners_of_awaited_subtasks(feature, unfinished)
            if not owners:
                return feature
            # Two tasks may each need a subtask of the other, and then one has to go first.
            if fallback is None and not any(owner.blocker for owner in owners):
                fallback = feature
        return fallback

    def _owners_of_awaited_subtasks(self, feature: Feature, unfinished: dict[str, Feature]) -> list[Feature]:
        """A dependency on `1.2` means subtask 2 of task 1, which is built as a part of that task."""
        owners = []
        for needed in feature.depends_on:
            owner_id, _, subtask_id = needed.rpartition(".")
            owner = unfinished.get(owner_id)
            if owner is None or owner is feature:
                continue
            if not self._open_subtasks[owner_id].isdisjoint((subtask_id, needed)):
                owners.append(owner)
        return owners

    @cached_property
    def _open_subtasks(self) -> dict[str, set[str]]:
        """Their ids, for each feature."""
        return {one.id: _open_subtasks_of(json_text.at(self._document, one.path)) for one in self.features}

    def passed(self, feature_id: str) -> Checklist:
        item = self._item(feature_id)
        key = shapes.state_key(item) or "passes"
        changes: dict[str, object] = {}
        if key not in shapes.STATUS_KEYS:
            changes[key] = True
        for name in shapes.STATUS_KEYS:
            if name in item:
                changes[name] = self._passing_word(name)
        if item.get("blocker"):
            changes["blocker"] = None
        return self._with(feature_id, changes)

    def reopened(self, feature_id: str) -> Checklist:
        if not self.get(feature_id).passes:
            return self
        item = self._item(feature_id)
        key = shapes.state_key(item) or "passes"
        changes: dict[str, object] = {key: False}
        for name in shapes.STATUS_KEYS:
            if name in item:
                changes[name] = "pending"
        # A pass that was archived must come back as work, not as something left out.
        for name, value in item.items():
            if name not in changes and left_out.in_flag(name, value):
                changes[name] = False
        return self._with(feature_id, changes)

    def blocked(self, feature_id: str, reason: str) -> Checklist:
        if shapes.word(reason) in shapes.NO_BLOCKER:  # Alone, it would be read as saying that there is none.
            reason = f"The reason is: {reason}"
        return self.reopened(feature_id)._with(feature_id, {"blocker": text.well_formed(reason)})

    def unblocked(self, feature_id: str) -> Checklist:
        item = self._item(feature_id)
        changes: dict[str, object] = {}
        for key in shapes.BLOCKER_KEYS:
            if item.get(key):
                changes[key] = None
        for key in shapes.STATUS_KEYS:
            if shapes.word(item.get(key)) == "blocked":
                changes[key] = "pending"
        return self._with(feature_id, changes)

    def added(self, feature: Mapping[str, object]) -> Checklist:
        """With one more at the end, unless it has that id already."""
        for known in self.features:
            if known.id == feature["id"]:
                return self
        path = self._list_to_add_to()
        key = None
        if isinstance(json_text.at(self._document, path), dict):
            key = str(feature["id"])
        longer = self._of_source(json_text.append(self._source, path, key, feature))
        if len(longer.left_out) > len(self.left_out):
            raise LanememError(
                f"{self._name} has no list to add to but one that is left out. Add it by hand."
            )
        return longer

    def _list_to_add_to(self) -> json_text.Path:
        for feature in reversed(self.features):
            if not feature.left_out:
                return feature.path[:-1]
        if self.features:
            return self.features[-1].path[:-1]
        path = shapes.empty_list(self._document)
        if path is None:
            raise LanememError(f'{self._name} has no list to add to. Give it an empty "features".')
        return path

    def same_apart_from(self, other: Checklist, feature_id: str) -> bool:
        """Whether two checklists differ at most in one feature's pass or block. Leaving it out is neither."""
        return self._comparable(feature_id) == other._comparable(feature_id)

    def _comparable(self, unmarked_id: str) -> list[Feature]:
        features = []
        for feature in self.features:
            if feature.id == unmarked_id:
                feature = feature._replace(passes=False, blocker=None)
            features.append(feature._replace(path=()))
        return features

    def summary(self) -> ChecklistSummary:
        summary: ChecklistSummary = {
            "total": len(self.features),
            "passing": self.passing,
            "left_out": len(self.left_out),
            "next": None,
            "features": [_summary_of(feature) for feature in self.features],
        }
        if upcoming := self.next:
            summary["next"] = {"id": upcoming.id, "description": upcoming.description}
        return summary

    def details(self, feature_id: str) -> shapes.Item:
        """What else a feature's entry says, such as a title or acceptance criteria."""
        known = {"id", "check", "blocker", *shapes.FLAG_KEYS, *shapes.STATUS_KEYS}
        description = self.get(feature_id).description
        details = {}
        for key, value in self._item(feature_id).items():
            wanted = _without_left_out(value)
            if wanted and key not in known and wanted != description:
                details[key] = wanted
        return details

    def _item(self, feature_id: str) -> shapes.Item:
        item: shapes.Item = json_text.at(self._document, self.get(feature_id).path)
        return item

    def _passing_word(self, key: str) -> str:
        """The word that this file already uses for a finished feature."""
        for feature in self.features:
            word = json_text.at(self._document, feature.path).get(key)
            if isinstance(word, str) and word.lower() in shapes.PASSING_WORDS:
                return word
        return "done"

    def _with(self, feature_id: str, changes: dict[str, object]) -> Checklist:
        if self.get(feature_id).left_out:  # Only a person takes that back, by editing the file.
            return self
        source = self._source
        for key, value in changes.items():
            source = json_text.set_member(source, self.get(feature_id).path, key, value)
        return self._of_source(source)

    def _of_source(self, source: str) -> Checklist:
        return Checklist(text.encode_with_mark(self.data, source), self._name)


def _summary_of(feature: Feature) -> FeatureSummary:
    return {
        "id": feature.id,
        "description": feature.description,
        "check": feature.check,
        "passes": feature.passes,
        "blocker": feature.blocker,
        "depends_on": list(feature.depends_on),
        "left_out": feature.left_out,
    }


def _open_subtasks_of(item: shapes.Item) -> set[str]:
    subtasks = item.get("subtasks")
    if not isinstance(subtasks, list):
        return set()
    ids = set()
    for subtask in subtasks:
        if isinstance(subtask, dict) and not shapes.is_passing(subtask) and not shapes.why_not_built(subtask):
            ids.add(str(subtask.get("id")))
    return ids


def _without_left_out(detail: object) -> object:
    """An agent that is shown a cancelled subtask may well build it."""
    if not isinstance(detail, list):
        return detail
    steps = []
    for step in detail:
        if not (isinstance(step, dict) and shapes.why_not_built(step)):
            steps.append(step)
    return steps
