"""A backup is one archive of a home at one moment, without what can be derived."""

from __future__ import annotations

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import lanemem
from lanemem import files, sqlite, times
from lanemem.access.pipeline import Pipeline
from lanemem.access.session import Session
from lanemem.data.reports import Backup, Manifest
from lanemem.errors import Damaged, LanememError, NewerVersion, refuse_newer
from lanemem.home import HOME_FILES, Home
from lanemem.memory.index import indexing
from lanemem.memory.upkeep import audit, contents, integrity
from lanemem.runs.database import RunDatabase
from lanemem.runs.store import Run
from lanemem.workspace import layout, rendering

_FORMAT = 1
_MANIFEST = "lanemem-backup.json"
# Within the folders that are backed up, these mean something only to a process of this machine.
_PASSING_SUFFIXES = (".lock", ".slot", ".tmp", ".sqlite-wal", ".sqlite-shm")
_LAUNCHER = "runs/*/bin/lanemem"


def back_up(pipeline: Pipeline, destination: Path) -> Backup:
    """Writers go on meanwhile, since they only append to the queue."""
    home = pipeline.home
    if destination.is_dir():
        moment = times.to_iso(times.now())[:19].replace(":", "")
        destination /= f"lanemem-{moment}.tar.gz"
    if destination.exists():
        raise LanememError(f"{destination} exists already. Choose another name.")
    if destination.resolve().is_relative_to(os.path.realpath(home.path)):
        raise LanememError("a backup inside the home would be lost with it. Choose another place.")
    if outage := pipeline.drain_all().outage:
        raise outage
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".lanemem-") as scratch:
        copy = Home(scratch)
        files.make_folder(copy.stores)
        with pipeline.locked():
            for agent in home.agents():
                files.touch(copy.store(agent))
                contents.copy(home.store(agent), copy.store(agent))
        manifest = _manifest_of(copy)
        files.write_state(copy.join(_MANIFEST), dict(manifest))
        archive = os.path.join(scratch, "archive")
        _pack(home, copy, archive)
        os.replace(archive, destination)
    files.sync_folder(destination.parent)
    return {"path": str(destination), **manifest}


def _manifest_of(home: Home) -> Manifest:
    return Manifest(
        format=_FORMAT,
        lanemem=lanemem.__version__,
        at=times.to_iso(times.now()),
        stores=home.agents(),
        memories=sum(contents.counts(home, agent)["memories"] for agent in home.agents()),
    )


def _pack(home: Home, copy: Home, destination: str) -> None:
    """The manifest and the stores come from the copy, and all else from the home itself."""
    with open(destination, "wb", opener=files.open_private) as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
            for path in (copy.join(_MANIFEST), copy.stores):
                archive.add(path, os.path.basename(path))
            for beside in _files_beside_stores(home):
                name = str(beside.relative_to(home.path))
                _add(archive, _at_one_moment(home, beside, copy), name)
        file.flush()
        files.sync(file.fileno())


def _files_beside_stores(home: Home) -> Iterator[Path]:
    for declared in HOME_FILES:
        top = home.join(declared.name)
        if not declared.is_backed_up or top == home.stores:
            continue
        for path in [Path(top), *sorted(Path(top).rglob("*"))]:
            if path.is_file() and path.suffix not in _PASSING_SUFFIXES and not path.match(_LAUNCHER):
                yield path


def _at_one_moment(home: Home, path: Path, copy: Home) -> Path:
    """SQLite copies a run's database, since its supervisor may be writing. A damaged one goes as it is."""
    run, snapshot = Run(home, path.parent.name), Path(copy.join("run.sqlite"))
    if path != run.database:
        return path
    sqlite.discard(str(snapshot))
    files.touch(snapshot)
    with suppress(Damaged, NewerVersion), RunDatabase.open(run) as database:
        database.copy_to(str(snapshot))
        return snapshot
    return path


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    # A live run replaces its files, so the size is taken from the open file.
    with suppress(FileNotFoundError), open(path, "rb") as file:
        archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)


