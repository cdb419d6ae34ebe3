"""What a `forget` or a `prune` takes: the rows that were named, and all that was derived from them."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from lanemem import files, times
from lanemem.access.session import Session
from lanemem.data.text_search import TextSearch
from lanemem.errors import LanememError, NotFound
from lanemem.home import Home
from lanemem.identity import MAIN, Identity, split_ref
from lanemem.learning import catalog
from lanemem.learning.proposals import SECTIONS
from lanemem.memory.entries import lessons
from lanemem.memory.index.entries import AnyEntry
from lanemem.memory.language import likeness
from lanemem.memory.upkeep import contents, selecting
from lanemem.memory.upkeep.selecting import CAPTURE, MEMORY, MESSAGE, Found, PlacedEntry
from lanemem.runs.database import RunDatabase
from lanemem.runs.model import RunRecord
from lanemem.runs.store import Run
from lanemem.text import squeezed

_MOST_COPIES = 20
_COUNTED_AS = {
    MEMORY: "memories",
    CAPTURE: "captures",
    MESSAGE: "messages",
    "lesson": "lessons",
    "loop": "loops",
    "post": "posts",
    "continuity": "continuity",
}

# Values of agent, run, lane, user and app.
Scope = Mapping[str, str]
# The ids of rows, by the agent whose store has them.
Ids = dict[str, list[str]]
# The lesson, loop or post that an entry is a step of: its type, its key and its owner scope.
Subject = tuple[str, str, str | None, str | None, str | None]


@dataclass
class Selection:
    # Empty, unless everything that has these values is meant.
    scope: Scope
    rows: list[Found] = field(default_factory=list)
    entries: list[PlacedEntry] = field(default_factory=list)
    # Refs of what stays, though it has the same words.
    copies: list[str] = field(default_factory=list)

    def is_foreign(self, user: object, app: object) -> bool:
        """Whether something of this user and app can hold none of the text, since they never saw it."""
        return not any(_may_see((user, app), owner) for owner in self._owner_scopes)

    @cached_property
    def _owner_scopes(self) -> set[tuple[str | None, str | None]]:
        scopes = {(row.user, row.app) for row in self.rows_with_text()}
        for entry in self.entries:
            scopes.add((entry["user"], entry["app"]))
        return scopes

    def rows_with_text(self) -> list[Found]:
        return [row for row in self.rows if row.text or row.title]

    def examples(self, most: int) -> list[tuple[str, str]]:
        """Names and texts: some of the rows, and some of what was derived."""
        rows = [(row.ref, row.text or row.title) for row in self.rows_with_text()[:most]]
        derived = {}
        for entry in self.entries:
            if text := " ".join(texts_of(entry)).strip():
                derived[f"{entry['type']} {entry['key']}"] = text
        return rows + list(derived.items())[:most]

    def counts(self) -> dict[str, int]:
        found = Counter(row.what for row in self.rows)
        subjects = set()
        for entry in self.entries:
            if entry["type"] != "wrap" and entry["fields"].keys() & {"text", *SECTIONS}:
                subjects.add(_subject(entry))
        for kind, *_ in subjects:
            found[kind] += 1
        return {name: found[what] for what, name in _COUNTED_AS.items()}

    def texts(self) -> Iterator[str]:
        for row in self.rows:
            yield row.title
            yield row.text
        for entry in self.entries:
            yield from texts_of(entry)


def texts_of(entry: AnyEntry) -> list[str]:
    names = SECTIONS if entry["type"] == "continuity" else ("text", "note")
    return [entry["fields"].get(name, "") for name in names]


def by_refs(session: Session, refs: Sequence[str], scope: Scope) -> Selection:
    """Only what the caller may see. A ref may also be the id of a message, a loop or a post."""
    ids: Ids = {}
    subjects: set[Subject] = set()
    for ref in refs:
        try:
            hit = session.show(ref).value
        except NotFound:
            agent, key = split_ref(ref)
            agent = agent or session.settings.identity.agent
            named = _loops_and_posts(session, key)
            subjects |= named
            if _has_message(session, agent, key):
                ids.setdefault(agent, []).append(key)
            elif not named:
                raise
            continue
        if hit.get("is_global"):
            raise NotFound(f"{ref} is global. Forget it with `lanemem forget --global`.")
        if "lesson" in hit:
            lesson = catalog.find(session, hit["lesson"]["name"])
            subjects.add((lessons.KIND, *lessons.lineage_of(lesson)))
        else:
            ids.setdefault(hit["agent"], []).append(hit["id"])
    home = session.settings.home
    selection = _with_derived(home, _all_entries(home), _matching(home, scope, ids), subjects, [])
    if not selection.rows and not selection.entries:
        raise NotFound("none of these refs has the values that the flags name, so nothing was forgotten.")
    return selection


def _loops_and_posts(session: Session, key: str) -> set[Subject]:
    entries: list[AnyEntry] = [*session.entries("loop", [key]), *session.entries("post", [key])]
    return {_subject(entry) for entry in entries}


def _has_message(session: Session, agent: str, message_id: str) -> bool:
    me = session.settings.identity
    recipient = Identity(agent, None, None, me.user, me.app, me.shared)
    return bool(session.messages_by_id([message_id], recipient).value)


def shared_refs(session: Session) -> set[str]:
    return {holding["ref"] for holding in session.series().holdings() if holding["is_held"]}


def by_scope(home: Home, scope: Scope) -> Selection:
    entries = _all_entries(home)
    own = []
    subjects = set()
    for entry in entries:
        if _is_in_scope(entry, scope):
            own.append(entry)
            if "text" in entry["fields"]:
                subjects.add(_subject(entry))
    rows = _matching(home, scope) + _answers_to_lanes(home, scope)
    selection = _with_derived(home, entries, rows, subjects, own)
    selection.scope = scope
    return selection


def lanes_in_scope(run_id: str, record: RunRecord, scope: Scope) -> list[str]:
    of_run = {"run": run_id, "user": record.user, "app": record.app}
    names = []
    for lane in record.lanes:
        if has_scope(of_run | {"lane": lane.name, "agent": lane.agent}, scope):
            names.append(lane.name)
    return names


def has_scope(identity: Mapping[str, object], scope: Scope) -> bool:
    """Nothing has the empty scope, which is that of a selection by refs."""
    return bool(scope) and scope.items() <= identity.items()


def _answers_to_lanes(home: Home, scope: Scope) -> list[Found]:
    """They are kept as the owner's decisions, under no lane, and quote the lane's question."""
    if "agent" in scope or not ("lane" in scope or "run" in scope):
        return []
    refs = []
    for run_id in files.names_in(home.runs):
        # `forget` names a damaged run that holds the text.
        with suppress(LanememError), RunDatabase.open(Run(home, run_id)) as database:
            record, lanes = database.load()
            for name in lanes_in_scope(run_id, record, scope):
                for feature in lanes[name].features.values():
                    refs += [answer.ref for answer in feature.answers if answer.ref]
    return _look_up(home, refs) if refs else []


def _is_in_scope(entry: AnyEntry, scope: Scope) -> bool:
    # What says only how far something was read stays, unless its very user or app is to go.
    if entry["type"] in ("wrap", "intake", "shared") and "user" not in scope and "app" not in scope:
        return False
    return scope.items() <= entry.items()


def older_than(home: Home, scope: Scope, before: int, shared: set[str]) -> Selection:
    """What lessons cite is spared, so nothing that was derived has to go. So is what shared files hold."""
    cited = set(shared)
    for entry in _all_entries(home):
        cited.update(_cited_refs(entry))
    rows = [row for row in _matching(home, scope, before=before) if row.ref not in cited]
    rows = _without_corrections(home, rows)
    return Selection({}, rows + _verifications(home, rows))


def _without_corrections(home: Home, rows: list[Found]) -> list[Found]:
    """A memory that replaces one which stays has to stay too, or the old one would be current again."""
    replaced_by_ref = {}
    all_replaced = []
    for agent, store in _stores(home, home.agents()):
        for memory_id, replaced in selecting.replacing(store):
            replaced_by_ref[f"{agent}#{memory_id}"] = replaced
            all_replaced += replaced
    going = _refs(rows)
    staying = _refs(_look_up(home, all_replaced)) - going
    # Each round spares the corrections of what the round before has spared.
    while staying:
        spared = set()
        for ref in going & replaced_by_ref.keys():
            if not staying.isdisjoint(replaced_by_ref[ref]):
                spared.add(ref)
        going -= spared
        staying = spared
    return [row for row in rows if row.ref in going]


def _with_derived(
    home: Home, entries: list[PlacedEntry], rows: list[Found], subjects: set[Subject], own: list[PlacedEntry]
) -> Selection:
    """Of all `entries`, the `own` go in any case, and so does each step of the `subjects`."""
    quoting, copies = _holding_the_same(home, rows)
    rows = rows + quoting
    sources = {row.made_of for row in rows}
    for entry in entries:
        if entry["type"] == "loop" and f"loop:{entry['key']}" in sources:
            subjects.add(_subject(entry))
    rows_by_ref = {row.ref: row for row in rows + _twins(home, rows, subjects)}
    rows = list(rows_by_ref.values())

    derivation = _Derivation(home, rows, entries)
    for entry in entries:
        if derivation.is_founded_on_rows(entry):
            subjects.add(_subject(entry))
    own_places = {(entry["id"], entry["place"]) for entry in own}
    selection = Selection({}, rows + _verifications(home, rows))
    for entry in entries:
        is_own = (entry["id"], entry["place"]) in own_places
        if is_own or _subject(entry) in subjects or derivation.holds_some_of_rows(entry):
            selection.entries.append(entry)

    for row in copies:
        if len(selection.copies) == _MOST_COPIES:
            break
        if row.ref not in rows_by_ref and not selection.is_foreign(row.user, row.app):
            selection.copies.append(row.ref)
    return selection


def _holding_the_same(home: Home, rows: list[Found]) -> tuple[list[Found], list[Found]]:
    """Those that quote a row as lanemem printed it, such as a job's output, and those that only repeat it."""
    if not rows:
        return [], []
    refs = _refs(rows)
    texts = [row.text for row in rows]
    as_printed = TextSearch([], refs)
    longest_lines = TextSearch.of_longest_lines(texts)
    in_full = TextSearch([squeezed(text) for text in texts], whole=True)
    quoting = []
    copies = []
    for agent, store in _stores(home, home.agents()):
        for row in selecting.matching(store, agent, {}, None, None):
            if row.ref in refs:
                continue
            if "#" in row.text and as_printed.occur_in(row.text):
                quoting.append(row)
            elif longest_lines.occur_in(row.text) and in_full.occur_in(squeezed(row.text)):
                copies.append(row)
    return quoting, copies


