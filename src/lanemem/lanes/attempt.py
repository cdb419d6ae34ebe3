"""Judging one attempt: read what the agent says, commit its work, and run the checks."""

from __future__ import annotations

from dataclasses import dataclass

from lanemem import files, limits
from lanemem.errors import LanememError
from lanemem.lanes import inbox_copy
from lanemem.lanes.agent_run import Ran, Task, run_agent
from lanemem.lanes.history import records
from lanemem.lanes.lane import Lane
from lanemem.lanes.plans.checklist import Checklist
from lanemem.lanes.plans.shapes import Feature
from lanemem.lanes.repository import committing
from lanemem.memory.folds import tasks
from lanemem.redaction import redact
from lanemem.text import one_line


@dataclass
class Verdict:
    # The commit that passed, if one did.
    commit: str | None = None
    failure: str | None = None
    # The agent's own reason for giving up.
    blocker: str | None = None


async def attempt(lane: Lane, task: Task, also_from: str | None = None) -> Verdict:
    """`also_from` is a commit that was merged in, whose changes are not the agent's."""
    ran = await run_agent(lane, task)
    await lane.mend_link()
    await inbox_copy.take_in(lane, also_from)
    judge = _Judge(lane, task, ran, [lane.last_pass, *filter(None, [also_from])])
    verdict = await judge.judge()
    for correction in judge.corrections:
        lane.record.note(f"Corrected: {correction}.")
    if verdict.failure:
        ran.record.error = tasks.error_in(verdict.failure.partition("\n")[2])
        undone = [f"Undone: {correction}." for correction in judge.corrections]
        is_told = ran.is_notable and ran.account not in verdict.failure
        verdict.failure = "\n".join([verdict.failure.strip(), *([ran.account] if is_told else []), *undone])
    ran.record.outcome = (
        records.PASSED if verdict.commit else records.BLOCKED if verdict.blocker else records.FAILED
    )
    return verdict


class _Judge:
    def __init__(self, lane: Lane, task: Task, ran: Ran, baselines: list[str]) -> None:
        self.corrections: list[str] = []
        self._lane, self._task, self._ran, self._baselines = lane, task, ran, baselines
        self._feature = task.checklist.get(task.feature_id)

    async def judge(self) -> Verdict:
        lane, feature, reported = self._lane, self._feature, self._read_back()
        message = one_line(f"feat({lane.name}): {redact(feature.description)}", 72)
        if lane.plan.protect:
            await committing.unhide_changes(lane.git)
        refusal = await committing.commit_work(
            lane.git, lane.branch, lane.last_pass, message, reported.passes
        )
        if not refusal and (
            paths := await committing.restore_protected(lane.git, lane.plan.protect, self._baselines)
        ):
            self.corrections.append(
                f"the attempt at {feature.id} changed protected paths: {', '.join(paths[:20])}"
            )
        if reported.blocker:
            return Verdict(blocker=redact(reported.blocker))
        if refusal:
            return Verdict(failure=refusal)
        if self._task.kind == records.FEATURE and not feature.check and not reported.passes:
            return Verdict(failure=f"It was not claimed with `lanemem lane pass`. {self._ran.account}")
        commit = await lane.git.head()
        failure = await self._run_checks(commit)
        if failure and reported.passes:
            self.corrections.append(f"{feature.id} was claimed as passing, but did not pass")
        return Verdict(failure=failure) if failure else Verdict(commit)

    def _read_back(self) -> Feature:
        """Read what the agent says of its feature, then put the supervisor's checklist back."""
        path, given, reported = self._lane.checklist_path, self._task.checklist, self._feature
        try:
            data = files.read_bytes(path, limits.CHECKLIST)
            if data == given.data:
                return reported
            files.publish(self._ran.folder / "features.json", data, durable=False)
            edited = Checklist(data, path.name)
            reported = edited.get(reported.id)
            if not edited.same_apart_from(given, reported.id):
                self.corrections.append(f"the attempt at {reported.id} changed other parts of the checklist")
        except LanememError as error:
            self.corrections.append(f"the attempt at {reported.id} broke the checklist ({error})")
        self._lane.checklist.write(path)
        return reported

    async def _run_checks(self, commit: str) -> str | None:
        lane, failure = self._lane, None
        checks = lane.checks_of(self._feature)
        if lane.context.has_git_hooks:  # They may have left changes that are not in the commit.
            await lane.git.ensure_at(commit)
        for number, check in enumerate(checks, start=1):
            log = self._ran.folder / f"check-{number}.log"
            if failure := await lane.run_check(check, self._feature.id, lane.git, log):
                break
        if checks:
            await lane.git.ensure_at(commit)  # What a check writes is not the agent's work.
        return failure
