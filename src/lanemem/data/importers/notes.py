"""Documents that say one thing each: a project's decision records, and the notes in Claude Code's memory.

A document that has been edited since its last import replaces the memory that was made of it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC
from pathlib import Path
from typing import NamedTuple

from lanemem import files, limits, text, times
from lanemem.data import front_matter
from lanemem.data.importers.loader import Loader, name_of
from lanemem.errors import LanememError, UsageError
from lanemem.memory.hits import HitFields
from lanemem.redaction import redact
from lanemem.workspace import notes as markdown

# How `made_of` begins.
OF_RECORD = "record:"
_OF_CLAUDE = "claude-memory:"
_RECORD_TAG, _CLAUDE_TAG = "decision-record", "claude-memory"

_RECORD_FOLDER = re.compile(
    r"(?i)\.?(?:adrs?|decisions|decision[-_ ]?(?:records?|log)|arch\w*[-_ ]decision.*)"
)
_RECORD_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".txt")
_ONE_FILE_OF_RECORDS = ("decisions.md", "adr.md", "adrs.md")
_NO_RECORD = re.compile(
    r"(?i)_?(?:readme|index|toc|summary)|(?:adr|decision|record|[\d_-])*template(?:[-_](?:bare|minimal|short|long))*"
)
_NOT_THE_PROJECTS = ("node_modules", "vendor", "third_party", "target", "build", "dist", "venv", "site")
_DEEPEST_FOLDER = 4
_TITLE = re.compile(r"(?m)^(?:#+|=)[^\S\n]+(.+)$|^(\S.*)\n(?:={3,}|-{3,})$")
_LABEL = r"(?im)^[ \xa0#*_|:=-]*{}[\s*_:|=~-]+"
_STATUS = re.compile(_LABEL.format("status") + r"(.+)")
_DATE = re.compile(_LABEL.format("(?:date|revdate)") + r"(\d{4}-\d\d-\d\d)")
_NO_LONGER = re.compile(r"(?i)\b(?:super[sc]eded|deprecated|rejected|withdrawn|obsolete|proposed|draft)\b")
_COMMENT = re.compile(r"(?s)<!--(?:(?!<!--).)*?-->")

_LOADED_BY_CLIENTS = re.compile(
    r"(?i)(?:^|/)(?:(?:agents|claude|gemini)(?:\.\w+)?\.md|copilot-instructions\.md|\.(?:cursor|windsurf)rules)$"
    r"|/\.(?:claude|cursor)/rules(?:/|$)"
)
_CLAUDE_INDEX = "MEMORY.md"
_CLAUDE_KINDS = {"user": "context", "feedback": "workflow", "project": "context", "reference": "context"}
_POINTER = re.compile(r"(?m)^[^\S\n]*[-*] +\[[^\]\n]*\]\([^)\n]*\.md\).*$")


class _Note(NamedTuple):
    # Stays the same when its text is edited.
    source: str
    kind: str
    title: str
    text: str
    at: int
    visibility: str = "team"


def is_loaded_by_a_client(path: Path) -> bool:
    return _LOADED_BY_CLIENTS.search(path.as_posix()) is not None


def records_in(path: Path) -> list[Path]:
    """The decision records of a project, or of a folder of them, or the one that a path names."""
    if path.is_file():
        return [path] if _is_record(path, path.parent.parent.parent) else []
    found = []
    for folder, subfolders, names in os.walk(path):
        depth = len(Path(folder).relative_to(path).parts)
        subfolders[:] = [name for name in subfolders if depth < _DEEPEST_FOLDER and _may_hold_records(name)]
        for name in names:
            file = Path(folder, name)
            if _is_record(file, path.parent) and file.is_file() and not file.is_symlink():
                found.append(file)
    return sorted(found)


def _may_hold_records(folder: str) -> bool:
    if folder.startswith("."):
        return _RECORD_FOLDER.fullmatch(folder) is not None
    return folder not in _NOT_THE_PROJECTS


def _is_record(file: Path, above: Path) -> bool:
    """Only the folders below `above` count, so that a checkout may lie in a folder of any name."""
    if file.suffix.lower() not in _RECORD_SUFFIXES or _NO_RECORD.fullmatch(file.stem):
        return False
    if is_loaded_by_a_client(file):
        return False
    if file.name.lower() in _ONE_FILE_OF_RECORDS or re.match(r"(?i)adr[-_ ]?\d", file.name):
        return True
    return any(_RECORD_FOLDER.fullmatch(name) for name in file.parent.relative_to(above).parts)


def load_records(paths: list[Path], loader: Loader) -> None:
    checkout = loader.session.settings.home.nearest_checkout()

    def read(path: Path) -> Iterator[_Note]:
        name = f"{path.parent.name}/{path.name}"
        if path.is_relative_to(checkout):
            name = path.relative_to(checkout).as_posix()
        front, body = front_matter.split(files.read_text(path, limits.TEXT))
        body = _COMMENT.sub("", body).strip()
        changed = _changed(path)
        sections = re.split(r"(?m)^(?=## )", body)
        if path.name.lower() not in _ONE_FILE_OF_RECORDS or len(sections) == 1:
            yield _record(OF_RECORD + name, front, body, changed)
            return
        for section in sections[1:]:
            heading = text.fingerprint(section.partition("\n")[0])
            yield _record(f"{OF_RECORD}{name}#{heading}", front, section.strip(), changed)

    _load(paths, read, "decision records", _RECORD_TAG, loader)


def _record(source: str, front: front_matter.FrontMatter, body: str, changed: int) -> _Note:
    """The title warns of a decision that does not hold, since a prompt may show only the start."""
    title = front.text("title")
    if heading := _TITLE.search(body):
        title = title or heading[1] or heading[2]
    status = front.text("status")
    if not status and (line := _STATUS.search(body)):
        status = line[1]
        # Where a record is superseded later, adr-tools leaves "Accepted" standing above that.
        if later := re.search(r"(?im)^super[sc]eded by.*", body):
            status = later[0]
    if standing := _NO_LONGER.search(status[:40]):
        title = f"[{standing[0].lower()}] {title}"
    elif heading and title in heading[0]:
        title = ""  # The text begins with it.
    day = front.text("date")
    if not day and (line := _DATE.search(body)):
        day = line[1]
    try:
        at = min(times.parse(day), times.now())
    except UsageError:
        at = changed
    return _Note(source, "decision", title, body, at)


def claude_memory_of(checkout: str) -> Path | None:
    """Claude Code keeps one for each repository, under the path of its main checkout."""
    settings = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
    # It replaces each UTF-16 unit, so a character beyond those counts twice.
    name = re.sub(r"[^A-Za-z0-9]", "-", re.sub("[\U00010000-\U0010ffff]", "--", checkout))
    folder = Path(settings).expanduser() / "projects" / name / "memory"
    return folder if os.path.isdir(folder) else None


def is_claude_memory(folder: Path) -> bool:
    """By where it lies or, if it is a copy, by its notes' front matter."""
    if folder.name == "memory" and folder.parent.parent.name == "projects" and folder.parent.name[0] == "-":
        return True
    return any(map(is_claude_note, sorted(filter(Path.is_file, folder.glob("*.md")))[:20]))


