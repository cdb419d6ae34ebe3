"""What the benchmarks share: invented texts, scratch homes, a Redis server, and the table of results."""

import itertools
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import wordfreq

from lanemem import Memory

BIN = Path(sys.executable).parent
LANEMEM = str(BIN / "lanemem")
REDIS_SERVER = Path(__file__).parent.parent / ".tools/bin/redis-server"


def sentences(count, seed=1):
    """Texts of 20 to 60 words, drawn by their frequency in English."""
    words = wordfreq.top_n_list("en", 30_000)
    weights = list(itertools.accumulate(wordfreq.word_frequency(word, "en") for word in words))
    chance = random.Random(seed)
    for _ in range(count):
        yield " ".join(chance.choices(words, cum_weights=weights, k=chance.randint(20, 60)))


def write_lines(path, records):
    with open(path, "w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


@contextmanager
def scratch():
    """A folder on the disk that is measured. Set TMPDIR to choose it."""
    with tempfile.TemporaryDirectory(prefix="lanemem-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def environment(home, url=None, namespace=None):
    env = {name: value for name, value in os.environ.items() if not name.startswith("LANEMEM_")}
    redis = {"LANEMEM_REDIS_URL": url, "LANEMEM_REDIS_NAMESPACE": namespace} if url else {}
    return env | {"LANEMEM_HOME": str(home)} | redis


def open_memory(home, semantic=False):
    with mock.patch.dict(os.environ, LANEMEM_RECALL_SEMANTIC=str(semantic)):
        return Memory(home)


def drain_and_embed(home, semantic=False):
    env = environment(home) | {"LANEMEM_RECALL_SEMANTIC": str(semantic)}
    for command in ("drain", "reindex") if semantic else ("drain",):
        subprocess.run(
            [LANEMEM, command], env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )


def make_lessons(memory, count):
    """Crystals that each cite, and so associate, a memory and its best match.

    They have the first one's words.
    """
    hits = memory.timeline(limit=count * 10)[::10]
    lessons = []
    for number, hit in enumerate(hits):
        alike = [other for other in memory.recall(hit.text[:2000], limit=2) if other.ref != hit.ref][:1]
        evidence = [{"ref": one.ref, "why": one.text[:200]} for one in (hit, *alike)]
        lessons.append({"name": f"lesson-{number}", "text": hit.text[:1000], "evidence": evidence})
    saved = memory.save_wrap({"token": memory.prepare_wrap(everyone=True)["token"], "lessons": lessons})
    accepted = [lesson["name"] for lesson in saved["lessons"] if lesson["level"]]
    assert len(accepted) > len(lessons) / 2
    for name in accepted:
        memory.place_lesson(name, "crystal")


@contextmanager
def running(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, **quiet | options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def redis_server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    command = [REDIS_SERVER, "--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "yes"]
    with scratch() as folder, running(command, cwd=folder):
        time.sleep(0.5)
        yield f"redis://127.0.0.1:{port}"


def timed(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def command_seconds(command, env=None):
    return timed(subprocess.run, command, env=env, check=True, stdout=subprocess.DEVNULL)


# A process inherits its parent's peak, so a small go-between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds_and_megabytes(command, env=None, cwd=None):
    """A whole process's time and its peak resident memory."""
    seconds, peak = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *command], env=env, cwd=cwd
    ).split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6


def medians(rounds, **contenders):
    """Run the contenders in turn, round after round, so that a drifting machine affects all alike."""
    results = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}


def row(work, measured, ratio="", target=""):
    print(f"| {work} | {measured} | {ratio} | {target} |", flush=True)


def growth(work, seconds, for_a_tenth):
    row(work, f"{seconds:.1f} s", f"{seconds / for_a_tenth:.1f}x a tenth of it", "at most 15x")
