"""Append, forward and drain in a child that gets SIGKILL before its nth call with an effect, for every n.

After each kill another drain finishes the job, and the outcome is checked. Prints the calls that were hit.
"""

import io
import itertools
import json
import os
import signal
import sys
from pathlib import Path

from lanemem import Memory
from lanemem.access.pipeline import Pipeline
from lanemem.access.writer import Writer
from lanemem.config import Settings
from lanemem.memory.upkeep import (
    audit,
    integrity,
)
from lanemem.queue import jsonl

EFFECTS = set("write fsync fdatasync rename replace link unlink mkdir execute executemany sendall".split())
FOREIGN = b"""{"text": "heron 0"}
{"text": "heron 1", "agent": "api"}
broken
{"text": "heron that is replaced", "id": "old"}
{"text": "heron 2", "replaces": "old"}
"""


def has_effect(function):
    """Not the Redis client's buffering: its calls vary with the packets, so a step could be skipped."""
    return function.__name__ in EFFECTS and not isinstance(function.__self__, io.BytesIO | str | bytes)


def work_until_killed(steps, progress):
    calls = itertools.count()

    def watch(frame, event, function):
        if event == "c_call" and has_effect(function) and next(calls) == steps:
            progress.with_name("killed").write_text(function.__name__)
            os.kill(os.getpid(), signal.SIGKILL)

    writer, pipeline = Writer(Settings()), Pipeline(Settings())
    sys.setprofile(watch)
    writer.append(writer.memory("heron 3", "episode"))
    progress.touch()
    if pipeline.redis:
        pipeline.flush()
    pipeline.drain_all()
    os._exit(0)


def check(acknowledged):
    pipeline = Pipeline(Settings())
    pipeline.drain_all()
    with Memory() as memory:
        hits = memory.recall("heron")
    found = sorted(hit.text for hit in hits)
    expected = [f"heron {number}" for number in range(4)]
    assert found == expected or (found == expected[:3] and not acknowledged), found
    assert not hits.behind and pipeline.drain.dead_letters.count() == 1
    assert [audit.verify(pipeline.home, agent)[1] for agent in ("api", "main")] == [[], []]
    assert integrity.index_fault(pipeline.home) is None
    assert pipeline.drain.unconfirmed.is_empty()
    assert pipeline.drain.file.pending() == 0 and not (pipeline.redis and pipeline.redis.stream.pending())


def main(folder):
    jsonl.GRACE_SECONDS = 0  # So that deleting the segment is one of the steps.
    hit = []
    for steps in itertools.count():
        home = folder / str(steps)
        home.mkdir()
        (home / "queue.jsonl").write_bytes(FOREIGN)
        os.environ["LANEMEM_HOME"] = str(home)
        if "LANEMEM_REDIS_URL" in os.environ:
            os.environ["LANEMEM_REDIS_NAMESPACE"] = f"step{steps}"
        child = os.fork()
        if child == 0:
            work_until_killed(steps, home / "acknowledged")
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, -signal.SIGKILL), code
        check((home / "acknowledged").exists())
        if code == 0:
            break
        hit.append((home / "killed").read_text())
    return hit


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
