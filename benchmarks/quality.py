"""How much of each question's evidence is found, through the queue and the public `recall`."""

import math
import sqlite3
import statistics

import anneal_memory

from benchmarks import baselines, common, data, history

PLAIN = "BM25 with a stop list"


def _answers(collection):
    """Each system's top 15 keys for every question."""
    queries = [question["query"] for question in collection.questions]
    with common.scratch() as folder:
        home = folder / "home"
        collection.load(home)
        baselines.raw_drain(home / "queue.jsonl", folder / "raw.sqlite")
        raw = sqlite3.connect(folder / "raw.sqlite")
        yield PLAIN, [[key for key, _ in baselines.raw_recall(raw, query, 15)] for query in queries]
        with anneal_memory.Store(folder / "anneal.db") as peer:
            keys = {
                peer.record(m["text"], "observation", timestamp=m["at"]).id: m["key"]
                for m in collection.memories
            }
            found = (anneal_memory.search_episodes(peer, query, limit=15) for query in queries)
            yield "anneal-memory", [[keys[match.episode.id] for match in matches] for matches in found]
        common.drain_and_embed(home, semantic=True)
        for name, semantic in (("lanemem", False), ("lanemem, `semantic`", True)):
            with common.open_memory(home, semantic) as memory:
                yield name, [[hit.id for hit in memory.recall(query)] for query in queries]
        with common.open_memory(home) as memory:
            memory.dream()
            common.make_lessons(memory, len(collection.memories) // 20)
            yield "lanemem, with lessons", [[hit.id for hit in memory.recall(query)] for query in queries]


def _mean(values, sign=""):
    return f"{statistics.mean(values):{sign}.3f} ± {statistics.stdev(values) / math.sqrt(len(values)):.3f}"


def _measure(name, collections):
    shares = {}
    for collection in collections:
        for system, answers in _answers(collection):
            for question, keys in zip(collection.questions, answers, strict=True):
                evidence = set(question["evidence"])
                shares.setdefault(system, []).append(
                    [len(evidence & set(keys[:k])) / len(evidence) for k in (5, 15)]
                )
    for system, pairs in shares.items():
        gains = [ours[1] - plain[1] for ours, plain in zip(pairs, shares[PLAIN], strict=True)]
        cells = [*map(_mean, zip(*pairs, strict=True)), "" if system == PLAIN else _mean(gains, "+")]
        print(f"| {name}, {len(pairs)} questions | {system} | {' | '.join(cells)} |", flush=True)


def report(folder):
    others = {}
    for name, collections in data.data_sets(folder).items():
        if collections[0].is_history:
            history.report(collections)
        else:
            others[name] = collections
    if others:
        print("| Data | System | R@5 | R@15 | R@15 over BM25 |\n|---|---|---|---|---|")
    for name, collections in others.items():
        _measure(name, collections)
        if not any(memory["run"] for collection in collections for memory in collection.memories):
            _measure(f"{name} in runs of 50", [collection.in_runs_of(50) for collection in collections])
