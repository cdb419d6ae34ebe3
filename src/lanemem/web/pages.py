"""What each page shows. A function's name is that of its template."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable

from lanemem.api.context import with_notices
from lanemem.api.inbox import needs_person
from lanemem.api.memory import KINDS, GivenFilters
from lanemem.api.project import Project
from lanemem.api.runs import RUNNING
from lanemem.web import drawings

# Those of the path and of the query.
Parameters = dict[str, str]
# What a template gets, by name.
Variables = dict[str, object]
Page = Callable[[Project, Parameters], Variables]

_MOST_LISTED = 100
_MOST_RUNS = 20
_MOST_HITS = 30
_LOG_LINES = 400
_LOG_BYTES = 200_000
_LONGEST_LOG_LINE = 2000


def runs(project: Project, given: Parameters) -> Variables:
    # A run that cannot be read is not worth a line in the terminal at every refresh.
    listed = with_notices(project.runs, lambda notice: None).list(_MOST_RUNS)
    timeline = None
    if listed:
        timeline = drawings.timeline(project.run(listed[0]["run"]).records(), time.time())
    is_live = any(summary["status"] == RUNNING for summary in listed)
    return {"runs": listed, "timeline": timeline, "is_live": is_live}


def run(project: Project, given: Parameters) -> Variables:
    found = project.run(given["run"])
    records = found.records()
    return {
        "run": found.report(),
        "timeline": drawings.timeline(records, time.time()),
        "lanes": records.lanes,
        "is_live": records.record.status == RUNNING,
    }


def lane(project: Project, given: Parameters) -> Variables:
    found = project.run(given["run"])
    name = given["lane"]
    log: deque[str] = deque(maxlen=_LOG_LINES)
    for line in found.logs(name, most_bytes=_LOG_BYTES):  # It refuses a lane that the run does not have.
        log.append(line[:_LONGEST_LOG_LINE])
    summaries = {summary["name"]: summary for summary in found.summary()["lanes"]}
    return {
        "run": found.id,
        "lane": summaries[name],
        "record": found.records().lanes[name],
        "log": log,
        "is_live": summaries[name]["status"] == RUNNING,
    }


def inbox(project: Project, given: Parameters) -> Variables:
    unread = project.inbox.unread(collect=False)
    messages = []
    for message in reversed(unread.messages):
        messages.append({**message, "needs_person": needs_person(message)})
    messages.sort(key=lambda message: not message["needs_person"])
    return {
        "messages": messages[:_MOST_LISTED],
        "total": len(messages),
        "loops": project.loops.list()[:_MOST_LISTED],
        "behind": unread.behind,
    }


def search(project: Project, given: Parameters) -> Variables:
    query = given.get("q", "").strip()
    filters: GivenFilters = {}
    for name in ("author", "lane", "run", "kind", "since"):
        if value := given.get(name, "").strip():
            filters[name] = value
    if query:
        hits, behind = project.memory.detailed.recall(query, limit=_MOST_HITS, explain=True, **filters)
    else:
        hits, behind = project.memory.detailed.timeline(limit=_MOST_HITS, **filters)
    return {"query": query, "filters": filters, "hits": hits, "behind": behind, "kinds": KINDS}


def memory(project: Project, given: Parameters) -> Variables:
    hit, behind = project.memory.detailed.show(given["ref"], is_use=False)
    return {"hit": hit, "lessons": project.learning.lessons_citing(hit["ref"]), "behind": behind}


def lessons(project: Project, given: Parameters) -> Variables:
    known = project.learning.lessons()
    return {
        "lessons": known[:_MOST_LISTED],
        "total": len(known),
        "picture": drawings.associations(project.learning.graph()),
    }


def lesson(project: Project, given: Parameters) -> Variables:
    return {"lesson": project.learning.lesson(given["name"])}


def health(project: Project, given: Parameters) -> Variables:
    return {"status": project.maintenance.status(), "accounts": project.data.accounts()}


ROUTES: dict[str, Page] = {
    "/": runs,
    "/runs/{run}": run,
    "/runs/{run}/lanes/{lane}": lane,
    "/inbox": inbox,
    "/search": search,
    "/memories/{ref:path}": memory,
    "/lessons": lessons,
    "/lessons/{name:path}": lesson,
    "/health": health,
}
