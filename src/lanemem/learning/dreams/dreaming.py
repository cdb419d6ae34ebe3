"""A dream: the rules' wrap over all lanes and then, if there is a proposer, transcripts and its wrap."""

from __future__ import annotations

import time
from contextlib import suppress

from lanemem import files, times
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError, TryLater, describe
from lanemem.identity import MAIN
from lanemem.learning import continuity, rules, skills
from lanemem.learning.dreams import proposer, transcripts
from lanemem.learning.proposals import Proposal
from lanemem.learning.wraps import DREAM, Wraps
from lanemem.memory.hits import Record

_MOST_PAGES = 5
_LONGEST_PAUSE = 86_400


def dream(settings: Settings, may_ask: bool = True) -> Record:
    """`may_ask` allows the proposer, which may cost money. The result's `error` says if it failed."""
    home, lock = settings.home, files.Lock(settings.home.join("dream.lock"))
    home.make()
    if not lock.acquire(timeout=0.1):
        raise TryLater(f"process {lock.holder()} is dreaming already.")
    result: Record = {"lessons": [], "transcript_memories": 0, "error": None}
    try:
        with _session(settings) as session:
            session.pipeline.require_stores()
            _dream(session, result, may_ask and proposer.is_configured(settings))
        # Names would outlive a `forget`, so the note holds only counts.
        failures = _state(settings).get("failures", 0) + 1 if result["error"] else 0
        last = {**result, "at": times.to_iso(times.now())}
        last["lessons_changed"] = len(last.pop("lessons"))
        files.write_state(home.join("dream.json"), {"since": time.time(), "failures": failures, "last": last})
    finally:
        lock.release()
    return result


def _dream(session: Session, result: Record, may_ask: bool) -> None:
    errors = []
    try:
        result["transcript_memories"] = transcripts.take_in(session) if may_ask else 0
    except (LanememError, OSError) as error:
        errors.append(error)
    try:
        result["lessons"] += rules.dream(session)
        for _ in range(_MOST_PAGES if may_ask else 0):
            if not Wraps(session, DREAM).unwrapped(True, 1):
                break
            result["lessons"] += _propose(session)
        if result["lessons"]:
            skills.publish(session)
    except (LanememError, OSError) as error:
        errors.append(error)
    result["error"] = " ".join(map(describe, errors)) or None


def _propose(session: Session) -> list[Record]:
    """The proposer sees one audience's memories at a time, so that it cannot carry text to another."""
    wraps = Wraps(session, DREAM)
    package: Record = wraps.prepare(everyone=True) | {"task": "wrap", "continuity": None}
    try:
        whole = Proposal(package["token"])
        for audience in dict.fromkeys(map(_audience, package["memories"])):
            own = {
                key: [one for one in package[key] if _audience(one) == audience]
                for key in ("memories", "lessons")
            }
            names = {lesson["name"] for lesson in own["lessons"]}
            own |= {
                key: [name for name in package[key] if name in names]
                for key in ("stale", "crystal_candidates")
            }
            proposal = continuity.read(proposer.ask(session.settings, package | own), "the proposer's answer")
            for edit in proposal.edits:
                edit.user, edit.app, edit.seen_by = audience
            whole.edits += proposal.edits
        return list(wraps.save(whole, must_accept=True)["lessons"])
    finally:
        wraps.cancel()


def _audience(one: Record) -> tuple[str | None, str | None, str]:
    return one["user"], one["app"], one["visibility"]


def _session(settings: Settings) -> Session:
    """As main, in no lane. The caller's walls hold."""
    return Session(settings.replaced(agent=MAIN, run=None, lane=None, session=None, audience="direct"))


def _state(settings: Settings) -> Record:
    return files.read_state(settings.home.join("dream.json"))


def next_run(settings: Settings) -> float | None:
    """When a worker dreams next, if there is something new. After failures it waits longer and longer."""
    state, every = _state(settings), settings["dream.every"]
    if not (every and "since" in state):
        return None
    pause = max(min(every * 2 ** min(state.get("failures", 0), 20), _LONGEST_PAUSE), every)
    return float(min(state["since"], time.time()) + pause)


def start_clock(settings: Settings) -> None:
    """The pause counts from now if nothing is noted yet, or if the clock has gone back since."""
    state, now = _state(settings), time.time()
    if "since" not in state or state["since"] > now:
        files.write_state(settings.home.join("dream.json"), state | {"since": now})


def has_something_new(settings: Settings) -> bool:
    with suppress(LanememError), _session(settings) as session:
        session.pipeline.require_stores()
        if rules.has_something_new(session):
            return True
        has_ended = files.names_in(settings.home.ended_sessions)
        return proposer.is_configured(settings) and bool(
            has_ended or Wraps(session, DREAM).unwrapped(True, 1)
        )
    return False


def status(settings: Settings) -> Record:
    with _session(settings) as session:
        session.pipeline.require_stores()
    due = next_run(settings)
    return {
        "last": _state(settings).get("last"),
        "next": due and times.iso_of_seconds(max(due, time.time())),
        "every": settings["dream.every"],
        "something_new": has_something_new(settings),
        "proposer": settings["dream.client"] or (settings["dream.command"] and "command"),
    }
