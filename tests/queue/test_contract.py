"""What the drain may count on, from the file and from Redis alike."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import limits
from lanemem.access.pipeline import Pipeline
from lanemem.config import Settings
from lanemem.queue.lines import BATCH_BYTES, BATCH_LINES
from support import append


class Queue:
    def __init__(self, home):
        self.home = home
        home.mkdir()
        Pipeline(Settings()).require_stores(claim=True)
        self.source = self.reopen()

    def reopen(self):
        pipeline = Pipeline(Settings())
        return pipeline.redis.stream if pipeline.redis else pipeline.drain.file

    def put(self, *texts):
        append(
            self.home, *(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n" for text in texts)
        )
        with Pipeline(Settings()) as pipeline:
            if pipeline.redis:
                pipeline.redis.forwarder.flush(5)

    def take(self):
        batch = self.source.fetch()
        self.source.acknowledge()
        return [envelope.body["text"] for envelope in batch.envelopes]


@pytest.fixture
def queue(either_queue, home):
    return Queue(home)


def test_an_empty_queue(queue):
    source = queue.source
    assert (source.fetch(), source.pending(), source.lag(), source.mark()()) == (None, 0, 0, True)


def test_lines_come_again_with_the_same_ids_until_they_are_acknowledged(queue):
    queue.put(*["same"] * 50)
    first = [envelope.id for envelope in queue.source.fetch().envelopes]
    successor = queue.reopen()
    assert [envelope.id for envelope in successor.fetch().envelopes] == first
    assert (len(set(first)), successor.pending()) == (50, 50)
    successor.acknowledge()
    assert (queue.reopen().fetch(), successor.pending()) == (None, 0)


def test_an_acknowledgement_spares_what_came_after_the_fetch(queue):
    queue.put("a", "b")
    queue.source.fetch()
    queue.put("c")
    queue.source.acknowledge()
    assert (queue.source.pending(), queue.take()) == (1, ["c"])


def test_a_mark_is_reached_by_acknowledging_and_ignores_later_lines(queue):
    queue.put("a")
    reached = queue.source.mark()
    queue.source.fetch()
    queue.put("b")
    assert not reached()
    queue.source.acknowledge()
    assert reached()


def test_lag_is_the_age_of_the_oldest_line(queue):
    queue.put("a")
    time.sleep(0.1)
    assert queue.source.lag() >= 0.09


@pytest.mark.parametrize(("count", "size"), [(BATCH_LINES + 100, 0), (80, limits.TEXT - 10)])
def test_a_backlog_comes_in_bounded_batches_and_in_order(queue, count, size):
    texts = [f"{number} {'x' * size}" for number in range(count)]
    queue.put(*texts)
    taken = []
    while queue.source.pending():
        batch = queue.take()
        assert len(batch) < count and sum(map(len, batch)) < BATCH_BYTES + 16 * limits.TEXT
        taken += batch
    assert taken == texts


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_any_text_passes_through(queue, texts):
    queue.put(*texts)
    assert queue.take() == texts


def test_a_kill_at_any_step_loses_and_doubles_nothing(either_queue, tmp_path):
    script = Path(__file__).with_name("kill_at_every_step.py")
    done = subprocess.run([sys.executable, script, tmp_path], stdout=subprocess.PIPE, text=True, check=True)
    killed_before = set(json.loads(done.stdout))
    assert killed_before >= {"write", "fdatasync", "rename", "execute", "executemany", "replace", "unlink"}
    assert ("sendall" in killed_before) == (either_queue == "redis")
