"""The write path, beside raw baselines and anneal-memory."""

import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import time
from functools import partial

import anneal_memory
import psutil

from benchmarks import baselines, common
from benchmarks.common import BIN, LANEMEM, environment, medians, row, scratch, timed
from lanemem import Memory

LINES = 100_000


def add_command():
    with scratch() as folder, common.redis_server() as url:
        add = [LANEMEM, "add", "decision", "Retries need an idempotency key"]
        naming_code = [*add[:-1], "`check_kind` runs before src/lanemem/home.py is used"]
        anneal = [BIN / "anneal-memory", "--db", folder / "anneal.db"]
        subprocess.run([*anneal, "init"], check=True, capture_output=True)
        seconds = medians(
            60,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            JSONL=partial(common.command_seconds, add, environment(folder / "a")),
            Redis=partial(common.command_seconds, add, environment(folder / "b", url, "add")),
            code=partial(common.command_seconds, naming_code, environment(folder / "c")),
            anneal=partial(common.command_seconds, [*anneal, "record", add[-1]]),
        )
    names = {"python": "`python -c pass`", "anneal": "`anneal-memory record`"}
    names["code"] = "`lanemem add` of a text whose symbol git has to find"
    for name, value in seconds.items():
        target = "" if name in names else "at most 2.5x"
        row(
            names.get(name, f"`lanemem add`, {name}"),
            f"{value * 1000:.1f} ms",
            f"{value / seconds['python']:.2f}x",
            target,
        )


def add_library():
    texts = list(common.sentences(500))
    with (
        scratch() as folder,
        Memory(folder / "home") as memory,
        anneal_memory.Store(folder / "anneal.db") as peer,
    ):
        seconds = medians(
            11,
            raw=partial(timed, baselines.raw_append, folder / "raw.jsonl", texts),
            ours=partial(timed, lambda: [memory.add(text) for text in texts]),
            anneal=partial(timed, lambda: [peer.record(text, "observation") for text in texts]),
        )
    names = {
        "raw": "Raw append + fdatasync",
        "ours": "Library add, synced",
        "anneal": "anneal-memory `record`",
    }
    for name, value in seconds.items():
        target = "at least 0.7x" if name == "ours" else ""
        row(names[name], f"{len(texts) / value:,.0f}/s", f"{seconds['raw'] / value:.2f}x raw", target)


def records(count, agents=1):
    for number, text in enumerate(common.sentences(count)):
        yield {"id": f"m{number:07d}", "agent": f"agent{number % agents}", "text": text}


def drain_file(path, url=None, expected=None):
    """Time `lanemem drain` as a whole process, and check that it left nothing."""
    with scratch() as folder:
        namespace = os.urandom(4).hex()
        env = environment(folder / "home", url, namespace)
        source = folder / ("guest" if url else "home")
        source.mkdir()
        shutil.copy(path, source / "queue.jsonl")
        if url:
            common.command_seconds([LANEMEM, "flush"], environment(source, url, namespace))
        os.sync()
        measured = common.seconds_and_megabytes([LANEMEM, "drain"], env)
        status = json.loads(subprocess.check_output([LANEMEM, "status", "--json"], env=env))
        assert status["pending"] == 0 and expected in (None, status["memories"]), status
        return measured


def raw_drain_seconds(path):
    with scratch() as folder:
        os.sync()
        return timed(baselines.raw_drain, path, folder / "raw.sqlite")


def drain():
    with scratch() as folder, common.redis_server() as url:
        one, many = (common.write_lines(folder / f"{n}.jsonl", records(LINES, n)) for n in (1, 64))
        seconds = medians(
            5,
            raw=partial(raw_drain_seconds, one),
            one=lambda: drain_file(one, expected=LINES)[0],
            many=lambda: drain_file(many, expected=LINES)[0],
            redis=lambda: drain_file(one, url, expected=LINES)[0],
        )
    rates = {name: LINES / value for name, value in seconds.items()}
    row("Raw ingest, 100,000 lines", f"{rates['raw']:,.0f}/s")
    row(
        "`drain`, 100,000 lines",
        f"{rates['one']:,.0f}/s",
        f"{rates['one'] / rates['raw']:.2f}x raw",
        "at least 0.5x",
    )
    for name, label in (("many", "over 64 agents"), ("redis", "from Redis")):
        row(
            f"The same {label}",
            f"{rates[name]:,.0f}/s",
            f"{rates[name] / rates['one']:.2f}x of that",
            "at least 0.5x",
        )


