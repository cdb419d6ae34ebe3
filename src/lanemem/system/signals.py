"""Stopping cleanly on a signal."""

import signal
from collections.abc import Callable

import anyio
from anyio.abc import TaskStatus


async def on_stop_signal(stop: Callable[[], None], *, task_status: TaskStatus[None]) -> None:
    """Call `stop` on each SIGINT, SIGTERM or SIGHUP, until cancelled."""
    # Under nohup, a hang-up is meant to be ignored.
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up) as received:
        task_status.started()
        async for _ in received:
            stop()
