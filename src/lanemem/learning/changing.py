"""The two ways in which a caller changes lessons. Each then brings the files that show them up to date."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lanemem.access.session import Session
from lanemem.learning import catalog, continuity, proposals, skills
from lanemem.learning.proposals import Proposal
from lanemem.learning.wraps import Wraps
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record


def save_wrap(session: Session, edits: Proposal | Mapping[str, Any] | str) -> Record:
    """Text is JSON or a continuity document."""
    if isinstance(edits, str):
        edits = continuity.read(edits, "the wrap")
    saved = Wraps(session).save(edits if isinstance(edits, Proposal) else proposals.from_json(dict(edits)))
    skills.publish(session)
    return saved


def place(session: Session, name: str, placement: str, timeless: bool | None) -> Record:
    placed = catalog.place(session, name, placement, timeless)
    skills.publish(session)
    return lessons.public(placed)
