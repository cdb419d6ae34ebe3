"""A data folder: a subfolder for each data set, with pairs of NAME.memories.jsonl and NAME.questions.jsonl.

A memory has `key`, `text`, `at` and `run`, in write order.
A question has `query` and `evidence`, a list of keys.
In a history, both also have `paths`, and a question has `at`.
"""

import json
from typing import NamedTuple

from benchmarks import common


class Collection(NamedTuple):
    """What goes into one home."""

    name: str
    memories: list[dict]
    questions: list[dict]

    @property
    def is_history(self):
        return "at" in self.questions[0] and "paths" in self.questions[0]

    def in_runs_of(self, size):
        return self._replace(memories=[m | {"run": f"run{n // size}"} for n, m in enumerate(self.memories)])

    def load(self, home):
        home.mkdir()
        lines = ({"id": m["key"], "text": m["text"], "at": m["at"], "run": m["run"]} for m in self.memories)
        common.write_lines(home / "queue.jsonl", lines)


def _lines(path):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def data_sets(folder):
    found = {}
    for path in sorted(folder.rglob("*.memories.jsonl")):
        questions = _lines(path.with_name(path.name.replace(".memories.", ".questions.")))
        found.setdefault(path.parent.name, []).append(
            Collection(path.name.partition(".")[0], _lines(path), questions)
        )
    if not found:
        raise SystemExit(f"{folder} has no *.memories.jsonl")
    return found
