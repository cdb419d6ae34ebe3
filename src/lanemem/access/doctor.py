"""`doctor`: checks that change nothing, each with the fix for what it finds."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from lanemem import files, limits, sqlite
from lanemem.access.pipeline import Pipeline
from lanemem.errors import RedisDown
from lanemem.home import Home
from lanemem.memory.upkeep import audit, integrity
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.access.redis_link import RedisLink
    from lanemem.queue.ownership import OwnerStatus
    from lanemem.queue.server import Server

OK = "ok"
WARNING = "warning"
FAILED = "failed"

_LEAST_FREE_BYTES = 100 * limits.MIB
_LOCK_SECONDS = 5
_OLDEST_REDIS = [6, 2]
_NETWORK_FILE_SYSTEMS = tuple(
    "nfs cifs smb afpfs webdav davfs 9p ceph gluster lustre afs sshfs rclone s3fs".split()
)


class Finding(NamedTuple):
    check: str
    status: str
    detail: str
    fix: str | None = None


def examine(pipeline: Pipeline) -> list[Finding]:
    if fault := sqlite.sqlite_fault():
        # The other checks would blame the files.
        return [Finding("sqlite", FAILED, fault, "Change the Python, and leave the stores as they are.")]
    home = pipeline.home
    home.make()
    findings = [*_stores(home), _index(home), *_chains(home), *_queue(pipeline), _lock(home), _disk(home)]
    findings.append(_file_system(home))
    if pipeline.redis:
        try:
            findings += _redis(pipeline.redis, home)
        except RedisDown as error:
            findings.append(
                Finding("redis", FAILED, str(error), "Start Redis, or correct LANEMEM_REDIS_URL.")
            )
    return findings


def _stores(home: Home) -> list[Finding]:
    fix = "Mend it as the message says, then run `lanemem drain`. Its writes wait until then."
    failures = []
    for agent in home.agents():
        if fault := integrity.store_fault(home, agent):
            failures.append(Finding("stores", FAILED, fault, fix))
    if failures:
        return failures
    return [Finding("stores", OK, count(len(home.agents()), "store"))]


def _index(home: Home) -> Finding:
    if fault := integrity.index_fault(home):
        return Finding("index", FAILED, fault, "Run `lanemem reindex`.")
    return Finding("index", OK, "sound")


def _chains(home: Home) -> list[Finding]:
    fix = "Restore the store from a backup. `lanemem audit verify` lists every fault."
    failures = []
    total = 0
    for agent in audit.agents(home):
        events, faults = audit.verify(home, agent)
        total += events
        if faults:
            failures.append(Finding("audit", FAILED, f"{agent}: {faults[0]}", fix))
    if failures:
        return failures
    return [Finding("audit", OK, count(total, "event"))]


def _queue(pipeline: Pipeline) -> Iterator[Finding]:
    for agent in pipeline.drain.waiting.agents():
        detail = f"{count(pipeline.drain.waiting.count(agent), 'write')} for {agent} could not be stored."
        yield Finding("queue", FAILED, detail, "Run `lanemem drain`, which tries again and gives the reason.")
    if letters := pipeline.drain.dead_letters.count():
        yield Finding("queue", WARNING, count(letters, "dead letter"), "See `lanemem dead list`.")
    else:
        yield Finding("queue", OK, "no dead letters")


def _lock(home: Home) -> Finding:
    lock = files.Lock(home.drain_lock)
    progress = files.read_state(home.last_drain)
    is_free = lock.acquire(_LOCK_SECONDS)
    lock.release()
    if is_free:
        return Finding("lock", OK, "free")
    if files.read_state(home.last_drain) != progress:
        return Finding("lock", OK, "in use by a drain")
    detail = f"process {lock.holder()} has held the drain lock for {_LOCK_SECONDS} s and applied nothing."
    return Finding(
        "lock", FAILED, detail, "Unless it is rebuilding a large index, resume or end that process."
    )


def _disk(home: Home) -> Finding:
    free = shutil.disk_usage(home.path).free
    detail = f"{free // limits.MIB:,} MiB free"
    if free < _LEAST_FREE_BYTES:
        return Finding("disk", FAILED, detail, "Free some space.")
    return Finding("disk", OK, detail)


def _file_system(home: Home) -> Finding:
    path = Path(os.path.realpath(home.path))
    kind = "unknown"
    deepest = 0
    for mount in psutil.disk_partitions(all=True):
        # Of mounts at one place, the last listed is on top.
        if path.is_relative_to(mount.mountpoint) and len(mount.mountpoint) >= deepest:
            kind = mount.fstype
            deepest = len(mount.mountpoint)
    if kind.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS):
        detail = f"{kind} is a network file system, where appends and SQLite are unsafe."
        fix = "Set LANEMEM_HOME to a local disk, and join machines through Redis."
        return Finding("file system", FAILED, detail, fix)
    return Finding("file system", OK, kind)


def _redis(link: RedisLink, home: Home) -> list[Finding]:
    from lanemem.queue.server import describe_server, forbidden

    namespace = link.namespace
    namespace.ping()
    server = describe_server(namespace)
    if server.version and [int(part) for part in server.version.split(".")[:2]] < _OLDEST_REDIS:
        return [Finding("redis", FAILED, f"version {server.version} is too old.", "Use Redis 6.2 or newer.")]
    findings = []
    for need in forbidden(namespace):
        detail = f"it does not let this user use {need.name}."
        findings.append(Finding("redis", FAILED, detail, f"Add `{need.rule}` to the user's ACL rules."))
    if findings:
        return findings
    owner_status = link.ownership.look()
    if owner_status.outage:
        raise owner_status.outage
    is_confirmed = link.are_writes_confirmed(owner_status)
    findings = _redis_settings(server, is_confirmed)
    if not findings:
        findings.append(Finding("redis", OK, f"{namespace.server}, version {server.version or 'unknown'}"))
    findings.append(_owner(link, owner_status, home))
    if owner_status.record and not is_confirmed:
        detail = (
            "the owner runs release 0.1.0, which confirms nothing, so Redis has the only copy of a write."
        )
        findings.append(Finding("owner", WARNING, detail, "Upgrade lanemem there, and restart its workers."))
    if displaced := link.ownership.displaced():
        detail = f"Redis lost the claim, and named {displaced} as the owner until it was put back."
        fix = (
            "That home may have stored writes meanwhile. Export a copy of its stores, import that at the "
            "owner, and run `lanemem claim --force` there to clear this."
        )
        findings.append(Finding("owner", WARNING, detail, fix))
    return findings


def _redis_settings(server: Server, is_confirmed: bool) -> list[Finding]:
    verdict = FAILED
    harm = "No owner confirms writes, so they depend on it."
    if is_confirmed:
        verdict = WARNING
        harm = "Homes send theirs again, but a guest of release 0.1.0 does not."
    findings = []
    if server.keeps_aof is False:
        detail = f"it keeps no AOF, so a restart drops queued writes. {harm}"
        findings.append(Finding("redis", verdict, detail, "Set `appendonly yes` in redis.conf."))
    if server.eviction_policy.startswith("allkeys"):
        detail = f"its policy {server.eviction_policy} can evict queued writes. {harm}"
        findings.append(Finding("redis", verdict, detail, "Set `maxmemory-policy noeviction` in redis.conf."))
    return findings


def _owner(link: RedisLink, owner_status: OwnerStatus, home: Home) -> Finding:
    from lanemem.access import remote

    if owner_status.is_owner:
        return Finding("owner", OK, "this home")
    if owner_status.owner is None:
        return Finding(
            "owner", WARNING, "none yet", "Run `lanemem worker` in the home that should keep the stores."
        )
    if not remote.listening_workers(link.namespace):
        return Finding(
            "owner", FAILED, f"{owner_status.owner} runs no worker.", "Start `lanemem worker` there."
        )
    if home.agents():
        detail = f"{owner_status.owner}, so the stores in this home are not read."
        return Finding("owner", WARNING, detail, "Move them out of this home.")
    return Finding("owner", OK, owner_status.owner)
