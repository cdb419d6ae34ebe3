"""`doctor`: checks that change nothing, each with the fix for what it finds."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from lanemem import files, limits, sqlite
from lanemem.access import remote
from lanemem.access.pipeline import Pipeline
from lanemem.errors import RedisDown
from lanemem.home import Home
from lanemem.memory.upkeep import audit, integrity
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.access.redis_link import RedisLink

OK, WARNING, FAILED = "ok", "warning", "failed"

_LEAST_FREE_BYTES = 100 * limits.MIB
_LOCK_SECONDS = 5
_OLDEST_REDIS = (6, 2)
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
    findings = [*_stores(home), _index(home), *_chains(home), *_queue(pipeline), _lock(home), *_disk(home)]
    if pipeline.redis:
        try:
            findings += _redis(pipeline.redis, home)
        except RedisDown as error:
            findings.append(
                Finding("redis", FAILED, str(error), "Start Redis, or correct LANEMEM_REDIS_URL.")
            )
    return findings


def _stores(home: Home) -> list[Finding]:
    faults = filter(None, (integrity.store_fault(home, agent) for agent in home.agents()))
    fix = "Mend it as the message says, then run `lanemem drain`. Its writes wait until then."
    failures = [Finding("stores", FAILED, fault, fix) for fault in faults]
    return failures or [Finding("stores", OK, count(len(home.agents()), "store"))]


def _index(home: Home) -> Finding:
    fault = integrity.index_fault(home)
    return (
        Finding("index", FAILED, fault, "Run `lanemem reindex`.") if fault else Finding("index", OK, "sound")
    )


def _chains(home: Home) -> list[Finding]:
    results = {agent: audit.verify(home, agent) for agent in audit.agents(home)}
    fix = "Restore the store from a backup. `lanemem audit verify` lists every fault."
    failures = [
        Finding("audit", FAILED, f"{agent}: {bad[0]}", fix) for agent, (_, bad) in results.items() if bad
    ]
    return failures or [Finding("audit", OK, count(sum(events for events, _ in results.values()), "event"))]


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
    if is_free or files.read_state(home.last_drain) != progress:
        return Finding("lock", OK, "free" if is_free else "in use by a drain")
    detail = f"process {lock.holder()} has held the drain lock for {_LOCK_SECONDS} s and applied nothing."
    return Finding(
        "lock", FAILED, detail, "Unless it is rebuilding a large index, resume or end that process."
    )


def _disk(home: Home) -> Iterator[Finding]:
    free = shutil.disk_usage(home.path).free
    detail = f"{free // limits.MIB:,} MiB free"
    yield (
        Finding("disk", OK, detail)
        if free >= _LEAST_FREE_BYTES
        else Finding("disk", FAILED, detail, "Free some space.")
    )
    path = Path(os.path.realpath(home.path))
    # Of mounts at one place, the last listed is on top.
    mounts = {
        m.mountpoint: m.fstype for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)
    }
    kind = mounts[max(mounts, key=len)] if mounts else "unknown"
    if kind.removeprefix("fuse.").startswith(_NETWORK_FILE_SYSTEMS):
        fix = "Set LANEMEM_HOME to a local disk, and join machines through Redis."
        yield Finding(
            "file system",
            FAILED,
            f"{kind} is a network file system, where appends and SQLite are unsafe.",
            fix,
        )
    else:
        yield Finding("file system", OK, kind)


def _redis(link: RedisLink, home: Home) -> list[Finding]:
    namespace = link.namespace
    with namespace.errors():
        info = namespace.client.info()  # Hosted servers often forbid CONFIG, but not INFO.
    version, policy = str(info.get("redis_version", "")), str(info.get("maxmemory_policy", ""))
    problems = []
    if version and tuple(map(int, version.split(".")[:2])) < _OLDEST_REDIS:
        problems.append((f"version {version} is too old.", "Use Redis 6.2 or newer."))
    if not info.get("aof_enabled"):
        problems.append(
            ("it keeps no AOF, so a restart loses queued writes.", "Set `appendonly yes` in redis.conf.")
        )
    if policy.startswith("allkeys"):
        problems.append(
            (f"its policy {policy} can evict the queue.", "Set `maxmemory-policy noeviction` in redis.conf.")
        )
    findings = [Finding("redis", FAILED, *problem) for problem in problems]
    return [
        *(findings or [Finding("redis", OK, f"{namespace.server}, version {version}")]),
        _owner(link, home),
    ]


def _owner(link: RedisLink, home: Home) -> Finding:
    standing = link.ownership.look()
    if standing.is_owner:
        return Finding("owner", OK, "this home")
    if standing.owner is None:
        return Finding(
            "owner", WARNING, "none yet", "Run `lanemem worker` in the home that should keep the stores."
        )
    if not remote.listening_workers(link.namespace):
        return Finding("owner", FAILED, f"{standing.owner} runs no worker.", "Start `lanemem worker` there.")
    if home.agents():
        detail = f"{standing.owner}, so the stores in this home are not read."
        return Finding("owner", WARNING, detail, "Move them out of this home.")
    return Finding("owner", OK, standing.owner)