def _twins(home: Home, rows: list[Found], subjects: set[Subject]) -> list[Found]:
    """A message and the memory that was made of it hold one text, and so do a loop and its memory.

    A learned fix and the note that was joined to it are made of one failure.
    """
    source_messages: Ids = {}
    sources_by_agent: dict[str, list[str]] = {}
    for row in rows:
        if row.made_of and row.made_of.startswith("message:"):
            source_messages.setdefault(row.agent, []).append(row.made_of.removeprefix("message:"))
        if row.made_of and row.made_of.startswith("failure:"):
            sources_by_agent.setdefault(row.agent, []).append(row.made_of)
        if row.what == MESSAGE:
            sources_by_agent.setdefault(row.agent, []).append(f"message:{row.id}")
    twins = _matching(home, {}, source_messages)
    # Any agent can have made a memory of a loop, but of a message only its recipient.
    loops = [f"loop:{key}" for kind, key, *_ in subjects if kind == "loop"]
    agents = list(sources_by_agent)
    if loops:
        agents = home.agents()
    for agent, store in _stores(home, agents):
        twins += selecting.made_of(store, agent, loops + sources_by_agent.get(agent, []))
    return twins


class _Derivation:
    """Tells which lessons, associations, posts and continuities came of the rows that are to go."""

    def __init__(self, home: Home, rows: list[Found], entries: list[PlacedEntry]) -> None:
        self._home = home
        self._refs = _refs(rows)
        self._memories = {row.ref: row for row in rows if row.what == MEMORY}
        self._known_terms: dict[str, frozenset[str]] = {}
        # The refs of the memories that each wrap was given, by its token.
        self._wrapped: dict[str | None, list[str]] = {}
        for entry in entries:
            if entry["type"] == "wrap" and "refs" in entry["fields"]:
                self._wrapped[entry["fields"]["token"]] = entry["fields"]["refs"]
        # Words of the forgotten memories that earlier summaries took up, and that later ones may carry on.
        self._carried: dict[Subject, frozenset[str]] = {}

    def is_founded_on_rows(self, entry: AnyEntry) -> bool:
        """Whether the whole of its lesson or post has to go."""
        if entry["type"] == "post" and "file" in entry["fields"]:
            return self._is_also_a_memory(entry)
        return not self._refs.isdisjoint(_cited_refs(entry))

    def holds_some_of_rows(self, entry: AnyEntry) -> bool:
        """Ask this of entries in the order in which they were stored."""
        if entry["type"] == "trial":
            return entry["key"] in self._refs
        if entry["type"] == "link":
            return not self._refs.isdisjoint(entry["fields"]["refs"])
        return entry["type"] == "continuity" and self._shares_words(entry)

    def _is_also_a_memory(self, post: AnyEntry) -> bool:
        """A workspace's log of posts is imported twice: as posts, and as memories."""
        source = f"file:{post['fields']['file']}"
        _, _, body = post["fields"]["text"].partition("\n")
        for memory in self._memories.values():
            is_same_section = memory.made_of == source and memory.at == times.parse(post["at"])
            if is_same_section and likeness.terms(body) <= self._terms(memory):
                return True
        return False

    def _shares_words(self, continuity: AnyEntry) -> bool:
        """A summary cites nothing, so its words must tell."""
        said = likeness.terms(" ".join(texts_of(continuity)))
        carried = self._carried.get(_subject(continuity), frozenset())
        wrapped = self._wrapped.get(continuity["fields"].get("wrap"), [])
        telling = self._words_of_theirs_alone(wrapped) | carried
        written_at = times.parse(continuity["at"])
        writer = (continuity["user"], continuity["app"])
        for memory in self._memories.values():
            if memory.at <= written_at and _may_see(writer, (memory.user, memory.app)):
                terms = self._terms(memory)
                is_mostly_quoted = len(terms & said) * 2 > len(terms)
                if is_mostly_quoted:
                    telling |= terms
        shared = said & telling
        self._carried[_subject(continuity)] = carried | shared
        return bool(shared)

    def _words_of_theirs_alone(self, wrapped: list[str]) -> set[str]:
        """The words that a wrap can have had from the forgotten memories alone."""
        words: set[str] = set()
        staying = []
        for ref in wrapped:
            if ref in self._memories:
                words |= self._terms(self._memories[ref])
            else:
                staying.append(ref)
        if words:
            for row in _look_up(self._home, staying):
                words -= likeness.terms(f"{row.title} {row.text}")
        return words

    def _terms(self, memory: Found) -> frozenset[str]:
        if memory.ref not in self._known_terms:
            self._known_terms[memory.ref] = likeness.terms(memory.text)
        return self._known_terms[memory.ref]


