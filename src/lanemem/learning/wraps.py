"""A wrap's course: prepare, then save or cancel. Saving is one envelope, whose id the token gives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import TypedDict, Unpack

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.learning import catalog, evidence
from lanemem.learning.evidence import Judge, Verdict
from lanemem.learning.proposals import Proposal
from lanemem.memory import visibility
from lanemem.memory.entries import associations, lessons
from lanemem.memory.entries.associations import Association
from lanemem.memory.entries.lessons import Lesson, PublicLesson
from lanemem.memory.hits import HitFields
from lanemem.memory.index import entries
from lanemem.memory.index.entries import Affect, Cursor, LessonEntry, NewEntry, WrapEntry, WrapFields
from lanemem.memory.reading.wrapping import UnwrappedHit

# The series of wraps. Each has its own cursors, so that a dream leaves a session's memories to its wrap.
SESSION = "session"
DREAM = "dream"
RULES = "rules"

PAGE = 200
PAGE_BYTES = 400 * limits.KIB

_LONGEST_PAGE = 5000
_MOST_ASSOCIATIONS = 20


class Sections(TypedDict):
    """What an agent's wraps last said of each, and when."""

    state: str
    decisions: str
    context: str
    at: str | None


class PreparedWrap(TypedDict):
    """All that a proposer needs to write the edits of an open wrap."""

    token: str
    memories: list[HitFields]
    # How many memories wait for the next wrap.
    remaining: int
    lessons: list[PublicLesson]
    stale: list[str]
    crystal_candidates: list[str]
    associations: list[Association]
    continuity: Sections
    instructions: str


class LessonResult(TypedDict):
    """What became of a proposed lesson. Level 0 means that it was not accepted."""

    name: str
    level: int
    placement: str | None
    # The codes, and a sentence for each.
    problems: list[str]
    notes: list[str]


class SavedWrap(TypedDict):
    token: str
    lessons: list[LessonResult]
    associations: int


class OpenWrap(TypedDict):
    token: str
    at: str
    memories: int


class WrapStatus(TypedDict):
    open: list[OpenWrap]
    # How many were saved, and when the last one was.
    saved: int
    last: str | None
    unwrapped: int
    unwrapped_of_all: int


class LessonState(TypedDict):
    text: str
    level: int
    placement: str
    cites: int


class LessonChange(TypedDict):
    name: str
    before: LessonState | None
    after: LessonState


class PastWrap(TypedDict):
    """A saved wrap, or a dream."""

    token: str
    at: str
    agent: str
    series: str
    affect: Affect | None
    problems: list[str]
    changes: list[LessonChange]


