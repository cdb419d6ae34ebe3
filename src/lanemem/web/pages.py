"""What each page shows. A function's name is that of its template."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator

from lanemem.api.inbox import Message, Unread, needs_person
from lanemem.api.memory import KINDS, Answer, Found, GivenFilters
from lanemem.api.oversight import Diff
from lanemem.api.run import Run
from lanemem.errors import LanememError
from lanemem.web import drawings
from lanemem.web.visit import Visit

# What a template gets, by name.
Variables = dict[str, object]
Page = Callable[[Visit], Variables]

# How many of each a screen shows.
_LISTED = 100
_ATTEMPTS = 20
_MEMORIES_GIVEN = 20
_NEEDS = 20
_RUNS = 20
_LATEST_RUNS = 5
_HITS = 30
_MOST_MATCHES = 300
_EVENTS = 15
_FEATURES_ON_A_CARD = 12
_LOG_LINES = 400
_LOG_BYTES = 200_000
_LONGEST_LOG_LINE = 2000
_DIFF_LINES = 1000


def overview(visit: Visit) -> Variables:
    seen = visit.project.oversight.overview()
    timeline = None
    if seen.runs:
        latest = visit.project.run(seen.runs[0]["run"])
        events = visit.project.oversight.events_so_far(latest)
        timeline = drawings.timeline(latest.records(), events, time.time())
    return {
        "needs": visit.rows(seen.needs, _NEEDS),
        "runs": seen.runs[:_LATEST_RUNS],
        "run_count": len(seen.runs),
        "timeline": timeline,
    }


def runs(visit: Visit) -> Variables:
    return {"runs": visit.rows(visit.project.oversight.runs(), _RUNS)}


def run(visit: Visit) -> Variables:
    found = visit.project.run(visit.names["run"])
    oversight = visit.project.oversight
    report, records, events = found.report(), found.records(), oversight.events_so_far(found)
    return {
        "run": report,
        "needs": visit.rows(oversight.needs_of(found), _NEEDS, "needs"),
        "timeline": drawings.timeline(records, events, time.time()),
        "lanes": records.lanes,
        "features_on_a_card": _FEATURES_ON_A_CARD,
        "events": visit.rows(events[::-1], _EVENTS, "events"),
    }


def lane(visit: Visit) -> Variables:
    found, name = visit.project.run(visit.names["run"]), visit.names["lane"]
    oversight = visit.project.oversight
    log: deque[str] = deque(maxlen=_LOG_LINES)
    for line in found.logs(name, most_bytes=_LOG_BYTES):  # It refuses a lane that the run does not have.
        log.append(line[-_LONGEST_LOG_LINE:])
    summary = found.summary()
    record = found.records().lanes[name]
    needs = [need for need in oversight.needs_of(found) if need.lane in (name, None)]
    return {
        "run": summary,
        "lane": next(one for one in summary["lanes"] if one["name"] == name),
        "record": record,
        "needs": visit.rows(needs, _NEEDS, "needs"),
        "features": visit.rows(record.checklist.features, _LISTED, "features"),
        "attempts": visit.rows(record.attempts[::-1], _ATTEMPTS, "attempts"),
        "given": visit.rows(
            visit.listed(lambda: oversight.memory_given(found, name)), _MEMORIES_GIVEN, "given"
        ),
        "diffs": _diffs(visit, found, name),
        "log": log,
    }


def _diffs(visit: Visit, found: Run, name: str) -> list[Diff]:
    try:
        return visit.project.oversight.diffs(found, name, _DIFF_LINES)
    except LanememError as error:  # The repository may be gone, or its commits collected.
        visit.note(f"The lane's changes cannot be read: {error}")
        return []


def whole_log(visit: Visit) -> Iterator[str]:
    return visit.project.run(visit.names["run"]).logs(visit.names["lane"])


def whole_diff(visit: Visit) -> Iterator[str]:
    found = visit.project.run(visit.names["run"])
    diffs = visit.project.oversight.diffs(found, visit.names["lane"], None)
    return (line for diff in diffs for line in (f"# {diff.title}", *diff.lines))


def inbox(visit: Visit) -> Variables:
    unread = visit.part(lambda: visit.project.inbox.unread(collect=False), Unread([], None))
    visit.note(unread.behind)
    in_file = visit.project.inbox.in_file()
    messages: list[Message] = [*unread.messages, *in_file][::-1]
    messages.sort(key=lambda message: not needs_person(message))
    return {
        "messages": visit.rows(messages, _LISTED),
        "in_file": {message["id"] for message in in_file},
        "needs_person": needs_person,
        "loops": visit.rows(visit.listed(visit.project.loops.list), _LISTED, "loops"),
    }


def search(visit: Visit) -> Variables:
    memory = visit.project.memory.detailed
    query = visit.query.get("q", "").strip()
    filters: GivenFilters = {}
    for name in ("author", "lane", "run", "kind", "since"):
        if value := visit.query.get(name, "").strip():
            filters[name] = value
    nothing: Found = Answer([], None)
    total = None
    if query:
        found = visit.part(
            lambda: memory.recall(query, limit=_MOST_MATCHES, explain=True, **filters), nothing
        )
    else:
        found = visit.part(lambda: memory.timeline(limit=visit.screen("page") * _HITS, **filters), nothing)
        total = visit.part(lambda: memory.count(**filters), len(found.value))
    visit.note(found.behind)
    return {
        "query": query,
        "filters": filters,
        "hits": visit.rows(found.value, _HITS, total=total),
        "most_matches": _MOST_MATCHES,
        "kinds": KINDS,
    }


def memory(visit: Visit) -> Variables:
    hit, behind = visit.project.memory.detailed.show(visit.names["ref"], is_use=False)
    visit.note(behind)
    return {"hit": hit, "lessons": visit.listed(lambda: visit.project.learning.lessons_citing(hit["ref"]))}


def lessons(visit: Visit) -> Variables:
    learning = visit.project.learning
    links = picture = None
    if graph := visit.part(learning.graph, None):
        links = visit.rows(graph["links"], drawings.LINKS_IN_A_PICTURE, "links")
        picture = drawings.associations(graph, links.shown)
    return {
        "lessons": visit.rows(visit.listed(learning.lessons), _LISTED),
        "links": links,
        "picture": picture,
    }


def lesson(visit: Visit) -> Variables:
    return {"lesson": visit.project.learning.lesson(visit.names["name"])}


def health(visit: Visit) -> Variables:
    status = visit.project.oversight.health()
    visit.project.oversight.runs()  # Each one that cannot be read becomes a problem of the visit.
    return {"status": status, "accounts": visit.part(visit.project.data.accounts, None)}


ROUTES: dict[str, Page] = {
    "/": overview,
    "/runs": runs,
    "/runs/{run}": run,
    "/runs/{run}/lanes/{lane}": lane,
    "/inbox": inbox,
    "/search": search,
    "/memories/{ref:path}": memory,
    "/lessons": lessons,
    "/lessons/{name:path}": lesson,
    "/health": health,
}
# What is too long for a page, as plain text.
TEXT_ROUTES: dict[str, Callable[[Visit], Iterator[str]]] = {
    "/runs/{run}/lanes/{lane}/log": whole_log,
    "/runs/{run}/lanes/{lane}/diff": whole_diff,
}
