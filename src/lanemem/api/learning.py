"""Wraps, dreams, lessons and skills."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from lanemem import limits, text
from lanemem.api.part import Part
from lanemem.errors import LanememError, UsageError
from lanemem.learning import catalog, continuity, skills, wraps
from lanemem.learning.catalog import Graph
from lanemem.learning.continuity import Continuity
from lanemem.learning.dreams import dreaming
from lanemem.learning.dreams.dreaming import Dream, DreamStatus
from lanemem.learning.proposals import Proposal
from lanemem.learning.skills import ApprovedSkill, Skill
from lanemem.learning.wraps import (
    PAGE,
    PAGE_BYTES,
    LessonState,
    PastWrap,
    PreparedWrap,
    SavedWrap,
    Wraps,
    WrapStatus,
)
from lanemem.memory.entries.associations import Association
from lanemem.memory.entries.lessons import CRYSTAL, PLACEMENTS, PublicLesson, Topic, public
from lanemem.memory.entries.task_outcomes import RESULTS

__all__ = [
    "CRYSTAL",
    "PAGE",
    "PLACEMENTS",
    "RESULTS",
    "ApprovedSkill",
    "Association",
    "Continuity",
    "Dream",
    "DreamStatus",
    "Graph",
    "Learning",
    "LessonState",
    "PastWrap",
    "PreparedWrap",
    "PublicLesson",
    "PublicTopic",
    "SavedWrap",
    "Skill",
    "WrapStatus",
]


class PublicTopic(TypedDict):
    """The lessons of one topic, and what their evidence adds up to."""

    name: str
    cites: int
    days: int
    last_reinforced: str
    lessons: list[PublicLesson]


class Learning(Part):
    """What turns memories into lessons, and the lessons themselves."""

    def prepare_wrap(
        self, *, everyone: bool = False, limit: int = PAGE, most_bytes: int = PAGE_BYTES
    ) -> PreparedWrap:
        """Open a wrap of this agent's memories, or of all that it may see.

        Memories beyond `limit`, or beyond about `most_bytes` of text, wait for the next wrap.
        """
        return Wraps(self._session).prepare(everyone, limit, most_bytes)

    def save_wrap(
        self,
        edits: Mapping[str, object] | str,
        *,
        token: str | None = None,
        affect: str | None = None,
        intensity: float | None = None,
    ) -> SavedWrap:
        """Judge edits by their evidence, and commit them. Text is JSON or a continuity document.

        `token`, `affect` and `intensity` take the place of what the edits say of them.
        """
        from lanemem.learning import schema  # It loads pydantic.

        if isinstance(edits, str):
            proposal = continuity.read(edits, "the wrap")
        else:
            proposal = schema.proposal(dict(edits))
        return self._save(proposal, token, affect, intensity)

    def save_wrap_file(
        self,
        content: bytes,
        name: str,
        *,
        token: str | None = None,
        affect: str | None = None,
        intensity: float | None = None,
    ) -> SavedWrap:
        """As `save_wrap`, for the content of a file in any usual encoding. Errors call it by `name`."""
        if len(content) > limits.LINE:
            raise limits.too_long(name, limits.LINE)
        try:
            proposal = continuity.read(text.decode(content, name), name)
        except UsageError as error:  # The file is at fault, and not the call.
            raise LanememError(f"{error} The wrap stays open.") from None
        return self._save(proposal, token, affect, intensity)

    def _save(
        self, proposal: Proposal, token: str | None, affect: str | None, intensity: float | None
    ) -> SavedWrap:
        from lanemem.learning import schema

        if token:
            proposal.token = token
        given: dict[str, object] = {}
        if affect is not None:
            given["tag"] = affect
        if intensity is not None:
            given["intensity"] = intensity
        if given:
            proposal.affect = schema.affect({**(proposal.affect or {}), **given})
        saved = Wraps(self._session).save(proposal)
        skills.publish(self._session)
        return saved

    def cancel_wrap(self) -> int:
        """Drop this agent's open wraps, whose memories wait for the next. Return how many there were."""
        return Wraps(self._session).cancel()

    def wrap_status(self) -> WrapStatus:
        """The open wraps, and how many memories wait."""
        return Wraps(self._session).status()

    def wrap_history(self, limit: int = 20) -> list[PastWrap]:
        """The saved wraps and the dreams that changed something, the newest first, with their changes."""
        return wraps.history(self._session, limit)

    def continuity(self) -> Continuity:
        """State, patterns, decisions and context. Raises `NotFound` if there is none yet."""
        return continuity.current(self._session)

    def dream(self) -> Dream:
        """Make lessons of what recurs in all lanes. The answer's `error` says if that failed."""
        return dreaming.dream(self._settings)

    def dream_status(self) -> DreamStatus:
        """The last dream's result, and when the next is due."""
        return dreaming.status(self._settings)

    def lessons(
        self, *, placement: str | None = None, retired: bool = False, min_confidence: float = 0
    ) -> list[PublicLesson]:
        """The lessons, the best proven first. Composted ones come with `retired`, or by their placement."""
        found = catalog.listed(self._session, retired, placement, min_confidence)
        return [public(lesson) for lesson in found]

    def lesson(self, name: str) -> PublicLesson:
        """One lesson by its name or its ref, even if it is composted."""
        return public(catalog.find(self._session, name))

    def lessons_named(self, name: str) -> list[PublicLesson]:
        """The lessons that have this name or this topic. Raises `NotFound` if there is none."""
        found = [lesson for lesson in self.lessons() if name in (lesson["name"], lesson["topic"])]
        return found or [self.lesson(name)]

    def lessons_citing(self, ref: str) -> list[PublicLesson]:
        """The lessons that have a memory among their evidence."""
        found = []
        for lesson in self.lessons():
            if any(citation["ref"] == ref for citation in lesson["evidence"]):
                found.append(lesson)
        return found

    def suggest(
        self,
        *,
        domain: str | None = None,
        complexity: str | None = None,
        task_type: str | None = None,
        limit: int = 5,
        min_confidence: float = 0.3,
    ) -> list[PublicLesson]:
        """The lessons for a kind of task, with some that are fading and need another look."""
        traits = {"domain": domain, "complexity": complexity, "task_type": task_type}
        return [public(lesson) for lesson in catalog.suggest(self._session, traits, limit, min_confidence)]

    def place(self, name: str, placement: str, *, timeless: bool | None = None) -> PublicLesson:
        """Move a lesson to working, crystal, constitution or compost."""
        placed = catalog.place(self._session, name, placement, timeless)
        skills.publish(self._session)
        return public(placed)

    def rate(self, name: str, *, helpful: bool, session: str | None = None) -> PublicLesson:
        """Say whether a lesson helped, which moves its confidence.

        The same verdict counts once within a session: the project's, or else the one named here.
        """
        return public(catalog.feedback(self._session, name, helpful, session))

    def topics(
        self,
        name: str | None = None,
        *,
        workspace: str | None = None,
        chat: str | None = None,
        thread: str | None = None,
        lane: str | None = None,
        run: str | None = None,
    ) -> list[PublicTopic]:
        """The topics with their lessons, or the one named. The rest keeps those with evidence from there."""
        found = catalog.topics(
            self._session, name, workspace=workspace, chat=chat, thread=thread, lane=lane, run=run
        )
        return [_public_topic(topic) for topic in found]

    def graph(self, min_strength: float = 0) -> Graph:
        """The associations between memories that were cited together."""
        return catalog.graph(self._session, min_strength)

    def record_outcome(
        self,
        task: str,
        result: str,
        *,
        domain: str | None = None,
        complexity: str | None = None,
        task_type: str | None = None,
        skills: str | Sequence[str] = (),
        attempts: int | None = None,
    ) -> str:
        """Record how a task turned out: success, rework, partial or blocked. Return the outcome's ref."""
        if not isinstance(skills, str):
            skills = list(skills)
        traits: dict[str, object] = {
            "domain": domain,
            "complexity": complexity,
            "type": task_type,
            "skills": skills,
        }
        return catalog.record_outcome(self._session, task, result, traits, attempts)

    def skills(self) -> list[Skill]:
        """The procedures that were seen twice. Each has a `state`: proposed, approved or changed."""
        return skills.listed(self._session)

    def approve_skill(self, name: str) -> ApprovedSkill:
        """Write a procedure as a skill, and install it for the connected clients."""
        return skills.approve(self._session, name)


def _public_topic(topic: Topic) -> PublicTopic:
    return {
        "name": topic["name"],
        "cites": topic["cites"],
        "days": topic["days"],
        "last_reinforced": topic["last_reinforced"],
        "lessons": [public(lesson) for lesson in topic["lessons"]],
    }
