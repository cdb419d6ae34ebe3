"""Supervising a run: which lane starts when, what is merged, and what main is told."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import Any

import anyio
from anyio import to_thread

from lanemem import files, limits
from lanemem.client.pipeline import Pipeline
from lanemem.client.session import Session
from lanemem.errors import LanememError
from lanemem.lanes.context import RunContext
from lanemem.lanes.lane import Lane
from lanemem.lanes.merging import Merger, NotMerged
from lanemem.lanes.plan import Plan
from lanemem.log import make_logger
from lanemem.orchestrator import inbox
from lanemem.orchestrator.signals import on_stop_signal
from lanemem.orchestrator.worker import Worker
from lanemem.text import cut, one_line

MERGED = "merged"
PASSED = "passed"


class Supervisor:
    def __init__(self, context: RunContext, plan: Plan, base: str, max_parallel: int) -> None:
        self._context = context
        self._run = context.run
        self._base = base
        self._lanes = {lane.name: Lane(context, lane) for lane in plan.lanes}
        self._ended = {name: anyio.Event() for name in self._lanes}
        self._slots = anyio.Semaphore(max_parallel)
        self._merger = Merger(context, base)
        self._status = "running"

    def report(self) -> dict[str, Any]:
        return {
            "run": self._run.id,
            "status": self._status,
            "branch": self._run.branch,
            "base": self._base,
            "unverified": sum(lane.unverified for lane in self._lanes.values()),
            "lanes": [lane.summary() for lane in self._lanes.values()],
        }

    async def run(self) -> dict[str, Any]:
        lock = self._run.lock()
        lock.acquire(timeout=5)  # Nobody else knows this run yet, except to look whether it is live.
        try:
            for lane in self._lanes.values():
                lane.checklist.write(self._run.checklist(lane.name))
            await self._context.repository("update-ref", f"refs/heads/{self._run.branch}", self._base, "")
            self._save()
            self._context.log.info("run started", run=self._run.id, lanes=len(self._lanes))
            await self._run_beside_worker()
        finally:
            lock.release()
        return self.report()

    async def _run_beside_worker(self) -> None:
        worker = Worker(self._context.settings, make_logger(level=logging.WARNING))
        lanes = anyio.create_task_group()
        async with anyio.create_task_group() as services:
            services.start_soon(worker.run)
            async with lanes:
                await services.start(on_stop_signal, lanes.cancel_scope.cancel)
                for lane in self._lanes.values():
                    lanes.start_soon(self._see_through, lane)
            await self._merger.close()
            statuses = {lane.status for lane in self._lanes.values()}
            self._status = (
                PASSED if statuses == {MERGED} else "stopped" if "stopped" in statuses else "failed"
            )
            await to_thread.run_sync(self._wind_up)
            services.cancel_scope.cancel()

    def _wind_up(self) -> None:
        with suppress(OSError):
            self._context.worktrees.rmdir()
        self._save()
        try:
            Pipeline(self._context.settings).pass_on()
        except LanememError as error:
            self._context.log.warning("some writes are still queued", reason=str(error))

    async def _see_through(self, lane: Lane) -> None:
        try:
            lane.status = await self._work_and_merge(lane)
        except (LanememError, OSError) as error:
            lane.status = "conflict" if isinstance(error, NotMerged) else "failed"
            lane.notes.append(f"Not merged; its work is on {self._run.lane_branch(lane.name)}. {error}")
        except anyio.get_cancelled_exc_class():
            lane.status = "stopped"
            lane.notes.append("The run was stopped before this lane ended. Nothing of it is merged.")
            lane.notes += [f"Its work is on {self._run.lane_branch(lane.name)}."] if lane.worktree else []
            raise
        finally:
            self._announce(lane)
            self._ended[lane.name].set()

    async def _work_and_merge(self, lane: Lane) -> str:
        for name in lane.plan.after:
            await self._ended[name].wait()
            if self._lanes[name].status != MERGED:
                lane.notes.append(f"Not started, because the lane {name} did not finish.")
                return "skipped"
        try:
            async with self._slots:
                await lane.work(self._merger.tip if lane.plan.after else self._base)
            status = MERGED if lane.is_complete else "blocked"
        except (LanememError, OSError) as error:
            lane.notes.append(str(error))
            status = "failed"
        if lane.checklist.passing > lane.plan.checklist.passing:
            # Outside the slot, so that the next lane need not wait for this one's turn to merge.
            await self._merger.merge(lane)
            lane.notes += [] if status == MERGED else ["The features that passed are merged."]
        return status

    def _announce(self, lane: Lane) -> None:
        """Post a lane's end to main."""
        progress = f"{lane.checklist.passing} of {len(lane.checklist.features)} features pass"
        progress += f", {lane.unverified} unverified" if lane.unverified else ""
        heading = [f"Goal: {one_line(lane.plan.goal, 500)}", f"Run branch: {self._run.branch}"]
        body = cut("\n".join([*heading, *lane.notes]), limits.TEXT // 2)
        self._context.log.info("lane ended", lane=lane.name, status=lane.status)
        try:
            with Session(lane.settings) as session:
                title = f"Lane {lane.name} {lane.status}: {progress}"
                inbox.post(session, title, body, significant=lane.status != MERGED)
        except LanememError as error:
            self._context.log.error("cannot post to the inbox", lane=lane.name, reason=str(error))
        self._save()

    def _save(self) -> None:
        try:
            files.write_state(self._run.record, self.report(), durable=True)
        except OSError as error:
            self._context.log.error("cannot save the run's record", reason=str(error))