def _may_see(viewer: tuple[object, object], owner: tuple[str | None, str | None]) -> bool:
    """Each is a user and an app. One that is not set, on either side, hides nothing."""
    for viewers, owners in zip(viewer, owner, strict=True):
        if viewers is not None and owners is not None and viewers != owners:
            return False
    return True


def _subject(entry: AnyEntry) -> Subject:
    return entry["type"], *lessons.lineage(entry)


def _cited_refs(entry: AnyEntry) -> list[str]:
    return [citation["ref"] for citation in entry["fields"].get("evidence", ())]


def _refs(rows: list[Found]) -> set[str]:
    return {row.ref for row in rows}


def _ids_of(refs: Iterable[str]) -> Ids:
    ids: Ids = {}
    for ref in refs:
        agent, _, row_id = ref.partition("#")
        ids.setdefault(agent, []).append(row_id)
    return ids


def _stores(home: Home, agents: Iterable[str]) -> Iterator[tuple[str, sqlite3.Connection]]:
    for agent in sorted(set(agents).intersection(home.agents())):
        with contents.snapshot(home.store(agent)) as store:
            if store:
                yield agent, store


def _matching(home: Home, scope: Scope, ids: Ids | None = None, before: int | None = None) -> list[Found]:
    """With no `ids`, among all rows."""
    agents = set(home.agents())
    if ids is not None:
        agents &= ids.keys()
    columns = dict(scope)
    if "agent" in columns:  # That is a store, and no column.
        agents &= {columns.pop("agent")}
    rows: list[Found] = []
    for agent, store in _stores(home, agents):
        wanted = None if ids is None else ids[agent]
        rows += selecting.matching(store, agent, columns, wanted, before)
    return rows


def _look_up(home: Home, refs: list[str]) -> list[Found]:
    return _matching(home, {}, _ids_of(refs))


def _all_entries(home: Home) -> list[PlacedEntry]:
    entries = []
    for agent, store in _stores(home, [MAIN]):
        entries += selecting.all_entries(store, agent)
    return entries


def _verifications(home: Home, rows: list[Found]) -> list[Found]:
    ids = _ids_of(row.ref for row in rows)
    verifications: list[Found] = []
    for agent, store in _stores(home, ids):
        verifications += selecting.verifications(store, agent, ids[agent])
    return verifications
