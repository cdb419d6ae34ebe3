"""Recall's speed, beside a raw FTS5 query over the same memories."""

import itertools
import json
import random
import sqlite3
import statistics
import subprocess
import sys
from functools import partial

from benchmarks import baselines, common
from benchmarks.common import LANEMEM, environment, medians, row, scratch, timed
from lanemem.memory.language.english import STOP_WORDS

_QUERIES = 100
_LANES = 100


def fill(home, count, agents=1, raw=None):
    """Lanes take turns to write. Returns questions that hold four content words of a stored memory."""
    home.mkdir()
    records = (
        {"id": f"m{n:07d}", "agent": f"agent{n % _LANES % agents}", "lane": f"lane{n % _LANES}", "text": text}
        for n, text in enumerate(common.sentences(count))
    )
    common.write_lines(home / "queue.jsonl", records)
    if raw:
        baselines.raw_drain(home / "queue.jsonl", raw)
    common.drain_and_embed(home)
    chance = random.Random(2)
    words = ([word for word in text.split() if word not in STOP_WORDS] for text in common.sentences(count))
    usable = itertools.islice((content for content in words if len(content) >= 4), _QUERIES)
    return ["what about the {} and {} of {} {}?".format(*chance.sample(c, 4)) for c in usable]


def _p50(queries, **contenders):
    """Milliseconds. Every contender gets each query in turn, after one round to warm up."""
    waits = {name: [] for name in contenders}
    for query in [*queries[:10], *queries]:
        for name, ask in contenders.items():
            waits[name].append(timed(ask, query) * 1000)
    return {name: statistics.median(values[10:]) for name, values in waits.items()}


def _line(work, value, other, other_name, target):
    row(work, f"{value:.1f} ms", f"{value / other:.2f}x {other_name}", f"at most {target}x")


def _recall_at(count, also=None):
    with scratch() as folder:
        queries = fill(folder / "home", count, raw=folder / "raw.sqlite")
        with common.open_memory(folder / "home") as memory:
            p50 = _p50(
                queries,
                raw=partial(baselines.raw_recall, sqlite3.connect(folder / "raw.sqlite")),
                all=partial(memory.recall, depth="deep"),
                scoped=partial(memory.recall, depth="deep", lane="lane7"),
            )
            row(f"Raw FTS5 top 50, {count:,} memories", f"{p50['raw']:.1f} ms")
            _line("Library recall, 50 hits", p50["all"], p50["raw"], "raw", 2)
            _line("The same, scoped to 1%", p50["scoped"], p50["raw"], "raw", 0.5)
            if also:
                also(folder, memory, queries)


def _many_agents_and_long_queries(folder, memory, queries):
    fill(folder / "many", 100_000, agents=64)
    filler = " ".join(common.sentences(3000, seed=3)).split()
    long = {query: " ".join(filler[n * 1000 : n * 1000 + 2000]) for n, query in enumerate(queries)}
    with common.open_memory(folder / "many") as many:
        p50 = _p50(
            queries, one=memory.recall, many=many.recall, long=lambda query: memory.recall(long[query])
        )
    _line("Recall over 64 agents", p50["many"], p50["one"], "one agent", 1.3)
    _line("A query of 2,000 words", p50["long"], p50["one"], "a short one", 3)


def recall():
    _recall_at(100_000, _many_agents_and_long_queries)


def recall_million():
    _recall_at(1_000_000)


def recall_command():
    with scratch() as folder:
        queries = itertools.cycle(fill(folder / "home", 10_000))
        seconds = medians(
            60,
            python=partial(common.command_seconds, [sys.executable, "-c", "pass"]),
            ours=lambda: common.command_seconds(
                [LANEMEM, "recall", next(queries)], environment(folder / "home")
            ),
        )
    _line(
        "`lanemem recall`, 10,000 memories",
        seconds["ours"] * 1000,
        seconds["python"] * 1000,
        "`python -c pass`",
        4,
    )


_ASK_ALL = "import json, sys, lanemem; list(map(lanemem.Memory().recall, json.loads(sys.argv[1])))"


def recall_semantic():
    with scratch() as folder:
        home = folder / "home"
        queries = fill(home, 100_000, raw=folder / "raw.sqlite")
        seconds = timed(common.drain_and_embed, home, semantic=True)
        with common.open_memory(home, semantic=True) as memory:
            assert "meaning" in memory.recall(queries[0], explain=True)[0].explain
            raw = partial(baselines.raw_recall, sqlite3.connect(folder / "raw.sqlite"))
            p50 = _p50(queries, raw=raw, ours=partial(memory.recall, depth="deep"))
        env = environment(home) | {"LANEMEM_RECALL_SEMANTIC": "true"}
        _, megabytes = common.seconds_and_megabytes(
            [sys.executable, "-c", _ASK_ALL, json.dumps(queries)], env
        )
        whole = timed(
            subprocess.run, [LANEMEM, "recall", queries[0]], env=env, check=True, capture_output=True
        )
    _line("Library recall with `semantic`, 100,000 memories", p50["ours"], p50["raw"], "raw", 10)
    row("Its peak memory", f"{megabytes:.0f} MB", "", "under 500 MB")
    row("The same as a whole process", f"{whole:.1f} s")
    row("Embedding, on one core", f"{100_000 / seconds:.0f}/s")


SECTIONS = (recall, recall_million, recall_command, recall_semantic)
