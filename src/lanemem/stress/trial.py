"""One trial. With Redis there are two homes: the owner, and a guest whose workers forward."""

from __future__ import annotations

import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

from lanemem import children, files
from lanemem.access.pipeline import Pipeline
from lanemem.config import Settings, variable
from lanemem.errors import LanememError, RedisDown, UsageError
from lanemem.home import Home
from lanemem.memory.upkeep import audit, contents, integrity
from lanemem.stress import writers

_AGENTS = 4
_WORKERS_PER_HOME = 2
_SECONDS_TO_FIND_VICTIM = 120
_SECONDS_TO_STOP = 120


class Counts(TypedDict):
    written: int
    stored: int
    lost: int
    doubled: int
    out_of_order: int


class Verdict(Counts):
    chains_ok: bool
    faults: list[str]
    ok: bool


class TrialReport(Verdict):
    queue: str
    writers: int
    kills: int
    # How often Redis lost all that it held for the trial.
    losses: int


class Place:
    """A scratch home, and the workers that run in it."""

    def __init__(self, folder: Path, redis: dict[str, str], stack: ExitStack) -> None:
        # The user's own identity and Redis settings stay out of it.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("LANEMEM_")}
        self.env["LANEMEM_HOME"] = str(folder)
        for key, value in redis.items():
            self.env[variable(key)] = value
        self.pipeline = Pipeline(Settings(folder, self.env))
        self.pipeline.home.make()
        self.workers: list[subprocess.Popen[bytes]] = []
        self._stack = stack

    def start(self, command: list[str], **env: str) -> subprocess.Popen[bytes]:
        with open(self.pipeline.home.stress_log, "ab") as log:
            process = subprocess.Popen(
                command, env=self.env | env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        self._stack.callback(_end, process)
        return process

    def start_worker(self) -> None:
        self.workers.append(self.start(children.python("lanemem", "worker")))

    def kill_busy_worker(self) -> None:
        """Kill a worker as it handles a batch, or just after, and start another."""
        lock = files.Lock(self.pipeline.home.drain_lock)
        deadline = time.monotonic() + _SECONDS_TO_FIND_VICTIM
        while not (victims := self._holders(lock)):
            if time.monotonic() > deadline or any(worker.poll() is not None for worker in self.workers):
                raise LanememError(f"a worker stopped working by itself:\n{self.log_tail()}")
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.015))
        _end(victims[0])
        self.workers.remove(victims[0])
        self.start_worker()

    def empty_redis(self) -> None:
        """Do to the trial's namespace what FLUSHALL would, at a moment when lines are in the stream."""
        link = self.pipeline.require_redis()
        deadline = time.monotonic() + _SECONDS_TO_FIND_VICTIM
        while not link.stream.pending():
            if time.monotonic() > deadline:
                raise LanememError(f"nothing reaches Redis any more:\n{self.log_tail()}")
            time.sleep(0.002)
        link.namespace.delete_keys()

    def erase_confirmed(self) -> None:
        """Learn of the owner's last confirmations. A writer's detached forwarder may still have the lock."""
        with self.pipeline.locked():
            self.pipeline.require_redis().forwarder.erase_confirmed()

    def log_tail(self) -> str:
        return Path(self.pipeline.home.stress_log).read_text(errors="replace")[-2000:]

    def _holders(self, lock: files.Lock) -> list[subprocess.Popen[bytes]]:
        if lock.acquire():
            lock.release()
            return []
        return [worker for worker in self.workers if str(worker.pid) == lock.holder()]


def run_trial(
    writer_count: int, kills: int, losses: int | None, url: str | None, say: Callable[[str], None]
) -> TrialReport:
    """By default it uses the Redis of the settings, if any, which then loses its data once for each kill."""
    url = url or Settings(None)["redis.url"]
    if losses and not url:
        raise UsageError("--losses needs Redis. Give --redis URL.")
    if losses is None:
        losses = kills if url else 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children are ended then too.
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="lanemem-stress-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        queue = "Redis" if url else "JSONL"
        places = _places(folder, url, stack)
        faults = f"{kills} kills and {losses} losses" if url else f"{kills} kills"
        say(f"{writer_count} writers, {faults}, on {queue}, in {folder}")
        written = _write_and_kill(places, writer_count, kills, losses, folder / "stop")
        for place in reversed(places):
            for worker in place.workers:
                _end(worker)
        for place in reversed(places):
            place.pipeline.pass_on()
        if url:
            places[-1].erase_confirmed()
        return {
            "queue": queue.lower(),
            "writers": writer_count,
            "kills": kills,
            "losses": losses,
            **_judge(places, written),
        }


