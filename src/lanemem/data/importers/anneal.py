"""anneal-memory 0.9 and 1.0: a store with the files beside it, or an export."""

from __future__ import annotations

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

_TABLES = ("episodes", "associations", "wraps", "supersessions", "episode_trust")
_PRIORITIES = {"hot": "high", "cold": "low", "parked": "parked"}
_GIVEN_UP = ("dropped", "composted", "mooted")


def load_store(path: Path, database: Database, loader: Loader) -> None:
    def beside(suffix: str) -> Path:
        return path.with_name(f"{path.stem}.{suffix}")

    contents: Row = {table: list(database.rows(table)) for table in _TABLES}
    for name in ("spores", "crystal"):
        contents[name] = sources.document(beside(f"{name}.json")) if beside(f"{name}.json").exists() else {}
    if beside("continuity.md").exists():
        contents["continuity"] = files.read_text(beside("continuity.md"), limits.WORKSPACE_FILE)
    if beside("audit.jsonl").exists():
        loader.skip(
            beside("audit.jsonl").name,
            "an audit log proves only its own store. lanemem starts a chain of its own.",
        )
    _Importer(loader, contents).run()


def load_export(contents: Row, loader: Loader) -> None:
    loader.skip("spores and crystals", "anneal-memory's export lacks them. Import its folder to have them.")
    _Importer(loader, contents | {"spores": {}, "crystal": {}}).run()


