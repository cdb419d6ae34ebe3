"""What a `forget` or a `prune` takes: the rows that were named, and all that was derived from them."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from lanemem import times
from lanemem.client.session import Session
from lanemem.errors import NotFound
from lanemem.home import Home
from lanemem.identity import MAIN, split_ref
from lanemem.learning import catalog
from lanemem.memory import contents, lessons, likeness, selecting
from lanemem.memory.hits import Record
from lanemem.memory.selecting import MEMORY, MESSAGE, Found

_COUNTED = {
    MEMORY: "memories",
    "capture": "captures",
    MESSAGE: "messages",
    "lesson": "lessons",
    "loop": "loops",
    "post": "posts",
    "continuity": "continuity",
}

# An entry's type and key, with the walls that it lies behind.
Subject = tuple[str, str, str | None, str | None, str | None]


@dataclass
class Selection:
    # The values of agent, run, lane, user and app, if everything that has them is meant.
    scope: Mapping[str, str]
    rows: list[Found] = field(default_factory=list)
    entries: list[Record] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        things = {
            _subject(entry)
            for entry in self.entries
            if entry["fields"].keys() & {"text", "state", "context", "decisions"} and entry["type"] != "wrap"
        }
        found = Counter([row.what for row in self.rows] + [thing[0] for thing in things])
        return {name: found[what] for what, name in _COUNTED.items()}

    def texts(self) -> Iterator[str]:
        for row in self.rows:
            yield from (row.title, row.text)
        for entry in self.entries:
            names = ("state", "decisions", "context") if entry["type"] == "continuity" else ("text", "note")
            yield from (entry["fields"].get(name, "") for name in names)


def by_refs(session: Session, refs: list[str], scope: Mapping[str, str]) -> Selection:
    """Only what the caller may see. A ref may also be the id of a message, a loop or a post."""
    ids: dict[str, list[str]] = {}
    subjects: set[Subject] = set()
    for ref in refs:
        try:
            hit = session.ask(session.show_request(ref)).value
        except NotFound:
            key = split_ref(ref)[1]
            found = [
                row for kind in ("loop", "post") for row in session.read("entries", kind=kind, keys=[key])
            ]
            subjects |= set(map(_subject, found))
            if session.read("messages", ids=[key]):
                ids.setdefault(session.settings.identity.agent, []).append(key)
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
    return Selection({}, rows + _verifications(home, rows))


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
    ids: dict[str, list[str]] = {}
    for row in rows:
        ids.setdefault(row.agent, []).append(row.id)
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
    subjects |= {_subject(entry) for entry in own if "text" in entry["fields"]}
    sources = {row.made_of for row in rows}
    subjects |= {_subject(e) for e in entries if e["type"] == "loop" and f"loop:{e['key']}" in sources}
    rows = list({row.ref: row for row in (*rows, *_twins(home, rows, subjects))}.values())
    derived = _Derived(rows, entries)
    subjects |= {_subject(entry) for entry in entries if derived.founds(entry)}
    chosen = {(entry["id"], entry["place"]) for entry in own}
    taken = [
        e for e in entries if _subject(e) in subjects or (e["id"], e["place"]) in chosen or derived.holds(e)
    ]
    return Selection(scope, rows + _verifications(home, rows), taken)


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


def _subject(entry: Record) -> Subject:
    return entry["type"], *lessons.lineage(entry)


class _Derived:
    def __init__(self, rows: list[Found], entries: list[Record]) -> None:
        self._rows = {row.ref: row for row in rows if row.what == MEMORY}
        self._refs = {row.ref for row in rows}
        self._wrapped = {
            e["fields"]["token"]: e["fields"]["refs"]
            for e in entries
            if e["type"] == "wrap" and "refs" in e["fields"]
        }
        self._terms = cache(lambda ref: likeness.terms(self._rows[ref].text))
        # Words of the forgotten memories that earlier summaries took up, and that later ones may carry on.
        self._carried: dict[Subject, frozenset[str]] = {}

    def founds(self, entry: Record) -> bool:
        """Whether the whole of its lesson or post has to go."""
        fields = entry["fields"]
        if entry["type"] == "post" and "file" in fields:
            same_file = (ref for ref, row in self._rows.items() if row.made_of == f"file:{fields['file']}")
            return any(
                likeness.terms(fields["text"].partition("\n")[2]) <= self._terms(ref)
                and self._rows[ref].at == times.parse(entry["at"])
                for ref in same_file
            )
        return any(citation["ref"] in self._refs for citation in fields.get("evidence", ()))

    def holds(self, entry: Record) -> bool:
        """For entries in the order in which they were stored. A summary cites nothing, so words must tell."""
        fields = entry["fields"]
        if entry["type"] == "link":
            return not self._refs.isdisjoint(fields["refs"])
        if entry["type"] != "continuity":
            return False
        said = likeness.terms(" ".join(fields.get(name, "") for name in ("state", "decisions", "context")))
        wrapped = (self._terms(ref) for ref in self._wrapped.get(fields.get("wrap"), ()) if ref in self._rows)
        quoted = (terms for terms in map(self._terms, self._rows) if len(terms & said) * 2 > len(terms))
        shared = said & self._carried.get(_subject(entry), frozenset()).union(*wrapped, *quoted)
        self._carried[_subject(entry)] = self._carried.get(_subject(entry), frozenset()) | shared
        return bool(shared)
