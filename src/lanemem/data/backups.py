"""A backup is one archive of a home at one moment, without what can be derived."""

from __future__ import annotations

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import lanemem
from lanemem import files, sqlite, times
from lanemem.access.pipeline import Pipeline
from lanemem.access.session import Session
from lanemem.errors import LanememError, refuse_newer
from lanemem.home import Home
from lanemem.memory.hits import Record
from lanemem.memory.index import indexing
from lanemem.memory.upkeep import audit, contents, integrity
from lanemem.workspace import layout, rendering

_FORMAT = 1
_MANIFEST = "lanemem-backup.json"
_BESIDE_STORES = (
    "config.toml",
    "heartbeat.json",
    "workspace.json",
    "connections.json",
    "queue/dead",
    "queue/waiting",
    "cron",
    "runs",
)
_LAUNCHER = "runs/*/bin/lanemem"
_DERIVED = ("heads", "names", "sessions", "scrubs")


def back_up(pipeline: Pipeline, destination: Path) -> Record:
    """Writers go on meanwhile, since they only append to the queue."""
    home = pipeline.home
    if destination.is_dir():
        destination /= f"lanemem-{times.to_iso(times.now())[:19].replace(':', '')}.tar.gz"
    if destination.exists():
        raise LanememError(f"{destination} exists already. Choose another name.")
    if destination.resolve().is_relative_to(os.path.realpath(home.path)):
        raise LanememError("a backup inside the home would be lost with it. Choose another place.")
    if outage := pipeline.drain_all().outage:
        raise outage
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".lanemem-") as scratch:
        copy = Home(scratch)
        files.make_folder(copy.join("stores"))
        with pipeline.locked():
            for agent in home.agents():
                files.touch(copy.store(agent))
                contents.copy(home.store(agent), copy.store(agent))
        manifest = {
            "format": _FORMAT,
            "lanemem": lanemem.__version__,
            "at": times.to_iso(times.now()),
            **_summary(copy),
        }
        files.write_state(copy.join(_MANIFEST), manifest)
        _pack(home, copy, copy.join("archive"))
        os.replace(copy.join("archive"), destination)
    files.sync_folder(destination.parent)
    return {"path": str(destination), **manifest}


def _pack(home: Home, copy: Home, path: str) -> None:
    with open(path, "wb", opener=files.open_private) as file:
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
            for name in (_MANIFEST, "stores"):
                archive.add(copy.join(name), name)
            for place in map(Path, map(home.join, _BESIDE_STORES)):
                for found in (place, *sorted(place.rglob("*"))) if place.is_dir() else (place,):
                    if (
                        found.is_file()
                        and found.suffix not in (".lock", ".slot", ".tmp")
                        and not found.match(_LAUNCHER)
                    ):
                        _add(archive, found, str(found.relative_to(home.path)))
        file.flush()
        files.sync(file.fileno())


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    # A live run replaces its records, so the size is taken from the open file.
    with suppress(FileNotFoundError), open(path, "rb") as file:
        archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)


def _summary(home: Home) -> Record:
    return {
        "stores": home.agents(),
        "memories": sum(contents.counts(home, agent)["memories"] for agent in home.agents()),
    }


def restore(session: Session, source: Path, force: bool) -> Record:
    """The archive is unpacked and checked whole before anything of the home is touched."""
    pipeline, home = session.pipeline, session.settings.home
    if force:  # The stores may be beyond use, which is why they are being restored.
        pipeline.require_stores(claim=True)
    else:
        pipeline.drain_all()
    if home.agents() and not force:
        raise LanememError(
            f"{home.path} has stores already. --force replaces them, "
            f"and `lanemem import` of an export adds to them."
        )
    staged = Home(home.join("restoring"))
    shutil.rmtree(staged.path, ignore_errors=True)
    try:
        manifest = _unpack(source, staged)
        layout.keep_only(staged, home.workspace())
        with pipeline.locked():
            _move_in(staged, home)
            indexing.rebuild(home)
    finally:
        shutil.rmtree(staged.path, ignore_errors=True)
    rendering.refresh(session, since=1)  # The files may show what the restored stores never held.
    return manifest


def _unpack(source: Path, staged: Home) -> Record:
    files.make_folder(staged.join("stores"))
    try:
        with tarfile.open(source, "r:gz") as archive:
            for member in archive:
                is_ours = member.name.startswith(
                    (_MANIFEST, "stores/", *_BESIDE_STORES)
                ) and ".." not in member.name.split("/")
                if is_ours and member.isfile() and (content := archive.extractfile(member)):
                    files.make_folder(os.path.dirname(staged.join(member.name)))
                    with open(staged.join(member.name), "wb", opener=files.open_private) as file:
                        shutil.copyfileobj(content, file)
                        file.flush()
                        files.sync(file.fileno())
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise LanememError(f"{source} is no backup, or is damaged ({error}). Nothing was changed.") from None
    manifest = files.read_state(staged.join(_MANIFEST))
    if not isinstance(manifest.get("format"), int):
        raise LanememError(f"{source} is no backup of lanemem's. Nothing was changed.")
    refuse_newer(manifest["format"], _FORMAT, str(source))
    for agent in {*staged.agents(), *manifest.get("stores", ())}:
        if fault := integrity.store_fault(staged, agent) or next(iter(audit.verify(staged, agent)[1]), None):
            raise LanememError(
                f"the store of {agent} in {source} cannot be used: {fault} Nothing was changed."
            )
    return manifest


def _move_in(staged: Home, home: Home) -> None:
    for name in ("stores", *_DERIVED):
        shutil.rmtree(home.join(name), ignore_errors=True)
    sqlite.discard(home.vectors)
    files.remove(staged.join(_MANIFEST))
    for path in sorted(
        path
        for path in Path(staged.path).rglob("*")
        if path.is_file() and not path.name.endswith(("-wal", "-shm"))
    ):
        target = Path(home.path, path.relative_to(staged.path))
        # This home's settings stay, and so do its later runs and the writes that wait for its stores.
        if not target.exists():
            files.make_folder(target.parent)
            os.replace(path, target)
            files.sync_folder(target.parent)