class _Importer:
    def __init__(self, loader: Loader, contents: Row) -> None:
        self._loader, self._contents = loader, contents
        self._citations: dict[str, Row] = {}

    def _all(self, name: str) -> list[Row]:
        return sources.objects(self._contents.get(name))

    def run(self) -> None:
        self._episodes()
        self._lessons()
        for link in self._all("associations"):
            ends = [self._citations.get(str(link.get(end))) for end in ("episode_a", "episode_b")]
            fields = {
                "refs": [end["ref"] for end in ends if end],
                "gain": link.get("strength"),
                "affect": link.get("affective_tag"),
            }
            if all(ends):
                self._loader.entry(
                    "associations",
                    "associations",
                    "link",
                    name_of("link", fields["refs"]),
                    link.get("last_strengthened"),
                    **fields,
                )
            else:
                self._loader.skip("associations", "one of its episodes is gone.")
        for spore in (
            *sources.objects(self._contents["spores"].get("spores")),
            *sources.objects(self._contents["spores"].get("resolved")),
        ):
            self._spore(spore)

    def _episodes(self) -> None:
        wraps = self._all("wraps")
        last_wrap = max((wrap["id"] for wrap in wraps if isinstance(wrap.get("id"), int)), default=0)
        was_idle = not Wraps(self._loader.session).unwrapped(everyone=False, limit=1)

        def is_unwrapped(episode: Row) -> bool:
            return not str(episode.get("session_id")).isdecimal() or int(episode["session_id"]) > last_wrap

        foreign = {
            row.get("episode_id") for row in self._all("episode_trust") if row.get("trust") == "external"
        }
        replaced: dict[object, list[str]] = {}
        for row in self._all("supersessions"):
            replaced.setdefault(row.get("new_id"), []).append(f"anneal-{row.get('old_id')}")
        last = None
        for episode in sorted(
            self._all("episodes"), key=lambda one: (is_unwrapped(one), str(one.get("timestamp")))
        ):
            key, metadata = str(episode.get("id")), dict(sources.parsed(episode.get("metadata")))
            fields = {
                "id": f"anneal-{key}",
                "kind": episode.get("type"),
                "text": episode.get("content"),
                "at": episode.get("timestamp"),
            }
            fields |= {
                "tags": metadata.pop("tags", None),
                "metadata": metadata or None,
                "source": episode.get("source"),
            }
            fields |= {"replaces": replaced.get(key), "origin": "external" if key in foreign else None}
            if citation := self._loader.memory(f"episode {key}", fields):
                self._citations[key] = citation
                last = last if is_unwrapped(episode) else fields["id"]
        # A cursor covers all that came before it, so it is set only if nothing of the user's own waited.
        if last and was_idle:
            cursor = {"agent": self._loader.me.agent, "seq": 0, "id": self._loader.own_id(last)}
            saved = {
                "state": "saved",
                "token": name_of("wrap", last),
                "cursors": [cursor],
                "shared": self._loader.me.shared,
            }
            self._loader.entry("", "wraps", "wrap", SESSION, wraps[-1].get("wrapped_at"), **saved)

    def _lessons(self) -> None:
        crystals = self._contents["crystal"]
        found = {
            str(c.get("name")): self._crystal(c)
            for name in ("retired", "crystal")
            for c in sources.objects(crystals.get(name))
        }
        try:
            document = continuity.from_markdown(
                str(self._contents.get("continuity") or "").replace("\r\n", "\n"), self._unreadable
            )
        except LanememError as error:
            self._loader.skip("continuity", str(error))
        else:
            for edit in (edit for edit in document.edits if edit.claims):
                found[edit.name] = self._pattern(edit, found.get(edit.name))
            if document.sections:
                at = next((wrap.get("wrapped_at") for wrap in reversed(self._all("wraps"))), None)
                self._loader.entry(
                    "continuity",
                    "continuity",
                    "continuity",
                    self._loader.me.agent,
                    at,
                    "private",
                    **document.sections,
                )
        for name, fields in found.items():
            self._loader.entry(
                "lessons", f"pattern {name}", lessons.KIND, name, fields.pop("at"), source="import", **fields
            )

    def _unreadable(self, line: str) -> None:
        self._loader.skip(line.strip()[:80], "the line is not in the form of a pattern.")

    def _cited(self, pairs: list[tuple[str, str]]) -> list[Row]:
        found = ((self._citations.get(ref.lower()[:8]), why) for ref, why in pairs)
        return [citation | {"why": why or citation["why"]} for citation, why in found if citation]

    def _crystal(self, crystal: Row) -> Row:
        evidence = crystal.get("evidence")
        return {
            "at": crystal.get("crystallized_on"),
            "text": crystal.get("explanation") or crystal.get("name"),
            "level": crystal["level"] if isinstance(crystal.get("level"), int) else 2,
            "evidence": self._cited(
                [(str(ref), "") for ref in evidence] if isinstance(evidence, list) else []
            ),
            "timeless": crystal.get("permanence", "timeless") == "timeless",
            "placement": lessons.COMPOST
            if crystal.get("status") == "retired"
            else lessons.CONSTITUTION
            if crystal.get("activation_mode") == "catastrophic"
            else lessons.CRYSTAL,
        }

    def _pattern(self, edit: Edit, crystal: Row | None) -> Row:
        """One that is also a crystal is one lesson."""
        why = next((why for _, why in edit.evidence if why), None)
        text = edit.text or ": ".join(filter(None, [edit.name.replace("_", " "), why]))
        pattern = {
            "at": edit.claims.get("date"),
            "text": text,
            "level": edit.claims["level"],
            "evidence": self._cited(edit.evidence),
            **edit.traits,
        }
        if crystal is None or crystal["placement"] == lessons.COMPOST:
            return pattern
        return (
            pattern
            | crystal
            | {
                "level": max(pattern["level"], crystal["level"]),
                "evidence": pattern["evidence"] + crystal["evidence"],
            }
        )

    def _spore(self, spore: Row) -> None:
        ending, key = (
            sources.parsed(spore.get("resolution")),
            name_of("spore", spore.get("id"), spore.get("created"), spore.get("text")),
        )
        status = (
            "promoted"
            if ending.get("direction") == "ascend"
            else "dropped"
            if ending.get("kind") in _GIVEN_UP
            else "done"
        )
        fields = {
            "text": spore.get("text"),
            "kind": spore.get("type"),
            "priority": _PRIORITIES.get(str(spore.get("tier")), "normal"),
            "due": spore.get("next"),
            "status": status if ending or spore.get("status") == "resolved" else "open",
            "became": ending.get("ref"),
            "note": "\n".join(
                map(
                    str,
                    [
                        *(spore["notes"] if isinstance(spore.get("notes"), list) else []),
                        *filter(None, [spore.get("pointer")]),
                    ],
                )
            )
            or None,
        }
        self._loader.entry(
            "loops", str(spore.get("id")), "loop", key, spore.get("seen") or spore.get("created"), **fields
        )
