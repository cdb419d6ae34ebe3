"""The owner's end of the Redis stream, which carries envelopes from any home to its drain.

It has one reader and is emptied as it is applied, so it needs no consumer group: what is in the stream
is what has not been acknowledged.
"""

import re
import zlib
from collections.abc import Callable
from typing import Any

from lanemem import limits, times
from lanemem.errors import RedisDown
from lanemem.queue.lines import BATCH_BYTES, BATCH_LINES, Batch
from lanemem.queue.namespace import Disconnected, Namespace
from lanemem.queue.ownership import Ownership
from lanemem.queue.sending import BROKEN
from lanemem.queue.unconfirmed import age_of

# Both scripts check the ownership as they act, so that a home which has lost it can neither read nor trim.
# The HDEL deletes nothing, and fails on a replica.
# `walk` goes through the oldest entries, in pages because XRANGE counts entries and not bytes. It returns
# their digest, and whether it got to the end.
_AS_OWNER = """
local owner = redis.call('GET', KEYS[2])
if not owner or cjson.decode(owner).token ~= ARGV[1] then return false end
redis.call('HDEL', KEYS[3], '')
local function walk(take)
    local digest, from = '', '-'
    while true do
        local page = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', 16)
        for _, entry in ipairs(page) do
            local id, line, place = entry[1], entry[2][2], entry[2][4] or ''
            if not take(id, line, place) then return digest, 0 end
            digest = redis.sha1hex(digest .. id .. (place == '' and line or place))
        end
        if #page < 16 then return digest, 1 end
        from = '(' .. page[#page][1]
    end
end
"""
# Lines behind a gap in their series are passed over, since their home sends them again, in order.
_FETCH = f"""{_AS_OWNER}
local most_bytes, most_lines = tonumber(ARGV[2]), tonumber(ARGV[3])
local lines, stored, size, count, last_id = {{}}, {{}}, 0, 0, ''
local digest, ended = walk(function(id, line, place)
    size = size + #line
    if count > 0 and (size > most_bytes or count == most_lines) then return false end
    count, last_id = count + 1, id
    local series, previous, mark = string.match(place, '^(%w+) (%w*) (%w+)$')
    if series and stored[series] == nil then
        stored[series] = redis.call('HGET', KEYS[3], series .. ':stored')
    end
    if series and stored[series] then
        stored[series] = stored[series] == previous and mark or '{BROKEN}'
        if stored[series] == '{BROKEN}' then return true end
    end
    lines[#lines + 1] = id
    lines[#lines + 1] = line
    return true
end)
return {{ended, count, last_id, digest, cjson.encode(stored), lines}}
"""
# After a restart or a failover, the ids that were fetched may be those of other entries. The digest shows it.
# A Redis that is full still takes the confirmations, since it lets a script go on once that has written.
_ACKNOWLEDGE = f"""{_AS_OWNER}
local left = tonumber(ARGV[2])
local digest = walk(function() left = left - 1 return left >= 0 end)
if digest ~= ARGV[3] then return 0 end
redis.call('XTRIM', KEYS[1], 'MINID', ARGV[4])
for series, mark in pairs(cjson.decode(ARGV[5])) do
    if mark and redis.call('HEXISTS', KEYS[3], series .. ':stored') == 1 then
        redis.call('HSET', KEYS[3], series .. ':stored', mark)
    end
end
return 1
"""
# The id and the start of the mark, or else of the line, of the entry at one end. The whole may be large.
_ONE_END = """
local entry = redis.call(ARGV[1], KEYS[1], ARGV[2], ARGV[3], 'COUNT', 1)[1]
return entry and {entry[1], string.match(entry[2][4] or '', '%w+$') or string.sub(entry[2][2], 1, 64)}
"""
_MARK_OR_ID = re.compile(rb'(?:\{"v":\d+,"id":")?(\w{16})')
_LEAST_FETCH_BYTES = 16 * limits.KIB
_TRIES = 3


class RedisQueue:
    def __init__(self, namespace: Namespace, ownership: Ownership) -> None:
        # Whether the last fetch took all that there was.
        self.fetched_all = False
        self._namespace = namespace
        self._ownership = ownership
        self._fetch_bytes = BATCH_BYTES
        # The arguments with which to acknowledge the last fetch.
        self._fetched: tuple[object, ...] = ()

    def mark(self) -> Callable[[], bool]:
        """If Redis gives ids out again, this is reached later than it need be, and never sooner."""
        newest = self._namespace.run(_ONE_END, "XREVRANGE", "+", "-")
        return lambda: not newest or not self._namespace.run(_ONE_END, "XRANGE", "-", newest[0])

    def fetch(self) -> Batch | None:
        ended, count, last_id, digest, confirmations, lines = self._fetch_what_fits()
        self.fetched_all = bool(ended)
        if not count:
            return None
        milliseconds, sequence = last_id.decode().split("-")
        self._fetched = (count, digest, f"{milliseconds}-{int(sequence) + 1}", confirmations)
        batch = Batch()
        now = times.now()
        for entry_id, line in zip(lines[::2], lines[1::2], strict=True):
            # Every forwarded line has an id. This one is for a line that someone added to the stream by hand.
            batch.read(line, f"{entry_id.decode()}-{zlib.crc32(line):x}", now)
        return batch

    def acknowledge(self) -> None:
        """Trim the lines last fetched, and confirm them to their homes."""
        if not self._as_owner(_ACKNOWLEDGE, *self._fetched):
            self.fetched_all = False

    def pending(self) -> int:
        with self._namespace.errors():
            return int(self._namespace.client.xlen(self._namespace.key("queue")))

    def lag(self) -> float:
        """By the clocks of the homes."""
        oldest = self._namespace.run(_ONE_END, "XRANGE", "-", "+")
        if oldest and (stamped := _MARK_OR_ID.match(oldest[1])):
            return age_of(stamped[1].decode())
        return 0

    def _fetch_what_fits(self) -> Any:
        """Redis answers a reply that is too large for its buffers by closing the connection."""
        size = self._fetch_bytes
        while True:
            try:
                found = self._as_owner(_FETCH, size, BATCH_LINES)
            except Disconnected:
                if size <= _LEAST_FETCH_BYTES or self._ownership.look().outage:
                    raise
                size //= 2
            else:
                self._fetch_bytes = size
                return found

    def _as_owner(self, script: str, *arguments: object) -> Any:
        for _ in range(_TRIES):
            result = self._namespace.run(script, self._ownership.token(), *arguments)
            if result is not None:
                return result
            status = self._ownership.look()  # Which puts the claim back, if Redis has only lost it.
            if status.outage:
                raise status.outage
            if not status.is_owner:
                raise RedisDown(f"Redis no longer names this home as the owner of {self._namespace.name!r}.")
        raise self._namespace.keeps_losing()