class Wraps:
    """One identity's wraps of one series."""

    def __init__(self, session: Session, series: str = SESSION) -> None:
        self._session = session
        self._series = series
        self._me = session.settings.identity

    def cursors(self) -> list[Cursor]:
        """How far the saved wraps have come in each store."""
        return _last_of_each_store(_saved_cursors(self._rows()))

    def unwrapped(self, everyone: bool, limit: int) -> list[UnwrappedHit]:
        if everyone:
            return self._session.unwrapped(limit, self.cursors())
        return self._session.unwrapped(limit, self.cursors(), author=self._me.agent)

    def sections(self) -> Sections:
        """Those written for another user or app are another conversation's, and are left out."""
        latest = Sections(state="", decisions="", context="", at=None)
        for row in self._session.entries("continuity", [self._me.agent]):
            if (row["user"], row["app"]) == (self._me.user, self._me.app):
                latest = Sections(
                    state=row["fields"].get("state", latest["state"]),
                    decisions=row["fields"].get("decisions", latest["decisions"]),
                    context=row["fields"].get("context", latest["context"]),
                    at=row["at"],
                )
        return latest

    def status(self) -> WrapStatus:
        rows = self._rows()
        opened = []
        for token, row in _open_by_token(rows).items():
            opened.append(OpenWrap(token=token, at=row["at"], memories=len(row["fields"].get("refs", ()))))
        saved = _saved(rows)
        return {
            "open": opened,
            "saved": len(saved),
            "last": saved[-1]["at"] if saved else None,
            "unwrapped": _total(self.unwrapped(everyone=False, limit=1)),
            "unwrapped_of_all": _total(self.unwrapped(everyone=True, limit=1)),
        }

    def prepare(
        self, everyone: bool = False, limit: int = PAGE, most_bytes: int = PAGE_BYTES
    ) -> PreparedWrap:
        waiting = self.unwrapped(everyone, min(limit, _LONGEST_PAGE))
        total = _total(waiting)
        page, cursors = _page(waiting, most_bytes)
        token = new_token()
        refs = [memory["ref"] for memory in page]
        self._session.enter(self._entry(state="open", token=token, cursors=cursors, refs=refs))
        known = catalog.listed(self._session)
        stale = []
        crystal_candidates = []
        for lesson in known:
            if lesson["stale"] and lesson["placement"] == lessons.WORKING:
                stale.append(lesson["name"])
            if lessons.is_crystal_candidate(lesson):
                crystal_candidates.append(lesson["name"])
        return {
            "token": token,
            "memories": sorted(page, key=lambda memory: times.parse(memory["at"])),
            "remaining": total - len(page),
            "lessons": [lessons.public(lesson) for lesson in known],
            "stale": stale,
            "crystal_candidates": crystal_candidates,
            "associations": catalog.links(self._session)[:_MOST_ASSOCIATIONS],
            "continuity": self.sections(),
            "instructions": resources.files(__package__).joinpath("instructions.md").read_text("utf-8"),
        }

    def save(self, proposal: Proposal, must_accept: bool = False) -> SavedWrap:
        """With `must_accept`, a proposal whose edits all fail is refused, and the wrap stays open."""
        rows = self._rows()
        opened = self._wrap_for(proposal, rows)
        cursors = _last_of_each_store(_saved_cursors(rows))
        # A memory does not become fresh again by being cited under another agent's name.
        everyones = _furthest(_saved_cursors(self._session.entries("wrap", [SESSION])))
        verdicts = self.judge(proposal, cursors + everyones)
        if must_accept:
            _refuse_if_all_failed(verdicts)
        continuity = []
        if proposal.sections:
            continuity.append(self._continuity_entry(opened["token"], proposal.sections))
        cursors += opened.get("cursors", [])
        return self.commit(opened["token"], verdicts, cursors, proposal.affect, continuity)

    def judge(self, proposal: Proposal, cursors: list[Cursor], by_rules: bool = False) -> list[Verdict]:
        known = catalog.listed(self._session, retired=True)
        edits = evidence.merged(proposal.edits)
        refs: set[str] = set()
        for edit in edits:
            refs.update(ref for ref, _ in edit.evidence)
        if not by_rules:  # New evidence is compared with the old.
            for lesson in known:
                refs.update(citation["ref"] for citation in lesson["evidence"])
        sources = self._session.sources(sorted(refs), cursors)
        verdicts = Judge(self._me, known, sources, by_rules).judge(edits)
        if proposal.is_whole:
            verdicts += evidence.dropped(known, verdicts)
        return verdicts

    def commit(
        self,
        token: str,
        verdicts: list[Verdict],
        cursors: list[Cursor],
        affect: Affect | None = None,
        more: Sequence[NewEntry] = (),
    ) -> SavedWrap:
        """Store the verdicts' entries, their associations and `more`, all or nothing."""
        changes = []
        links = []
        problems: list[str] = []
        for verdict in verdicts:
            problems += verdict.problems
            if verdict.entry:
                change = verdict.entry.copy()
                change["fields"] = {**change["fields"], "wrap": token}
                changes.append(change)
            if len(verdict.together) > 1:
                links.append(self._link_entry(verdict, affect))
        ending = WrapFields(
            state="saved", token=token, cursors=_furthest(cursors), problems=problems, affect=affect
        )
        self._end(ending, [*changes, *links, *more])
        now = {lessons.lineage_of(lesson): lesson for lesson in catalog.listed(self._session, retired=True)}
        results = [_result(verdict, now) for verdict in verdicts]
        return {"token": token, "lessons": results, "associations": len(links)}

    def cancel(self) -> int:
        """Return how many wraps were open."""
        opened = _open_by_token(self._rows())
        for token in opened:
            self._end(WrapFields(state="cancelled", token=token), [])
        return len(opened)

    def _rows(self) -> list[WrapEntry]:
        me = (self._me.agent, self._me.user, self._me.app, self._me.shared)
        own = []
        for row in self._session.entries("wrap", [self._series]):
            if (row["agent"], row["user"], row["app"], row["fields"].get("shared")) == me:
                own.append(row)
        return own

    def _wrap_for(self, proposal: Proposal, rows: list[WrapEntry]) -> WrapFields:
        if proposal.token is None and not proposal.is_document:
            raise UsageError("the wrap has no token. Give the one that `lanemem wrap prepare` printed.")
        opened = _open_by_token(rows)
        token = proposal.token
        if not token and opened:
            token = list(opened)[-1]
        if token in opened:
            return opened[token]["fields"]
        if any(row["fields"]["token"] == token for row in rows):
            raise _spent()
        raise NotFound(f"{self._me.agent} has no open wrap with that token. Run `lanemem wrap prepare`.")

    def _end(self, ending: WrapFields, more: list[NewEntry]) -> None:
        """The store takes one event of this id. The nonce tells whose it was."""
        nonce = times.new_id()
        ending["nonce"] = nonce
        self._session.enter(self._entry(**ending), *more, id=f"wrap-{ending['token']}")
        if not any(row["fields"].get("nonce") == nonce for row in self._rows()):
            raise _spent()

    def _entry(self, **fields: Unpack[WrapFields]) -> NewEntry:
        fields["shared"] = self._me.shared
        return entries.entry("wrap", self._series, self._me, **fields)

    def _continuity_entry(self, token: str, sections: dict[str, str]) -> NewEntry:
        seen_by = "team" if self._me.shared else "private"
        entry = entries.entry("continuity", self._me.agent, self._me, seen_by)
        entry["fields"] = {"wrap": token, **sections}
        return entry

    def _link_entry(self, verdict: Verdict, affect: Affect | None) -> NewEntry:
        """It is as hidden as the strictest of the memories that it links."""
        sources = verdict.together[: associations.MOST_TOGETHER]
        seen_by = visibility.strictest(source["visibility"] for source in sources)
        refs = [source["ref"] for source in sources]
        tag = None
        intensity = 0.0
        if affect:
            tag = affect["tag"]
            intensity = affect["intensity"]
        gain = associations.gain(intensity)
        entry = entries.entry("link", times.new_id(), self._me, seen_by, affect=tag, refs=refs, gain=gain)
        entry["user"] = None
        entry["app"] = None
        for source in sources:
            entry["user"] = entry["user"] or source["user"]
            entry["app"] = entry["app"] or source["app"]
        return entry


