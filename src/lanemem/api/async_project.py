"""`AsyncProject`: `Project` for `async with` and `await`."""

from __future__ import annotations

import inspect
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import cached_property, partial, update_wrapper
from typing import Any, Concatenate, ParamSpec, Self

from anyio import CancelScope, to_thread

from lanemem.api.async_memory import AsyncMemory
from lanemem.api.inbox import Inbox, Message
from lanemem.api.part import Notice, Part
from lanemem.api.project import Project
from lanemem.api.run import Event, Run, RunSummary
from lanemem.api.threads import Original, Twin, in_thread, iterated, waited

P = ParamSpec("P")


class AsyncRun(Twin[Run]):
    """A `Run` whose methods are awaited. `events` and `logs` are for `async for`."""

    id: str

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.id = run.id

    def events(self) -> AsyncIterator[Event]:
        return iterated(self._original.events())

    def logs(
        self, lane: str, *, follow: bool = False, raw: bool = False, most_bytes: int | None = None
    ) -> AsyncIterator[str]:
        return iterated(self._original.logs(lane, follow=follow, raw=raw, most_bytes=most_bytes))

    async def wait(self) -> RunSummary:
        """Cancelling this leaves the run going."""
        return await waited(self._original.wait)

    summary = in_thread(Run.summary)
    report = in_thread(Run.report)
    records = in_thread(Run.records)
    stop = in_thread(Run.stop)
    answer = in_thread(Run.answer)
    tell = in_thread(Run.tell)
    add_lane = in_thread(Run.add_lane)
    reopen = in_thread(Run.reopen)
    drop = in_thread(Run.drop)
    done = in_thread(Run.done)


class AsyncPart(Twin[Original]):
    """A part of a project, with each of its methods awaited."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._original, name)
        if not inspect.ismethod(member):
            return member

        async def awaitable(*arguments: object, **options: object) -> object:
            arguments = tuple(map(_blocking, arguments))
            options = {key: _blocking(value) for key, value in options.items()}
            result = await to_thread.run_sync(partial(member, *arguments, **options))
            if isinstance(result, Run):
                return AsyncRun(result)
            if isinstance(result, Iterator):
                return iterated(result)
            return result

        return update_wrapper(awaitable, member)


def _blocking(argument: object) -> object:
    """A part that is given an `AsyncRun` works on its `Run`."""
    if isinstance(argument, AsyncRun):
        return argument._original
    return argument


class AsyncInbox(AsyncPart[Inbox]):
    """Its usual methods are spelled out, so that a type checker knows them."""

    async def wait(self, timeout: float | str | None = None, *, only_new: bool = False) -> list[Message]:
        return await waited(partial(self._original.wait, timeout, only_new=only_new))

    post = in_thread(Inbox.post)
    ack = in_thread(Inbox.ack)
    process = in_thread(Inbox.process)
    list = in_thread(Inbox.list)


def _giving_a_run(
    method: Callable[Concatenate[Project, P], Run],
) -> Callable[Concatenate[AsyncProject, P], Coroutine[Any, Any, AsyncRun]]:
    async def awaitable(self: AsyncProject, /, *arguments: P.args, **options: P.kwargs) -> AsyncRun:
        return AsyncRun(await in_thread(method)(self, *arguments, **options))

    update_wrapper(awaitable, method).__qualname__ = f"Async{method.__qualname__}"
    return awaitable


class AsyncProject(Twin[Project]):
    """It takes the arguments of `Project`, and has its methods and parts. Tasks may share it."""

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        user: str | None = None,
        app: str | None = None,
        run: str | None = None,
        lane: str | None = None,
        audience: str | None = None,
        session: str | None = None,
        home: str | os.PathLike[str] | None = None,
        on_notice: Notice | None = None,
    ) -> None:
        identity = {"agent": agent, "user": user, "app": app, "run": run, "lane": lane}
        super().__init__(
            Project(root, audience=audience, session=session, home=home, on_notice=on_notice, **identity)
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Stop the runs that it has started, also when the task is being cancelled."""
        with CancelScope(shield=True):
            await to_thread.run_sync(self._original.close)

    start = _giving_a_run(Project.start)
    resume = _giving_a_run(Project.resume)
    run = _giving_a_run(Project.run)
    drain = in_thread(Project.drain)
    context = in_thread(Project.context)

    @cached_property
    def memory(self) -> AsyncMemory:
        return AsyncMemory._of(self._original.memory)

    @cached_property
    def inbox(self) -> AsyncInbox:
        return AsyncInbox(self._original.inbox)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._original, name)
        if isinstance(member, Part):
            return AsyncPart(member)
        return member
