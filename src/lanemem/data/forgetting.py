"""Carrying a selection out, and saying truthfully how far the erasure reaches."""

from __future__ import annotations

from lanemem import files
from lanemem.access.session import Session
from lanemem.data.leftovers import Leftovers
from lanemem.data.selection import Selection
from lanemem.errors import LanememError
from lanemem.memory.hits import Record
from lanemem.workspace import intake

HIDDEN, ERASED = "hidden", "erased"

_TARGETS_AT_ONCE = 5000
_OUT_OF_REACH = (
    "backups and exports",
    "git's history, and lanes' worktrees",
    "the clients' own logs and transcripts",
)


def catch_up(session: Session) -> None:
    """What is still on its way in must be forgotten too."""
    session.pipeline.require_stores(claim=True)
    intake.take_in(session, lambda notice: None, leave_nothing=True)
    tally = session.pipeline.drain_all()
    if tally.outage:
        raise LanememError(f"{tally.outage} It may hold writes that should be forgotten, so nothing was.")


def forget(session: Session, selection: Selection) -> Record:
    targets: dict[str, list[list[str]]] = {}
    for row in selection.rows:
        targets.setdefault(row.agent, []).append([row.id])
    for entry in selection.entries:
        targets.setdefault(entry["store"], []).append([entry["id"], str(entry["place"])])
    envelopes = [
        session.writer.envelope("forget", agent=agent, targets=found[start : start + _TARGETS_AT_ONCE])
        for agent, found in targets.items()
        for start in range(0, len(found), _TARGETS_AT_ONCE)
    ]
    traces = Leftovers(session.pipeline, selection)
    # First, since only the stores know the text: cut off later, nothing could find these traces again.
    traces.remove()
    if envelopes:
        session.writer.append(*envelopes)
    problems = session.pipeline.drain_all().problems
    for agent in problems.keys() & targets.keys():
        raise LanememError(f"{problems[agent]} The erasure waits, and is done when that is mended.")
    traces.remove()  # A prompt or a render may have been written meanwhile.
    state = HIDDEN if files.names_in(session.settings.home.scrubs) else ERASED
    copies = [f"{ref}, which has the same words" for ref in selection.copies]
    redis = ["Redis's AOF and snapshots, until it rewrites them", "other homes' queue files and logs"]
    places = [*copies, *traces.left(), *(redis if session.settings.uses_redis else ()), *_OUT_OF_REACH]
    return {"state": state, "dead_letters": traces.dead_letters, "out_of_reach": places}
