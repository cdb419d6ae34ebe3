"""What each page shows. A function's name is that of its template."""

from __future__ import annotations

import time
from collections import deque
from itertools import islice

from lanemem.access import overview
from lanemem.access.session import Session
from lanemem.errors import NotFound, unknown
from lanemem.inbox import loops, messages
from lanemem.learning import catalog
from lanemem.memory.hits import Record
from lanemem.memory.kinds import KINDS
from lanemem.orchestrator import reports
from lanemem.runs import logs, model, summaries
from lanemem.runs import store as all_runs
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.store import Run
from lanemem.web import drawings

Given = dict[str, str]

_MOST_LISTED = 100
_MOST_RUNS = 20
_LOG_LINES = 400
_FILTERS = ("author", "lane", "run", "kind", "since")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _read_run(session: Session, given: Given) -> tuple[Run, RunRecord, dict[str, LaneRecord]]:
    found = all_runs.find_run(session.settings, given["run"])
    return reports.read_run(found)


def runs(session: Session, given: Given) -> Record:
    readable = reports.readable_runs(session.settings, lambda complaint: None)
    found = list(islice(readable, _MOST_RUNS))
    listed = [summaries.of_run(*one) for one in found]
    return {
        "runs": listed,
        "timeline": drawings.timeline(found[0][1], found[0][2], time.time()) if found else None,
        "is_live": any(one["status"] == model.RUNNING for one in listed),
    }


def run(session: Session, given: Given) -> Record:
    found, record, lanes = _read_run(session, given)
    timeline = drawings.timeline(record, lanes, time.time())
    return {
        "run": reports.report(session, found),
        "timeline": timeline,
        "lanes": lanes,
        "is_live": record.status == model.RUNNING,
    }


def lane(session: Session, given: Given) -> Record:
    found, record, lanes = _read_run(session, given)
    if given["lane"] not in lanes:
        raise NotFound(unknown("lane", given["lane"], lanes))
    summary = next(
        one for one in summaries.of_run(found, record, lanes)["lanes"] if one["name"] == given["lane"]
    )
    log = deque(
        (
            line[:2000]
            for line in logs.lines(found, given["lane"], follow=False, raw=False, most_bytes=200_000)
        ),
        _LOG_LINES,
    )
    return {
        "run": found.id,
        "lane": summary,
        "record": lanes[given["lane"]],
        "log": log,
        "is_live": summary["status"] == model.RUNNING,
    }


def inbox(session: Session, given: Given) -> Record:
    unread, behind = messages.unread(session)
    marked = [message | {"needs_person": messages.needs_person(message)} for message in reversed(unread)]
    marked.sort(key=lambda message: not message["needs_person"])
    return {
        "messages": marked[:_MOST_LISTED],
        "total": len(unread),
        "loops": loops.listed(session)[:_MOST_LISTED],
        "behind": behind,
    }


def search(session: Session, given: Given) -> Record:
    query = given.get("q", "").strip()
    narrowing: Record = {name: given[name].strip() for name in _FILTERS if given.get(name, "").strip()}
    request = (
        session.recall_request(query, limit=30, explain=True, **narrowing)
        if query
        else session.request("timeline", 30, narrowing)
    )
    hits, behind = session.ask(request)
    return {"query": query, "narrowing": narrowing, "hits": hits, "behind": behind, "kinds": KINDS}


def memory(session: Session, given: Given) -> Record:
    hit, behind = session.ask(session.show_request(given["ref"]))
    citing = [one for one in catalog.listed(session) if any(c["ref"] == hit["ref"] for c in one["evidence"])]
    return {"hit": hit, "lessons": citing, "behind": behind}


def lessons(session: Session, given: Given) -> Record:
    known = catalog.listed(session)
    return {
        "lessons": known[:_MOST_LISTED],
        "total": len(known),
        "picture": drawings.associations(catalog.graph(session)),
    }


def lesson(session: Session, given: Given) -> Record:
    return {"lesson": catalog.find(session, given["name"])}


def health(session: Session, given: Given) -> Record:
    return {"status": overview.status(session.pipeline)}


ROUTES = {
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
