"""Making a selection: the rows that were named, and all that was derived from them."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from lanemem.access.session import Session
from lanemem.data.deriving import Derived
from lanemem.data.selection import Selection, Subject, subject
from lanemem.data.text_search import TextSearch
from lanemem.errors import NotFound
from lanemem.home import Home
from lanemem.identity import MAIN, Identity, split_ref
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.reading.reads import Request
from lanemem.memory.upkeep import contents, selecting
from lanemem.memory.upkeep.selecting import MESSAGE, Found
from lanemem.text import squeezed

_MOST_COPIES = 20


def by_refs(session: Session, refs: list[str], scope: Mapping[str, str]) -> Selection:
    """Only what the caller may see. A ref may also be the id of a message, a loop or a post."""
    ids: dict[str, list[str]] = {}
    subjects: set[Subject] = set()
    for ref in refs:
        try:
            hit = session.ask(session.show_request(ref)).value
        except NotFound:
            owner, key = split_ref(ref)
            found = [
                row for kind in ("loop", "post") for row in session.read("entries", kind=kind, keys=[key])
            ]
            subjects |= set(map(subject, found))
            me = session.settings.identity
            reader = Identity(owner or me.agent, None, None, me.user, me.app, me.shared)
            if session.reader.ask(Request("messages", {"ids": [key]}), reader).value:
                ids.setdefault(reader.agent, []).append(key)
            elif not found:
                raise
            continue
        if "lesson" in hit:
            subjects.add((lessons.KIND, *lessons.lineage_of(catalog.find(session, hit["lesson"]["name"]))))
        else:
            ids.setdefault(hit["agent"], []).append(hit["id"])
    selection = _with_derived(session.settings.home, scope, ids, subjects)
    selection.scope = {}
    if not (selection.rows or selection.entries):
        raise NotFound("none of these refs has the values that the flags name, so nothing was forgotten.")
    return selection


def by_scope(home: Home, scope: Mapping[str, str]) -> Selection:
    return _with_derived(home, scope, None, set())


def older_than(home: Home, scope: Mapping[str, str], before: int) -> Selection:
    """What lessons cite is spared, so nothing that was derived has to go."""
    entries = _all_entries(home)
    cited = {citation["ref"] for entry in entries for citation in entry["fields"].get("evidence", ())}
    rows = [row for row in _matching(home, scope, None, before) if row.ref not in cited]
    rows = _without_corrections(home, rows)
    return Selection({}, rows + _verifications(home, rows))


def _without_corrections(home: Home, rows: list[Found]) -> list[Found]:
    """A memory that replaces one which stays has to stay too, or the old one would be current again."""
    replacing = {
        f"{agent}#{memory_id}": refs
        for agent, store in _stores(home, home.agents())
        for memory_id, refs in selecting.replacing(store)
    }
    replaced = _by_agent(ref for refs in replacing.values() for ref in refs)
    going = {row.ref for row in rows}
    staying = {row.ref for row in _matching(home, {}, replaced, None)} - going
    while spared := {ref for ref in going & replacing.keys() if not staying.isdisjoint(replacing[ref])}:
        going, staying = going - spared, spared
    return [row for row in rows if row.ref in going]


def _by_agent(refs: Iterable[str]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for agent, _, key in (ref.partition("#") for ref in refs):
        ids.setdefault(agent, []).append(key)
    return ids


def _stores(home: Home, agents: Iterable[str]) -> Iterator[tuple[str, sqlite3.Connection]]:
    for agent in sorted(set(agents).intersection(home.agents())):
        with contents.snapshot(home.store(agent)) as store:
            if store:
                yield agent, store


def _matching(
    home: Home, scope: Mapping[str, str], ids: dict[str, list[str]] | None, before: int | None
) -> list[Found]:
    agents = [
        agent for agent in (home.agents() if ids is None else ids) if scope.get("agent", agent) == agent
    ]
    rest = {key: value for key, value in scope.items() if key != "agent"}
    return [
        row
        for agent, store in _stores(home, agents)
        for row in selecting.matching(store, agent, rest, ids[agent] if ids else None, before)
    ]


def _all_entries(home: Home) -> list[Record]:
    return [entry for agent, store in _stores(home, [MAIN]) for entry in selecting.all_entries(store, agent)]


def _verifications(home: Home, rows: list[Found]) -> list[Found]:
    ids = _by_agent(row.ref for row in rows)
    return [
        found
        for agent, store in _stores(home, list(ids))
        for found in selecting.verifications(store, agent, ids[agent])
    ]


def _with_derived(
    home: Home, scope: Mapping[str, str], ids: dict[str, list[str]] | None, subjects: set[Subject]
) -> Selection:
    entries, rows = _all_entries(home), _matching(home, scope, ids, None)
    # What says only how far something was read stays, unless its very user or app is to go.
    is_walled = "user" in scope or "app" in scope
    own = [
        e
        for e in entries
        if ids is None
        and all(e[key] == scope[key] for key in scope)
        and (is_walled or e["type"] not in ("wrap", "intake"))
    ]
    subjects |= {subject(entry) for entry in own if "text" in entry["fields"]}
    quoting, copies = _holding_the_same(home, rows)
    rows += quoting
    sources = {row.made_of for row in rows}
    subjects |= {subject(e) for e in entries if e["type"] == "loop" and f"loop:{e['key']}" in sources}
    rows = list({row.ref: row for row in (*rows, *_twins(home, rows, subjects))}.values())
    derived = Derived(rows, entries, lambda refs: _matching(home, {}, _by_agent(refs), None))
    subjects |= {subject(entry) for entry in entries if derived.founds(entry)}
    chosen = {(entry["id"], entry["place"]) for entry in own}
    taken = [
        e for e in entries if subject(e) in subjects or (e["id"], e["place"]) in chosen or derived.holds(e)
    ]
    going = {row.ref for row in rows}
    selection = Selection(scope, rows + _verifications(home, rows), taken)
    kept = (row.ref for row in copies if row.ref not in going and not selection.is_foreign(row._asdict()))
    selection.copies = list(islice(kept, _MOST_COPIES))
    return selection


def _holding_the_same(home: Home, rows: list[Found]) -> tuple[list[Found], list[Found]]:
    """Those that quote a row as lanemem printed it, such as a job's output, and those that only repeat it."""
    refs = {row.ref for row in rows}
    printed, longest = TextSearch([], refs), TextSearch.of_longest_lines(row.text for row in rows)
    in_full = TextSearch((squeezed(row.text) for row in rows), whole=True)
    quoting, copies = [], []
    for agent, store in _stores(home, home.agents() if rows else ()):
        for row in selecting.matching(store, agent, {}, None, None):
            if row.ref in refs:
                continue
            if "#" in row.text and printed.occur_in(row.text):
                quoting.append(row)
            elif longest.occur_in(row.text) and in_full.occur_in(squeezed(row.text)):
                copies.append(row)
    return quoting, copies


def _twins(home: Home, rows: list[Found], subjects: set[Subject]) -> Iterator[Found]:
    """A message and the memory that was made of it hold one text, and so do a loop and its memory."""
    messages: dict[str, list[str]] = {}
    for row in rows:
        if (row.made_of or "").startswith("message:"):
            messages.setdefault(row.agent, []).append(str(row.made_of).removeprefix("message:"))
    yield from _matching(home, {}, messages, None)
    loops = [f"loop:{key}" for kind, key, *_ in subjects if kind == "loop"]
    for agent, store in _stores(
        home, home.agents() if loops else {row.agent for row in rows if row.what == MESSAGE}
    ):
        yield from selecting.made_of(
            store,
            agent,
            loops + [f"message:{row.id}" for row in rows if row.what == MESSAGE and row.agent == agent],
        )
