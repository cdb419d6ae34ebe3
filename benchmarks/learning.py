"""How a dream with no model grows with the home, and how long it keeps others from draining."""

import itertools
import shutil
import time
from functools import partial
from unittest import mock

from benchmarks import common
from benchmarks.common import row, scratch, timed
from lanemem import files
from lanemem.learning.dreams.recurrence import KINDS


def _fill(home, count):
    """Every memory is of a kind that a dream compares, and one in twenty repeats an earlier one."""
    texts = list(common.sentences(count))

    def record(n):
        source = n // 2 if n % 20 == 19 else n
        kind, text = KINDS[source % len(KINDS)], texts[source]
        if kind == "error-solution":
            text = text.replace(" ", " :: ", 9).replace(" :: ", " ", 8)
        return {"agent": f"agent{n % 8}", "lane": f"lane{n % 100}", "kind": kind, "text": text}

    home.mkdir()
    common.write_lines(home / "queue.jsonl", map(record, range(count)))
    common.drain_and_embed(home)


def _timing_locks(holds):
    """Patches under which every hold of the drain lock is added to `holds`."""
    acquire, release, since = files.Lock.acquire, files.Lock.release, {}

    def timed_acquire(lock, timeout=0):
        is_held = acquire(lock, timeout)
        if is_held and lock.path.endswith("drain.lock"):
            since[lock] = time.perf_counter()
        return is_held

    def timed_release(lock):
        release(lock)
        if lock in since:
            holds.append(time.perf_counter() - since.pop(lock))

    return mock.patch.multiple(files.Lock, acquire=timed_acquire, release=timed_release)


def _dream(filled, copies, holds):
    home = shutil.copytree(filled, filled.with_name(f"copy{next(copies)}"))
    with common.open_memory(home) as memory:
        memory.timeline(limit=1)  # Has the index take note of the copied stores.
        with _timing_locks(holds):
            seconds = timed(memory.dream)
        assert memory.lessons()
    shutil.rmtree(home)
    return seconds


def dream():
    holds, copies = [], itertools.count()
    with scratch() as folder:
        _fill(folder / "few", 10_000)
        _fill(folder / "many", 100_000)
        runs = {name: partial(_dream, folder / name, copies, holds) for name in ("few", "many")}
        seconds = common.medians(3, **runs)
    common.growth("A first dream, 100,000 memories", seconds["many"], seconds["few"])
    row("Its longest hold of the drain lock", f"{max(holds) * 1000:.0f} ms", "", "at most 1 s")


SECTIONS = (dream,)
