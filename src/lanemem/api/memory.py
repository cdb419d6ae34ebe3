"""Writing and reading memories: `Memory`, and `memory.detailed`, on which it is built."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from lanemem import children
from lanemem.access import adding
from lanemem.api.learning import Learning
from lanemem.api.part import Opened, Part
from lanemem.authority import PERSON
from lanemem.config import Settings
from lanemem.memory.hits import Hit, HitFields, Hits
from lanemem.memory.index.filters import Filters, GivenFilters
from lanemem.memory.kinds import KINDS
from lanemem.memory.reading.reads import Answer

__all__ = [
    "KINDS",
    "Added",
    "Answer",
    "DetailedMemory",
    "Filters",
    "Found",
    "GivenFilters",
    "Hit",
    "HitFields",
    "Hits",
    "Memory",
    "Paths",
]


Paths = Sequence[str | os.PathLike[str]]
Found = Answer[list[HitFields]]


class Added(TypedDict):
    ref: str
    # queued, or spooled until Redis is reached. After a wait, what its store did with it.
    state: str


class DetailedMemory(Part):
    """`Memory`'s operations for a program that shows their results.

    A write gives its state. A read gives the hits as their JSON fields, and the reason if it is behind.
    """

    def add(
        self,
        text: str,
        kind: str = "episode",
        *,
        title: str | None = None,
        tags: str | Sequence[str] | None = None,
        visibility: str | None = None,
        origin: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        replaces: str | Sequence[str] | None = None,
        place: Mapping[str, str] | None = None,
        paths: Paths | None = None,
        wait: bool = False,
        is_global: bool = False,
    ) -> Added:
        """What `add --json` prints."""
        if isinstance(place, Mapping):
            place = dict(place)
        fields: dict[str, object] = {
            "text": text,
            "kind": kind,
            "title": title,
            "tags": tags,
            "visibility": visibility,
            "origin": origin,
            "run": run,
            "lane": lane,
            "user": user,
            "app": app,
            "place": place,
            "paths": paths or None,
        }
        ref, state = adding.add(
            self._settings, fields, replaces, wait=wait, session=self._session, is_global=is_global
        )
        return {"ref": ref, "state": state}

    def correct(self, ref: str, text: str) -> Added:
        """Replace a memory's text, and wait until that is stored.

        The new one has the old one's kind, tags and files. What a person had said stays a person's.
        """
        old = self.show(ref, is_use=False).value
        origin = PERSON if old["origin"] == PERSON else None
        return self.add(
            text,
            old["kind"],
            replaces=old["ref"],
            tags=old["tags"],
            paths=old.get("paths"),
            origin=origin,
            wait=True,
        )

    def recall(
        self,
        query: str,
        *,
        depth: str = "medium",
        limit: int | None = None,
        explain: bool = False,
        paths: Paths | None = None,
        **filters: Unpack[GivenFilters],
    ) -> Found:
        """The best matches for a query."""
        return self._session.recall(query, depth, limit, explain, paths, **filters)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        regex: bool = False,
        full: bool = False,
        **filters: Unpack[GivenFilters],
    ) -> Found:
        """The memories that hold a phrase, its words or a regular expression."""
        return self._session.search(query, limit, regex, full, **filters)

    def timeline(self, *, limit: int = 20, **filters: Unpack[GivenFilters]) -> Found:
        """The newest memories first."""
        return self._session.timeline(limit, **filters)

    def count(self, **filters: Unpack[GivenFilters]) -> int:
        """How many memories and captures the timeline has."""
        return self._session.count(**filters)

    def show(self, ref: str, *, is_use: bool = True) -> Answer[HitFields]:
        """One memory with its history. A use raises its rank, so a person who only looks passes False."""
        return self._session.show(ref, is_use)


class Memory:
    """Write and read as one agent. Arguments left out come from the settings. Threads may share it."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        agent: str | None = None,
        *,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        audience: str | None = None,
    ) -> None:
        children.restore_variables()
        settings = Settings(home, agent=agent, run=run, lane=lane, user=user, app=app, audience=audience)
        self._open(Opened(settings))

    @classmethod
    def _of(cls, opened: Opened) -> Self:
        memory = cls.__new__(cls)
        memory._open(opened)
        return memory

    def _open(self, opened: Opened) -> None:
        self._session = opened.session
        self._learning = Learning(opened)
        self.detailed = DetailedMemory(opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def add(
        self,
        text: str,
        kind: str = "episode",
        *,
        title: str | None = None,
        tags: Sequence[str] | None = None,
        visibility: str | None = None,
        origin: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        replaces: str | Sequence[str] | None = None,
        place: Mapping[str, str] | None = None,
        wait: bool = False,
        paths: Paths | None = None,
        is_global: bool = False,
    ) -> str:
        """Queue a memory and return its ref. It is on disk by then; with `wait`, also in its store.

        `run`, `lane`, `user` and `app` tag this write in place of the client's own. `paths` are the
        files that it is about: by default those that it names, or else those that were just edited.
        With `is_global` it is personal, and follows its user to every project.
        """
        added = self.detailed.add(
            text,
            kind,
            title=title,
            tags=tags,
            visibility=visibility,
            origin=origin,
            run=run,
            lane=lane,
            user=user,
            app=app,
            replaces=replaces,
            place=place,
            paths=paths,
            wait=wait,
            is_global=is_global,
        )
        return added["ref"]

    def recall(
        self,
        query: str,
        *,
        depth: str = "medium",
        limit: int | None = None,
        lane: str | None = None,
        run: str | None = None,
        explain: bool = False,
        paths: Paths | None = None,
        **filters: Unpack[Filters],
    ) -> Hits:
        """Find the best matches among what this client may see, earlier writes included.

        The memories of the files in `paths` are favoured, and are found even if no word matches.
        """
        answer = self.detailed.recall(
            query, depth=depth, limit=limit, explain=explain, paths=paths, lane=lane, run=run, **filters
        )
        return as_hits(answer)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        lane: str | None = None,
        run: str | None = None,
        regex: bool = False,
        full: bool = False,
        **filters: Unpack[Filters],
    ) -> Hits:
        """Find a phrase, or else its words, or a regular expression. Texts are excerpts unless `full`."""
        answer = self.detailed.search(
            query, limit=limit, regex=regex, full=full, lane=lane, run=run, **filters
        )
        return as_hits(answer)

    def timeline(
        self, *, limit: int = 20, lane: str | None = None, run: str | None = None, **filters: Unpack[Filters]
    ) -> Hits:
        """The newest memories first."""
        return as_hits(self.detailed.timeline(limit=limit, lane=lane, run=run, **filters))

    def show(self, ref: str) -> Hit:
        """Get one memory by its ref, or by its id if no other agent has the same."""
        return Hit(self.detailed.show(ref).value)

    def verify(self, ref: str, *, by: str | None = None) -> Hit:
        """Record that a memory still holds, which makes it fresh again."""
        return self._session.verify(ref, by)

    def prepare_wrap(self, *, everyone: bool = False, limit: int = 200) -> dict[str, Any]:
        """Open a wrap of this agent's memories, or of all that it may see."""
        return dict(self._learning.prepare_wrap(everyone=everyone, limit=limit))

    def save_wrap(self, edits: Mapping[str, Any] | str) -> dict[str, Any]:
        """Commit edits, or a continuity document. The answer names each lesson's level and problems."""
        return dict(self._learning.save_wrap(edits))

    def cancel_wrap(self) -> int:
        """Return how many wraps were open."""
        return self._learning.cancel_wrap()

    def continuity(self) -> dict[str, Any]:
        """State, patterns, decisions and context. Raises `NotFound` if there is none yet."""
        return dict(self._learning.continuity())

    def dream(self) -> dict[str, Any]:
        """Make lessons of what recurs in all lanes. The answer's `error` says if that failed."""
        return dict(self._learning.dream())

    def lessons(self, *, placement: str | None = None, min_confidence: float = 0) -> list[dict[str, Any]]:
        """The lessons, the best proven first. Composted ones come only if that placement is asked for."""
        found = self._learning.lessons(placement=placement, min_confidence=min_confidence)
        return [dict(lesson) for lesson in found]

    def suggest_lessons(
        self,
        *,
        domain: str | None = None,
        complexity: str | None = None,
        task_type: str | None = None,
        limit: int = 5,
        min_confidence: float = 0.3,
    ) -> list[dict[str, Any]]:
        """The lessons for a kind of task, with some that are fading and need another look."""
        found = self._learning.suggest(
            domain=domain,
            complexity=complexity,
            task_type=task_type,
            limit=limit,
            min_confidence=min_confidence,
        )
        return [dict(lesson) for lesson in found]

    def place_lesson(self, name: str, placement: str, *, timeless: bool | None = None) -> dict[str, Any]:
        """Move a lesson to working, crystal, constitution or compost."""
        return dict(self._learning.place(name, placement, timeless=timeless))

    def rate_lesson(self, name: str, *, helpful: bool) -> dict[str, Any]:
        """Say whether a lesson helped, which moves its confidence."""
        return dict(self._learning.rate(name, helpful=helpful))

    def record_outcome(
        self,
        task: str,
        result: str,
        *,
        domain: str | None = None,
        complexity: str | None = None,
        task_type: str | None = None,
        skills: Sequence[str] = (),
    ) -> str:
        """Record how a task turned out: success, rework, partial or blocked."""
        return self._learning.record_outcome(
            task, result, domain=domain, complexity=complexity, task_type=task_type, skills=skills
        )


def as_hits(answer: Found) -> Hits:
    return Hits([Hit(fields) for fields in answer.value], behind=answer.behind is not None)