def restore(session: Session, source: Path, force: bool, claim: bool = False) -> Manifest:
    """The archive is unpacked and checked whole before anything of the home is touched.

    Nothing is drained first, so what is queued, here or in Redis, goes into the restored stores.
    """
    pipeline = session.pipeline
    home = session.settings.home
    home.make()
    if claim:
        pipeline.require_redis().namespace.ping()
    else:
        pipeline.require_stores(claim=True)
    _refuse_to_replace(home, force)
    staged = Home(home.restoring)
    shutil.rmtree(staged.path, ignore_errors=True)
    try:
        _unpack(source, staged)
        manifest = _checked_manifest(source, staged)
        layout.keep_only(staged, home.workspace())
        with pipeline.locked():
            _refuse_to_replace(home, force)  # A worker may have drained meanwhile.
            _discard_stores(home)
            _move_in(staged, home)
            indexing.rebuild(home)
            if claim:  # Only now, since a worker begins to drain as soon as the home is the owner.
                pipeline.require_redis().ownership.take()
    finally:
        shutil.rmtree(staged.path, ignore_errors=True)
    rendering.refresh(session, since=1)  # The files may show what the restored stores never held.
    return manifest


def _refuse_to_replace(home: Home, force: bool) -> None:
    if home.agents() and not force:
        raise LanememError(
            f"{home.path} has stores already. --force replaces them. To keep what they hold, "
            "save `lanemem export --all` first, and `lanemem import` it afterwards."
        )


def _unpack(source: Path, staged: Home) -> None:
    files.make_folder(staged.stores)
    try:
        with tarfile.open(source, "r:gz") as archive:
            for member in archive:
                if not member.isfile() or not _belongs_in_backup(member.name):
                    continue
                if content := archive.extractfile(member):
                    _write(staged.join(member.name), content)
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise LanememError(f"{source} is no backup, or is damaged ({error}). Nothing was changed.") from None


def _belongs_in_backup(name: str) -> bool:
    if ".." in name.split("/"):
        return False
    return name == _MANIFEST or any(file.is_backed_up and file.covers(name) for file in HOME_FILES)


def _write(path: str, content: IO[bytes]) -> None:
    files.make_folder(os.path.dirname(path))
    with open(path, "wb", opener=files.open_private) as file:
        shutil.copyfileobj(content, file)
        file.flush()
        files.sync(file.fileno())


def _checked_manifest(source: Path, staged: Home) -> Manifest:
    manifest = files.read_state(staged.join(_MANIFEST))
    if not isinstance(manifest.get("format"), int):
        raise LanememError(f"{source} is no backup of lanemem's. Nothing was changed.")
    refuse_newer(manifest["format"], _FORMAT, str(source))
    for agent in {*staged.agents(), *manifest.get("stores", ())}:
        if fault := _fault_of(staged, agent):
            raise LanememError(
                f"the store of {agent} in {source} cannot be used: {fault} Nothing was changed."
            )
    return cast(Manifest, manifest)


def _fault_of(staged: Home, agent: str) -> str | None:
    if fault := integrity.store_fault(staged, agent):
        return fault
    _, faults = audit.verify(staged, agent)
    return next(iter(faults), None)


def _discard_stores(home: Home) -> None:
    """With all that was derived from them."""
    shutil.rmtree(home.stores, ignore_errors=True)
    for declared in HOME_FILES:
        if not declared.is_derived:
            continue
        path = home.join(declared.name)
        if os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            sqlite.discard(path)


def _move_in(staged: Home, home: Home) -> None:
    files.remove(staged.join(_MANIFEST))
    for path in sorted(Path(staged.path).rglob("*")):
        if not path.is_file() or path.name.endswith(("-wal", "-shm")):
            continue
        target = Path(home.path, path.relative_to(staged.path))
        # This home's settings stay, and so do its later runs and the writes that wait for its stores.
        if not target.exists():
            files.make_folder(target.parent)
            os.replace(path, target)
            files.sync_folder(target.parent)
