"""An answer or feedback to a lane, kept as a decision of the team's so that later runs get it too."""

from __future__ import annotations

from lanemem import limits
from lanemem.access import adding
from lanemem.access.session import Session
from lanemem.authority import PERSON
from lanemem.memory import answers
from lanemem.runs.model import LaneRecord
from lanemem.text import cut

KIND = "decision"
TAG = "answer"

_MOST_COMPARED = 20


def text_of(record: LaneRecord, feature_id: str, answer: str) -> str:
    """A hint for a feature that asked nothing answers what blocked it."""
    feature = record.checklist.get(feature_id)
    question = record.of(feature_id).question or f"It is blocked. {feature.blocker}"
    return answers.joined(feature.description, question, answer)


def feedback_text(record: LaneRecord, feature_id: str, feedback: str) -> str:
    return answers.with_feedback(record.checklist.get(feature_id).description, feedback)


def store(session: Session, record: LaneRecord, feature_id: str, text: str, is_persons: bool) -> str:
    """Return its ref. A person's new answer to the same question replaces the old one."""
    state = record.of(feature_id)
    paths = state.parked_paths
    if not record.checklist.get(feature_id).blocker:
        paths = record.passes()[feature_id].paths[: limits.PATHS]
    fields: dict[str, object] = {"text": text, "kind": KIND, "tags": [TAG], "paths": paths}
    replaces = []
    if is_persons:
        fields["origin"] = PERSON
        if state.question:
            replaces = _earlier_answers(session, text)
    ref, _ = adding.add(session.settings, fields, replaces, wait=False, session=session)
    return ref


def _earlier_answers(session: Session, text: str) -> list[str]:
    question, _ = answers.split(text)
    refs = []
    for hit in session.recall(cut(question, 1000), limit=_MOST_COMPARED, kind=KIND, tag=TAG).value:
        if answers.split(hit["text"])[0] == question:
            refs.append(hit["ref"])
    return refs
