"""Working through one lane's checklist, a feature at a time."""

from __future__ import annotations

from typing import Any

from lanemem import files
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.lanes.attempt import Attempt, Verdict
from lanemem.lanes.context import RunContext
from lanemem.lanes.current import failure_record
from lanemem.lanes.git import Git
from lanemem.lanes.plan import LanePlan
from lanemem.lanes.shapes import Feature
from lanemem.text import count


class Lane:
    def __init__(self, context: RunContext, plan: LanePlan) -> None:
        self.plan = plan
        self.name = plan.name
        self.checklist = plan.checklist
        self.status = "pending"
        self.attempts = 0
        self.unverified = 0
        # What the main session should know, in the order in which it happened.
        self.notes: list[str] = []
        self.worktree: Git | None = None
        # The newest commit that may be merged, and the commit on which each feature last passed.
        self.last_pass = ""
        self._passed_on: dict[str, str] = {}
        self._broken: dict[str, str] = {}
        identity = context.settings.identity
        self.settings = Settings(
            context.run.home.path,
            agent=plan.agent,
            run=context.run.id,
            lane=plan.name,
            user=identity.user,
            app=identity.app,
        )
        self._context = context
        self._log = context.log.bind(lane=plan.name)
        self._path = context.run.checklist(plan.name)

    @property
    def is_complete(self) -> bool:
        return self.checklist.passing == len(self.checklist.features)

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "total": len(self.checklist.features),
            "passing": self.checklist.passing,
            "unverified": self.unverified,
            "attempts": self.attempts,
            "agent": self.plan.agent,
            "goal": self.plan.goal,
            "after": self.plan.after,
            "worktree": self.worktree and str(self.worktree.folder),
            "notes": self.notes,
        }

    async def work(self, start: str) -> None:
        """Try every feature that can be tried."""
        self.status, self.last_pass = "running", start
        branch = self._context.run.lane_branch(self.name)
        worktree = self.worktree = await self._context.add_worktree(self.name, start, branch)
        self._log.info("lane started", worktree=str(worktree.folder))
        with Session(self.settings) as session:
            while feature := self.checklist.next or await self._reopen_broken(worktree, session):
                verdict = await self._try_feature(feature, worktree, session)
                if verdict.commit:
                    self._pass(feature, verdict.commit)
                else:
                    await self._block(feature, verdict, worktree)
                self.checklist.write(self._path)
        await self._note_leftovers(worktree)

    async def _note_leftovers(self, worktree: Git) -> None:
        ignored = await worktree.paths(
            "ls-files", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        if notable := [path for path in ignored if "cache" not in path][:10]:
            self.notes.append(f"Git ignores these, so they are only in the worktree: {', '.join(notable)}")
        untried = [f.id for f in self.checklist.features if not f.passes and not f.blocker]
        untried += [f.id for f in self.plan.checklist.features if f.blocker]
        if untried:
            self.notes.append(
                f"Not tried, being blocked or waiting on another feature: {', '.join(untried)}."
            )

    def _attempt(
        self, feature: Feature, worktree: Git, session: Session, name: str, failure: str | None
    ) -> Attempt:
        folder = self._path.parent / "attempts" / name
        return Attempt(
            self._context,
            self.plan,
            session,
            worktree,
            self.checklist,
            feature,
            folder,
            self.last_pass,
            failure,
        )

    async def _reopen_broken(self, worktree: Git, session: Session) -> Feature | None:
        """Before the merge, check earlier passes again. One that later work broke is reopened, once."""
        for number, feature in enumerate(self.checklist.features, start=1):
            if not (feature.passes and feature.check) or self._passed_on.get(feature.id) in (
                None,
                self.last_pass,
            ):
                continue
            attempt = self._attempt(feature, worktree, session, f"{self.attempts:03d}-recheck-{number}", None)
            failure = await attempt.run_checks([feature.check], self.last_pass)
            self._passed_on[feature.id] = self.last_pass
            if failure is None:
                continue
            self.notes.append(f"Feature {feature.id} had passed, but later work broke it.")
            self.checklist = self.checklist.reopened(feature.id)
            if feature.id in self._broken:
                self.checklist = self.checklist.blocked(feature.id, "later work broke it twice")
            self._broken[feature.id] = failure
            self.checklist.write(self._path)
        return self.checklist.next

    async def _try_feature(self, feature: Feature, worktree: Git, session: Session) -> Verdict:
        verdict = Verdict(failure=self._broken.get(feature.id))
        for number in range(1, self._context.max_attempts + 1):
            self.attempts += 1
            attempt = self._attempt(feature, worktree, session, f"{self.attempts:03d}", verdict.failure)
            verdict = await attempt.run()
            notes = (f"Corrected: {correction}." for correction in verdict.corrections)
            self.notes += [note for note in notes if note not in self.notes]
            if not verdict.failure:
                break
            files.write_state(failure_record(self._path), {"feature": feature.id, "failure": verdict.failure})
            self._log.info("attempt failed", feature=feature.id, attempt=number, logs=str(attempt.folder))
        return verdict

    def _pass(self, feature: Feature, commit: str) -> None:
        self.last_pass = self._passed_on[feature.id] = commit
        self.checklist = self.checklist.passed(feature.id)
        self.unverified += not (feature.check or self._context.check)
        self._log.info("feature passed", feature=feature.id)

    async def _block(self, feature: Feature, verdict: Verdict, worktree: Git) -> None:
        """Give a feature up. Its work goes to a side branch, so that it is kept but never merged."""
        reason = (
            verdict.blocker or f"No pass in {count(self._context.max_attempts, 'attempt')}. {verdict.failure}"
        )
        self.checklist = self.checklist.blocked(feature.id, reason.strip().partition("\n")[0] or "blocked")
        self.notes.append(f"Feature {feature.id} is blocked. {reason.strip()}")
        self._log.warning("feature blocked", feature=feature.id)
        await worktree.maybe("add", "--all", "--ignore-errors")
        kept, tree = await worktree.head(), await worktree("write-tree")
        if tree != await worktree("rev-parse", "HEAD^{tree}"):
            kept = await worktree(
                "commit-tree", tree, "-p", kept, "-m", f"{self.name}: unfinished {feature.id}"
            )
        if kept != self.last_pass:
            side = self._context.run.side_branch(
                self.name, self.checklist.features.index(self.checklist.get(feature.id)) + 1
            )
            await worktree("update-ref", f"refs/heads/{side}", kept)
            self.notes.append(f"Its work is kept on the branch {side}.")
        await worktree.reset_to(self.last_pass)
