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
    loader, path = Loader(session, progress), path.resolve()
    letters = session.pipeline.drain.dead_letters
    letters_before = letters.count()
    formats = _folder(path, loader, progress) if path.is_dir() else _file(path, loader, progress)
    if not formats:
        raise LanememError(f"{path} is nothing that lanemem can import. It reads {_KNOWN}.")
    loader.flush()
    session.pipeline.pass_on()
    skipped: list[Skipped] = [
        {"count": count, "reason": reason, "first": first}
        for reason, (count, first) in loader.skipped.items()
    ]
    if (clashes := letters.count() - letters_before) > 0:
        reason = "its id is taken here by other text. `lanemem dead list` has it."
        skipped.append({"count": clashes, "reason": reason, "first": path.name})
    return {
        "formats": formats,
        "imported": dict(+loader.taken),
        "already_there": max(loader.known - max(clashes, 0), 0),
        "skipped": skipped,
    }


def _folder(path: Path, loader: Loader, progress: Callable[[int], None]) -> list[str]:
    formats = []
    if folder := claudemax.folder_in(path):
        claudemax.load(folder, loader)
        formats.append("claudemax")
    for store in sorted({*path.glob("*.db"), *path.glob(".anneal-memory/*.db")}):
        if store.stem == "memory" or any(store.parent.glob(f"{store.stem}.[ac][uo]*.*")):
            formats += _database(store, loader)
    if not formats and (path / "export.json").is_file():
        formats += _file(path / "export.json", loader, progress)
    tree, root = (
        typeclaw.folder_in(path),
        path.parent if path.name == "memory" and not (path / "memory").is_dir() else path,
    )
    if tree:
        typeclaw.load(tree, loader)
        formats.append("typeclaw")
    else:
        typeclaw.load_skills(root / "memory", loader)
    theirs = ("memory.continuity.md", *(("memory/topics/", "memory/references/") if tree else ()))
    names = [
        name
        for name in importing.files_of(root)
        if not name.startswith(theirs) and (root == path or "/" in name)
    ]
    if (root / INBOX_FILE).exists():
        loader.skip(INBOX_FILE, "it is for messages, which `lanemem inbox list` in that workspace takes in.")
    return formats + (
        _workspace(root, names, loader, progress)
        if names or (layout.is_workspace(root) and not formats)
        else []
    )


def _file(path: Path, loader: Loader, progress: Callable[[int], None]) -> list[str]:
    if sources.is_database(path) or path.suffix in (".db", ".sqlite"):
        return _database(path, loader)
    if path.name.endswith((".tar.gz", ".tgz")):
        raise LanememError(f"{path} is an archive. Unpack it or, if it is a backup, use `lanemem restore`.")
    if path.suffix.lower() == ".md":
        root = next((folder.parent for folder in path.parents[:2] if folder.name == "memory"), path.parent)
        return _workspace(root, [path.relative_to(root).as_posix()], loader, progress)
    first = next((row for _, row in sources.lines(path)), None)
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


def _workspace(root: Path, names: list[str], loader: Loader, progress: Callable[[int], None]) -> list[str]:
    taken = importing.take_in(loader.session, root, names, progress)
    loader.taken.update(memories=taken.memories, posts=taken.posts)
    for name, reason in taken.skipped.items():
        loader.skip(name, reason)
    return ["workspace"]
