"""The library's asyncio face. Reads run on aiosqlite; appending and draining run in a thread."""

from __future__ import annotations

import os
from typing import Any, Self, Unpack, cast

import aiosqlite
from anyio import CancelScope, to_thread

from lanemem.access import without_memory
from lanemem.access.reader import reading
from lanemem.access.session import Session
from lanemem.api.memory import DetailedMemory, Filters, Found, GivenFilters, Memory, Paths, as_hits
from lanemem.api.threads import Twin, in_thread
from lanemem.errors import Damaged
from lanemem.files import read_only_uri
from lanemem.memory.hits import Hits
from lanemem.memory.reading import reads
from lanemem.memory.reading.reads import Answer, Request
from lanemem.sqlite import Steps, T


class AsyncDetailedMemory(Twin[DetailedMemory]):
    """`memory.detailed`, awaited."""

    add = in_thread(DetailedMemory.add)
    correct = in_thread(DetailedMemory.correct)
    count = in_thread(DetailedMemory.count)
    show = in_thread(DetailedMemory.show)

    async def recall(
        self,
        query: str,
        *,
        depth: str = "medium",
        limit: int | None = None,
        explain: bool = False,
        paths: Paths | None = None,
        **filters: Unpack[GivenFilters],
    ) -> Found:
        return await self._ask(self._session.recall_request(query, depth, limit, explain, paths, **filters))

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        regex: bool = False,
        full: bool = False,
        **filters: Unpack[GivenFilters],
    ) -> Found:
        return await self._ask(self._session.search_request(query, limit, regex, full, **filters))

    async def timeline(self, *, limit: int = 20, **filters: Unpack[GivenFilters]) -> Found:
        return await self._ask(self._session.timeline_request(limit, **filters))

    @property
    def _session(self) -> Session:
        return self._original._session

    async def _ask(self, request: Request[T]) -> Answer[T]:
        return await to_thread.run_sync(self._session.completed, request, await self._read(request))

    async def _read(self, request: Request[T]) -> Answer[T]:
        reader, settings = self._session.reader, self._session.settings
        if settings.no_memory and (nothing := without_memory.answer(request)):
            return nothing
        if settings.uses_redis and (
            answer := await to_thread.run_sync(reader.ask_owner, request, settings.identity)
        ):
            return answer
        path = reads.file_for(request, settings.home, settings.identity)
        request = await to_thread.run_sync(reader.prepare, request)
        failures = 0
        while True:
            behind = await to_thread.run_sync(reader.catch_up, reads.sees_captures(request))
            try:
                if reader.is_empty(path, behind):
                    return Answer(reads.without_file(request), behind)
                return Answer(await _run(path, reads.steps(request, settings.identity, path)), behind)
            except Damaged as error:
                failures += 1
                await to_thread.run_sync(reader.recover, error, path, failures)


class AsyncMemory(Twin[Memory]):
    """`Memory` for `async with` and `await`. Tasks may share it."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        agent: str | None = None,
        *,
        run: str | None = None,
        lane: str | None = None,
        user: str | None = None,
        app: str | None = None,
        audience: str | None = None,
    ) -> None:
        self._open(Memory(home, agent, run=run, lane=lane, user=user, app=app, audience=audience))

    @classmethod
    def _of(cls, memory: Memory) -> Self:
        twin = cls.__new__(cls)
        twin._open(memory)
        return twin

    def _open(self, memory: Memory) -> None:
        self._original = memory
        self.detailed = AsyncDetailedMemory(memory.detailed)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        with CancelScope(shield=True):
            await to_thread.run_sync(self._original.close)

    add = in_thread(Memory.add)
    verify = in_thread(Memory.verify)

    async def recall(
        self,
        query: str,
        *,
        depth: str = "medium",
        limit: int | None = None,
        lane: str | None = None,
        run: str | None = None,
        explain: bool = False,
        paths: Paths | None = None,
        **filters: Unpack[Filters],
    ) -> Hits:
        answer = await self.detailed.recall(
            query, depth=depth, limit=limit, explain=explain, paths=paths, lane=lane, run=run, **filters
        )
        return as_hits(answer)

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        lane: str | None = None,
        run: str | None = None,
        regex: bool = False,
        full: bool = False,
        **filters: Unpack[Filters],
    ) -> Hits:
        answer = await self.detailed.search(
            query, limit=limit, regex=regex, full=full, lane=lane, run=run, **filters
        )
        return as_hits(answer)

    async def timeline(
        self, *, limit: int = 20, lane: str | None = None, run: str | None = None, **filters: Unpack[Filters]
    ) -> Hits:
        return as_hits(await self.detailed.timeline(limit=limit, lane=lane, run=run, **filters))

    show = in_thread(Memory.show)
    prepare_wrap = in_thread(Memory.prepare_wrap)
    save_wrap = in_thread(Memory.save_wrap)
    cancel_wrap = in_thread(Memory.cancel_wrap)
    continuity = in_thread(Memory.continuity)
    dream = in_thread(Memory.dream)
    lessons = in_thread(Memory.lessons)
    suggest_lessons = in_thread(Memory.suggest_lessons)
    place_lesson = in_thread(Memory.place_lesson)
    rate_lesson = in_thread(Memory.rate_lesson)
    record_outcome = in_thread(Memory.record_outcome)


async def _run(path: str, steps: Steps[T]) -> T:
    """The async twin of `sqlite.run`. Each read has a connection, and so a snapshot, of its own."""
    # Shielded, since a cancelled close would leave aiosqlite's thread running.
    with CancelScope(shield=True), reading(path):
        async with aiosqlite.connect(read_only_uri(path), uri=True, isolation_level=None) as connection:
            await connection.execute("BEGIN")
            is_done, value = _advance(steps, None)
            while not is_done:
                rows = [tuple(row) for row in await connection.execute_fetchall(*value)]
                # Ranking and matching happen between the queries, and would hold up the event loop.
                is_done, value = await to_thread.run_sync(_advance, steps, rows)
    return cast(T, value)


def _advance(steps: Steps[Any], rows: Any) -> tuple[bool, Any]:
    """Whether the read is done, and its answer or its next query."""
    try:
        return False, steps.send(rows)
    except StopIteration as end:
        return True, end.value
