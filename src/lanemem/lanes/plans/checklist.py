"""A lane's `features.json`: what is next, and marking features in the file's own shape."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lanemem import files, json_text, limits, text
from lanemem.errors import LanememError, NotFound
from lanemem.lanes.plans import shapes
from lanemem.lanes.plans.shapes import Feature

if TYPE_CHECKING:
    from lanemem.files import StrPath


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
    def of(cls, features: list[dict[str, Any]], name: str) -> Checklist:
        return cls((json.dumps({"features": features}, indent=2, ensure_ascii=False) + "\n").encode(), name)

    def write(self, path: StrPath) -> None:
        with suppress(OSError), open(path, "rb") as file:
            if file.read(len(self.data) + 1) == self.data:
                return
        files.publish(path, self.data, durable=False)  # The lane's record holds the lasting copy.

    def get(self, feature_id: str) -> Feature:
        for feature in self.features:
            if feature.id == feature_id:
                return feature
        raise NotFound(f"{self._name} has no feature {feature_id!r}. `lanemem lane show` lists them.")

    @property
    def passing(self) -> int:
        return sum(feature.passes for feature in self.features)

    @property
    def next(self) -> Feature | None:
        """The first feature that is not passing, blocked, or waiting on another in this file."""
        unfinished = {feature.id for feature in self.features if not feature.passes}
        ready = (
            f for f in self.features if not f.passes and not f.blocker and unfinished.isdisjoint(f.depends_on)
        )
        return next(ready, None)

    def passed(self, feature_id: str) -> Checklist:
        item = self._item(feature_id)
        key = shapes.state_key(item) or "passes"
        changes: dict[str, object] = {} if key in shapes.STATUS_KEYS else {key: True}
        changes |= {name: self._passing_word(name) for name in shapes.STATUS_KEYS if name in item}
        changes |= {"blocker": None} if item.get("blocker") else {}
        return self._with(feature_id, changes)

    def reopened(self, feature_id: str) -> Checklist:
        item = self._item(feature_id)
        key = shapes.state_key(item) or "passes"
        changes: dict[str, object] = {
            key: False,
            **{name: "pending" for name in shapes.STATUS_KEYS if name in item},
        }
        return self._with(feature_id, changes) if self.get(feature_id).passes else self

    def blocked(self, feature_id: str, reason: str) -> Checklist:
        reason = f"The reason is: {reason}" if shapes.word(reason) in shapes.NO_BLOCKER else reason
        return self.reopened(feature_id)._with(feature_id, {"blocker": text.well_formed(reason)})

    def unblocked(self, feature_id: str) -> Checklist:
        item = self._item(feature_id)
        changes: dict[str, object] = {key: None for key in shapes.BLOCKER_KEYS if item.get(key)}
        changes |= {key: "pending" for key in shapes.STATUS_KEYS if shapes.word(item.get(key)) == "blocked"}
        return self._with(feature_id, changes)

    def added(self, feature: dict[str, Any]) -> Checklist:
        """With one more at the end, unless it has that id already."""
        if any(known.id == feature["id"] for known in self.features):
            return self
        path = self.features[-1].path[:-1] if self.features else shapes.empty_list(self._document)
        if path is None:
            raise LanememError(f'{self._name} has no list to add to. Give it an empty "features".')
        key = feature["id"] if isinstance(json_text.at(self._document, path), dict) else None
        return self._of_source(json_text.append(self._source, path, key, feature))

    def same_apart_from(self, other: Checklist, feature_id: str) -> bool:
        """Whether two checklists differ at most in one feature's pass or block."""

        def essence(checklist: Checklist) -> list[Feature]:
            return [
                f._replace(path=(), passes=False, blocker=None) if f.id == feature_id else f._replace(path=())
                for f in checklist.features
            ]

        return essence(self) == essence(other)

    def summary(self) -> dict[str, Any]:
        upcoming = self.next
        fields = ("id", "description", "check", "passes", "blocker", "depends_on")
        return {
            "total": len(self.features),
            "passing": self.passing,
            "next": upcoming and {"id": upcoming.id, "description": upcoming.description},
            "features": [{name: getattr(feature, name) for name in fields} for feature in self.features],
        }

    def details(self, feature_id: str) -> dict[str, Any]:
        """What else a feature's entry says, such as a title or acceptance criteria."""
        known = {"id", "check", "blocker", *shapes.FLAG_KEYS, *shapes.STATUS_KEYS}
        description = self.get(feature_id).description
        return {k: v for k, v in self._item(feature_id).items() if v and k not in known and v != description}

    def _item(self, feature_id: str) -> shapes.Item:
        item: shapes.Item = json_text.at(self._document, self.get(feature_id).path)
        return item

    def _passing_word(self, key: str) -> str:
        """The word that this file already uses for a finished feature."""
        words = (json_text.at(self._document, feature.path).get(key) for feature in self.features)
        return next((w for w in words if isinstance(w, str) and w.lower() in shapes.PASSING_WORDS), "done")

    def _with(self, feature_id: str, changes: dict[str, object]) -> Checklist:
        source = self._source
        for key, value in changes.items():
            source = json_text.set_member(source, self.get(feature_id).path, key, value)
        return self._of_source(source)

    def _of_source(self, source: str) -> Checklist:
        return Checklist(text.encode_with_mark(self.data, source), self._name)
