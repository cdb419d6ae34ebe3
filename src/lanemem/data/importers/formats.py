"""`import`: telling what a path holds, and taking all of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from lanemem.access.session import Session
from lanemem.data.importers import anneal, claudemax, export, sources, typeclaw
from lanemem.data.importers.loader import Loader
from lanemem.data.reports import ImportReport, Skipped
from lanemem.errors import LanememError, NotFound
from lanemem.workspace import INBOX_FILE, importing, layout

_KNOWN = (
    "a claudemax folder, an anneal-memory store or export, "
    "a typeclaw memory/ tree, a workspace with MEMORY.md "
    "or memory/, or the output of `lanemem export`"
)


def take_in(session: Session, path: Path, progress: Callable[[int], None]) -> ImportReport:
    if not path.exists():
        raise NotFound(f"{path} does not exist.")
    if not (path.is_file() or path.is_dir()):
        raise LanememError(f"{path} is a pipe or a device. Save it to a file, and import that.")
    path = path.resolve()
    loader = Loader(session, progress)
    dead_letters = session.pipeline.drain.dead_letters
    dead_before = dead_letters.count()
    formats = _folder(path, loader) if path.is_dir() else _file(path, loader)
    if not formats:
        raise LanememError(f"{path} is nothing that lanemem can import. It reads {_KNOWN}.")
    loader.flush()
    session.pipeline.pass_on()
    skipped = list(loader.skipped.values())
    clashes = max(dead_letters.count() - dead_before, 0)
    if clashes:
        reason = "its id is taken here by other text. `lanemem dead list` has it."
        skipped.append(Skipped(count=clashes, reason=reason, first=path.name))
    return ImportReport(
        formats=formats,
        imported={what: number for what, number in loader.taken.items() if number},
        already_there=max(loader.known - clashes, 0),
        skipped=skipped,
    )


# Each of the following imports what it finds, and returns the names of the formats.


def _folder(path: Path, loader: Loader) -> list[str]:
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
        if is_meant and not name.startswith(tuple(taken_already)):
            names.append(name)
    return names


def _file(path: Path, loader: Loader) -> list[str]:
    if sources.is_database(path) or path.suffix in (".db", ".sqlite"):
        return _database(path, loader)
    if path.name.endswith((".tar.gz", ".tgz")):
        raise LanememError(f"{path} is an archive. Unpack it or, if it is a backup, use `lanemem restore`.")
    if path.suffix.lower() == ".md":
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
    return []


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
    taken = importing.take_in(loader.session, root, names, loader.progress)
    loader.taken.update(memories=taken.memories, posts=taken.posts)
    for name, reason in taken.skipped.items():
        loader.skip(name, reason)
    return ["workspace"]
