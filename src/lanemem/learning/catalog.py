"""Looking up lessons, topics and associations, and what needs no wrap: placing a lesson, and feedback."""

from __future__ import annotations

from typing import TypedDict, Unpack

from lanemem.access.session import Session
from lanemem.access.writer import ref_of
from lanemem.errors import LanememError, NotFound, UsageError, closest, unknown
from lanemem.learning import proposals
from lanemem.memory.entries import associations, lessons, task_outcomes
from lanemem.memory.entries.associations import Association
from lanemem.memory.entries.lessons import Lesson, Topic
from lanemem.memory.index import entries
from lanemem.memory.index.entries import LessonFields
from lanemem.memory.index.filters import GivenFilters
from lanemem.memory.language import likeness
from lanemem.text import fingerprint, one_line


class GraphNode(TypedDict):
    ref: str
    kind: str
    text: str


class Graph(TypedDict):
    """Memories that were cited together, and their associations, the strongest first."""

    nodes: list[GraphNode]
    links: list[Association]


def listed(
    session: Session, retired: bool = False, placement: str | None = None, min_confidence: float = 0
) -> list[Lesson]:
    """The best proven first. Composted ones come with `retired`, or by their placement."""
    if session.settings.no_memory:
        return []
    wanted = set(lessons.PLACEMENTS)
    if placement:
        wanted = {proposals.placement(placement)}
    elif not retired:
        wanted.remove(lessons.COMPOST)
    found = []
    for lesson in lessons.fold(session.entries(lessons.KIND)):
        if lesson["placement"] in wanted and lesson["confidence"] >= min_confidence:
            found.append(lesson)
    return lessons.best_first(found)


def find(session: Session, name: str) -> Lesson:
    """By its name or its ref. Of several, that of the caller's own user and app."""
    me = session.settings.identity
    known = listed(session, retired=True)
    bare_name = name.rpartition(f"#{lessons.KIND}:")[2]
    named = [lesson for lesson in known if lesson["name"] == bare_name]
    if len(named) == 1:
        return named[0]
    own = [lesson for lesson in named if (lesson["user"], lesson["app"]) == (me.user, me.app)]
    if own:
        # One that began out of others' sight comes before the team's.
        return max(own, key=lambda lesson: lesson["line"] is not None)
    if named:
        raise LanememError(f"several users or apps have a lesson {name!r}. Say whose with --user or --app.")
    hint = "`lanemem lesson list` shows them."
    near = closest(name, [lesson["name"] for lesson in known])
    if near:
        hint = f"Did you mean {near!r}?"
    raise NotFound(f"there is no lesson {name[:80]!r} that you may see. {hint}")


def suggest(
    session: Session, traits: dict[str, str | None], limit: int = 5, min_confidence: float = 0.3
) -> list[Lesson]:
    if limit < 1:
        raise UsageError("the limit must be a whole number, 1 or more.")
    if not 0 <= min_confidence <= 1:
        raise UsageError("the least confidence must be a number from 0 to 1.")
    return lessons.suggested(listed(session), traits, limit, min_confidence)


def change(session: Session, lesson: Lesson, /, **fields: Unpack[LessonFields]) -> Lesson:
    """Store a change that is as visible as the lesson, and return the lesson as it is then."""
    fields["line"] = lesson["line"]
    me = session.settings.identity
    entry = entries.entry(lessons.KIND, lesson["name"], me, lesson["visibility"], **fields)
    entry["user"] = lesson["user"]
    entry["app"] = lesson["app"]
    session.enter(entry)
    for changed in listed(session, retired=True):
        if lessons.lineage_of(changed) == lessons.lineage_of(lesson):
            return changed
    raise NotFound(f"the lesson {lesson['name']!r} was forgotten meanwhile.")


def place(session: Session, name: str, placement: str, timeless: bool | None = None) -> Lesson:
    lesson = find(session, name)
    chosen = proposals.placement(placement)
    me = session.settings.identity
    if (me.user and me.user != lesson["user"]) or (me.app and me.app != lesson["app"]):
        raise LanememError(f"{name} is every user's and app's, so move it with no user or app set.")
    stays_timeless = timeless or (timeless is None and lesson["timeless"])
    if chosen == lessons.COMPOST and stays_timeless:
        raise LanememError(
            f"{name} is timeless, so it is never composted. If that was wrong, add --no-timeless."
        )
    return change(session, lesson, placement=chosen, timeless=timeless)


def feedback(session: Session, name: str, helpful: bool, session_id: str | None = None) -> Lesson:
    """Within one session, the same verdict counts once."""
    lesson = find(session, name)
    session_id = session.settings["session"] or session_id
    if session_id:
        return change(session, lesson, helpful=helpful, session=fingerprint(session_id))
    return change(session, lesson, helpful=helpful)


def topics(session: Session, name: str | None = None, **filters: Unpack[GivenFilters]) -> list[Topic]:
    """With filters, the topics for which one citation that is not superseded passes all of them."""
    found = lessons.topics(listed(session))
    if name is not None:
        found = [topic for topic in found if topic["name"] == likeness.slug(name)]
    if any(filters.values()):
        cited: set[str] = set()
        for topic in found:
            cited |= active_refs(topic["lessons"])
        passing = set(session.within(sorted(cited), **filters))
        found = [topic for topic in found if passing & active_refs(topic["lessons"])]
    if name is not None and not found:
        raise NotFound(f"there is no topic {name[:80]!r} in that scope. `lanemem topics` lists them.")
    return found


def active_refs(found: list[Lesson]) -> set[str]:
    """What any of these lessons cites, and has not superseded."""
    refs: set[str] = set()
    for lesson in found:
        refs |= lessons.active_refs(lesson)
    return refs


def links(session: Session) -> list[Association]:
    return associations.fold(session.entries("link"))


def graph(session: Session, min_strength: float = 0) -> Graph:
    strong = [link for link in links(session) if link["strength"] >= min_strength]
    refs: set[str] = set()
    for link in strong:
        refs.update((link["a"], link["b"]))
    nodes = {}
    for source in session.sources(sorted(refs), cursors=[]):
        text = one_line(source["text"], 200)
        nodes[source["ref"]] = GraphNode(ref=source["ref"], kind=source["kind"], text=text)
    visible = [link for link in strong if link["a"] in nodes and link["b"] in nodes]
    return {"nodes": list(nodes.values()), "links": visible}


def record_outcome(
    session: Session, task: str, result: str, traits: dict[str, object], attempts: int | None = None
) -> str:
    if result not in task_outcomes.RESULTS:
        raise UsageError(unknown("result", result, task_outcomes.RESULTS))
    if not task.strip():
        raise UsageError("the task is empty. Say what was done.")
    envelope = session.writer.envelope(
        "outcome", **task_outcomes.outcome(task, result, traits, attempts=attempts)
    )
    session.send(envelope)
    return ref_of(envelope)