def _places(folder: Path, url: str | None, stack: ExitStack) -> list[Place]:
    if url is None:
        return [Place(folder / "home", {}, stack)]
    redis = {"redis.url": url, "redis.namespace": f"stress-{os.urandom(8).hex()}"}
    owner = Place(folder / "owner", redis, stack)
    guest = Place(folder / "guest", redis, stack)

    def delete_keys() -> None:
        with suppress(RedisDown):
            owner.pipeline.require_redis().namespace.delete_keys()

    stack.callback(delete_keys)
    owner.pipeline.require_stores(claim=True)
    guest.pipeline.require_redis().ownership.look()  # A home that has seen an owner never claims.
    return [owner, guest]


def _write_and_kill(
    places: list[Place], writer_count: int, kills: int, losses: int, stop_file: Path
) -> dict[str, int]:
    running = {}
    for number in range(writer_count):
        name = f"w{number}"
        place = places[number // 2 % len(places)]
        command = writers.command(number, name, str(stop_file))
        running[name] = place, place.start(command, LANEMEM_AGENT=f"agent{number % _AGENTS}")
    for place in places * _WORKERS_PER_HOME:
        place.start_worker()
    time.sleep(1)
    # A guest's worker has work only if a shell writes there, since the library forwards for itself.
    targets = places
    if writer_count < 4:
        targets = places[:1]
    for number in range(max(kills, losses)):
        if number < kills:
            targets[number % len(targets)].kill_busy_worker()
        if number < losses:
            places[0].empty_redis()
    stop_file.touch()
    written = {}
    for name, (place, process) in running.items():
        written[name] = _count_of(name, place, process)
    return written


def _count_of(name: str, place: Place, process: subprocess.Popen[bytes]) -> int:
    try:
        return int(process.communicate(timeout=_SECONDS_TO_STOP)[0])
    except (ValueError, subprocess.TimeoutExpired):
        raise LanememError(f"the writer {name} failed:\n{place.log_tail()}") from None


def _judge(places: list[Place], written: dict[str, int]) -> Verdict:
    home = places[0].pipeline.home
    counts = compare(written, _stored_texts(home))
    faults = []
    for agent in audit.agents(home):
        _, found = audit.verify(home, agent)
        for reason in found:
            faults.append(f"{agent}: {reason}")
    chains_ok = not faults
    if fault := integrity.index_fault(home):
        faults.append(fault)
    for agent in home.agents():
        if fault := integrity.store_fault(home, agent):
            faults.append(fault)
    for place in places:
        for letter in place.pipeline.drain.dead_letters:
            faults.append(f"dead letter: {letter.reason}")
        if unconfirmed := place.pipeline.drain.unconfirmed.pending():
            faults.append(f"{unconfirmed} lines are still kept as unconfirmed")
    is_ok = not (faults or counts["lost"] or counts["doubled"] or counts["out_of_order"])
    return {**counts, "chains_ok": chains_ok, "faults": faults, "ok": is_ok}


def _stored_texts(home: Home) -> Iterator[str]:
    for agent in home.agents():
        yield from contents.texts(home, agent)


def compare(written: dict[str, int], stored: Iterable[str]) -> Counts:
    """`written` counts each writer's lines. `stored` has their texts, each store's in its own order."""
    numbers: dict[str, list[int]] = {name: [] for name in written}
    for text in stored:
        name, number = text.split()
        numbers[name].append(int(number))
    counts = Counts(written=sum(written.values()), stored=0, lost=0, doubled=0, out_of_order=0)
    for name, found in numbers.items():
        distinct = set(found)
        counts["stored"] += len(found)
        counts["lost"] += len(set(range(written[name])) - distinct)
        counts["doubled"] += len(found) - len(distinct)
        for earlier, later in pairwise(found):
            if later < earlier:
                counts["out_of_order"] += 1
    return counts


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    if process.stdout:
        process.stdout.close()
