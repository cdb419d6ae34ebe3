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
    letters = pipeline.drain.dead_letters
    failed = []
    queued = set()
    with pipeline.locked():
        for letter in _choose(pipeline, ids):
            batch = _read_again(letter, corrected)
            if batch.dead:
                failed.append(letter._replace(reason=batch.dead[0].reason))
            elif not batch.envelopes:
                failed.append(letter)
            else:
                append.Appender(pipeline.home).append([envelope.encode() for envelope in batch.envelopes])
                queued.add(letter.id)
        letters.remove(queued)
        left = {letter.id for letter in letters}
    if not queued:
        return 0, failed
    pipeline.pass_on()
    dead_again = [letter for letter in letters if letter.id not in left]
    return max(len(queued) - len(dead_again), 0), failed + dead_again


def _read_again(letter: DeadLetter, corrected: str | None) -> Batch:
    batch = Batch()
    if letter.file and not corrected:  # It is as much too long as it was.
        return batch
    line = (corrected or letter.line).encode(errors="surrogateescape")
    # Under the letter's id, so that a retry which is cut off and repeated adds it once.
    batch.read(line, letter.id, times.parse(letter.at))
    return batch


def _choose(pipeline: Pipeline, ids: list[str] | None) -> list[DeadLetter]:
    if ids is None:
        return list(pipeline.drain.dead_letters)
    missing = set(ids)
    chosen = []
    for letter in pipeline.drain.dead_letters:
        if letter.id in missing:
            missing.remove(letter.id)
            chosen.append(letter)
    if missing:
        raise NotFound(f"there is no dead letter {min(missing)!r}. `lanemem dead list` shows the ids.")
    return chosen
