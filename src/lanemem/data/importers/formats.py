"""`import`: telling what a path holds, and taking all of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from lanemem.access.session import Session
from lanemem.data.importers import anneal, claudemax, export, notes, sources, typeclaw
from lanemem.data.importers.loader import Loader
from lanemem.data.importers.transcripts import loading as transcripts
from lanemem.data.reports import ImportTally
from lanemem.errors import LanememError, NotFound
from lanemem.workspace import INBOX_FILE, importing, layout

_KNOWN = (
    "decision records, Claude Code's memory folder, transcripts of Claude Code and Codex, "
    "a claudemax folder, an anneal-memory store or export, "
    "a typeclaw memory/ tree, a workspace with MEMORY.md "
    "or memory/, or the output of `lanemem export`"
)
_RECORDS = "decision records"
_CLAUDE_MEMORY = "Claude Code's memory"


def take_in(session: Session, path: Path | None, tally: ImportTally, progress: Callable[[int], None]) -> None:
    """With no path, what the project has: its decision records, and Claude Code's memory of it."""
    loader = Loader(session, tally, progress)
    dead_letters = session.pipeline.drain.dead_letters
    dead_before = dead_letters.count()
    if path is None:
        tally.formats += _own_project(loader)
    else:
        tally.formats += _given(path, loader)
    loader.flush()
    if tally.is_dry_run or not tally.formats:
        return
    session.pipeline.pass_on()
    if clashes := max(dead_letters.count() - dead_before, 0):
        reason = "its id is taken here by other text. `lanemem dead list` has it."
        tally.skip(path.name if path else ".", reason, clashes)
        tally.known = max(tally.known - clashes, 0)


# Each of the following imports what it finds, and returns the names of the formats.


def _given(path: Path, loader: Loader) -> list[str]:
    if not path.exists():
        raise NotFound(f"{path} does not exist.")
    if not (path.is_file() or path.is_dir()):
        raise LanememError(f"{path} is a pipe or a device. Save it to a file, and import that.")
    if notes.is_loaded_by_a_client(path.absolute()):
        loader.skip(path.name, "the clients load it by themselves, so an agent would be told twice.")
        return ["a client's instructions"]
    path = path.resolve()
    formats = _folder(path, loader) if path.is_dir() else _file(path, loader)
    if not formats:
        raise LanememError(f"{path} is nothing that lanemem can import. It reads {_KNOWN}.")
    return formats


def _own_project(loader: Loader) -> list[str]:
    home = loader.session.settings.home
    formats = _records(Path(home.nearest_checkout()), loader)
    if folder := notes.claude_memory_of(home.workspace()):
        formats += _claude_memory(folder, loader)
    return formats


def _records(path: Path, loader: Loader) -> list[str]:
    records = notes.records_in(path)
    if not records:
        return []
    notes.load_records(records, loader)
    return [_RECORDS]


def _claude_memory(path: Path, loader: Loader) -> list[str]:
    notes.load_claude_memory(path, loader)
    return [_CLAUDE_MEMORY]


def _transcripts(path: Path, loader: Loader) -> list[str]:
    found = transcripts.found_in(path)
    if found:
        transcripts.load(found, loader, is_named=path.is_file())
    return sorted({f"{transcript.client}'s transcripts" for transcript in found})


def _folder(path: Path, loader: Loader) -> list[str]:
    if notes.is_claude_memory(path):
        return _claude_memory(path, loader)
    if notes.is_claude_memory(path / "memory") and not layout.is_workspace(path):
        return _claude_memory(path / "memory", loader) + _transcripts(path, loader)
    formats = _of_other_tools(path, loader)
    if path == Path(loader.session.settings.home.nearest_checkout()):
        return formats + _own_project(loader)
    if not formats or (path / ".git").exists():
        formats += _records(path, loader)
    return formats or _transcripts(path, loader)


def _of_other_tools(path: Path, loader: Loader) -> list[str]:
    formats = []
    if folder := claudemax.folder_in(path):
        claudemax.load(folder, loader)
        formats.append("claudemax")
    for store in anneal.stores_in(path):
        formats += _database(store, loader)
    if not formats and (path / "export.json").is_file():
        formats += _file(path / "export.json", loader)

    root = path
    if path.name == "memory" and not (path / "memory").is_dir():
        root = path.parent
    taken_already = ["memory.continuity.md"]
    if tree := typeclaw.folder_in(path):
        typeclaw.load(tree, loader)
        formats.append("typeclaw")
        taken_already += ["memory/topics/", "memory/references/"]
    else:
        typeclaw.load_skills(root / "memory", loader)

    names = _workspace_files(root, path, taken_already)
    if (root / INBOX_FILE).exists():
        loader.skip(INBOX_FILE, "it is for messages, which `lanemem inbox list` in that workspace takes in.")
    if names or (layout.is_workspace(root) and not formats):
        formats += _workspace(root, names, loader)
    return formats


def _workspace_files(root: Path, given: Path, taken_already: list[str]) -> list[str]:
    """If only its `memory` folder was given, the files beside that are not meant."""
    names = []
    for name in importing.files_of(root):
        is_meant = given == root or "/" in name
        is_taken = name.startswith(tuple(taken_already)) or notes.is_loaded_by_a_client(root / name)
        if is_meant and not is_taken:
            names.append(name)
    return names


def _file(path: Path, loader: Loader) -> list[str]:
    if sources.is_database(path) or path.suffix in (".db", ".sqlite"):
        return _database(path, loader)
    if path.name.endswith((".tar.gz", ".tgz")):
        raise LanememError(f"{path} is an archive. Unpack it or, if it is a backup, use `lanemem restore`.")
    if formats := _records(path, loader):
        return formats
    if path.suffix.lower() == ".md":
        if notes.is_claude_note(path):
            return _claude_memory(path, loader)
        root = _workspace_of(path)
        return _workspace(root, [path.relative_to(root).as_posix()], loader)
    first = sources.first_line(path)
    if first is None or first.get("type") in export.TYPES:
        export.load(path, loader)
        return ["lanemem"]
    if "tier" in first:
        claudemax.Importer(loader).queue(path)
        return ["claudemax"]
    if path.suffix == ".json" and (contents := sources.document(path)).get("anneal_memory_export"):
        anneal.load_export(contents, loader)
        return ["anneal-memory"]
    return _transcripts(path, loader)


def _workspace_of(file: Path) -> Path:
    for folder in file.parents[:2]:
        if folder.name == "memory":
            return folder.parent
    return file.parent


def _database(path: Path, loader: Loader) -> list[str]:
    with sources.database(path) as database:
        columns = database.columns("episodes")
        if "content" in columns:
            anneal.load_store(path, database, loader)
            return ["anneal-memory"]
        if "body" in columns:
            claudemax.Importer(loader).database(database, {})
            return ["claudemax"]
    return []


def _workspace(root: Path, names: list[str], loader: Loader) -> list[str]:
    if loader.tally.is_dry_run:
        taken = importing.preview(loader.session, root, names, loader.tally.show)
    else:
        taken = importing.take_in(loader.session, root, names, loader.progress)
    loader.tally.taken.update(memories=taken.memories, posts=taken.posts)
    for name, reason in taken.skipped.items():
        loader.skip(name, reason)
    return ["workspace"]
