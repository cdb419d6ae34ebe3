"""One attempt at one feature: run the agent, commit its work, and judge it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from anyio import to_thread

from lanemem import files
from lanemem.client.session import Session
from lanemem.config import variable
from lanemem.errors import LanememError
from lanemem.lanes import processes, prompt
from lanemem.lanes.checklist import Checklist
from lanemem.lanes.committing import commit_work
from lanemem.lanes.context import RunContext
from lanemem.lanes.git import Git
from lanemem.lanes.plan import LanePlan
from lanemem.lanes.shapes import Feature
from lanemem.memory.hits import Record
from lanemem.redaction import redact
from lanemem.text import one_line


@dataclass
class Verdict:
    # The commit that passed, if one did.
    commit: str | None = None
    failure: str | None = None
    # The agent's own reason for giving up.
    blocker: str | None = None
    # What the agent did to the checklist that had to be undone.
    corrections: list[str] = field(default_factory=list)


@dataclass
class Attempt:
    context: RunContext
    lane: LanePlan
    session: Session
    worktree: Git
    checklist: Checklist
    feature: Feature
    folder: Path
    last_pass: str
    last_failure: str | None

    async def run(self) -> Verdict:
        agent = await self._run_agent()
        verdict = Verdict()
        reported = self._read_back(verdict)
        branch = self.context.run.lane_branch(self.lane.name)
        message = one_line(f"feat({self.lane.name}): {redact(self.feature.description)}", 72)
        refusal = await commit_work(self.worktree, branch, self.last_pass, message)
        if reported.blocker:
            verdict.blocker = redact(reported.blocker)
            return verdict
        if refusal:
            verdict.failure = refusal
        elif not self.feature.check and not reported.passes:
            verdict.failure = f"The agent {agent.ending} without running `lanemem lane pass`.\n{agent.tail}"
        else:
            commit = await self.worktree.head()
            verdict.failure = await self.run_checks(self._checks, commit)
            verdict.commit = None if verdict.failure else commit
        if verdict.failure and self.feature.check and reported.passes:
            verdict.corrections.append(f"{self.feature.id} was claimed as passing, but did not pass")
        return verdict

    @property
    def _checks(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.feature.check, self.context.check))))

    @property
    def _checklist_path(self) -> Path:
        return self.context.run.checklist(self.lane.name)

    @property
    def _environment(self) -> dict[str, str]:
        identity = self.session.settings.identity
        return {
            **self.worktree.env,
            **{variable(key): value for key, value in identity.tags().items()},
            "LANEMEM_HOME": self.context.run.home.path,
            "LANEMEM_FEATURE": self.feature.id,
            "LANEMEM_FEATURES": str(self._checklist_path),
        }

    async def _run_agent(self) -> processes.Finished:
        hits = await to_thread.run_sync(self._recall)
        text = prompt.build(self.lane, self.feature, self._checks, self.last_failure, hits)
        prompt_path = self.folder / "prompt.md"
        files.publish(prompt_path, text.encode(errors="replace"), durable=False)
        timeout = self.context.settings["lanes.attempt_timeout"]
        return await processes.run_shell(
            self.context.command,
            self.worktree.folder,
            self._environment,
            self.folder / "agent.log",
            timeout,
            prompt_path,
        )

    def _recall(self) -> list[Record]:
        query = prompt.recall_query(self.lane, self.feature, self.last_failure)
        try:
            hits: list[Record] = self.session.ask(self.session.recall_request(query)).value
        except LanememError as error:
            self.context.log.warning("no memory for the prompt", lane=self.lane.name, reason=str(error))
            return []
        return hits

    def _read_back(self, verdict: Verdict) -> Feature:
        """Read what the agent says of its feature, then put the supervisor's checklist back."""
        reported = self.feature
        try:
            edited = Checklist.read(self._checklist_path)
            reported = edited.get(self.feature.id)
            if not edited.same_apart_from(self.checklist, self.feature.id):
                verdict.corrections.append(
                    f"the attempt at {self.feature.id} changed other parts of the checklist"
                )
        except LanememError as error:
            verdict.corrections.append(f"the attempt at {self.feature.id} broke the checklist ({error})")
        if self._checklist_path.exists():
            files.publish(self.folder / "features.json", self._checklist_path.read_bytes(), durable=False)
        self.checklist.write(self._checklist_path)
        return reported

    async def run_checks(self, checks: list[str], commit: str) -> str | None:
        """Return the first failure, if there is one."""
        timeout = self.context.settings["lanes.check_timeout"]
        await self.worktree.reset_to(commit)  # A commit hook may have left changes behind.
        for number, check in enumerate(checks, start=1):
            log = self.folder / f"check-{number}.log"
            finished = await processes.run_shell(check, self.worktree.folder, self._environment, log, timeout)
            await self.worktree.reset_to(commit)  # What a check writes is not the agent's work.
            if finished.code != 0:
                return f"The check `{redact(check)}` {finished.ending}.\n{finished.tail}"
        return None
