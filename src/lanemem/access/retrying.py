"""Retrying and dropping dead letters."""

from lanemem import times
from lanemem.access.pipeline import Pipeline
from lanemem.errors import NotFound
from lanemem.queue import append
from lanemem.queue.dead_letters import DeadLetter
from lanemem.queue.lines import Batch


def drop(pipeline: Pipeline, ids: list[str] | None) -> int:
    """Drop these letters, or all of them for None."""
    with pipeline.locked():
        chosen = _choose(pipeline, ids)
        pipeline.drain.dead_letters.remove({letter.id for letter in chosen})
    return len(chosen)


def retry(pipeline: Pipeline, ids: list[str] | None, corrected: str | None) -> tuple[int, list[DeadLetter]]:
    """Queue letters again, or a corrected line in place of one. Return how many went in, and the others."""
    with pipeline.locked():
        chosen = _choose(pipeline, ids)
        failed, queued = [], set()
        for letter in chosen:
            batch = Batch()
            if corrected or not letter.file:
                # Under the letter's id, so that a retry which is cut off and repeated adds it once.
                line = (corrected or letter.line).encode(errors="surrogateescape")
                batch.read(line, letter.id, times.parse(letter.at))
            if batch.dead or not batch.envelopes:
                failed.append(letter._replace(reason=batch.dead[0].reason) if batch.dead else letter)
            else:
                append.Appender(pipeline.home).append([envelope.encode() for envelope in batch.envelopes])
                queued.add(letter.id)
        pipeline.drain.dead_letters.remove(queued)
        left = {letter.id for letter in pipeline.drain.dead_letters}
    if not queued:
        return 0, failed
    pipeline.pass_on()
    again = [letter for letter in pipeline.drain.dead_letters if letter.id not in left]
    return max(len(queued) - len(again), 0), failed + again


def _choose(pipeline: Pipeline, ids: list[str] | None) -> list[DeadLetter]:
    wanted = set(ids or ())
    chosen = [letter for letter in pipeline.drain.dead_letters if ids is None or letter.id in wanted]
    if missing := sorted(wanted - {letter.id for letter in chosen}):
        raise NotFound(f"there is no dead letter {missing[0]!r}. `lanemem dead list` shows the ids.")
    return chosen
