"""Carrying a selection out, and saying truthfully how far the erasure reaches."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lanemem import files
from lanemem.access.session import Session
from lanemem.data.leftovers import Leftovers
from lanemem.data.reports import ERASED, HIDDEN
from lanemem.data.selection import Selection, shared_refs
from lanemem.errors import LanememError
from lanemem.home import SHARED_FOLDER
from lanemem.queue.envelope import Envelope
from lanemem.workspace import intake

_TARGETS_AT_ONCE = 5000
_OUT_OF_REACH = (
    "backups and exports",
    "git's history, and lanes' worktrees",
    "the clients' own logs and transcripts",
)
_OUT_OF_REACH_WITH_REDIS = (
    "Redis's AOF and snapshots, until it rewrites them",
    "other homes' queue files and logs",
)


class Outcome(NamedTuple):
    state: str
    dead_letters: int
    out_of_reach: list[str]


def catch_up(session: Session) -> None:
    """What is still on its way in must be forgotten too."""
    session.pipeline.require_stores(claim=True)
    intake.take_in(session, lambda notice: None, leave_nothing=True)
    tally = session.pipeline.drain_all()
    if tally.outage:
        raise LanememError(f"{tally.outage} It may hold writes that should be forgotten, so nothing was.")


def erase(session: Session, selection: Selection) -> Outcome:
    envelopes = _envelopes(session, selection)
    was_shared = not shared_refs(session).isdisjoint(row.ref for row in selection.rows)
    leftovers = Leftovers(session.pipeline, selection)
    # First, since only the stores know the text: cut off later, nothing could find the leftovers again.
    leftovers.remove()
    if envelopes:
        session.writer.append(*envelopes)
    problems = session.pipeline.drain_all().problems
    for envelope in envelopes:
        if envelope.agent in problems:
            problem = problems[envelope.agent]
            raise LanememError(f"{problem} The erasure waits, and is done when that is mended.")
    leftovers.remove()  # A prompt or a render may have been written meanwhile.
    state = HIDDEN if files.names_in(session.settings.home.scrubs) else ERASED

    out_of_reach = [f"{ref}, which has the same words" for ref in selection.copies]
    out_of_reach += leftovers.remaining()
    if was_shared:
        out_of_reach.append(f"the file in {SHARED_FOLDER}, which is yours to delete")
    if session.settings.is_global:
        out_of_reach.append("the prompts of runs, in the projects whose lanes were told it")
    if session.settings.uses_redis:
        out_of_reach += _OUT_OF_REACH_WITH_REDIS
    out_of_reach += _OUT_OF_REACH
    return Outcome(state, leftovers.dead_letters, out_of_reach)


def _envelopes(session: Session, selection: Selection) -> list[Envelope]:
    targets_by_store: dict[str, list[list[str]]] = defaultdict(list)
    for row in selection.rows:
        targets_by_store[row.agent].append([row.id])
    for entry in selection.entries:
        targets_by_store[entry["store"]].append([entry["id"], str(entry["place"])])
    envelopes = []
    for agent, targets in targets_by_store.items():
        for start in range(0, len(targets), _TARGETS_AT_ONCE):
            batch = targets[start : start + _TARGETS_AT_ONCE]
            envelopes.append(session.writer.envelope("forget", agent=agent, targets=batch))
    return envelopes
