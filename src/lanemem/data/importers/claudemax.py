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
    for folder in (path / ".claudemax", path):
        for sign in ("memory.sqlite", *_QUEUES, "state/resumable"):
            if (folder / sign).exists():
                return folder
    return None


def load(folder: Path, loader: Loader) -> None:
    importer = Importer(loader)
    for path in folder.glob("memory.sqlite"):
        with sources.database(path) as database:
            importer.database(database, {})
    for path in sorted(folder.glob("state/resumable/*/*.memory.sqlite")):
        scope = {"run": path.parent.name, "lane": path.name.removesuffix(".memory.sqlite")}
        with sources.database(path) as database:
            importer.database(database, scope)
    for name in _QUEUES:
        if (folder / name).exists():
            importer.queue(folder / name)
    for path in folder.glob("lanes/*/features.json"):
        loader.skip(str(path), "a checklist is no memory. Name it as a lane's `checklist` in a plan.")


def _tags_or_text(value: object) -> tuple[list[str], str]:
    """The newer way of writing keeps tags in a column that was meant for prose."""
    said = str(value or "")
    if not said.startswith("tags: "):
        return [], said
    return [tag.strip() for tag in said.removeprefix("tags: ").split(",")], ""


def _joined(*parts: object) -> str:
    return "\n".join(str(part) for part in parts if part)


def _episode(row: Row) -> Row:
    meta = dict(sources.parsed(row.get("meta_json")))
    tags = list(sources.listed(meta.pop("tags", None)))
    kind = "episode"
    if row.get("kind") == "graph":
        kind = "graph"
    elif row.get("kind") not in ("note", None):
        tags.append(row["kind"])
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
    error = row.get("error")
    if error == row.get("signature"):
        error = None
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


def _pattern(row: Row) -> Row:
    return {"kind": "pattern", "title": row.get("name"), "text": row.get("body")}


def _sub_spec(row: Row) -> Row:
    return {"kind": "outcome", "text": f"{row.get('status')}: {row.get('title')}", "tags": ["sub-spec"]}


def _taste(row: Row) -> Row:
    return {"kind": "context", "text": row.get("body"), "tags": ["taste"]}


def _research(row: Row) -> Row:
    tags = ["research"]
    if row.get("topic"):
        tags.append(row["topic"])
    return {
        "kind": "discovery",
        "title": row.get("title"),
        "text": _joined(row.get("excerpt"), row.get("url")),
        "tags": tags,
        "origin": "external",
    }


# What makes a memory of each table's rows.
_TABLES: dict[str, Callable[[Row], Row]] = {
    "episodes": _episode,
    "decisions": _decision,
    "errors_solutions": _error,
    "patterns": _pattern,
    "runs": _run,
    "sub_specs": _sub_spec,
    "taste_history": _taste,
    "research_sources": _research,
}


class Importer:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._seen: Counter[str] = Counter()

    def database(self, database: Database, scope: Row) -> None:
        for table in _TABLES:
            rows = []
            for row in database.rows(table):
                if table == "episodes" and str(row.get("title")).startswith("memory-verify:"):
                    reason = "it only notes a verification, which its memory keeps."
                    self._loader.skip(f"episodes#{row.get('id')}", reason)
                else:
                    rows.append(row)
            self._table(table, rows, scope)

    def _table(self, table: str, rows: list[Row], scope: Row) -> None:
        memories = {}
        for row in rows:
            fields = _TABLES[table](row) | scope
            if table != "sub_specs":  # Its run_id is the number of a row.
                fields |= _scope(row, suffix="_id")
            fields["at"] = row.get("ts")
            memories[row.get("id")] = self._with_id(fields)
        for row in rows:
            successor = row.get("superseded_by")
            if successor and successor in memories:
                memories[successor].setdefault("replaces", []).append(memories[row["id"]]["id"])
        for row in rows:
            self._loader.memory(
                f"{table}#{row.get('id')}",
                memories[row.get("id")],
                verified_count=row.get("verified_count"),
                verified_at=row.get("last_verified_at") or row.get("ts"),
            )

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
                "tags": sources.parsed(line.get("meta")).get("tags"),
                **_scope(sources.parsed(line.get("scope")), suffix="Id"),
            }
            self._loader.memory(where, self._with_id(fields))

    def _with_id(self, fields: Row) -> Row:
        """By content, so that a line is known again after claudemax has drained it into its database."""
        fields["text"] = fields["text"] or fields.get("title")
        content = name_of("", *map(fields.get, ("kind", "title", "text", *SCOPE_KEYS)))
        self._seen[content] += 1
        return fields | {"id": name_of("cmax", content, self._seen[content])}


def _scope(row: Row, suffix: str) -> Row:
    """The run, lane, user and app, from fields such as `run_id` or `runId`."""
    scope = {}
    for key in SCOPE_KEYS:
        if value := row.get(key + suffix):
            scope[key] = value
    return scope
