"""Making the async twins. Each awaits its blocking original in a thread, so no logic is written twice."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import partial, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread

P = ParamSpec("P")
Original = TypeVar("Original")
T = TypeVar("T")


class Twin(Generic[Original]):
    def __init__(self, original: Original) -> None:
        self._original = original


def in_thread(
    method: Callable[Concatenate[Original, P], T],
) -> Callable[Concatenate[Twin[Original], P], Coroutine[Any, Any, T]]:
    """A twin's method, with the signature and the documentation of the original's."""

    async def awaitable(self: Twin[Original], /, *arguments: P.args, **options: P.kwargs) -> T:
        return await to_thread.run_sync(partial(method, self._original, *arguments, **options))

    update_wrapper(awaitable, method).__qualname__ = f"Async{method.__qualname__}"
    return awaitable


async def waited(wait: Callable[[], T]) -> T:
    """For what may take hours. It can be cancelled, and uses up none of the threads that others need."""
    return await to_thread.run_sync(wait, abandon_on_cancel=True, limiter=CapacityLimiter(1))


async def iterated(items: Iterator[T]) -> AsyncIterator[T]:
    """For items that are never None."""
    while (item := await waited(lambda: next(items, None))) is not None:
        yield item
