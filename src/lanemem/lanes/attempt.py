"""Judging one attempt: read what the agent says, commit its work, and run the checks."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from lanemem import files, limits
from lanemem.errors import LanememError
from lanemem.git import committing, conflicts, hooks, index, paths, protection
from lanemem.git.commands import GitError
from lanemem.git.hooks import BrokenHook, HookRefusal
from lanemem.lanes import inbox_copy, work_summary
from lanemem.lanes.executor import AgentResult, Task, run_agent
from lanemem.lanes.lane import Lane
from lanemem.memory.entries import task_outcomes
from lanemem.redaction import redact
from lanemem.runs import model
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.shapes import Feature
from lanemem.system import faults


@dataclass
class Verdict:
    # The commit that passed, if one did.
    commit: str | None = None
    failure: str | None = None
    # The agent's own reason for giving up.
    blocker: str | None = None


async def attempt(lane: Lane, task: Task, is_last: bool) -> Verdict:
    """`is_last` says that no other attempt would follow a failure."""
    if lane.worktree.is_held:  # What earlier checks wrote there is not this attempt's doing.
        await protection.move_ignored_away(lane.worktree, lane.plan.protect)
    ran = _unjudged(lane, task) or await run_agent(lane, task._replace(is_last=is_last))
    verdict = ran.verdict or await judge(lane, task, ran, is_last)
    if verdict.failure:
        ran.record.outcome = model.FAILED
    else:
        ran.record.outcome = model.PASSED if verdict.commit else model.BLOCKED
    return verdict


async def judge(lane: Lane, task: Task, ran: AgentResult, is_last: bool) -> Verdict:
    """On the machine where the agent ran."""
    judge = _Judge(lane, task, ran, is_last)
    try:
        verdict = await judge.judge()
        if verdict.failure:
            lane.context.blame_full_disk(f"{verdict.failure}\n{ran.account}")
    except faults.MachineFault as fault:
        ran.record.outcome = model.BROKEN_HOOK if isinstance(fault, BrokenHook) else model.MACHINE
        raise
    if verdict.failure:
        ran.record.error = task_outcomes.error_in(verdict.failure.partition("\n")[2])
        verdict.failure = judge.explained(verdict.failure)
    for note in judge.notes():
        lane.record.note(note)
    return verdict


def _unjudged(lane: Lane, task: Task) -> AgentResult | None:
    """Work that a broken hook held up needs no agent again."""
    if not lane.record.attempts or lane.worktree.is_held:
        return None
    last = lane.record.attempts[-1]
    if (last.outcome, last.task, last.feature) != (model.BROKEN_HOOK, task.kind, task.feature_id):
        return None
    return AgentResult(last, lane.context.run.attempt_folder(lane.name, last.number), "", False)


class _Judge:
    def __init__(self, lane: Lane, task: Task, ran: AgentResult, is_last: bool) -> None:
        # What the attempt did that it may not do.
        self._undone: list[str] = []
        self._is_false_claim = False
        self._lane, self._task, self._ran, self._is_last = lane, task, ran, is_last
        self._tree = lane.worktree
        self._feature = task.checklist.get(task.feature_id)
        self._notes_before = len(lane.record.notes)
        self._tree.emptied = []

    async def judge(self) -> Verdict:
        lane, feature, reported = self._lane, self._feature, self._read_back()
        is_claimed = self._ran.record.is_claimed = self._ran.record.is_claimed or reported.passes
        refusal = await lane.keeper.return_to_branch()
        await inbox_copy.take_in(lane)
        if reported.blocker:
            return Verdict(blocker=redact(reported.blocker))
        if refusal := refusal or await self._commit() or await self._inspect():
            return Verdict(failure=refusal)
        if self._task.kind == model.FEATURE and not feature.check and not is_claimed:
            return Verdict(failure=f"It was not claimed with `lanemem lane pass`. {self._ran.account}")
        if summary := self._ran.record.summary:
            await work_summary.add_to_commits(lane, self._commit_message(), summary)
        commit = await self._tree.head()
        failure = await self._run_checks()
        # The set-up ran on an older commit, and the other lanes' work or this may need more of it.
        is_decisive = self._is_last or self._task.kind == model.MERGE
        if failure and is_decisive and await lane.set_up_again():
            failure = await self._run_checks()
        if failure:
            self._is_false_claim = is_claimed
            return Verdict(failure=failure)
        return Verdict(commit)

    def explained(self, failure: str) -> str:
        """With all that the next attempt should know of what became of this one's work."""
        lines = [failure.strip()]
        if self._ran.is_notable and self._ran.account not in failure:
            lines.append(self._ran.account)
        lines += self._undone + self._lane.record.notes[self._notes_before :]
        if self._tree.emptied:
            lines.append(
                "Git cannot commit an empty folder, so these were removed before the check: "
                f"{paths.named(self._tree.emptied)}. Put a file such as .gitkeep into one that is needed."
            )
        return "\n".join(lines)

    def notes(self) -> list[str]:
        """For the owner. The next attempt needs no word of a false claim, since it is shown the failure."""
        notes = list(self._undone)
        if self._is_false_claim:
            notes.append(f"Corrected: an attempt at {self._feature.id} claimed a pass, and its check failed.")
        return notes

    def _note_undone(self, deed: str) -> None:
        self._undone.append(f"Undone: the attempt at {self._feature.id} {deed}.")

    def _read_back(self) -> Feature:
        """Read what the agent says of its feature, then put the supervisor's checklist back."""
        path, given, reported = self._lane.checklist_path, self._task.checklist, self._feature
        try:
            data = files.read_bytes(path, limits.CHECKLIST)
            if data == given.data:
                self._lane.take_checklist_back()
                return reported
            files.publish(self._ran.folder / "features.json", data, durable=False)
            edited = Checklist(data, path.name)
            reported = edited.get(reported.id)
            if not edited.same_apart_from(given, reported.id):
                self._note_undone("changed other parts of the checklist")
        except LanememError as error:
            self._note_undone(f"broke the checklist ({error})")
        self._lane.take_checklist_back()
        return reported

    async def _commit(self) -> str | None:
        lane, context = self._lane, self._lane.context
        message = self._commit_message()
        try:
            return await committing.commit_work(
                self._tree, lane.last_pass, context.tip, message, inbox_copy.places(lane)
            )
        except GitError as error:
            if isinstance(error, HookRefusal) and await self._is_broken(error):
                raise BrokenHook(error) from None
            return f"The commit was refused. {error}"

    def _commit_message(self) -> str:
        lane = self._lane
        subject = lane.commit_subject(self._feature)
        if self._task.kind == model.MERGE and self._tree.merge_head:
            subject = f"Merge branch '{lane.context.run.branch}'"
        if self._ran.record.summary:
            return f"{subject}\n\n{self._ran.record.summary}"
        return subject

    async def _is_broken(self, refusal: HookRefusal) -> bool:
        """Whether the hook would refuse any work, for want of something that the machine lacks."""
        tree, git = self._tree, self._tree.git
        if line := refusal.failure_to_start:
            # Unless the agent has written or changed the hook, or a script that it runs.
            changes = await index.staged(git, self._lane.last_pass)
            changed = {os.path.basename(change.path) for change in changes}
            return changed.isdisjoint(re.split(r"[\s/:'\"`]+", line))
        if not refusal.lacks:
            return False
        # It may run tests that say the same until the feature is written. The checks then fail too.
        head = await tree.head()
        work = await git.make_commit(await git("write-tree"), [head], "The work that a hook refused")
        await tree.hold_at(head, work, tree.merge_head)
        async with tree.visiting(self._lane.last_pass):
            without_work = await hooks.refusal_of_nothing(tree)
        is_broken = bool(without_work and without_work.lacks & refusal.lacks) and not await self._run_checks()
        await tree.hand_over()
        return is_broken

    async def _inspect(self) -> str | None:
        """Undo changes to protected paths, and refuse a merge that only looks finished."""
        lane, tree, tip = self._lane, self._tree, self._lane.context.tip
        if undone := await protection.restore(tree, lane.plan.protect, lane.last_pass, tip):
            self._note_undone(f"changed protected paths: {paths.named(undone)}")
        head = await tree.head()
        if dropped := await conflicts.undone(tree.git, tip, head):
            refusal = f"It drops other lanes' merged work in: {paths.named(dropped)}"
            if kept := await lane.keeper.set_aside("merge"):
                refusal += f"\nThat attempt is kept on the branch {kept}."
            return refusal
        if self._task.kind == model.MERGE and (marked := await conflicts.new_markers(tree.git, tip, head)):
            return f"It leaves conflict markers in: {paths.named(marked)}"
        return None

    async def _run_checks(self) -> str | None:
        """If the run's check is corrected meanwhile, the result does not count, and they run again."""
        while True:
            checks = self._lane.checks_of(self._feature)
            failure = await self._first_failure(checks)
            if checks == self._lane.checks_of(self._feature):
                return failure

    async def _first_failure(self, checks: list[str]) -> str | None:
        for number, check in enumerate(checks, start=1):
            log = self._ran.folder / f"check-{number}.log"
            if failure := await self._lane.run_check(check, self._feature.id, self._tree, log, self._is_last):
                return failure
        return None
