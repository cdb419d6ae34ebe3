"""The dream that needs no model: a wrap whose proposer is a set of rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from lanemem.access.session import Session
from lanemem.learning import catalog
from lanemem.learning.dreams import recurrence, reworks
from lanemem.learning.dreams.recurrence import Failure, Group
from lanemem.learning.evidence import Verdict
from lanemem.learning.proposals import Edit, Proposal
from lanemem.learning.wraps import RULES, LessonResult, Wraps, new_token
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson
from lanemem.memory.hits import HitFields, type_of
from lanemem.memory.index.entries import Cursor
from lanemem.memory.language import signatures
from lanemem.memory.reading.wrapping import PagedSource

_PAGE = 5000
_MOST_CAPTURES = 5000
_MOST_ERRORS = 100
# What is left over waits for the next dream.
_MOST_EDITS_OF_A_RULE = 50


def has_something_new(session: Session) -> bool:
    return _is_behind(Wraps(session, RULES).cursors(), session.heads())


def _is_behind(cursors: list[Cursor], heads: list[Cursor]) -> bool:
    done = {cursor["agent"]: cursor["seq"] for cursor in cursors}
    return any(head["seq"] > done.get(head["agent"], 0) for head in heads)


def dream(session: Session) -> list[LessonResult]:
    """Return what became of each lesson that it changed."""
    wraps = Wraps(session, RULES)
    heads = session.heads()
    cursors = wraps.cursors()
    proposal = Proposal(edits=_edits(session, cursors))
    accepted = [verdict for verdict in wraps.judge(proposal, cursors, by_rules=True) if verdict.entry]
    if not accepted and not _is_behind(cursors, heads):
        return []
    for verdict in accepted:
        _trim(verdict)
    return wraps.commit(new_token(), accepted, cursors + heads)["lessons"]


def _edits(session: Session, cursors: list[Cursor]) -> list[Edit]:
    known = catalog.listed(session, retired=True)
    outcomes = _captures(session, "outcome")
    groups = recurrence.groups(_memories(session, cursors))
    groups += _match_failures(session, groups, outcomes + _captures(session, "capture", tag="failure"))
    edits: list[Edit] = []
    for of_rule in (recurrence.edits(groups, known), reworks.edits(outcomes, known), _upkeep(session, known)):
        edits += islice(of_rule, _MOST_EDITS_OF_A_RULE)
    return edits


def _trim(verdict: Verdict) -> None:
    """Keep only the warnings, and do not associate tasks for having a trait in common."""
    verdict.problems = {code: about for code, about in verdict.problems.items() if code.startswith("likely")}
    if verdict.name.startswith(reworks.NAME_PREFIX):
        verdict.together = []


def _memories(session: Session, cursors: list[Cursor]) -> Iterator[PagedSource]:
    after = -1
    while page := session.recurring(recurrence.KINDS, cursors, after, _PAGE):
        yield from page
        after = page[-1]["place"]


def _captures(session: Session, kind: str, tag: str | None = None) -> list[HitFields]:
    found = session.timeline(_MOST_CAPTURES, kind=kind, tag=tag).value
    return [hit for hit in found if type_of(hit) == "capture"]


def _match_failures(session: Session, groups: list[Group], captures: list[HitFields]) -> list[Group]:
    """Add failures to the group that has their fix. Return groups of those that have none."""
    errors = _by_error(captures)[:_MOST_ERRORS]
    if not errors:
        return []
    group_of: dict[str, Group] = {}
    for group in groups:
        for member in group.members:
            group_of[member["ref"]] = group
    unsolved = []
    for error in errors:
        solved = _group_with_fix(session, error.failures[0], group_of)
        if solved:
            solved.failures += error.failures
        else:
            # A hook's capture expires, so it counts towards a lesson with a fix, but founds none.
            error.failures = [failure for failure in error.failures if failure.hit["kind"] == "outcome"]
            unsolved.append(error)
    return unsolved


def _by_error(captures: list[HitFields]) -> list[Group]:
    groups: dict[object, Group] = {}
    for hit in captures:
        if hit["kind"] == "outcome":
            error = str(hit["capture"].get("error", ""))
        else:
            error = hit["text"].partition(" failed: ")[2]
        terms, particulars = signatures.telling_parts(error)
        if len(terms) > 1:
            group = groups.setdefault((terms, particulars, hit["user"], hit["app"]), Group(terms))
            group.failures.append(Failure(hit, error))
    return list(groups.values())


def _group_with_fix(session: Session, failure: Failure, group_of: dict[str, Group]) -> Group | None:
    owner = (failure.hit["user"], failure.hit["app"])
    for fix in session.fixes([failure.error], limit=5).value:
        if fix["ref"] in group_of and (fix["user"], fix["app"]) == owner:
            return group_of[fix["ref"]]
    return None


def _upkeep(session: Session, known: list[Lesson]) -> Iterator[Edit]:
    """Supersede evidence that has fallen, and take the rules' own idle lessons out of every prompt."""
    living = [lesson for lesson in known if lesson["placement"] != lessons.COMPOST]
    replaced = set()
    abandoned = set()
    for source in session.sources(sorted(catalog.active_refs(living)), cursors=[]):
        if not source["current"]:
            replaced.add(source["ref"])
        if source["abandoned"]:
            abandoned.add(source["ref"])
    for lesson in living:
        cited = lessons.active_refs(lesson)
        is_from_rules = lesson["source"] == recurrence.SOURCE
        fallen = cited & replaced
        needed = 1
        if is_from_rules:
            # A person may well learn from work that was given up, or from one case. The rules may not.
            fallen |= cited & abandoned
            needed = 2
        if fallen and len(cited - fallen) < needed:
            yield replace(reworks.withdrawal(lesson), supersedes=sorted(fallen))
        elif fallen:
            yield replace(Edit.of(lesson), supersedes=sorted(fallen))
        elif is_from_rules and _is_idle(lesson):
            yield replace(Edit.of(lesson), placement=lessons.CRYSTAL)


def _is_idle(lesson: Lesson) -> bool:
    return lesson["stale"] and lesson["placement"] == lessons.WORKING and not lesson["helpful"]
