"""The dream that needs no model: a wrap whose proposer is a set of rules."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from lanemem.access.session import Session
from lanemem.learning import catalog, mining, recurrence
from lanemem.learning.proposals import Edit, Proposal
from lanemem.learning.recurrence import Group
from lanemem.learning.wraps import RULES, Wraps
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.reading import fixes

_PAGE = 5000
_MOST_OUTCOMES = 5000
_MOST_ERRORS = 100
# What is left over waits for the next dream.
_MOST_OF_A_KIND = 50


def has_something_new(session: Session) -> bool:
    return _is_behind(Wraps(session, RULES).cursors(), session.read("heads"))


def _is_behind(cursors: list[Record], heads: list[Record]) -> bool:
    done = {cursor["agent"]: cursor["seq"] for cursor in cursors}
    return any(head["seq"] > done.get(head["agent"], 0) for head in heads)


def dream(session: Session) -> list[Record]:
    """Return what became of each lesson that it changed."""
    wraps, heads = Wraps(session, RULES), session.read("heads")
    cursors, known = wraps.cursors(), catalog.listed(session, retired=True)
    outcomes = _captured(session, kind="outcome")
    groups = recurrence.groups(_memories(session, cursors))
    groups += _sightings(session, groups, [*outcomes, *_captured(session, kind="capture", tag="failure")])
    kinds = (recurrence.edits(groups, known), mining.edits(outcomes, known), _upkeep(session, known))
    edits = [edit for found in kinds for edit in islice(found, _MOST_OF_A_KIND)]
    verdicts = [
        verdict for verdict in wraps.judge(Proposal(edits=edits), cursors, is_ours=True) if verdict.entry
    ]
    if not (verdicts or _is_behind(cursors, heads)):
        return []
    for verdict in verdicts:
        verdict.problems = {
            code: about for code, about in verdict.problems.items() if code.startswith("likely")
        }
        verdict.together = [] if verdict.name.startswith("rework-") else verdict.together
    return list(wraps.commit(os.urandom(16).hex(), verdicts, [*cursors, *heads])["lessons"])


def _memories(session: Session, cursors: list[Record]) -> Iterator[Record]:
    after = -1
    while page := session.read(
        "recurring", kinds=recurrence.KINDS, cursors=cursors, after=after, limit=_PAGE
    ):
        yield from page
        after = page[-1]["place"]


def _captured(session: Session, **narrowing: str) -> list[Record]:
    found = session.ask(session.request("timeline", _MOST_OUTCOMES, narrowing)).value
    return [hit for hit in found if "capture" in hit]


def _sightings(session: Session, groups: list[Group], captured: list[Record]) -> list[Group]:
    """Add failures to the group that has their fix. Return groups of those that have none."""
    by_error: dict[object, Group] = {}
    for hit in captured:
        error = (
            str(hit["capture"].get("error", ""))
            if hit["kind"] == "outcome"
            else hit["text"].partition(" failed: ")[2]
        )
        terms, particulars = fixes.telling_parts(error)
        if len(terms) > 1:
            group = by_error.setdefault((terms, particulars, hit["user"], hit["app"]), Group(terms))
            group.sightings.append(hit | {"error": error})
    of_memory = {member["ref"]: group for group in groups for member in group.members} if by_error else {}
    unsolved = []
    for group in islice(by_error.values(), _MOST_ERRORS):
        first = group.sightings[0]
        found = session.ask(session.request("fixes", 5, {}, lines=[first["error"]])).value
        fitting = [
            hit
            for hit in found
            if hit["ref"] in of_memory and all(hit[key] == first[key] for key in ("user", "app"))
        ]
        # A hook's capture expires, so it counts towards a lesson with a fix, but founds none.
        if fitting:
            of_memory[fitting[0]["ref"]].sightings += group.sightings
        else:
            unsolved.append(
                replace(group, sightings=[hit for hit in group.sightings if hit["kind"] == "outcome"])
            )
    return unsolved


def _upkeep(session: Session, known: list[Record]) -> Iterator[Edit]:
    """Supersede evidence that has fallen, and take our own idle lessons out of every prompt."""
    living = [lesson for lesson in known if lesson["placement"] != lessons.COMPOST]
    standing = {ref for lesson in living for ref in lessons.standing(lesson)}
    sources = session.read("sources", refs=sorted(standing), cursors=[])
    replaced = {source["ref"] for source in sources if not source["current"]}
    abandoned = {source["ref"] for source in sources if source["abandoned"]}
    for lesson in living:
        own = lessons.standing(lesson)
        is_ours = lesson["source"] == recurrence.SOURCE
        # A person may well learn from work that was given up. The rules may not.
        if fallen := own & (replaced | abandoned if is_ours else replaced):
            is_baseless = len(own - fallen) < (2 if is_ours else 1)
            yield replace(
                mining.withdrawal(lesson) if is_baseless else Edit.of(lesson), supersedes=sorted(fallen)
            )
        elif is_ours and lesson["stale"] and lesson["placement"] == lessons.WORKING and not lesson["helpful"]:
            yield replace(Edit.of(lesson), placement=lessons.CRYSTAL)
