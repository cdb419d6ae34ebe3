"""A home's end of the stream: putting its kept lines in, and learning what became of them.

A series is one try at getting all kept lines across, from the oldest on. For each series, Redis holds the
mark last sent and the mark last stored. They are lost, or set back, together with the entries that they
describe, so they say where to go on. Each entry names the mark before it, by which the owner sees a gap.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from lanemem import files
from lanemem.home import Home
from lanemem.queue.namespace import Namespace
from lanemem.queue.ownership import Ownership
from lanemem.queue.unconfirmed import KeptLine, Unconfirmed

# Tells the owner's workers that there is something to drain.
WAKE = b"wake"
# Stands for the mark last stored, once the owner has found a gap in a series.
BROKEN = "broken"
# Every worker listens on the first channel, and those that confirm what they store also on the second.
WORKERS = "workers"
CONFIRMING_WORKERS = "confirming-workers"

# The keys of all scripts are the stream, the claim and the hash of the series.
_PROGRESS = """
if (redis.call('GET', KEYS[2]) or '') ~= ARGV[1] then return false end
local sent, stored, entry_id = unpack(redis.call(
    'HMGET', KEYS[3], ARGV[2] .. ':sent', ARGV[2] .. ':stored', ARGV[2] .. ':entry'))
if not sent then return {'', '', 0} end
local entry = redis.call('XRANGE', KEYS[1], entry_id, entry_id)[1]
local is_in_stream = entry and string.sub(entry[2][4] or '', -#sent) == sent
return {sent, stored, is_in_stream and 1 or 0}
"""
# The line is the entry's first field, which is where release 0.1.0 reads it.
_SEND = f"""
local claim, channel, series, previous, ended = unpack(ARGV, 1, 5)
if (redis.call('GET', KEYS[2]) or '') ~= claim then return false end
if previous ~= '' and redis.call('HGET', KEYS[3], series .. ':sent') ~= previous then return false end
local is_first, entry_id = previous == '', nil
for at = 6, #ARGV, 2 do
    local place = series .. ' ' .. previous .. ' ' .. ARGV[at]
    entry_id = redis.call('XADD', KEYS[1], '*', 'line', ARGV[at + 1], 'place', place)
    previous = ARGV[at]
end
if series ~= '' then
    redis.call('HSET', KEYS[3], series .. ':sent', previous, series .. ':entry', entry_id)
    if is_first then redis.call('HSET', KEYS[3], series .. ':stored', '') end
end
if ended ~= '' then
    redis.call('HDEL', KEYS[3], ended .. ':sent', ended .. ':entry')
    -- What is left of a broken series must still be passed over.
    if redis.call('HGET', KEYS[3], ended .. ':stored') ~= '{BROKEN}' then
        redis.call('HDEL', KEYS[3], ended .. ':stored')
    end
end
redis.pcall('PUBLISH', channel, '{WAKE.decode()}')
return 1
"""
_TRIES = 3


class Progress(NamedTuple):
    """How far the kept lines have got. A mark is empty if none of them has got that far."""

    # The claim under which that holds.
    claim: str
    # Whether the owner confirms what it stores, or may yet: there is none so far.
    expects_confirmation: bool
    # The last line that Redis has, or has passed on.
    sent: str = ""
    # The last line that need not be kept any more.
    stored: str = ""


class Sender:
    def __init__(self, home: Home, namespace: Namespace, ownership: Ownership) -> None:
        self._series_path = home.redis_series
        self._kept = Unconfirmed(home)
        self._namespace = namespace
        self._ownership = ownership

    def progress(self) -> Progress:
        """Ask Redis, after putting the claim back if it has lost that too."""
        for _ in range(_TRIES):
            status = self._ownership.look()
            if status.outage:
                raise status.outage
            progress = Progress(status.record, status.confirms or not status.record)
            if self._kept.is_empty():
                return progress
            if found := self._namespace.run(_PROGRESS, status.record, self._series()):
                sent, stored, is_in_stream = found
                return self._judged(progress, sent.decode(), stored.decode(), bool(is_in_stream))
        raise self._namespace.keeps_losing()

    def send(self, lines: list[KeptLine], progress: Progress) -> bool:
        """Add the lines that follow `progress.sent`: all of them, or none if Redis has changed since."""
        series = self._series()
        ended = ""
        if not progress.expects_confirmation:
            series = ""
        elif not progress.sent:
            ended = series
            series = os.urandom(6).hex()
            files.write_state(self._series_path, {"series": series})  # If it is lost, another begins.
        arguments: list[object] = [
            progress.claim,
            self._namespace.channel(WORKERS),
            series,
            progress.sent,
            ended,
        ]
        for kept in lines:
            arguments += kept
        return bool(self._namespace.run(_SEND, *arguments))

    def has_old_workers(self) -> bool:
        """Whether the owner still runs a worker of release 0.1.0, which confirms nothing."""
        workers, confirming = self._namespace.listeners(WORKERS, CONFIRMING_WORKERS)
        return workers > confirming

    def _judged(self, progress: Progress, sent: str, stored: str, is_in_stream: bool) -> Progress:
        if stored == BROKEN or not self._kept.holds(sent):
            return progress
        if stored == sent or not progress.expects_confirmation:
            return progress._replace(stored=sent)
        if not is_in_stream and self.has_old_workers():
            return progress._replace(stored=sent)
        if self._kept.holds(stored):
            progress = progress._replace(stored=stored)
        if is_in_stream:
            progress = progress._replace(sent=sent)
        return progress

    def _series(self) -> str:
        return str(files.read_state(self._series_path).get("series", ""))