def is_claude_note(path: Path) -> bool:
    try:
        front, _ = front_matter.split(files.read_text(path, limits.TEXT))
    except LanememError:
        return False
    return bool(front.text("name")) and _claude_type(front) in _CLAUDE_KINDS


def load_claude_memory(path: Path, loader: Loader) -> None:
    paths = [path]
    if path.is_dir():
        found = sorted(filter(Path.is_file, path.rglob("*.md")))
        paths = [file for file in found if not is_loaded_by_a_client(file)]
    _load(paths, _claude_notes, "notes", _CLAUDE_TAG, loader)


def _claude_type(front: front_matter.FrontMatter) -> str:
    return front.text("type") or front.inner("metadata").text("type")


def _claude_notes(path: Path) -> Iterator[_Note]:
    source = _OF_CLAUDE + path.name
    content = files.read_text(path, limits.TEXT)
    changed = _changed(path)
    if path.name == _CLAUDE_INDEX:  # It points to the other files. Older versions kept the notes in it.
        for block in markdown.blocks(_POINTER.sub("", content), None, None, UTC):
            yield _Note(
                f"{source}#{text.fingerprint(block.text)}", "context", block.title, block.text, changed
            )
        return
    front, body = front_matter.split(content)
    about = _claude_type(front)
    title = front.text("description") or front.text("name")
    visibility = "personal" if about == "user" else "team"
    yield _Note(
        source, _CLAUDE_KINDS.get(about, "context"), title, body.strip() or title, changed, visibility
    )


def _changed(path: Path) -> int:
    return min(path.stat().st_mtime_ns // 1000, times.now())


def _load(
    paths: list[Path], read: Callable[[Path], Iterator[_Note]], what: str, tag: str, loader: Loader
) -> None:
    current = {}
    for hit in loader.tagged(tag):
        if hit.get("current") and (hit["user"], hit["app"]) == (loader.me.user, loader.me.app):
            current[hit["made_of"]] = hit
    for path in paths:
        try:
            notes = list(read(path))
        except LanememError as error:
            loader.skip(path.name, str(error))
            continue
        for note in notes:
            source = text.one_line(text.well_formed(note.source), limits.LABEL)
            _add(note._replace(source=source), current.get(source), what, tag, loader)


def _add(note: _Note, earlier: HitFields | None, what: str, tag: str, loader: Loader) -> None:
    title = text.one_line(note.title, 300)
    if earlier and (earlier["title"], earlier["text"]) == (redact(title), redact(note.text)):
        loader.tally.known += 1
        return
    key = loader.own_id(name_of("note", note.source, title, note.text))
    if earlier and loader.session.known([f"{loader.me.agent}#{key}"]):  # It has gone back to an older text.
        key = name_of("note", key, earlier["ref"])
    line = {
        **loader.me.tags(),
        "id": key,
        "at": times.to_iso(note.at),
        "kind": note.kind,
        "title": title,
        "text": note.text,
        "tags": [tag],
        "visibility": note.visibility,
        "made_of": note.source,
        "replaces": earlier and [earlier["ref"]],
        # The files' times in a clone say nothing of what has changed since.
        "code_marks": {},
    }
    loader.add(what, note.source.partition(":")[2], line)