def million():
    with scratch() as folder:
        small, large = (common.write_lines(folder / f"{n}.jsonl", records(n)) for n in (LINES, 10 * LINES))
        before = drain_file(small, expected=LINES)[0]
        seconds, megabytes = drain_file(large, expected=10 * LINES)
        after = drain_file(small, expected=LINES)[0]
    ratio = (before + after) / 2 * 10 / seconds
    row(
        "`drain`, a million lines",
        f"{10 * LINES / seconds:,.0f}/s",
        f"{ratio:.2f}x the rate at 100,000",
        "at least 0.6x",
    )
    row("Its peak memory", f"{megabytes:.0f} MB", "", "under 300 MB")


def _awkward_files():
    """Lines that cost the most memory for their size, by name."""
    words = " ".join(common.sentences(1100))[:250_000]
    yield "texts of 250 KB with an emoji", ({"text": f"🦆{n} {words}"} for n in range(600))
    yield (
        "Chinese texts of 250 KB",
        ({"text": "".join(map(chr, random.choices(range(0x4E00, 0x9000), k=83_000)))} for _ in range(80)),
    )
    yield "1 MB of nested lists each", ({"text": "x", "n": [[[]]] * 160_000} for _ in range(60))
    yield "100 tags each", ({"text": "x", "tags": [f"{n}-{t}" for t in range(100)]} for n in range(30_000))
    yield "a run of its own each", ({"text": "x", "run": f"r{n}"} for n in range(LINES))
    yield "a million dead letters", ({"n": n} for n in range(10 * LINES))
    yield "one line of 400 MB", [{"text": words * 1600}]


def awkward():
    peaks = {}
    for name, lines in _awkward_files():
        with scratch() as folder:
            peaks[name] = drain_file(common.write_lines(folder / "lines.jsonl", lines))[1]
        print(f"{name}: {peaks[name]:.0f} MB", file=sys.stderr)
    worst = max(peaks, key=peaks.get)
    row(
        f"Peak memory on the worst of {len(peaks)} awkward files ({worst})",
        f"{peaks[worst]:.0f} MB",
        "",
        "under 300 MB",
    )


def _until_stored(index, ref):
    """Watch the index directly, since a read through lanemem would drain by itself."""
    deadline = time.monotonic() + 30
    while not index.execute("SELECT 1 FROM docs WHERE id = ?", (ref.partition("#")[2],)).fetchone():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def _worker(name, url):
    with (
        scratch() as folder,
        common.running([LANEMEM, "worker"], env=environment(folder / "home", url, "w")) as worker,
    ):
        time.sleep(2)
        # With Redis, the writer is another home and uses the command, so the forwarder is on the path too.
        env = environment(folder / ("guest" if url else "home"), url, "w")
        subprocess.run(
            [LANEMEM, "add", "episode", "first", "--wait"], env=env, check=True, capture_output=True
        )
        index = sqlite3.connect(f"file:{folder}/home/index.sqlite?mode=ro", uri=True)
        waits = []
        for text in common.sentences(200):
            time.sleep(random.uniform(0, 0.05))
            start = time.perf_counter()
            _until_stored(
                index, subprocess.check_output([LANEMEM, "add", "episode", text], env=env, text=True).strip()
            )
            waits.append((time.perf_counter() - start) * 1000)
        p95 = statistics.quantiles(waits, n=20)[-1]
        row(
            f"From starting `add` to stored, {name}",
            f"p50 {statistics.median(waits):.0f} ms, p95 {p95:.0f} ms",
            "",
            "p95 under 100 ms",
        )
        time.sleep(3)
        before = sum(psutil.Process(worker.pid).cpu_times()[:2])
        time.sleep(20)
        share = (sum(psutil.Process(worker.pid).cpu_times()[:2]) - before) / 20
        row(f"An idle worker, {name}", f"{share:.2%} of a core", "", "under 1%")


def worker():
    _worker("JSONL", None)
    with common.redis_server() as url:
        _worker("Redis", url)


SECTIONS = (add_command, add_library, drain, million, awkward, worker)
