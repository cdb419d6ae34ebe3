"""The home that follows its user. Its hits are merged into a project's answers, and never stored there."""

from __future__ import annotations

from typing import Any

from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, describe
from lanemem.memory.hits import Hit, HitFields, with_title
from lanemem.memory.language import likeness
from lanemem.memory.reading.reads import Answer, Request
from lanemem.sqlite import T

# Told at a session's start, whatever it is about.
_MOST_HABITS = 10


class GlobalMemories:
    def __init__(self, of_project: Settings) -> None:
        self._of_project = of_project

    def ask(self, request: Request[T]) -> Answer[T]:
        with Session(self._of_project.of_global_home()) as session:
            answer: Answer[Any] = session.ask(request._replace(is_follow_up=False))
        for hit in _hits_in(request, answer.value):
            hit["is_global"] = True
        return answer

    def verify(self, ref: str, by: str | None) -> Hit:
        with Session(self._of_project.of_global_home()) as session:
            hit = session.verify(ref, by)
        hit.is_global = True
        return hit

    def added_to(self, request: Request[T], answer: Answer[Any]) -> Answer[T]:
        """A global home that is out of order costs only its own hits."""
        if request.name == "kept":
            habits = {"with_personal": True, "limit": _MOST_HABITS}
            request = request._replace(arguments=request.arguments | habits)
        try:
            found, behind = self.ask(request)
        except (LanememError, OSError) as error:
            return Answer(answer.value, answer.behind or f"the global home: {describe(error)}")
        own = _hits_in(request, answer.value)
        told = {hit["text"] for hit in own}
        new = [hit for hit in _hits_in(request, found) if hit["text"] not in told]
        if request.name == "kept":
            own[:0] = new
        elif new:
            own[:] = _merged(request, own, new)[: request.arguments["limit"]]
        return Answer(answer.value, answer.behind or behind)


def _hits_in(request: Request[T], value: Any) -> list[HitFields]:
    if request.name == "show":
        return [value]
    hits: list[HitFields] = value["memories"] if request.name == "related" else value
    return hits


def _merged(request: Request[T], own: list[HitFields], new: list[HitFields]) -> list[HitFields]:
    if request.name == "fixes":
        return own + new
    if request.name == "search":
        return _merged_searches(own + new)
    # A score is a share of the best in its own home, so it is scaled by how the two best compare.
    asked = likeness.terms(request.arguments["query"])
    held_there, held_here = _most_held(asked, new), _most_held(asked, own)
    for hit in new:
        if held_there < held_here:
            hit["score"] = round(_score(hit) * held_there / held_here, 6)
    for hit in own:
        if held_here < held_there and not request.arguments.get("paths"):
            hit["score"] = round(_score(hit) * max(held_here, 0.5) / held_there, 6)
    return sorted(own + new, key=_score, reverse=True)


def _merged_searches(hits: list[HitFields]) -> list[HitFields]:
    """As in one home, single words count only if nothing has the phrase."""
    exact = [hit for hit in hits if hit.get("match") != "words"]
    if not exact:
        return hits
    return sorted(exact, key=lambda hit: hit["at"], reverse=True)


def _most_held(asked: frozenset[str], hits: list[HitFields]) -> int:
    """The most words of the query that one of the best few hits has."""
    most = 0
    for hit in hits[:3]:
        content = " ".join([with_title(hit["title"], hit["text"][:2000]), *hit["tags"]])
        most = max(most, len(asked & likeness.terms(content)))
    return most


def _score(hit: HitFields) -> float:
    return hit.get("score") or 0.0
