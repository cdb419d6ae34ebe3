"""The queue, the stores and their health."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypedDict, TypeVar

from lanemem import times
from lanemem.access import retrying
from lanemem.access.pipeline import Pipeline
from lanemem.access.reader import Reader
from lanemem.access.semantics import Semantics
from lanemem.access.status import RedisStatus, Status, status
from lanemem.api.part import Part
from lanemem.errors import LanememError, NotFound, TryLater, UsageError, unknown
from lanemem.home import Home
from lanemem.memory.stores import anchors
from lanemem.memory.upkeep import audit
from lanemem.memory.upkeep.audit import AuditEvent
from lanemem.queue.drain import DrainCounts

__all__ = ["AuditEvent", "DrainCounts", "Incomplete", "Maintenance", "RedisStatus", "Status", "make_home"]

Counts = TypeVar("Counts")

_SECONDS_BETWEEN_PROGRESS = 5


class HomePath(TypedDict):
    home: str


class Flushed(TypedDict):
    forwarded: int


class Owner(TypedDict):
    # Its host and its home.
    owner: str | None


class Reindexed(TypedDict):
    memories: int


class Check(TypedDict):
    check: str
    # ok, warning or failed.
    status: str
    detail: str
    fix: str | None


class Diagnosis(TypedDict):
    ok: bool
    checks: list[Check]


class AuditFault(TypedDict):
    agent: str
    fault: str


class AuditResult(TypedDict):
    ok: bool
    events: int
    faults: list[AuditFault]


class Accepted(TypedDict):
    accepted: str


class Letter(TypedDict):
    id: str
    at: str
    reason: str
    line: str
    # The path of the whole line, if it is too long for `line`.
    file: str | None


class Retried(TypedDict):
    retried: int
    failed: int


class Dropped(TypedDict):
    dropped: int


class Incomplete(LanememError, Generic[Counts]):
    """An operation did what it could. `result` counts that, and `reasons` say why the rest is not done."""

    def __init__(self, result: Counts, reasons: list[str]) -> None:
        super().__init__(result, reasons)
        self.result = result
        self.reasons = reasons

    def __str__(self) -> str:
        return "\n".join(self.reasons)


class IncompleteForNow(Incomplete[Counts], TryLater):
    """The same, where every reason is one that passes."""


def make_home(root: str | os.PathLike[str] | None = None) -> HomePath:
    """Make a project's home. It needs no `Project`, so that a broken config can be found and mended."""
    home = Home.of_project(root, None)
    home.make()
    return {"home": home.path}


