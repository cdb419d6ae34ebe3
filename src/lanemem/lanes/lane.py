"""One lane's standing parts: its plan, record, identity and worktree, and the checks that run there."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from lanemem import times
from lanemem.client.session import Session
from lanemem.config import Settings, variable
from lanemem.errors import LanememError
from lanemem.lanes.pacing import Slot
from lanemem.lanes.plans.checklist import Checklist
from lanemem.lanes.plans.plan import LanePlan
from lanemem.lanes.plans.shapes import Feature
from lanemem.lanes.repository import committing
from lanemem.lanes.repository.git import Git
from lanemem.lanes.run_context import RunContext
from lanemem.lanes.spawning import processes
from lanemem.redaction import redact


class Lane:
    def __init__(self, context: RunContext, plan: LanePlan) -> None:
        self.context = context
        self.plan = plan
        self.name = plan.name
        self.record = context.lanes[plan.name]
        self.client = context.clients[plan.launch.client]
        self.branch = context.run.lane_branch(plan.name)
        self.checklist_path = context.run.checklist(plan.name)
        self.slot = Slot(context.slots)
        self.log = context.log.bind(lane=plan.name)
        self.has_started_agent = False
        self._git: Git | None = None
        self._settings = self.settings_for(None)

    @property
    def git(self) -> Git:
        assert self._git is not None
        return self._git

    @property
    def checklist(self) -> Checklist:
        return self.record.checklist

    @property
    def last_pass(self) -> str:
        assert self.record.last_pass is not None
        return self.record.last_pass

    def settings_for(self, session: str | None) -> Settings:
        run, record = self.context.run, self.context.record
        scope = {"run": run.id, "lane": self.name, "user": record.user, "app": record.app}
        return Settings(run.home.path, agent=self.plan.agent, session=session, **scope)

    def environment(self, feature_id: str | None = None) -> dict[str, str]:
        return {
            **{variable(key): value for key, value in self._settings.identity.tags().items()},
            "LANEMEM_HOME": self.context.run.home.path,
            "LANEMEM_FEATURES": str(self.checklist_path),
            **({"LANEMEM_FEATURE": feature_id} if feature_id else {}),
        }

    def save(self, checklist: Checklist | None = None) -> None:
        self.record.checklist = checklist or self.checklist
        self.record.write(self.context.run, self.name)
        if checklist:
            checklist.write(self.checklist_path)

    async def open(self, start: str) -> None:
        """Make the worktree, or find it as a stop or a crash left it."""
        record, worktrees = self.record, self.context.worktrees
        record.last_pass, record.merged = record.last_pass or start, record.merged or start
        self._git = worktrees.reopen(self.name) if record.worktree else None
        if self._git is None:
            record.worktree = None
            git = await worktrees.make(self.name, self.last_pass, self.branch)
            self._git = await worktrees.set_up(git, self.environment(), self.client.carried_files)
            record.worktree = str(git.folder)
        else:
            await self.mend_link()
            await committing.return_to(self.git, self.branch)
        self.log.info("lane started", worktree=record.worktree)

    async def mend_link(self) -> None:
        """An agent may have deleted the file that ties its worktree to the repository."""
        if self.git.folder.is_dir() and not (self.git.folder / ".git").exists():
            await self.context.repository.maybe("worktree", "repair")

    def checks_of(self, feature: Feature) -> list[str]:
        return list(dict.fromkeys(filter(None, (feature.check, self.context.record.check))))

    async def run_check(self, check: str, feature_id: str, git: Git, log: Path) -> str | None:
        """Return the failure, if there is one. What a check writes is left for the caller to remove."""
        env = {**git.env, **self.environment(feature_id)}
        finished = await processes.run_shell(check, git.folder, env, log, git.timeout)
        return (
            None if finished.code == 0 else f"The check `{redact(check)}` {finished.ending}.\n{finished.tail}"
        )

    async def recheck(self, git: Git, features: list[Feature] | None = None) -> dict[str, str]:
        """Run the passed features' own checks again, and return the failures by feature."""
        failures = {}
        for number, feature in enumerate(self.checklist.features, start=1):
            if feature.passes and feature.check and (features is None or feature in features):
                log = self.context.run.lane_folder(self.name) / f"recheck-{number}.log"
                if failure := await self.run_check(feature.check, feature.id, git, log):
                    failures[feature.id] = failure
        return failures

    def evidence(self, feature: Feature, commit: str) -> dict[str, Any]:
        checks = [{"command": redact(check), "exit_code": 0} for check in self.checks_of(feature)]
        return {"checks": checks, "commit": commit, "at": times.iso_of_seconds(time.time())}

    async def set_aside(self, what: str) -> str | None:
        """Move what has not passed to a side branch, where it is kept but never merged.

        Return that branch.
        """
        git = self.git
        await git.maybe("add", "--all", "--ignore-errors")
        kept, tree = await git.head(), await git("write-tree")
        if tree != await git("rev-parse", "HEAD^{tree}"):
            kept = await git("commit-tree", tree, "-p", kept, "-m", f"{self.name}: unfinished {what}")
        side = self.context.run.side_branch(self.name, len(self.record.attempts))
        if kept != self.last_pass:
            await git("update-ref", f"refs/heads/{side}", kept)
        await git.reset_to(self.last_pass)
        return side if await git.commit_of(f"refs/heads/{side}") else None

    def tell_main(self, title: str, body: str, needs_person: bool) -> None:
        try:
            with Session(self._settings) as session:
                session.send_message(title, body, needs_person=needs_person)
            self.context.has_told_main = True
        except LanememError as error:
            self.log.error("cannot post to the inbox", reason=str(error))
