"""typeclaw's `memory/` tree: streams, topics with their citations, references and skills."""

from __future__ import annotations

import re
from pathlib import Path

from lanemem import files, text
from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of
from lanemem.data.importers.sources import Row
from lanemem.identity import PLACES
from lanemem.memory.entries import lessons
from lanemem.workspace import sections

_CITATION = re.compile(r"(?:streams|memory)/\d{4}-\d\d-\d\d#([\w-]+)")
_LISTS = ("fragments:", "references:", "superseded:")


def folder_in(path: Path) -> Path | None:
    def is_tree(folder: Path) -> bool:
        has_streams = any(folder.glob("streams/*.jsonl")) or any(folder.glob("????-??-??.jsonl"))
        topics = (_read(topic) for topic in folder.glob("topics/*.md"))
        return has_streams or (folder / ".dreaming-state.json").exists() or any(map(_CITATION.search, topics))

    return next(filter(is_tree, (path / "memory", path)), None)


def load(folder: Path, loader: Loader) -> None:
    citations: dict[str, Row] = {}
    for path in sorted(
        folder.glob("streams/*.jsonl" if (folder / "streams").is_dir() else "????-??-??.jsonl")
    ):
        for where, event in sources.lines(path):
            if citation := _event(event, where, loader):
                citations[str(event.get("id"))] = citation
    for path in sorted(folder.glob("references/*.md")):
        front, body = _parts(_read(path))
        fields = {
            "id": name_of("ref", path.stem, body),
            "kind": "context",
            "title": front.get("title"),
            "text": body,
            "at": front.get("created"),
        }
        fields |= {
            "tags": ["reference", *front["tags"]],
            "origin": "external" if front.get("origin") == "external" else None,
        }
        if citation := loader.memory(f"references/{path.name}", fields):
            citations[f"reference {path.stem}"] = citation
    for path in sorted(folder.glob("topics/*.md")):
        source = _read(path)
        if source.count("\ufffd") * 10 > len(source):
            loader.skip(f"topics/{path.name}", "it is not text.")
        else:
            _topic(path, source, citations, loader)
    load_skills(folder, loader)


def load_skills(folder: Path, loader: Loader) -> None:
    """As procedures that a person has yet to approve."""
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        front, body = _parts(_read(path))
        if body:
            said = "\n\n".join(filter(None, [front.get("description"), body]))
            skill = {"text": said, "procedure": True, "placement": lessons.CRYSTAL, "source": "import"}
            loader.entry(
                "skills", f"skills/{path.parent.name}", lessons.KIND, path.parent.name, None, **skill
            )


def _event(event: Row, where: str, loader: Loader) -> Row | None:
    if event.get("type") == "legacy_prose":
        return loader.memory(
            where,
            {
                "id": name_of("prose", event.get("ts"), event.get("text")),
                "text": event.get("text"),
                "at": event.get("ts"),
            },
        )
    if event.get("type") != "fragment":
        is_mark = event.get("type") == "watermark"
        loader.skip(
            where,
            "a watermark only says how far a transcript was read."
            if is_mark
            else "it is no event of typeclaw's.",
        )
        return None
    origin = sources.parsed(event.get("where"))
    place = {key: origin.get(key) for part in PLACES for key in (part, f"{part}Name") if origin.get(key)}
    fields = {
        "id": event.get("id"),
        "title": event.get("topic"),
        "text": event.get("body"),
        "at": event.get("ts"),
    }
    return loader.memory(
        where, fields | {"place": place or None, "who": event.get("who"), "session": event.get("source")}
    )


def _topic(path: Path, source: str, citations: dict[str, Row], loader: Loader) -> None:
    """It becomes a crystal, since typeclaw too brings its topics on cue."""
    front, body = _parts(source)
    prose, listed, current = [], {name: list[str]() for name in _LISTS}, _LISTS[0]
    for line in body.split("\n"):
        is_item = line.lstrip().startswith("- ")
        if line.strip() in _LISTS:
            current = line.strip()
        elif is_item and current == "references:":
            listed[current].append(f"reference {line.strip()[2:].strip()}")
        else:
            listed[current] += _CITATION.findall(line)
            prose += [] if _CITATION.fullmatch(line.strip().removeprefix("- ")) else [line]
    for missing in {key for keys in listed.values() for key in keys} - citations.keys():
        loader.skip(
            f"topics/{path.name}: {missing}",
            "what it cites is not in the tree. Its topic was taken without it.",
        )
    cited = {name: [citations[key] for key in keys if key in citations] for name, keys in listed.items()}
    said, heading = "\n".join(prose).strip(), front.get("heading", "")
    if said or heading:
        fields = {
            "text": said if heading in said else f"{heading}\n{said}".strip(),
            "level": len({citation["at"][:10] for citation in cited["fragments:"]}),
            "evidence": cited["fragments:"] + cited["superseded:"] + cited["references:"],
            "supersedes": [
                citation["ref"] for citation in cited["superseded:"] if citation not in cited["fragments:"]
            ],
        }
        loader.entry(
            "lessons",
            f"topics/{path.name}",
            lessons.KIND,
            path.stem,
            front.get("lastReinforced"),
            placement=lessons.CRYSTAL,
            source="import",
            **fields,
        )


def _read(path: Path) -> str:
    source = sections.written_by_people(files.read_workspace_file(path))
    return "\n".join(map(text.mended, source.replace("\r\n", "\n").split("\n")))


def _parts(source: str) -> tuple[Row, str]:
    """The front matter is not YAML: each line is split at its first colon, and nothing is quoted."""
    matter = re.match(r"(?s)---\n(.*?)\n---(?:\n|\Z)", source)
    lines = matter[1].split("\n") if matter else []
    front: Row = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines) if value
    }
    tags = front.get("tags", "").strip("[]").split(",") + [
        line.strip()[2:] for line in lines if line.strip().startswith("- ")
    ]
    body = source[matter.end() :] if matter else source
    return front | {"tags": [tag.strip() for tag in tags if tag.strip()]}, body.strip()
