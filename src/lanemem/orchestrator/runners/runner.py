"""`lanemem runner`: a Docket worker that carries out the jobs of any run in its namespace."""

from __future__ import annotations

import asyncio
import math
import os
import socket
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import anyio
from anyio import to_thread
from docket import Execution, ExecutionState, Worker
from structlog.typing import FilteringBoundLogger

from lanemem import files
from lanemem.access import runners
from lanemem.access.redis_link import RedisLink
from lanemem.config import Settings
from lanemem.errors import LanememError, RedisDown, UsageError, describe
from lanemem.git.repository import open_repository
from lanemem.lanes import pacing
from lanemem.orchestrator.runners import link
from lanemem.orchestrator.runners.job import ORDER_FILE, Job, Machine
from lanemem.orchestrator.runners.link import Link
from lanemem.orchestrator.runners.messages import Order, Report, Result, as_json
from lanemem.orchestrator.runners.reporting import Reporter
from lanemem.runs import store
from lanemem.runs.store import Run
from lanemem.system import processes, watchdog
from lanemem.system.ports import Ports
from lanemem.system.signals import on_stop_signal

_REPORT_SECONDS = 0.3
_LOOK_SECONDS = 1
# A supervisor needs a moment to listen again after Redis has restarted.
_LOOKS_WITHOUT_SUPERVISOR = 4
# By then Docket has long given the job to another, if any other can reach Redis.
_TIMEOUTS_WITHOUT_REDIS = 3
_SECONDS_FOR_LAST_REPORTS = 20
# With less, runners that are merely busy would keep taking each other's jobs away.
_LEAST_TIMEOUT = 2


async def serve(settings: Settings, slots: int | None, name: str | None, log: FilteringBoundLogger) -> None:
    """Until SIGINT or SIGTERM. It takes over the process that calls it: its signals, and its children."""
    if settings["runners.timeout"] < _LEAST_TIMEOUT:
        raise UsageError(f"runners.timeout must be {_LEAST_TIMEOUT} seconds or more.")
    namespace = link.open_namespace(settings)
    link.require_rights(namespace)
    checkout = (await open_repository(Path(settings.home.folder or "."), os.environ)).folder
    settings.home.make()
    worktrees = store.worktrees_folder(
        Run(settings.home, "jobs"), checkout, settings["lanes.worktrees"], os.environ
    )
    machine = Machine(
        name=name or f"{socket.gethostname()}:{os.getpid()}",
        settings=settings,
        checkout=checkout,
        log=log,
        mark=f"runner/{os.urandom(8).hex()}/",
        ports=Ports(worktrees.parent.parent / "ports.lock"),
    )
    with watchdog.watching(machine.mark) as watchdog_id:
        processes.waited_for.add(watchdog_id)
        runner = Runner(machine, Link(namespace, settings["redis.url"]), slots or pacing.lanes_that_fit())
        await runner.run()
    log.info("runner stopped")


