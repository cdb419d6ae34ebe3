"""Looking lessons up, and what needs no wrap: placing one, feedback, and recording an outcome."""

from __future__ import annotations

from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.errors import LanememError, NotFound, UsageError, closest, unknown
from lanemem.learning import proposals
from lanemem.memory.entries import associations, lessons, tasks
from lanemem.memory.hits import Record
from lanemem.memory.index import entries
from lanemem.memory.index.filters import Filter
from lanemem.memory.language import likeness
from lanemem.text import fingerprint, one_line


def listed(
    session: Session, retired: bool = False, placement: str | None = None, min_confidence: float = 0
) -> list[Record]:
    wanted = placement and proposals.placement(placement)
    known = lessons.fold(session.read("entries", kind=lessons.KIND))
    shown = (
        one
        for one in known
        if one["placement"] == wanted or (not wanted and (retired or one["placement"] != lessons.COMPOST))
    )
    return lessons.by_standing(one for one in shown if one["confidence"] >= min_confidence)


def find(session: Session, name: str) -> Record:
    known, me = listed(session, retired=True), session.settings.identity
    named = [one for one in known if one["name"] == name.rpartition(f"#{lessons.KIND}:")[2]]
    exact = [one for one in named if (one["user"], one["app"]) == (me.user, me.app)]
    if exact or len(named) == 1:
        return max(exact or named, key=lambda one: one["line"] is not None)
    if named:
        raise LanememError(f"several users or apps have a lesson {name!r}. Say whose with --user or --app.")
    near = closest(name, (one["name"] for one in known))
    raise NotFound(
        f"there is no lesson {name[:80]!r} that you may see. "
        + (f"Did you mean {near!r}?" if near else "`lanemem lesson list` shows them.")
    )


def change(session: Session, lesson: Record, /, **fields: object) -> Record:
    """The change is as visible as the lesson."""
    me, walls = session.settings.identity, {key: lesson[key] for key in ("user", "app")}
    session.enter(
        entries.entry(lessons.KIND, lesson["name"], me, lesson["visibility"], line=lesson["line"], **fields)
        | walls
    )
    return next(
        one for one in listed(session, retired=True) if lessons.lineage_of(one) == lessons.lineage_of(lesson)
    )


def place(session: Session, name: str, placement: str, timeless: bool | None = None) -> Record:
    lesson, chosen, me = find(session, name), proposals.placement(placement), session.settings.identity
    if (me.user, me.app) != (me.user and lesson["user"], me.app and lesson["app"]):
        raise LanememError(f"{name} is every user's and app's, so move it with no user or app set.")
    if chosen == lessons.COMPOST and (lesson["timeless"] if timeless is None else timeless):
        raise LanememError(
            f"{name} is timeless, so it is never composted. If that was wrong, add --no-timeless."
        )
    return change(session, lesson, placement=chosen, timeless=timeless)


def feedback(session: Session, name: str, helpful: bool, session_id: str | None = None) -> Record:
    """Within one session, the same verdict counts once."""
    session_id = session.settings["session"] or session_id
    return change(
        session, find(session, name), helpful=helpful, session=session_id and fingerprint(session_id)
    )


def topics(session: Session, name: str | None = None, **scope: str | None) -> list[Record]:
    """With a scope, the topics for which one standing citation matches all of it."""
    found = [
        topic
        for topic in lessons.topics(listed(session))
        if name is None or topic["name"] == likeness.slug(name)
    ]
    if any(scope.values()):
        refs = sorted({ref for topic in found for ref in _standing(topic)})
        narrowing = Filter.checked(**scope)._asdict()
        matching = set(session.read("within", narrowing=narrowing, refs=refs))
        found = [topic for topic in found if matching & _standing(topic)]
    if name is not None and not found:
        raise NotFound(f"there is no topic {name[:80]!r} in that scope. `lanemem topics` lists them.")
    return found


def _standing(topic: Record) -> set[str]:
    return {ref for lesson in topic["lessons"] for ref in lessons.standing(lesson)}


def suggest(
    session: Session, traits: dict[str, str | None], limit: int = 5, min_confidence: float = 0.3
) -> list[Record]:
    if limit < 1:
        raise UsageError("the limit must be a whole number, 1 or more.")
    if not 0 <= min_confidence <= 1:
        raise UsageError("the least confidence must be a number from 0 to 1.")
    return lessons.suggested(listed(session), traits, limit, min_confidence)


def links(session: Session) -> list[Record]:
    return associations.fold(session.read("entries", kind="link"))


def graph(session: Session, min_strength: float = 0) -> Record:
    found = [link for link in links(session) if link["strength"] >= min_strength]
    refs = sorted({link[end] for link in found for end in "ab"})
    nodes = {
        s["ref"]: {"ref": s["ref"], "kind": s["kind"], "text": one_line(s["text"], 200)}
        for s in session.read("sources", refs=refs, cursors=[])
    }
    return {
        "nodes": list(nodes.values()),
        "links": [link for link in found if link["a"] in nodes and link["b"] in nodes],
    }


def history(session: Session, limit: int) -> list[Record]:
    """The saved wraps and dreams that the caller may see, the newest first, with what each changed."""
    saved = [row for row in session.read("entries", kind="wrap") if row["fields"]["state"] == "saved"]
    rows = session.read("entries", kind=lessons.KIND)
    changed = {row["fields"].get("wrap") for row in rows}
    told = [row for row in saved if row["key"] == "session" or row["fields"]["token"] in changed][-limit:]
    return [
        {"token": row["fields"]["token"], "at": row["at"], "agent": row["agent"], "series": row["key"]}
        | {"affect": row["fields"].get("affect"), "problems": row["fields"].get("problems", [])}
        | {"changes": _changes(rows, row["fields"]["token"])}
        for row in reversed(told)
    ]


def _changes(rows: list[Record], token: str) -> list[Record]:
    changes = []
    for place, row in enumerate(rows):
        if row["fields"].get("wrap") == token:
            earlier = [other for other in rows[:place] if lessons.lineage(other) == lessons.lineage(row)]
            states = [next(iter(lessons.fold(steps)), None) for steps in (earlier, [*earlier, row])]
            before, after = (
                state and {key: state[key] for key in ("text", "level", "placement", "cites")}
                for state in states
            )
            changes += [{"name": row["key"], "before": before, "after": after}] if after else []
    return changes


def record_outcome(
    session: Session, task: str, result: str, traits: Record, attempts: int | None = None
) -> str:
    if result not in tasks.RESULTS:
        raise UsageError(unknown("result", result, tasks.RESULTS))
    if not task.strip():
        raise UsageError("the task is empty. Say what was done.")
    envelope = session.writer.envelope("outcome", **tasks.outcome(task, result, traits, attempts=attempts))
    session.send(envelope)
    return ref_of(envelope)
