"""For callers that do not use `project.learning` yet."""

from collections.abc import Mapping

from lanemem.access.session import Session
from lanemem.learning import catalog, continuity, skills
from lanemem.learning.wraps import SavedWrap, Wraps
from lanemem.memory.entries import lessons


def save_wrap(session: Session, edits: Mapping[str, object] | str) -> SavedWrap:
    from lanemem.learning import schema

    if isinstance(edits, str):
        proposal = continuity.read(edits, "the wrap")
    else:
        proposal = schema.proposal(dict(edits))
    saved = Wraps(session).save(proposal)
    skills.publish(session)
    return saved


def place(session: Session, name: str, placement: str, timeless: bool | None) -> lessons.PublicLesson:
    placed = catalog.place(session, name, placement, timeless)
    skills.publish(session)
    return lessons.public(placed)
