"""One namespace on a Redis server: the connection, the names of its keys, and its errors as ours."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from lanemem.errors import RedisDown, UsageError

_SCRIPT_KEYS = ("queue", "owner", "series")
_BAD_URL = (
    "the Redis URL cannot be read. Write it like redis://:password@host:6379/0, rediss://... for TLS, "
    "or unix:///path/to/socket, and percent-encode / ? # in a password."
)
# The URL's options that say how to reach the server. So do those that begin with ssl_.
_USED_OPTIONS = ("db", "username", "password", "client_name", "socket_keepalive")
# A URL is often shared with an application, whose wishes about replies, waiting and pooling are not ours.
_IGNORED_OPTIONS = (
    "decode_responses",
    "encoding",
    "encoding_errors",
    "health_check_interval",
    "legacy_responses",
    "lib_name",
    "lib_version",
    "max_connections",
    "protocol",
    "retry_on_error",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_read_size",
    "socket_timeout",
    "timeout",
)
# A server that was cut off may never learn that it is demoted. A new connection looks the name up again.
_SECONDS_PER_CONNECTION = 30


class Full(RedisDown):
    """Redis has no memory left for a write."""


class Demoted(RedisDown):
    """The server is a replica."""


class Disconnected(RedisDown):
    """The connection was refused or closed."""


class Namespace:
    def __init__(self, url: str, name: str, timeout: float) -> None:
        self.name = name
        self.timeout = timeout or None
        # Its types describe the blocking and the asyncio client at once, which suits neither.
        self.client: Any = _connect(url, self.timeout)
        options = self.client.connection_pool.connection_kwargs
        # Made from its parts, since the URL itself may hold a password.
        self.server = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
        self._database = options.get("db", 0)
        self._password = options.get("password")
        self._silent_until = 0.0
        self._connected_at = time.monotonic()

    def key(self, name: str) -> str:
        return f"lanemem:{{{self.name}}}:{name}"

    def channel(self, name: str) -> str:
        """Channels span a server's databases, so the name says which one is meant."""
        return self.key(f"{self._database}:{name}")

    def close(self) -> None:
        self.client.close()

    def ping(self) -> None:
        with self.errors():
            self.client.ping()

    def run(self, script: str, *arguments: object) -> Any:
        """Run a script, whose keys are the stream, the claim, and the hash of the senders' series."""
        keys = [self.key(name) for name in _SCRIPT_KEYS]
        with self.errors():
            return self.client.eval(script, len(keys), *keys, *arguments)

    def delete_keys(self) -> None:
        with self.errors():
            self.client.delete(*map(self.key, _SCRIPT_KEYS), self.key("displaced"))

    def listeners(self, *channels: str) -> list[int]:
        with self.errors():
            counts = self.client.pubsub_numsub(*map(self.channel, channels))
        return [int(count) for _, count in counts]

    def has_listener(self, channel: str) -> bool:
        return self.listeners(channel) != [0]

    def read_from_primary(self, key: str) -> bytes:
        """Read a key, after leaving a server that a failover has demoted. A missing key is empty."""
        if time.monotonic() - self._connected_at > _SECONDS_PER_CONNECTION:
            self._drop_connections()
        try:
            return self._read_and_write(key)
        except Demoted:
            return self._read_and_write(key)

    def _read_and_write(self, key: str) -> bytes:
        # A replica answers reads as ever, and INFO and ROLE are often forbidden. This write changes nothing.
        with self.errors(), self.client.pipeline(transaction=False) as pipeline:
            value, _ = pipeline.get(key).delete(self.key("nothing")).execute()
        return bytes(value or b"")

    def _drop_connections(self) -> None:
        self.client.connection_pool.disconnect(inuse_connections=False)
        self._connected_at = time.monotonic()

    def keeps_losing(self) -> RedisDown:
        return self._down("it keeps losing what it is sent")

    @contextmanager
    def errors(self) -> Iterator[None]:
        if time.monotonic() < self._silent_until:
            raise self._down("it did not answer a moment ago")
        try:
            yield
        except redis.TimeoutError:
            # Spares the next few calls the same wait.
            self._silent_until = time.monotonic() + (self.timeout or 0)
            raise self._down("it did not answer in time") from None
        except (redis.ReadOnlyError, redis.exceptions.MasterDownError):
            self._drop_connections()
            raise self._down("it is a replica, and takes no writes", Demoted) from None
        except (redis.ConnectionError, OSError) as error:
            raise self._down(str(error)[-300:], Disconnected) from None
        except redis.RedisError as error:
            if "used memory > 'maxmemory'" in str(error):  # Older servers give it no class within a script.
                raise self._down("it has reached its maxmemory, until the owner drains", Full) from None
            raise self._down(str(error)[-300:]) from None

    def _down(self, cause: str, kind: type[RedisDown] = RedisDown) -> RedisDown:
        # Some servers quote a refused command's arguments back.
        if self._password:
            cause = cause.replace(f"'{self._password}'", "'***'")
        return kind(f"Redis at {self.server} is not available ({cause.rstrip('.')}).")


def _connect(url: str, timeout: float | None) -> redis.Redis:
    try:
        parts = urlsplit(url)
        if parts.scheme != "unix" and "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise ValueError  # Part of the password would be taken for the host, and printed.
        client = redis.Redis.from_url(
            plain_url(url),
            protocol=2,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            health_check_interval=10,
            # A caller that is told of an outage at once can fall back on the local file.
            retry=Retry(NoBackoff(), 0),
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # Only this finds an unknown option in the URL.
    except UsageError:
        raise
    except (ValueError, TypeError, redis.RedisError):
        raise UsageError(_BAD_URL) from None
    return client


def plain_url(url: str) -> str:
    """With only the options that say how to reach the server."""
    return f"{url.partition('?')[0]}?{_used_options(urlsplit(url).query)}"


def _used_options(query: str) -> str:
    used = []
    for name, value in parse_qsl(query):
        if name in _USED_OPTIONS or name.startswith("ssl_"):
            used.append((name, value))
        elif name not in _IGNORED_OPTIONS:
            # It goes unnamed, since it may be the end of a password with a ? in it.
            raise UsageError(
                f"the Redis URL has an unknown option. After its ? may come {', '.join(_USED_OPTIONS)} "
                "and, with rediss://, those that begin with ssl_. Percent-encode a ? in a password."
            )
    return urlencode(used)
