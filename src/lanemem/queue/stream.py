"""The Redis stream, which carries envelopes from any home to the owner's drain.

It has one reader and is emptied as it is applied, so it needs no consumer group: what is in the stream
is what has not been acknowledged.
"""

from collections.abc import Callable
from typing import Any

from lanemem import times
from lanemem.errors import RedisDown
from lanemem.queue.lines import BATCH_BYTES, BATCH_LINES, Batch
from lanemem.queue.namespace import Namespace

# Tells the owner's workers that there is something to drain.
WAKE = b"wake"

# Both scripts check the ownership as they act, so that a home which has lost it can neither read nor trim.
_AS_OWNER = """
local owner = redis.call('GET', KEYS[2])
if not owner or cjson.decode(owner).token ~= ARGV[1] then return false end
"""
# XRANGE counts entries, not bytes, so this pages. It returns whether it got to the end, then ids and lines.
_FETCH = f"""{_AS_OWNER}
local found, size, from = {{0}}, 0, '-'
while size < tonumber(ARGV[2]) and #found < 2 * tonumber(ARGV[3]) do
    local page = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', 16)
    for _, entry in ipairs(page) do
        found[#found + 1] = entry[1]
        found[#found + 1] = entry[2][2]
        size = size + #entry[2][2]
    end
    if #page < 16 then found[1] = 1 break end
    from = '(' .. page[#page][1]
end
return found
"""
_TRIM = f"{_AS_OWNER} return redis.call('XTRIM', KEYS[1], 'MINID', ARGV[2])"


class RedisQueue:
    def __init__(self, namespace: Namespace, token: Callable[[], str]) -> None:
        # Whether the last fetch took all that there was.
        self.fetched_all = False
        self._namespace = namespace
        self._client = namespace.client
        self._key = namespace.key("queue")
        self._token = token
        self._last_id = ""

    def send(self, lines: list[bytes]) -> None:
        """Add all of the lines or none, so that a resend cannot change their order."""
        with self._namespace.errors(), self._client.pipeline(transaction=True) as pipeline:
            for line in lines:
                pipeline.execute_command("XADD", self._key, "*", "line", line)
            pipeline.publish(self._namespace.channel("workers"), WAKE)
            pipeline.execute()

    def ping(self) -> None:
        with self._namespace.errors():
            self._client.ping()

    def mark(self) -> Callable[[], bool]:
        with self._namespace.errors():
            newest = self._client.xrevrange(self._key, count=1)

        def reached() -> bool:
            with self._namespace.errors():
                return not newest or not self._client.xrange(self._key, max=newest[0][0], count=1)

        return reached

    def fetch(self) -> Batch | None:
        ended, *entries = self._as_owner(_FETCH, BATCH_BYTES, BATCH_LINES)
        self.fetched_all = bool(ended)
        if not entries:
            return None
        batch = Batch()
        now = times.now()
        for entry_id, line in zip(entries[::2], entries[1::2], strict=True):
            self._last_id = entry_id.decode()
            batch.read(line, self._last_id, now)
        return batch

    def acknowledge(self) -> None:
        milliseconds, sequence = self._last_id.split("-")
        self._as_owner(_TRIM, f"{milliseconds}-{int(sequence) + 1}")

    def pending(self) -> int:
        with self._namespace.errors():
            return int(self._client.xlen(self._key))

    def lag(self) -> float:
        with self._namespace.errors():
            oldest = self._client.xrange(self._key, count=1)
            seconds, micros = self._client.time()  # Entries are stamped by the server's clock.
        if not oldest:
            return 0
        entry_id, _ = oldest[0]
        queued = int(entry_id.split(b"-")[0]) / 1000
        return max(float(seconds + micros / 1e6 - queued), 0)

    def _as_owner(self, script: str, *arguments: object) -> Any:
        token = self._token()
        with self._namespace.errors():
            result = self._client.eval(script, 2, self._key, self._namespace.key("owner"), token, *arguments)
        if result is None:
            raise RedisDown(f"Redis no longer names this home as the owner of {self._namespace.name!r}.")
        return result
