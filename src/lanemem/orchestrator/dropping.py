"""Taking a lane's work out of the run's branch again, with a new commit."""

from __future__ import annotations

import time
from itertools import pairwise

import anyio

from lanemem.errors import LanememError
from lanemem.git import conflicts, paths
from lanemem.git.commands import Git
from lanemem.lanes.lane import Lane
from lanemem.lanes.mending import NotMerged
from lanemem.lanes.run_context import RunContext
from lanemem.orchestrator import run_branch, verification
from lanemem.orchestrator.checkers import Checker
from lanemem.runs import model, states
from lanemem.runs.model import MergeRecord
from lanemem.runs.steering import Reply


async def drop(lane: Lane, others: list[Lane], checker: Checker, is_forced: bool) -> Reply:
    """For the holder of the merge queue's turn, while the lane is not at work."""
    context, git = lane.context, checker.tree.git
    merges = await _merges_of(lane, git)
    reply = await _dependents(lane, others, merges, git)
    tip, commit = context.tip, await _without(lane, merges, checker, reply)
    if commit != tip and not is_forced and (failure := await _failure(context, others, checker, commit)):
        raise LanememError(
            f"without the work of {lane.name}, the run's branch does not pass, so nothing was dropped. "
            f"{_built_on(reply)}--force drops it all the same.\n{failure}"
        )
    with anyio.CancelScope(shield=True):
        kept_on = await _keep(lane, git)
        async with run_branch.advancing(context, commit, [lane.record]):
            if commit != tip:
                context.database.add_merge(MergeRecord(lane.name, tip, commit, time.time(), is_drop=True))
            if commit != tip and is_forced:
                context.record.warn(
                    f"The lane {lane.name} was dropped by force, so that commit was not checked."
                )
            states.take(states.DROP, lane.record)
            lane.record.kept_on, lane.record.problem, lane.record.is_stopped_alone = kept_on, None, False
            for feature in lane.record.passed_features:
                if lane.record.of(feature.id).evidence:
                    lane.record.checklist = lane.checklist.reopened(feature.id)
            for state in lane.record.features.values():
                state.evidence, state.is_merged = None, False
            lane.save(lane.checklist)
            lane.announce("lane_dropped")
    reply.commit = commit
    return reply


async def _merges_of(lane: Lane, git: Git) -> list[MergeRecord]:
    """The oldest first. Release 0.1.0 recorded none, but git's log of the branch tells of them."""
    context = lane.context
    recorded = context.database.merges()
    own = [merge for merge in recorded if merge.lane == lane.name]
    if context.record.number or not lane.record.merged or lane.record.merged == context.record.base:
        return own
    known = {merge.after for merge in recorded}
    reflog = await git("log", "--walk-reflogs", "--format=%H", f"refs/heads/{context.run.branch}", "--")
    passes = [state.evidence["commit"] for state in lane.record.features.values() if state.evidence]
    earlier = []
    for before, after in pairwise(reversed(reflog.split())):
        if after in known:
            continue
        for commit in passes:
            if await git.contains(commit, after) and not await git.contains(commit, before):
                earlier.append(MergeRecord(lane.name, before, after, 0))
                break
    if not (earlier or own) and lane.record.merged_features and lane.record.has_changes is not False:
        raise LanememError(
            f"git no longer knows which commits of {context.run.branch} are the lane's. Use `git revert`."
        )
    return earlier + own


async def _dependents(lane: Lane, others: list[Lane], merges: list[MergeRecord], git: Git) -> Reply:
    after = {lane.name}
    for _ in others:  # No chain of lanes is longer.
        after |= {other.name for other in others if after.intersection(other.plan.after)}
    files = set()
    for merge in merges:
        files.update(await git.changed_paths(merge.before, merge.after))
    reply = Reply()
    for other in others:
        last_pass = other.record.last_pass
        if other.record.status == model.DROPPED:
            continue
        holds_work = bool(merges and last_pass and await git.contains(merges[0].after, last_pass))
        if other.name in after or (holds_work and files.intersection(other.record.files)):
            reply.built_on.append(other.name)
        elif holds_work:
            reply.started_from.append(other.name)
    return reply


async def _without(lane: Lane, merges: list[MergeRecord], checker: Checker, reply: Reply) -> str:
    """The commit that undoes them all, on top of the run's branch."""
    tree, tip = checker.tree, lane.context.tip
    if not merges:
        return tip
    await tree.hold_at(tip)
    for merge in reversed(merges):
        undoing = await tree.git.make_commit(f"{merge.before}^{{tree}}", [merge.after], "Undo")
        if conflicted := await conflicts.cherry_pick(tree, undoing):
            raise LanememError(
                f"later work has changed the same lines of {paths.named(conflicted)}, so that of {lane.name} "
                f"cannot be taken out. {_built_on(reply)}Drop the later work first, or have the lane's agent "
                f"remove its own: lanemem lane reopen {lane.name} FEEDBACK"
            )
    message = f"revert({lane.name}): drop the lane\n\nIts work is kept on the branch {_side_branch(lane)}."
    return await tree.git.make_commit("HEAD^{tree}", [tip], message)


async def _failure(context: RunContext, others: list[Lane], checker: Checker, commit: str) -> str | None:
    """Of the run's check, or of another lane's. One that fails with the work too is not the drop's doing."""
    tip, failures = context.tip, list[str]()
    try:
        failure = await checker.failure_of(commit, [], [], is_final=True)
    except NotMerged as refusal:
        return str(refusal).replace("With its work, the", "The", 1)
    if failure:
        return failure

    async def try_lane(lane: Lane, own: Checker) -> None:
        features = verification.checked_features(lane)
        await own.hold_at(commit)
        after = await lane.recheck(own.tree, features)
        if after:
            await own.hold_at(tip)
            before = await lane.recheck(own.tree, [feature for feature in features if feature.id in after])
            for feature_id in after.keys() - before.keys():
                failures.append(f"{feature_id} of the lane {lane.name} fails. {after[feature_id]}")

    await verification.side_by_side(context, others, checker, try_lane)
    return min(failures, default=None)


async def _keep(lane: Lane, git: Git) -> str | None:
    """On a branch that `clean` leaves alone."""
    work = await git.commit_of(f"refs/heads/{lane.branch}") or lane.record.last_pass
    if work is None:
        return None
    await git("update-ref", f"refs/heads/{_side_branch(lane)}", work)
    return _side_branch(lane)


def _side_branch(lane: Lane) -> str:
    return lane.context.run.side_branch(lane.name, "dropped")


def _built_on(reply: Reply) -> str:
    if not reply.built_on:
        return ""
    return f"These lanes built on it: {', '.join(reply.built_on)}. "