class Runner:
    def __init__(self, machine: Machine, link: Link, slots: int) -> None:
        self._machine = machine
        self._link = link
        self._slots = slots
        self._forwarder = RedisLink(machine.settings).forwarder
        self._forwarding = threading.Lock()
        self._worker_name = runners.worker_name(machine.name, slots)
        self._timeout = machine.settings["runners.timeout"]
        self._leaving = anyio.Event()
        # When Redis was last out of reach.
        self._cut_off_at = -math.inf

    async def run(self) -> None:
        link.handler.set(self._take)
        await self._clear_leftovers()
        worker = Worker(
            self._link.docket,
            name=self._worker_name,
            concurrency=self._slots,
            redelivery_timeout=timedelta(seconds=self._timeout),
            reconnection_delay=timedelta(seconds=1),
            schedule_automatic_tasks=False,
            # One at a time, so that a burst of jobs is spread over the runners.
            message_batch=1,
        )
        async with self._link.opened(), anyio.create_task_group() as services, worker:
            await services.start(on_stop_signal, self._leaving.set)
            services.start_soon(self._forward_writes)
            # A task of asyncio's, since Docket ends in order only if it is cancelled once.
            working = asyncio.create_task(worker.run_forever())
            working.add_done_callback(lambda _: self._leaving.set())
            self._machine.log.info("runner started", name=self._machine.name, slots=self._slots)
            await self._leaving.wait()
            working.cancel()
            with suppress(asyncio.CancelledError):
                await working
            services.cancel_scope.cancel()

    async def _clear_leftovers(self) -> None:
        """Of a runner that was killed in this home."""
        jobs = self._machine.settings.home.jobs
        for name in files.names_in(jobs):
            lock = files.Lock(os.path.join(jobs, name, "supervisor.lock"))
            with suppress(OSError, ValueError, LanememError):
                order = Order.read(Path(jobs, name, ORDER_FILE).read_text())
                if lock.acquire():
                    reporter = Reporter(self._link, name, self._machine.name)
                    await Job(self._machine, order, reporter).clear_away()
            lock.release()

    async def _forward_writes(self) -> None:
        """As a guest's worker does. But a runner never claims the namespace."""
        complaint = ""
        while True:
            with suppress(RedisDown):  # The next line meets the same, and tells of it.
                await self._link.stay_connected()
            problem = await to_thread.run_sync(self._forward, abandon_on_cancel=True)
            if problem:
                self._cut_off_at = time.monotonic()
            if problem != complaint:
                self._machine.log.warning(problem or "Redis is back")
            complaint = problem
            await anyio.sleep(_LOOK_SECONDS)

    def _forward(self) -> str:
        """Return what stands in the way."""
        try:
            runners.enlist(self._link.namespace, self._worker_name)
            with self._forwarding:
                if not self._forwarder.is_idle():
                    self._forwarder.flush(_LOOK_SECONDS)
        except RedisDown as outage:
            return str(outage)
        except (LanememError, OSError):  # Another process has the lock, and is forwarding.
            pass
        return ""

    async def _take(self, text: str, execution: Execution) -> str:
        # Its first runner may be only frozen, and wake. So the supervisor makes a new job in its place.
        if execution.redelivered or self._leaving.is_set():
            return as_json(Result(is_lost=True))
        reporter = Reporter(self._link, execution.key, self._machine.name)
        reporter.add(Report())
        try:
            order = Order.read(text)
            if not await self._is_supervised(order):
                return as_json(Result(is_lost=True))
            return await self._carry_out(order, execution, reporter)
        except Exception as error:  # Given out again, it would only meet the same.
            self._machine.log.error("a job went wrong", job=execution.key, reason=repr(error))
            await self._send_last(reporter)
            fault = describe(error) or repr(error)
            return as_json(Result(reporter.delivery, self._machine.name, fault=fault))

    async def _carry_out(self, order: Order, execution: Execution, reporter: Reporter) -> str:
        job = Job(self._machine, order, reporter)
        lane = order.record.lanes[0].name if order.record.lanes else None
        log = self._machine.log.bind(job=order.job, run=order.run, lane=lane)
        log.info("attempt taken" if order.attempt else "check taken")
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_reporting, reporter)
                tasks.start_soon(self._keep_pushing, job)
                tasks.start_soon(self._end_when_unwanted, order, execution, tasks.cancel_scope)
                tasks.start_soon(self._end_when_leaving, tasks.cancel_scope)
                await job.carry_out()
                tasks.cancel_scope.cancel()
        finally:
            await _to_the_end(self._wind_up(job, reporter))
            log.info("job cut off" if job.result.is_lost else "job done", fault=job.result.fault)
        return job.answer()

    async def _wind_up(self, job: Job, reporter: Reporter) -> None:
        try:
            await job.hand_back()
            # With its link cut, the remote was out of reach too. That is no reason to pause the whole run.
            if job.result.fault and time.monotonic() - self._cut_off_at < self._timeout:
                job.result = Result(is_lost=True)
            with anyio.move_on_after(_LOOK_SECONDS), suppress(RedisDown):
                await reporter.send()  # The teardown may take longer than a supervisor that stops will wait.
        finally:
            await job.clear_away()
        # So that the next prompt can tell of what the agent has noted.
        await to_thread.run_sync(self._forward)
        await self._send_last(reporter)

    async def _send_last(self, reporter: Reporter) -> None:
        reporter.add(Report(is_last=True))
        with anyio.move_on_after(_SECONDS_FOR_LAST_REPORTS):
            while True:
                with suppress(RedisDown):
                    return await reporter.send()
                await anyio.sleep(_LOOK_SECONDS)

    async def _keep_reporting(self, reporter: Reporter) -> None:
        while True:
            with suppress(RedisDown):
                await reporter.send()
            await anyio.sleep(_REPORT_SECONDS)

    async def _keep_pushing(self, job: Job) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            with suppress(LanememError, OSError):  # The push at the job's end tells of it.
                await job.push_new_commits()

    async def _end_when_leaving(self, scope: anyio.CancelScope) -> None:
        await self._leaving.wait()
        scope.cancel()

    async def _end_when_unwanted(self, order: Order, execution: Execution, scope: anyio.CancelScope) -> None:
        """Docket says only once that a job is cancelled, and a supervisor that is killed says nothing."""
        heard_at = time.monotonic()
        looks_alone = 0
        while looks_alone < _LOOKS_WITHOUT_SUPERVISOR:
            await anyio.sleep(_LOOK_SECONDS)
            try:
                async with self._link.errors():
                    now = await self._link.docket.get_execution(execution.key)
                if now is None or (now.state, now.worker) != (ExecutionState.RUNNING, self._worker_name):
                    break
                looks_alone = 0 if await self._has_listener(order) else looks_alone + 1
                heard_at = time.monotonic()
            except RedisDown:
                if time.monotonic() - heard_at > _TIMEOUTS_WITHOUT_REDIS * self._timeout:
                    break
        scope.cancel()

    async def _is_supervised(self, order: Order) -> bool:
        """A job may have waited for a runner since before its supervisor was killed."""
        with suppress(RedisDown):
            return await self._has_listener(order)
        return False

    async def _has_listener(self, order: Order) -> bool:
        return await to_thread.run_sync(
            self._link.namespace.has_listener, order.channel, abandon_on_cancel=True
        )


async def _to_the_end(work: Coroutine[None, None, None]) -> None:
    """Docket cancels as asyncio does, which a shield of anyio's does not keep out."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
