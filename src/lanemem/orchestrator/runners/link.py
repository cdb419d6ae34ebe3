"""The way between supervisors and runners. Docket queues, delivers, cancels and redelivers the jobs."""

from __future__ import annotations

import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import anyio
import redis
from anyio import to_thread
from docket import CurrentExecution, Docket, Execution
from redis.client import PubSub

from lanemem.access import runners
from lanemem.config import Settings
from lanemem.errors import LanememError, RedisDown, UsageError
from lanemem.orchestrator.runners.messages import Report, as_json
from lanemem.queue import server
from lanemem.queue.namespace import Namespace, plain_url

_SECONDS_FOR_DOCKET = 10
_REPORTS_AT_ONCE = 16
# They wait for a supervisor that was killed to be resumed.
_SECONDS_TO_KEEP_REPORTS = 7 * 86_400

# Set by a runner.
handler: ContextVar[Callable[[str, Execution], Awaitable[str]]] = ContextVar("handler")


async def lanemem_job(order: str, execution: Execution = CurrentExecution()) -> str:  # noqa: B008
    """The one task. Docket knows it by its name, and both its argument and its result are JSON."""
    return await handler.get()(order, execution)


def open_namespace(settings: Settings) -> Namespace:
    """Refuse a Redis through which anyone on the network could run code here."""
    if not settings.uses_redis:
        raise UsageError("runners need Redis. Set LANEMEM_REDIS_URL and LANEMEM_REDIS_NAMESPACE.")
    url = settings["redis.url"]
    namespace = Namespace(
        url, settings["redis.namespace"], max(settings["redis.timeout"], _SECONDS_FOR_DOCKET)
    )
    if server.is_open_to_others(namespace):
        raise LanememError(
            f"Redis at {namespace.server} is not on loopback, and asks for no password or certificate. "
            "Whoever can write to it can run code on the runners and in the supervisor. "
            "Set `requirepass` there, and put the password into LANEMEM_REDIS_URL."
        )
    return namespace


def require_rights(namespace: Namespace) -> None:
    """A worker of Docket's that lacks one tries again for ever. Redis matches this pattern only literally."""
    cancellations = f"{runners.docket_name(namespace)}:cancel:*"
    rules = [need.rule for need in server.forbidden(namespace, server.needs_of_runners(cancellations))]
    if rules:
        raise LanememError(
            f"the user of Redis at {namespace.server} may not do all that a runner needs. "
            f"Allow it with: ACL SETUSER NAME {' '.join(rules)}"
        )


class Link:
    def __init__(self, namespace: Namespace, url: str) -> None:
        self.namespace = namespace
        self.docket = Docket(runners.docket_name(namespace), plain_url(url))
        self.docket.register(lanemem_job)
        # Nothing is said there. That somebody listens shows that this process lives, and on which server.
        self.channel = f"link:{os.urandom(8).hex()}"
        self._subscription: PubSub | None = None
        # It would print a traceback for each second of an outage, of which our own log tells once.
        logging.getLogger("docket").addHandler(logging.NullHandler())

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await self.docket.__aenter__()
        try:
            yield
        finally:
            with anyio.move_on_after(_SECONDS_FOR_DOCKET, shield=True):
                await self.docket.__aexit__(None, None, None)
            if self._subscription:
                self._subscription.close()
            self.namespace.close()

    async def stay_connected(self) -> None:
        """To the current primary, for whoever calls this every second. Docket would stay on a demoted one."""
        if await to_thread.run_sync(self._listens_on_primary, abandon_on_cancel=True):
            return
        if self._subscription:
            await self._drop_dockets_connections()
        await to_thread.run_sync(self._subscribe, abandon_on_cancel=True)

    def _listens_on_primary(self) -> bool:
        self.namespace.read_from_primary(self.namespace.key("nothing"))
        return self.namespace.has_listener(self.channel)

    def _subscribe(self) -> None:
        with self.namespace.errors():
            if self._subscription:
                self._subscription.close()
            self._subscription = subscription = self.namespace.client.pubsub()
            subscription.subscribe(self.namespace.channel(self.channel))
            subscription.get_message(timeout=self.namespace.timeout)

    async def _drop_dockets_connections(self) -> None:
        """It has one pool for its queue, and one for results."""
        results: Any = self.docket.result_storage
        async with self.errors(), self.docket.redis() as opened:
            client: Any = opened
            for pool in (client.connection_pool, results._pool):
                await pool.disconnect()

    @asynccontextmanager
    async def errors(self) -> AsyncIterator[None]:
        """Around calls of Docket's, which would wait for as long as a link is cut."""
        try:
            with anyio.fail_after(_SECONDS_FOR_DOCKET):
                yield
        except (redis.RedisError, OSError):
            raise RedisDown(f"Redis at {self.namespace.server} is not available.") from None

    async def add_reports(self, job: str, reports: list[Report]) -> None:
        def add() -> None:
            with self.namespace.errors(), self.namespace.client.pipeline(transaction=False) as pipeline:
                pipeline.rpush(self._reports_key(job), *map(as_json, reports))
                pipeline.expire(self._reports_key(job), _SECONDS_TO_KEEP_REPORTS)
                pipeline.execute()

        await to_thread.run_sync(add, abandon_on_cancel=True)

    async def oldest_reports(self, job: str, after_dropping: int) -> list[bytes]:
        """So many that have been dealt with are dropped first."""

        def read() -> list[bytes]:
            with self.namespace.errors():
                if after_dropping:
                    self.namespace.client.ltrim(self._reports_key(job), after_dropping, -1)
                return list(self.namespace.client.lrange(self._reports_key(job), 0, _REPORTS_AT_ONCE - 1))

        return await to_thread.run_sync(read, abandon_on_cancel=True)

    def _reports_key(self, job: str) -> str:
        return self.namespace.key(f"reports:{job}")
