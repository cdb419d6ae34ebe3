"""What a `forget` or a `prune` takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from lanemem.learning.proposals import SECTIONS
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.upkeep.selecting import MEMORY, MESSAGE, Found

_COUNTED = {
    MEMORY: "memories",
    "capture": "captures",
    MESSAGE: "messages",
    "lesson": "lessons",
    "loop": "loops",
    "post": "posts",
    "continuity": "continuity",
}

# An entry's type and key, with the walls that it lies behind.
Subject = tuple[str, str, str | None, str | None, str | None]


@dataclass
class Selection:
    # The values of agent, run, lane, user and app, if everything that has them is meant.
    scope: Mapping[str, str]
    rows: list[Found] = field(default_factory=list)
    entries: list[Record] = field(default_factory=list)
    # Refs of what stays, though it has the same words.
    copies: list[str] = field(default_factory=list)

    def is_foreign(self, owner: Mapping[str, object]) -> bool:
        """Whether something of this user and app can hold none of the text, since they never saw it."""
        return not any(may_see(owner, user, app) for user, app in self._walls)

    @cached_property
    def _walls(self) -> set[tuple[str | None, str | None]]:
        walls = {(row.user, row.app) for row in self.rows if row.text or row.title}
        return walls | {(entry["user"], entry["app"]) for entry in self.entries}

    def examples(self, most: int) -> list[tuple[str, str]]:
        """Names and texts: some of the rows, and some of what was derived."""
        rows = ((row.ref, row.text or row.title) for row in self.rows if row.text or row.title)
        derived = {
            f"{entry['type']} {entry['key']}": said
            for entry in self.entries
            if (said := " ".join(said_in(entry)).strip())
        }
        return [*islice(rows, most), *islice(derived.items(), most)]

    def counts(self) -> dict[str, int]:
        things = {
            subject(entry)
            for entry in self.entries
            if entry["fields"].keys() & {"text", *SECTIONS} and entry["type"] != "wrap"
        }
        found = Counter([row.what for row in self.rows] + [thing[0] for thing in things])
        return {name: found[what] for what, name in _COUNTED.items()}

    def texts(self) -> Iterator[str]:
        for row in self.rows:
            yield from (row.title, row.text)
        for entry in self.entries:
            yield from said_in(entry)


def may_see(viewer: Mapping[str, object], user: str | None, app: str | None) -> bool:
    return all(
        None in pair or pair[0] == pair[1] for pair in ((user, viewer.get("user")), (app, viewer.get("app")))
    )


def said_in(entry: Record) -> list[str]:
    names = SECTIONS if entry["type"] == "continuity" else ("text", "note")
    return [entry["fields"].get(name, "") for name in names]


def subject(entry: Record) -> Subject:
    return entry["type"], *lessons.lineage(entry)