class Maintenance(Part):
    """Each operation has a pipeline of its own, so that it holds up no read in another thread."""

    @property
    def redis_namespace(self) -> str | None:
        """None unless Redis is set."""
        if not self._settings.uses_redis:
            return None
        return str(self._settings["redis.namespace"])

    def status(self) -> Status:
        """Count what is stored and what is queued. It does not drain."""
        with Pipeline(self._settings) as pipeline:
            return status(pipeline)

    def drain(self) -> DrainCounts:
        """Apply all queued writes. Raises `Incomplete` if a store or Redis left some of them waiting."""
        with Pipeline(self._settings) as pipeline:
            tally = pipeline.drain_all()
            if tally.rejected and any(pipeline.drain.dead_letters):
                self._notice(
                    "lines that could not be applied are kept. `lanemem dead list` gives the reasons."
                )
        counts = tally.counts()
        if tally.problems:
            reasons = _reasons(tally.problems, "Writes to it wait in order; other agents carry on.")
            if all(isinstance(problem, TryLater) for problem in tally.problems.values()):
                raise IncompleteForNow(counts, reasons)
            raise Incomplete(counts, reasons)
        if tally.outage:
            raise IncompleteForNow(counts, [str(tally.outage)])
        return counts

    def flush(self) -> Flushed:
        """Forward to Redis all that is spooled. Without Redis, nothing is."""
        with Pipeline(self._settings) as pipeline:
            if pipeline.redis is None:
                return {"forwarded": 0}
            return {"forwarded": pipeline.flush()}

    def resend(self) -> None:
        """Send again what Redis has lost of this home's writes, if that can be done now."""
        with Pipeline(self._settings) as pipeline:
            pipeline.resend()

    def take_ownership(self, *, force: bool = False) -> Owner:
        """Make this home the owner of the Redis namespace. With `force`, even if another home is."""
        with Pipeline(self._settings) as pipeline:
            link = pipeline.require_redis()
            owner_status = link.ownership.take() if force else link.ownership.look(claim=True)
        if owner_status.outage:
            raise owner_status.outage
        if not owner_status.is_owner:
            raise link.refusal(owner_status)
        if force and not self._settings.home.agents():
            self._notice(
                "this home has no stores. Before anything drains or reads, "
                "copy the last owner's stores/ folder here, or restore its backup."
            )
        return {"owner": owner_status.owner}

    def work(self, as_json: bool = False) -> None:
        """Be the worker: drain as writes arrive, run cron jobs and dream.

        Unlike the other operations, this is a process's whole work. It needs the main thread, logs to
        standard error, and returns on SIGINT or SIGTERM.
        """
        import anyio

        from lanemem.background.worker import serve
        from lanemem.log import make_logger

        anyio.run(serve, self._settings, make_logger(as_json=as_json))

    def be_runner(self, slots: int | None = None, name: str | None = None, as_json: bool = False) -> None:
        """Carry out the attempts and checks of runs on runners. Like `work`, it is a process's whole work."""
        import anyio

        from lanemem.identity import check_label
        from lanemem.log import make_logger
        from lanemem.orchestrator import runners

        if slots is not None and slots < 1:
            raise UsageError("--slots must be a whole number, 1 or more.")
        if name is not None:
            check_label("--name", name)
        runners.require_docket()
        from lanemem.orchestrator.runners.runner import serve

        anyio.run(serve, self._settings, slots, name, make_logger(as_json=as_json))

    def reindex(self, on_progress: Callable[[str], None] | None = None) -> Reindexed:
        """Rebuild the index and, with `recall.semantic`, embed what is not yet. May raise `Incomplete`."""
        with Pipeline(self._settings) as pipeline:
            pipeline.require_stores()
            problems = pipeline.rebuild_index()
            if not problems:
                self._catch_up(pipeline)
            result: Reindexed = {"memories": status(pipeline)["memories"]}
        reasons = _reasons(problems, "Its memories are not in the index.")
        if self._settings["recall.semantic"]:
            try:
                self._embed_all(result["memories"], on_progress)
            except LanememError as error:
                reasons.append(str(error))
        if reasons:
            raise Incomplete(result, reasons)
        return result

    def doctor(self) -> Diagnosis:
        """Check the home, Redis, the hooks and the shared files. It changes nothing."""
        from lanemem.access import doctor
        from lanemem.connect import firing
        from lanemem.data.sharing import reading

        with Pipeline(self._settings) as pipeline:
            findings = doctor.examine(pipeline)
        findings += firing.findings(self._settings.home)
        findings += reading.findings(self._settings)
        diagnosis: Diagnosis = {"ok": True, "checks": []}
        for check, verdict, detail, fix in findings:
            diagnosis["checks"].append({"check": check, "status": verdict, "detail": detail, "fix": fix})
            if verdict == doctor.FAILED:
                diagnosis["ok"] = False
        return diagnosis

    def audit_events(
        self, *, author: str | None = None, since: str | None = None, limit: int = 50
    ) -> list[AuditEvent]:
        """The newest events of all stores, or of one agent's, the oldest of them first."""
        from lanemem.zones import typed_moment

        if limit < 1:
            raise UsageError("limit must be 1 or more.")
        home = self._home_with_stores()
        agents = home.agents()
        if author is not None:
            _require_store(author, agents)
            agents = [author]
        first = None
        if since is not None:
            first = typed_moment("since", since, self._settings)
        events: list[AuditEvent] = []
        for agent in agents:
            events += audit.newest_events(home, agent, limit, first)
        events.sort(key=lambda event: (times.parse(event["at"]), event["agent"], event["seq"]))
        return events[-limit:]

    def audit_verify(self) -> AuditResult:
        """Check that no row of any store was edited, removed or added, and that no chain was cut short."""
        home = self._home_with_stores()
        total = 0
        faults: list[AuditFault] = []
        for agent in audit.agents(home):
            events, found = audit.verify(home, agent)
            total += events
            for fault in found:
                faults.append({"agent": agent, "fault": fault})
        return {"ok": not faults, "events": total, "faults": faults}

    def audited_stores(self) -> list[str]:
        """The agents that have a store, or should have one."""
        return audit.agents(self._settings.home)

    def audit_accept(self, store: str) -> Accepted:
        """Accept that an agent's store is shorter than it was, after restoring or removing it on purpose."""
        with Pipeline(self._settings) as pipeline, pipeline.locked():
            _require_store(store, self.audited_stores())
            anchors.forget(pipeline.home, store)
        return {"accepted": store}

    def dead_letters(self) -> list[Letter]:
        """The lines that could not be applied, each with its reason."""
        found: list[Letter] = []
        with Pipeline(self._settings) as pipeline:
            letters = pipeline.drain.dead_letters
            for letter_id, at, reason, line, file in letters:
                if file:
                    file = letters.file_of(file)
                found.append({"id": letter_id, "at": at, "reason": reason, "line": line, "file": file})
        return found

    def retry_dead_letters(
        self, ids: Sequence[str] = (), *, everything: bool = False, line: str | None = None
    ) -> Retried:
        """Queue letters again, or a corrected `line` for one. Raises `Incomplete` if some still fail."""
        if line is not None and len(ids) != 1:
            raise UsageError("--line needs one id and a line that is not empty.")
        with Pipeline(self._settings) as pipeline:
            retried, failed = retrying.retry(pipeline, _selection(ids, everything), line)
        result: Retried = {"retried": retried, "failed": len(failed)}
        if failed:
            raise Incomplete(result, [f"{letter.id} is still dead: {letter.reason}" for letter in failed])
        return result

    def drop_dead_letters(self, ids: Sequence[str] = (), *, everything: bool = False) -> Dropped:
        """Delete letters for good."""
        with Pipeline(self._settings) as pipeline:
            return {"dropped": retrying.drop(pipeline, _selection(ids, everything))}

    def _home_with_stores(self) -> Home:
        with Pipeline(self._settings) as pipeline:
            pipeline.require_stores()
        return self._settings.home

    def _catch_up(self, pipeline: Pipeline) -> None:
        reader = Reader(pipeline)
        try:
            self._tell_if_behind(reader.catch_up())
        finally:
            reader.close()

    def _embed_all(self, memories: int, on_progress: Callable[[str], None] | None) -> None:
        semantics = Semantics(self._settings)
        done = 0
        reported = time.monotonic()
        while (embedded := semantics.embed_some()) != 0:
            if embedded is None:  # A worker is at it, and may finish the job.
                time.sleep(0.05)
            else:
                done += embedded
            if on_progress and time.monotonic() - reported > _SECONDS_BETWEEN_PROGRESS:
                on_progress(f"Embedded {done:,} of {memories:,}.")
                reported = time.monotonic()


def _reasons(problems: dict[str, LanememError], consequence: str) -> list[str]:
    return [f"{problem} {consequence}" for problem in problems.values()]


def _require_store(agent: str, agents: list[str]) -> None:
    if agent not in agents:
        raise NotFound(unknown("store", agent, agents))


def _selection(ids: Sequence[str], everything: bool) -> list[str] | None:
    """None stands for all letters."""
    if bool(ids) == everything:
        raise UsageError("give either ids or --all.")
    if everything:
        return None
    return list(ids)
