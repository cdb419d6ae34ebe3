"""Work that a person has finished in a lane's worktree: committing it, and checking it as any other."""

from __future__ import annotations

from lanemem.errors import LanememError
from lanemem.git import committing, conflicts, paths
from lanemem.git.commands import GitError
from lanemem.lanes import inbox_copy, mending
from lanemem.lanes.lane import Lane
from lanemem.runs.plans.shapes import Feature


async def accept(lane: Lane, feature_ids: list[str], others: list[Lane]) -> None:
    """Make it the lane's last pass, for these features or else all that are open. Or raise the failure."""
    features = [lane.checklist.get(feature_id) for feature_id in feature_ids]
    if not features:
        features = [one for one in lane.checklist.features if not (one.passes or one.left_out)]
    await _open(lane)
    await _commit(lane, features)
    commit = await lane.worktree.head()
    if commit == lane.last_pass and not features and not lane.record.has_unmerged_passes:
        raise LanememError(f"{lane.worktree.folder} holds no new work, and the lane has no open feature.")
    failure = await _failure(lane, features, others)
    if failure and await lane.set_up_again():
        failure = await _failure(lane, features, others)
    if failure:
        advice = f"Nothing was merged. Your work is committed on {lane.branch}, in {lane.worktree.folder}."
        if len(features) > 1:
            advice += " If only some of its features are done, name each with --feature."
        raise LanememError(f"{failure.strip()}\n{advice}")
    for feature in features:
        state = lane.record.of(feature.id)
        state.tries, state.failure, state.question = 0, None, None
        state.evidence, state.is_merged, state.is_sent_back = lane.evidence(feature, commit), False, False
        lane.record.checklist = lane.checklist.unblocked(feature.id).passed(feature.id)
    lane.record.last_pass, lane.record.merge_tries = commit, 0
    lane.note(f"Finished by hand: {', '.join(feature.id for feature in features) or 'its merge'}.")
    lane.save(lane.checklist)


async def _open(lane: Lane) -> None:
    tree = lane.record.worktree and lane.context.worktrees.find(lane.name, lane.last_pass, lane.note)
    if not tree:
        raise LanememError(f"the lane {lane.name} has no worktree, so there is nothing to take from it.")
    # After a crash it may still count as held, and what is in it as debris.
    tree.release()
    await lane.open(lane.last_pass)
    await lane.worktree.hand_over()


async def _commit(lane: Lane, features: list[Feature]) -> None:
    """Protected paths are the person's to change."""
    tree, tip = lane.worktree, lane.context.tip
    message = f"feat({lane.name}): finish by hand"
    if tree.merge_head:
        message = f"Merge branch '{lane.context.run.branch}'"
    elif len(features) == 1:
        message = f"{lane.commit_subject(features[0])}\n\nFinished by hand."
    try:
        refusal = await committing.commit_work(tree, lane.last_pass, tip, message, inbox_copy.places(lane))
    except GitError as error:
        refusal = f"The commit was refused. {error}"
    if refusal:
        raise LanememError(refusal)
    if dropped := await conflicts.undone(tree.git, tip, await tree.head()):
        raise LanememError(f"It drops other lanes' merged work in: {paths.named(dropped)}")


async def _failure(lane: Lane, features: list[Feature], others: list[Lane]) -> str | None:
    log = lane.context.run.lane_folder(lane.name) / "by-hand.log"
    for feature in features:
        for check in lane.checks_of(feature):
            if failure := await lane.run_check(check, feature.id, lane.worktree, log, may_reuse=True):
                return f"{feature.id} does not pass. {failure}"
    for feature_id, failure in (await lane.recheck(lane.worktree)).items():
        return f"{feature_id} no longer passes. {failure}"
    if lane.record.problem:  # Then this may be a conflict's resolution.
        return await mending.harm_to_others(lane, others)
    return None
