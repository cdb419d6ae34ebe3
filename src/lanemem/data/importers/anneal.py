"""anneal-memory 0.9 and 1.0: a store with the files beside it, or an export."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from lanemem import files, limits
from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of
from lanemem.data.importers.sources import Database, Row
from lanemem.errors import LanememError
from lanemem.learning import continuity
from lanemem.learning.proposals import Edit
from lanemem.learning.wraps import SESSION, Wraps
from lanemem.memory.entries import lessons
from lanemem.memory.index.entries import CitationFields

_TABLES = ("episodes", "associations", "wraps", "supersessions", "episode_trust")
_PRIORITIES = {"hot": "high", "cold": "low", "parked": "parked"}
_GIVEN_UP = ("dropped", "composted", "mooted")


def stores_in(folder: Path) -> Iterator[Path]:
    """One that is not called `memory.db` is known by the audit log or the continuity beside it."""
    for store in sorted({*folder.glob("*.db"), *folder.glob(".anneal-memory/*.db")}):
        signs = (f"{store.stem}.audit.", f"{store.stem}.continuity.")
        if store.stem == "memory" or any(file.name.startswith(signs) for file in store.parent.iterdir()):
            yield store


def load_store(path: Path, database: Database, loader: Loader) -> None:
    contents: Row = {"spores": {}, "crystal": {}}
    for table in _TABLES:
        contents[table] = list(database.rows(table))
    for name in ("spores", "crystal"):
        if file := _beside(path, f"{name}.json"):
            contents[name] = sources.document(file)
    if file := _beside(path, "continuity.md"):
        contents["continuity"] = files.read_text(file, limits.WORKSPACE_FILE)
    if file := _beside(path, "audit.jsonl"):
        loader.skip(file.name, "an audit log proves only its own store. lanemem starts a chain of its own.")
    _Importer(loader, contents).run()


def _beside(store: Path, suffix: str) -> Path | None:
    file = store.with_name(f"{store.stem}.{suffix}")
    if file.exists():
        return file
    return None


def load_export(contents: Row, loader: Loader) -> None:
    loader.skip("spores and crystals", "anneal-memory's export lacks them. Import its folder to have them.")
    _Importer(loader, contents | {"spores": {}, "crystal": {}}).run()


class _Importer:
    def __init__(self, loader: Loader, contents: Row) -> None:
        self._loader = loader
        self._contents = contents
        self._wraps = self._table("wraps")
        # Of the episodes that were taken, by their ids in anneal-memory.
        self._citations: dict[str, CitationFields] = {}

    def run(self) -> None:
        self._episodes()
        self._lessons()
        for association in self._table("associations"):
            self._association(association)
        for name in ("spores", "resolved"):
            for spore in sources.objects(self._contents["spores"].get(name)):
                self._spore(spore)

    def _table(self, name: str) -> list[Row]:
        return sources.objects(self._contents.get(name))

    def _episodes(self) -> None:
        was_idle = not Wraps(self._loader.session).unwrapped(everyone=False, limit=1)
        foreign = set()
        for row in self._table("episode_trust"):
            if row.get("trust") == "external":
                foreign.add(row.get("episode_id"))
        replaced: dict[object, list[str]] = {}
        for row in self._table("supersessions"):
            replaced.setdefault(row.get("new_id"), []).append(f"anneal-{row.get('old_id')}")
        last_wrapped = None
        for episode, is_wrapped in self._episodes_in_order():
            key = str(episode.get("id"))
            fields = _episode_fields(episode)
            fields["replaces"] = replaced.get(key)
            if key in foreign:
                fields["origin"] = "external"
            if citation := self._loader.memory(f"episode {key}", fields):
                self._citations[key] = citation
                if is_wrapped:
                    last_wrapped = fields["id"]
        # A cursor covers all that came before it, so it is set only if nothing of the user's own waited.
        if last_wrapped and was_idle:
            self._mark_as_wrapped(last_wrapped)

    def _episodes_in_order(self) -> list[tuple[Row, bool]]:
        """Each with whether a wrap has taken it. Those come first, so that one cursor can cover them."""
        wrap_ids = [wrap["id"] for wrap in self._wraps if isinstance(wrap.get("id"), int)]
        last_wrap = max(wrap_ids, default=0)
        wrapped = []
        unwrapped = []
        for episode in sorted(self._table("episodes"), key=lambda one: str(one.get("timestamp"))):
            session = str(episode.get("session_id"))
            if session.isdecimal() and int(session) <= last_wrap:
                wrapped.append((episode, True))
            else:
                unwrapped.append((episode, False))
        return wrapped + unwrapped

    def _mark_as_wrapped(self, last_id: str) -> None:
        me = self._loader.me
        fields = {
            "state": "saved",
            "token": name_of("wrap", last_id),
            "cursors": [{"agent": me.agent, "seq": 0, "id": self._loader.own_id(last_id)}],
            "shared": me.shared,
        }
        self._loader.entry("", "wraps", fields, kind="wrap", key=SESSION, at=self._last_wrapped_at())

    def _last_wrapped_at(self) -> object:
        if not self._wraps:
            return None
        return self._wraps[-1].get("wrapped_at")

    def _lessons(self) -> None:
        by_name = {}
        for name in ("retired", "crystal"):
            for crystal in sources.objects(self._contents["crystal"].get(name)):
                by_name[str(crystal.get("name"))] = self._crystal(crystal)
        for edit in self._continuity():
            if edit.claims:
                by_name[edit.name] = self._pattern(edit, by_name.get(edit.name))
        for name, lesson in by_name.items():
            at = lesson.pop("at")
            fields = {"source": "import", **lesson}
            self._loader.entry("lessons", f"pattern {name}", fields, kind=lessons.KIND, key=name, at=at)

    def _continuity(self) -> list[Edit]:
        """Take its sections, and return its patterns."""
        source = str(self._contents.get("continuity") or "").replace("\r\n", "\n")
        try:
            document = continuity.from_markdown(source, self._skip_line)
        except LanememError as error:
            self._loader.skip("continuity", str(error))
            return []
        if document.sections:
            self._loader.entry(
                "continuity",
                "continuity",
                document.sections,
                kind="continuity",
                key=self._loader.me.agent,
                at=self._last_wrapped_at(),
                seen_by="private",
            )
        return document.edits

    def _skip_line(self, line: str) -> None:
        self._loader.skip(line.strip()[:80], "the line is not in the form of a pattern.")

    def _cited(self, evidence: list[tuple[str, str]]) -> list[CitationFields]:
        cited: list[CitationFields] = []
        for ref, why in evidence:
            if citation := self._citations.get(ref.lower()[:8]):
                cited.append({**citation, "why": why or citation["why"]})
        return cited

    def _crystal(self, crystal: Row) -> Row:
        level = crystal.get("level")
        if not isinstance(level, int):
            level = 2
        evidence = [(str(ref), "") for ref in sources.listed(crystal.get("evidence"))]
        return {
            "at": crystal.get("crystallized_on"),
            "text": crystal.get("explanation") or crystal.get("name"),
            "level": level,
            "evidence": self._cited(evidence),
            "timeless": crystal.get("permanence", "timeless") == "timeless",
            "placement": _placement(crystal),
        }

    def _pattern(self, edit: Edit, crystal: Row | None) -> Row:
        """One that is also a crystal is one lesson."""
        pattern: Row = {
            "at": edit.claims.get("date"),
            "text": _pattern_text(edit),
            "level": edit.claims["level"],
            "evidence": self._cited(edit.evidence),
            **edit.traits,
        }
        if crystal is None or crystal["placement"] == lessons.COMPOST:
            return pattern
        both = pattern | crystal
        both["level"] = max(pattern["level"], crystal["level"])
        both["evidence"] = pattern["evidence"] + crystal["evidence"]
        return both

    def _association(self, association: Row) -> None:
        first = self._citations.get(str(association.get("episode_a")))
        second = self._citations.get(str(association.get("episode_b")))
        if first is None or second is None:
            self._loader.skip("associations", "one of its episodes is gone.")
            return
        refs = [first["ref"], second["ref"]]
        fields = {
            "refs": refs,
            "gain": association.get("strength"),
            "affect": association.get("affective_tag"),
        }
        at = association.get("last_strengthened")
        self._loader.entry(
            "associations", "associations", fields, kind="link", key=name_of("link", refs), at=at
        )

    def _spore(self, spore: Row) -> None:
        resolution = sources.parsed(spore.get("resolution"))
        notes = list(sources.listed(spore.get("notes")))
        if spore.get("pointer"):
            notes.append(spore["pointer"])
        fields = {
            "text": spore.get("text"),
            "kind": spore.get("type"),
            "priority": _PRIORITIES.get(str(spore.get("tier")), "normal"),
            "due": spore.get("next"),
            "status": _loop_status(spore, resolution),
            "became": resolution.get("ref"),
            "note": "\n".join(map(str, notes)) or None,
        }
        key = name_of("spore", spore.get("id"), spore.get("created"), spore.get("text"))
        at = spore.get("seen") or spore.get("created")
        self._loader.entry("loops", str(spore.get("id")), fields, kind="loop", key=key, at=at)


def _episode_fields(episode: Row) -> Row:
    metadata = dict(sources.parsed(episode.get("metadata")))
    tags = metadata.pop("tags", None)
    return {
        "id": f"anneal-{episode.get('id')}",
        "kind": episode.get("type"),
        "text": episode.get("content"),
        "at": episode.get("timestamp"),
        "tags": tags,
        "metadata": metadata or None,
        "source": episode.get("source"),
    }


def _placement(crystal: Row) -> str:
    if crystal.get("status") == "retired":
        return lessons.COMPOST
    if crystal.get("activation_mode") == "catastrophic":
        return lessons.CONSTITUTION
    return lessons.CRYSTAL


def _pattern_text(edit: Edit) -> str:
    """One with no text of its own is told by its name and its first explanation."""
    if edit.text:
        return edit.text
    name = edit.name.replace("_", " ")
    for _, why in edit.evidence:
        if why:
            return f"{name}: {why}"
    return name


def _loop_status(spore: Row, resolution: Row) -> str:
    if not resolution and spore.get("status") != "resolved":
        return "open"
    if resolution.get("direction") == "ascend":
        return "promoted"
    if resolution.get("kind") in _GIVEN_UP:
        return "dropped"
    return "done"
