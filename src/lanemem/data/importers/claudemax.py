"""claudemax: its project database, the databases of its lanes, and its undrained queue."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of
from lanemem.data.importers.sources import Database, Row
from lanemem.identity import SCOPE_KEYS
from lanemem.memory.kinds import ERROR_SOLUTION

_QUEUES = ("memory.queue.jsonl.draining", "memory.queue.jsonl")


def folder_in(path: Path) -> Path | None:
    signs = ("memory.sqlite", *_QUEUES, "state/resumable")
    return next(
        (folder for folder in (path / ".claudemax", path) if any((folder / sign).exists() for sign in signs)),
        None,
    )


def load(folder: Path, loader: Loader) -> None:
    importer = Importer(loader)
    for path in (*folder.glob("memory.sqlite"), *sorted(folder.glob("state/resumable/*/*.memory.sqlite"))):
        is_lane = path.parent != folder
        with sources.database(path) as database:
            importer.database(
                database,
                {"run": path.parent.name, "lane": path.name.removesuffix(".memory.sqlite")}
                if is_lane
                else {},
            )
    for path in (folder / name for name in _QUEUES if (folder / name).exists()):
        importer.queue(path)
    for path in folder.glob("lanes/*/features.json"):
        loader.skip(str(path), "a checklist is no memory. Name it as a lane's `checklist` in a plan.")


def _tags_or_text(value: object) -> tuple[list[str], str]:
    """The newer way of writing keeps tags in a column that was meant for prose."""
    said = str(value or "")
    return ([tag.strip() for tag in said[5:].split(",")], "") if said.startswith("tags: ") else ([], said)


def _joined(*parts: object) -> str:
    return "\n".join(str(part) for part in parts if part)


def _episode(row: Row) -> Row:
    meta = dict(sources.parsed(row.get("meta_json")))
    tags = meta.pop("tags", None)
    tags = [
        *(tags if isinstance(tags, list) else []),
        *([row["kind"]] if row.get("kind") not in ("note", "graph", None) else []),
    ]
    kind = "graph" if row.get("kind") == "graph" else "episode"
    return {
        "kind": kind,
        "title": row.get("title"),
        "text": row.get("body"),
        "tags": tags,
        "meta": meta or None,
    }


def _decision(row: Row) -> Row:
    tags, rationale = _tags_or_text(row.get("rationale"))
    return {
        "kind": "decision",
        "title": row.get("topic"),
        "text": _joined(row.get("decision"), rationale and f"Why: {rationale}"),
        "tags": tags,
    }


def _error(row: Row) -> Row:
    tags, context = _tags_or_text(row.get("context"))
    error = row.get("error") if row.get("error") != row.get("signature") else None
    text = _joined(row.get("solution"), error and f"Error: {error}", context and f"Context: {context}")
    return {"kind": ERROR_SOLUTION, "title": row.get("signature"), "text": text, "tags": tags}


def _run(row: Row) -> Row:
    spent = {key: row.get(key) for key in ("cost_usd", "tokens_in", "tokens_out", "duration_ms")}
    return {
        "kind": "outcome",
        "title": row.get("spec_title"),
        "text": f"{row.get('status')}: {row.get('goal')}",
        "tags": ["run"],
        "spent": spent,
    }


_TABLES: dict[str, Callable[[Row], Row]] = {
    "episodes": _episode,
    "decisions": _decision,
    "errors_solutions": _error,
    "patterns": lambda row: {"kind": "pattern", "title": row.get("name"), "text": row.get("body")},
    "runs": _run,
    "sub_specs": lambda row: {
        "kind": "outcome",
        "text": f"{row.get('status')}: {row.get('title')}",
        "tags": ["sub-spec"],
    },
    "taste_history": lambda row: {"kind": "context", "text": row.get("body"), "tags": ["taste"]},
    "research_sources": lambda row: {
        "kind": "discovery",
        "title": row.get("title"),
        "text": _joined(row.get("excerpt"), row.get("url")),
        "tags": ["research", *filter(None, [row.get("topic")])],
        "origin": "external",
    },
}


class Importer:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._seen: Counter[str] = Counter()

    def database(self, database: Database, scope: Row) -> None:
        for table, convert in _TABLES.items():
            rows = [row for row in database.rows(table) if not self._is_bookkeeping(table, row)]
            memories = {
                row.get("id"): self._named(
                    convert(row) | scope | _scope(row, "{}_id", table) | {"at": row.get("ts")}
                )
                for row in rows
            }
            for row in rows:
                if row.get("superseded_by") and row["superseded_by"] in memories:
                    memories[row["superseded_by"]].setdefault("replaces", []).append(
                        memories[row["id"]]["id"]
                    )
            for row in rows:
                verified = (row.get("verified_count"), row.get("last_verified_at") or row.get("ts"))
                self._loader.memory(f"{table}#{row.get('id')}", memories[row.get("id")], verified)

    def queue(self, path: Path) -> None:
        for where, line in sources.lines(path):
            if "tier" not in line:
                self._loader.skip(where, "it is not a line of claudemax's queue.")
                continue
            fields = {
                "kind": line["tier"],
                "title": line.get("title"),
                "text": line.get("body"),
                "at": line.get("ts"),
            }
            fields |= {"tags": sources.parsed(line.get("meta")).get("tags")} | _scope(
                sources.parsed(line.get("scope")), "{}Id", ""
            )
            self._loader.memory(where, self._named(fields))

    def _is_bookkeeping(self, table: str, row: Row) -> bool:
        is_note = table == "episodes" and str(row.get("title")).startswith("memory-verify:")
        if is_note:
            self._loader.skip(
                f"episodes#{row.get('id')}", "it only notes a verification, which its memory keeps."
            )
        return is_note

    def _named(self, fields: Row) -> Row:
        """By content, so that a line is known again after claudemax has drained it into its database."""
        fields["text"] = fields["text"] or fields.get("title")
        content = name_of("", *(fields.get(key) for key in ("kind", "title", "text", *SCOPE_KEYS)))
        self._seen[content] += 1
        return fields | {"id": name_of("cmax", content, self._seen[content])}


def _scope(row: Row, spelling: str, table: str) -> Row:
    if table == "sub_specs":  # Its run_id is the number of a row.
        return {}
    return {key: row[spelling.format(key)] for key in SCOPE_KEYS if row.get(spelling.format(key))}
