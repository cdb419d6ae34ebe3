"""A dream: the rules' wrap over all lanes and then, if there is a proposer, transcripts and its wrap."""

from __future__ import annotations

import time
from typing import NamedTuple, TypedDict, cast

from lanemem import files, times
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater, describe
from lanemem.identity import MAIN
from lanemem.learning import continuity, skills
from lanemem.learning.dreams import proposer, rules, transcripts
from lanemem.learning.proposals import Proposal
from lanemem.learning.wraps import DREAM, LessonResult, PreparedWrap, Wraps
from lanemem.memory.entries.lessons import PublicLesson
from lanemem.memory.hits import HitFields

_MOST_PAGES = 5
_LONGEST_PAUSE = 86_400


class Dream(TypedDict):
    """What a dream changed. After an `error`, the memories that it did not get to wait for the next."""

    lessons: list[LessonResult]
    transcript_memories: int
    error: str | None


class LastDream(TypedDict):
    """Names would outlive a `forget`, so only counts are kept."""

    transcript_memories: int
    error: str | None
    at: str
    lessons_changed: int


class DreamStatus(TypedDict):
    last: LastDream | None
    # When a worker dreams next, and the seconds between its dreams.
    next: str | None
    every: float
    something_new: bool
    # A client's name, or "command".
    proposer: str | None


class _State(TypedDict, total=False):
    """What `dream.json` holds."""

    # When the pause before the next dream began.
    since: float
    # How many dreams in a row have failed.
    failures: int
    last: LastDream


class _Audience(NamedTuple):
    """Those who may see a memory or a lesson."""

    user: str | None
    app: str | None
    visibility: str

    @classmethod
    def of(cls, shown: HitFields | PublicLesson) -> _Audience:
        return cls(shown["user"], shown["app"], shown["visibility"])


def dream(settings: Settings, may_ask: bool = True) -> Dream:
    """`may_ask` allows the proposer, which may cost money."""
    settings.home.make()
    lock = files.Lock(settings.home.dream_lock)
    if not lock.acquire(timeout=0.1):
        raise TryLater(f"process {lock.holder()} is dreaming already.")
    try:
        with _session(settings) as session:
            session.pipeline.require_stores()
            result = _dream(session, may_ask and proposer.is_configured(settings))
        _note(settings, result)
    finally:
        lock.release()
    return result


def _dream(session: Session, may_ask: bool) -> Dream:
    """A failure with the transcripts does not keep the wraps from running."""
    result = Dream(lessons=[], transcript_memories=0, error=None)
    errors = []
    if may_ask:
        try:
            result["transcript_memories"] = transcripts.take_in(session)
        except (LanememError, OSError) as error:
            errors.append(describe(error))
    try:
        result["lessons"] += rules.dream(session)
        for _ in range(_MOST_PAGES):
            if not (may_ask and _waits_for_proposer(session)):
                break
            result["lessons"] += _wrap_by_proposer(session)
        if result["lessons"]:
            skills.publish(session)
    except (LanememError, OSError) as error:
        errors.append(describe(error))
    result["error"] = " ".join(errors) or None
    return result


def _waits_for_proposer(session: Session) -> bool:
    return bool(Wraps(session, DREAM).unwrapped(everyone=True, limit=1))


def _wrap_by_proposer(session: Session) -> list[LessonResult]:
    """The proposer sees one audience's memories at a time, so that it cannot carry text to another."""
    wraps = Wraps(session, DREAM)
    prepared = wraps.prepare(everyone=True)
    try:
        proposal = Proposal(prepared["token"])
        for audience in dict.fromkeys(_Audience.of(memory) for memory in prepared["memories"]):
            answer = proposer.ask(session.settings, _package_for(audience, prepared))
            for edit in continuity.read(answer, "the proposer's answer").edits:
                edit.user, edit.app, edit.seen_by = audience
                proposal.edits.append(edit)
        return wraps.save(proposal, must_accept=True)["lessons"]
    finally:
        wraps.cancel()


def _package_for(audience: _Audience, prepared: PreparedWrap) -> dict[str, object]:
    lessons = [lesson for lesson in prepared["lessons"] if _Audience.of(lesson) == audience]
    names = {lesson["name"] for lesson in lessons}
    return {
        **prepared,
        "task": "wrap",
        "continuity": None,
        "memories": [memory for memory in prepared["memories"] if _Audience.of(memory) == audience],
        "lessons": lessons,
        "stale": [name for name in prepared["stale"] if name in names],
        "crystal_candidates": [name for name in prepared["crystal_candidates"] if name in names],
    }


def _session(settings: Settings) -> Session:
    """As main, in no lane. The caller's user and app stay."""
    return Session(settings.replaced(agent=MAIN, run=None, lane=None, session=None, audience="direct"))


def _read_state(settings: Settings) -> _State:
    return cast(_State, files.read_state(settings.home.dream_state))


def _write_state(settings: Settings, state: _State) -> None:
    files.write_state(settings.home.dream_state, dict(state))


def _note(settings: Settings, result: Dream) -> None:
    failures = 0
    if result["error"]:
        failures = _read_state(settings).get("failures", 0) + 1
    last = LastDream(
        transcript_memories=result["transcript_memories"],
        error=result["error"],
        at=times.to_iso(times.now()),
        lessons_changed=len(result["lessons"]),
    )
    _write_state(settings, {"since": time.time(), "failures": failures, "last": last})


def next_run(settings: Settings) -> float | None:
    """When a worker dreams next, if there is something new. After failures it waits longer and longer."""
    state = _read_state(settings)
    every = settings["dream.every"]
    if not every or "since" not in state:
        return None
    doubled = every * 2 ** min(state.get("failures", 0), 20)
    pause = max(min(doubled, _LONGEST_PAUSE), every)
    return float(min(state["since"], time.time()) + pause)


def start_clock(settings: Settings) -> None:
    """The pause counts from now if nothing is noted yet, or if the clock has gone back since."""
    state = _read_state(settings)
    now = time.time()
    if "since" not in state or state["since"] > now:
        state["since"] = now
        _write_state(settings, state)


def has_something_new(settings: Settings) -> bool:
    try:
        with _session(settings) as session:
            session.pipeline.require_stores()
            if rules.has_something_new(session):
                return True
            if not proposer.is_configured(settings):
                return False
            return bool(files.names_in(settings.home.ended_sessions)) or _waits_for_proposer(session)
    except LanememError:
        return False


def status(settings: Settings) -> DreamStatus:
    with _session(settings) as session:
        session.pipeline.require_stores()
    upcoming = None
    if due := next_run(settings):
        upcoming = times.iso_of_seconds(max(due, time.time()))
    return {
        "last": _read_state(settings).get("last"),
        "next": upcoming,
        "every": settings["dream.every"],
        "something_new": has_something_new(settings),
        "proposer": proposer.name(settings),
    }
