"""typeclaw's `memory/` tree: streams, topics with their citations, references and skills."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from lanemem import files, text
from lanemem.data.importers import sources
from lanemem.data.importers.loader import Loader, name_of
from lanemem.data.importers.sources import Row
from lanemem.identity import PLACES
from lanemem.memory.entries import lessons
from lanemem.memory.index.entries import CitationFields
from lanemem.workspace import sections

_CITATION = re.compile(r"(?:streams|memory)/\d{4}-\d\d-\d\d#([\w-]+)")
_FRONT_MATTER = re.compile(r"(?s)---\n(.*?)\n---(?:\n|\Z)")
# The lines in a topic that begin a list of citations.
_FRAGMENTS = "fragments:"
_REFERENCES = "references:"
_SUPERSEDED = "superseded:"
# Older versions kept their streams in the tree's own folder.
_OLD_STREAMS = "????-??-??.jsonl"

# By a fragment's id, or by `reference NAME`.
Citations = dict[str, CitationFields]


class _Page(NamedTuple):
    """A Markdown file with front matter."""

    front: dict[str, str]
    tags: list[str]
    body: str


def folder_in(path: Path) -> Path | None:
    for folder in (path / "memory", path):
        if _is_tree(folder):
            return folder
    return None


def _is_tree(folder: Path) -> bool:
    if any(folder.glob("streams/*.jsonl")) or any(folder.glob(_OLD_STREAMS)):
        return True
    if (folder / ".dreaming-state.json").exists():
        return True
    return any(_CITATION.search(_read(topic)) for topic in folder.glob("topics/*.md"))


def load(folder: Path, loader: Loader) -> None:
    citations: Citations = {}
    streams = "streams/*.jsonl" if (folder / "streams").is_dir() else _OLD_STREAMS
    for path in sorted(folder.glob(streams)):
        for where, event in sources.lines(path):
            if citation := _event(event, where, loader):
                citations[str(event.get("id"))] = citation
    for path in sorted(folder.glob("references/*.md")):
        if citation := _reference(path, loader):
            citations[f"reference {path.stem}"] = citation
    for path in sorted(folder.glob("topics/*.md")):
        _topic(path, citations, loader)
    load_skills(folder, loader)


def load_skills(folder: Path, loader: Loader) -> None:
    """As procedures that a person has yet to approve."""
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        page = _page(_read(path))
        if not page.body:
            continue
        said = page.body
        if description := page.front.get("description"):
            said = f"{description}\n\n{said}"
        name = path.parent.name
        fields = {"text": said, "procedure": True, "placement": lessons.CRYSTAL, "source": "import"}
        loader.entry("skills", f"skills/{name}", fields, kind=lessons.KIND, key=name, at=None)


def _event(event: Row, where: str, loader: Loader) -> CitationFields | None:
    kind = event.get("type")
    if kind == "fragment":
        return loader.memory(where, _fragment_fields(event))
    if kind == "legacy_prose":
        key = name_of("prose", event.get("ts"), event.get("text"))
        return loader.memory(where, {"id": key, "text": event.get("text"), "at": event.get("ts")})
    if kind == "watermark":
        loader.skip(where, "a watermark only says how far a transcript was read.")
    else:
        loader.skip(where, "it is no event of typeclaw's.")
    return None


def _fragment_fields(event: Row) -> Row:
    origin = sources.parsed(event.get("where"))
    place = {}
    for part in PLACES:
        for key in (part, f"{part}Name"):
            if origin.get(key):
                place[key] = origin[key]
    return {
        "id": event.get("id"),
        "title": event.get("topic"),
        "text": event.get("body"),
        "at": event.get("ts"),
        "place": place or None,
        "who": event.get("who"),
        "session": event.get("source"),
    }


def _reference(path: Path, loader: Loader) -> CitationFields | None:
    page = _page(_read(path))
    fields = {
        "id": name_of("ref", path.stem, page.body),
        "kind": "context",
        "title": page.front.get("title"),
        "text": page.body,
        "at": page.front.get("created"),
        "tags": ["reference", *page.tags],
    }
    if page.front.get("origin") == "external":
        fields["origin"] = "external"
    return loader.memory(f"references/{path.name}", fields)


def _topic(path: Path, citations: Citations, loader: Loader) -> None:
    """It becomes a crystal, since typeclaw too brings its topics on cue."""
    where = f"topics/{path.name}"
    source = _read(path)
    if source.count("\ufffd") * 10 > len(source):
        loader.skip(where, "it is not text.")
        return
    page = _page(source)
    said, keys_by_list = _prose_and_citations(page.body)
    cited: dict[str, list[CitationFields]] = {}
    missing = set()
    for name, keys in keys_by_list.items():
        cited[name] = [citations[key] for key in keys if key in citations]
        missing |= set(keys) - citations.keys()
    for key in sorted(missing):
        loader.skip(f"{where}: {key}", "what it cites is not in the tree. Its topic was taken without it.")
    heading = page.front.get("heading", "")
    if heading not in said:
        said = f"{heading}\n{said}".strip()
    if not said:
        return
    days = {citation["at"][:10] for citation in cited[_FRAGMENTS]}
    fields = {
        "placement": lessons.CRYSTAL,
        "source": "import",
        "text": said,
        "level": len(days),
        "evidence": cited[_FRAGMENTS] + cited[_SUPERSEDED] + cited[_REFERENCES],
        "supersedes": [old["ref"] for old in cited[_SUPERSEDED] if old not in cited[_FRAGMENTS]],
    }
    at = page.front.get("lastReinforced")
    loader.entry("lessons", where, fields, kind=lessons.KIND, key=path.stem, at=at)


def _prose_and_citations(body: str) -> tuple[str, dict[str, list[str]]]:
    """A topic's own words, and the keys in each of its lists of citations."""
    prose = []
    keys_by_list: dict[str, list[str]] = {_FRAGMENTS: [], _REFERENCES: [], _SUPERSEDED: []}
    current = _FRAGMENTS
    for line in body.split("\n"):
        content = line.strip()
        if content in keys_by_list:
            current = content
        elif current == _REFERENCES and line.lstrip().startswith("- "):
            keys_by_list[current].append(f"reference {content[2:].strip()}")
        else:
            keys_by_list[current] += _CITATION.findall(line)
            if not _CITATION.fullmatch(content.removeprefix("- ")):
                prose.append(line)
    return "\n".join(prose).strip(), keys_by_list


def _read(path: Path) -> str:
    source = sections.written_by_people(files.read_workspace_file(path))
    return "\n".join(map(text.mended, source.replace("\r\n", "\n").split("\n")))


def _page(source: str) -> _Page:
    """The front matter is not YAML: each line is split at its first colon, and nothing is quoted."""
    matter = _FRONT_MATTER.match(source)
    if matter is None:
        return _Page({}, [], source.strip())
    front = {}
    listed_tags = []
    for line in matter[1].split("\n"):
        key, _, value = line.partition(":")
        if value:
            front[key.strip()] = value.strip()
        if line.strip().startswith("- "):
            listed_tags.append(line.strip().removeprefix("- "))
    tags = front.get("tags", "").strip("[]").split(",") + listed_tags
    return _Page(front, [tag.strip() for tag in tags if tag.strip()], source[matter.end() :].strip())
