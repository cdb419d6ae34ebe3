"""What a Redis server says of itself, and what it lets this user do."""

from collections.abc import Callable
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


def forbidden(namespace: Namespace) -> list[Need]:
    """Try each command that lanemem uses, in a way that changes nothing."""
    found = []
    for need in _NEEDS:
        with namespace.errors():
            try:
                need.try_out(namespace)
            except redis.ResponseError as error:
                if isinstance(error, redis.exceptions.NoPermissionError) or "unknown command" in str(error):
                    found.append(need)
    return found


def _commands(*commands: str) -> Callable[[Namespace], None]:
    def try_out(namespace: Namespace) -> None:
        for command in commands:
            words = command.replace("KEY", namespace.key("nothing")).split()
            # Rights are checked before the arguments are, and those of a write are wrong on purpose.
            try:
                namespace.client.execute_command(*words)
            except redis.exceptions.NoPermissionError:
                raise
            except redis.ResponseError as error:
                if "unknown command" in str(error):
                    raise

    return try_out


def _channels(namespace: Namespace) -> None:
    channel = namespace.channel("nothing")
    namespace.client.publish(channel, b"")
    namespace.client.pubsub_numsub(channel)
    with closing(namespace.client.pubsub()) as messages:
        messages.subscribe(channel)
        messages.get_message(timeout=namespace.timeout)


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
