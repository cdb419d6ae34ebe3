"""What a Redis server says of itself, and what it lets this user do."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import redis

from lanemem.queue.namespace import Namespace


class Server(NamedTuple):
    """Each field is empty or None if the server does not tell."""

    version: str
    keeps_aof: bool | None
    eviction_policy: str


class Need(NamedTuple):
    name: str
    # The ACL rule that allows it.
    rule: str
    try_out: Callable[[Namespace], None]


def describe_server(namespace: Namespace) -> Server:
    with namespace.errors():
        # Hosted servers often forbid CONFIG. INFO counts as dangerous, so a user may be denied that too.
        with suppress(redis.ResponseError):
            info = namespace.client.info()
            policy = str(info.get("maxmemory_policy", ""))
            return Server(str(info.get("redis_version", "")), bool(info.get("aof_enabled")), policy)
        with suppress(redis.ResponseError):
            hello = namespace.client.execute_command("HELLO", 2)
            return Server(hello[hello.index(b"version") + 1].decode(), None, "")
    return Server("", None, "")


def is_open_to_others(namespace: Namespace) -> bool:
    """Whether it is off loopback, and we have nothing to show it or it serves those who show nothing."""
    pool = namespace.client.connection_pool
    options = dict(pool.connection_kwargs)
    if "path" in options or _is_loopback(options.get("host", "localhost")):
        return False
    if not (options.get("password") or options.get("ssl_certfile")):
        return True
    namespace.ping()
    for credential in ("username", "password", "ssl_certfile", "ssl_keyfile", "ssl_password"):
        options.pop(credential, None)
    stranger = redis.Redis.from_pool(redis.ConnectionPool(connection_class=pool.connection_class, **options))
    with stranger, suppress(redis.RedisError, OSError):
        stranger.delete(namespace.key("nothing"))
        return True
    return False


def _is_loopback(host: str) -> bool:
    try:
        addresses = socket.getaddrinfo(host, None)
    except OSError:
        return False
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)


def forbidden(namespace: Namespace, more: Sequence[Need] = ()) -> list[Need]:
    """Try each command that lanemem uses, in a way that changes nothing."""
    found = []
    for need in (*_NEEDS, *more):
        with namespace.errors():
            try:
                need.try_out(namespace)
            except redis.ResponseError as error:
                if _is_refusal(error):
                    found.append(need)
    return found


def _is_refusal(error: redis.ResponseError) -> bool:
    """A server can also forbid a command by renaming it."""
    return isinstance(error, redis.exceptions.NoPermissionError) or "unknown command" in str(error)


def _commands(*commands: str) -> Callable[[Namespace], None]:
    def try_out(namespace: Namespace) -> None:
        for command in commands:
            words = command.replace("KEY", namespace.key("nothing")).split()
            # Rights are checked before the arguments are, and those of a write are wrong on purpose.
            try:
                namespace.client.execute_command(*words)
            except redis.ResponseError as error:
                if _is_refusal(error):
                    raise

    return try_out


def _channels(namespace: Namespace) -> None:
    channel = namespace.channel("nothing")
    namespace.client.publish(channel, b"")
    namespace.client.pubsub_numsub(channel)
    with closing(namespace.client.pubsub()) as messages:
        messages.subscribe(channel)
        messages.get_message(timeout=namespace.timeout)


def needs_of_runners(pattern: str) -> list[Need]:
    """They subscribe to the channels of that pattern."""

    def subscribe(namespace: Namespace) -> None:
        with closing(namespace.client.pubsub()) as messages:
            messages.psubscribe(pattern)
            messages.get_message(timeout=namespace.timeout)

    return [
        Need("lists", "+@list", _commands("LRANGE KEY 0 0", "LTRIM KEY 0 0")),
        Need("sets", "+@set", _commands("SMEMBERS KEY", "SREM KEY x")),
        Need("sorted sets", "+@sortedset", _commands("ZCOUNT KEY 0 0", "ZREM KEY x")),
        Need("keys that expire", "+exists +expire +pexpire", _commands("EXISTS KEY", "EXPIRE KEY 1")),
        Need("stored scripts", "+@scripting", _commands("EVALSHA 0 0")),
        Need("transactions", "+@transaction", _commands("UNWATCH")),
        Need("cancellations", f"&{pattern}", subscribe),
    ]


_NEEDS = (
    Need("its keys", "~lanemem:* +get +set +del", _commands("GET KEY", "SET KEY x XX", "DEL KEY")),
    Need(
        "streams",
        "+@stream",
        _commands("XLEN KEY", "XRANGE KEY - +", "XREVRANGE KEY + -", "XADD KEY ? x x", "XTRIM KEY MAXLEN 0"),
    ),
    Need(
        "hashes",
        "+@hash",
        _commands("HGET KEY x", "HMGET KEY x", "HEXISTS KEY x", "HSET KEY x x x", "HDEL KEY x"),
    ),
    Need("scripts", "+eval", _commands("EVAL return 0")),
    Need("channels", "&lanemem:* +@pubsub", _channels),
)