def new_token() -> str:
    return os.urandom(16).hex()


def history(session: Session, limit: int) -> list[PastWrap]:
    """The saved wraps and dreams that the caller may see, the newest first, with what each changed."""
    saved = _saved(session.entries("wrap"))
    steps = session.entries(lessons.KIND)
    with_changes = {step["fields"].get("wrap") for step in steps}
    shown = [row for row in saved if row["key"] == SESSION or row["fields"]["token"] in with_changes]
    past = []
    for row in reversed(shown[-limit:]):
        fields = row["fields"]
        past.append(
            PastWrap(
                token=fields["token"],
                at=row["at"],
                agent=row["agent"],
                series=row["key"],
                affect=fields.get("affect"),
                problems=fields.get("problems", []),
                changes=_changes(steps, fields["token"]),
            )
        )
    return past


def _changes(steps: list[LessonEntry], token: str) -> list[LessonChange]:
    changes = []
    for place, step in enumerate(steps):
        if step["fields"].get("wrap") != token:
            continue
        lineage = lessons.lineage(step)
        earlier = [other for other in steps[:place] if lessons.lineage(other) == lineage]
        after = _state_after([*earlier, step])
        if after:
            changes.append(LessonChange(name=step["key"], before=_state_after(earlier), after=after))
    return changes


def _state_after(steps: list[LessonEntry]) -> LessonState | None:
    """Of one lesson. None if none of the steps that the caller sees gave it a text."""
    made = lessons.fold(steps)
    if not made:
        return None
    lesson = made[0]
    return LessonState(
        text=lesson["text"], level=lesson["level"], placement=lesson["placement"], cites=lesson["cites"]
    )


def _saved(rows: list[WrapEntry]) -> list[WrapEntry]:
    return [row for row in rows if row["fields"]["state"] == "saved"]


def _open_by_token(rows: list[WrapEntry]) -> dict[str, WrapEntry]:
    """The oldest first."""
    latest = {}
    for row in rows:
        latest[row["fields"]["token"]] = row
    return {token: row for token, row in latest.items() if row["fields"]["state"] == "open"}


def _saved_cursors(rows: list[WrapEntry]) -> list[Cursor]:
    cursors = []
    for row in _saved(rows):
        cursors += row["fields"].get("cursors", [])
    return cursors


def _last_of_each_store(cursors: Iterable[Cursor]) -> list[Cursor]:
    by_store = {cursor["agent"]: cursor for cursor in cursors}
    return list(by_store.values())


def _furthest(cursors: list[Cursor]) -> list[Cursor]:
    return _last_of_each_store(sorted(cursors, key=lambda cursor: cursor["seq"]))


def _total(waiting: list[UnwrappedHit]) -> int:
    if not waiting:
        return 0
    return waiting[0]["total"]


def _page(waiting: list[UnwrappedHit], room: int) -> tuple[list[HitFields], list[Cursor]]:
    """The memories that fit into `room` bytes, but one at least, and the cursors that stand after them."""
    page: list[HitFields] = []
    cursors = []
    for memory in waiting:
        room -= len(memory["text"]) + 100
        if page and room < 0:
            break
        cursors.append(Cursor(agent=memory["agent"], seq=memory.pop("seq"), id=memory["id"]))
        del memory["total"]
        memory["score"] = None
        page.append(memory)
    return page, _last_of_each_store(cursors)


def _refuse_if_all_failed(verdicts: list[Verdict]) -> None:
    codes: set[str] = set()
    for verdict in verdicts:
        if verdict.entry or not verdict.problems:
            return
        codes.update(verdict.problems)
    if codes:
        raise LanememError(f"none of the proposed lessons was accepted: {', '.join(sorted(codes))}.")


def _result(verdict: Verdict, now: dict[lessons.Lineage, Lesson]) -> LessonResult:
    result = LessonResult(
        name=verdict.name, level=0, placement=None, problems=list(verdict.problems), notes=verdict.notes()
    )
    if verdict.lineage in now:
        result["level"] = now[verdict.lineage]["level"]
        result["placement"] = now[verdict.lineage]["placement"]
    return result


def _spent() -> LanememError:
    return LanememError(
        "that token is spent: its wrap was saved or cancelled. Run `lanemem wrap prepare` for a new one."
    )
