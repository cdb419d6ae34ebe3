"""A lane whose merge was refused: its agent mends that in the lane's own worktree, outside the queue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from lanemem import limits
from lanemem.errors import LanememError
from lanemem.git import conflicts, paths
from lanemem.lanes import prompt
from lanemem.lanes.attempt import attempt
from lanemem.lanes.executor import Task
from lanemem.lanes.lane import Lane
from lanemem.runs import model
from lanemem.runs.plans.shapes import Feature
from lanemem.text import one_line


class NotMerged(LanememError):
    """A lane's work passed by itself, but does not fit the run's branch."""

    def __init__(self, reason: str, conflicted: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.conflicted = set(conflicted)


async def mend(lane: Lane, refusal: NotMerged, others: list[Lane]) -> None:
    """Return once the lane has a new last pass that holds the run's branch. Raise if that is hopeless."""
    record, tip = lane.record, lane.context.tip
    if record.has_mended and not await lane.worktree.git.contains(tip, lane.last_pass):
        # It mended what it was shown, and more has been merged since. That is no failure of its agent's.
        record.merge_tries = max(record.merge_tries - 1, 0)
    record.has_mended, failure = False, None
    while failure := await _try(lane, refusal, failure, others):
        lane.announce("attempt_failed", failure, task=model.MERGE)


async def _try(lane: Lane, refusal: NotMerged, last_failure: str | None, others: list[Lane]) -> str | None:
    record, most = lane.record, lane.context.settings["lanes.merge_attempts"]
    if record.merge_tries >= most or not record.passed_features:
        await _give_up(lane, refusal, last_failure)
    await _merge_into(lane)
    feature_id = record.passed_features[-1].id
    brief = prompt.for_merge(lane, str(refusal), last_failure)
    query = prompt.recall_query(lane, "", str(refusal))
    checklist = lane.checklist.reopened(feature_id)
    task = Task(model.MERGE, feature_id, brief, query, checklist, last_failure or str(refusal))
    verdict = await attempt(lane, task, is_last=record.merge_tries + 1 >= most)
    if verdict.commit:
        own_failures = list((await lane.recheck(lane.worktree)).values())
        verdict.failure = own_failures[0] if own_failures else await harm_to_others(lane, others)
    if verdict.commit and not verdict.failure:
        record.last_pass, record.has_mended = verdict.commit, True
        if summary := record.attempts[-1].summary:
            lane.note(f"Its agent mended the merge: {one_line(summary, 1000)}")
    record.merge_tries += 1
    if verdict.blocker:
        await _give_up(lane, refusal, f"The agent gave up: {verdict.blocker}")
    lane.save(lane.checklist)
    return verdict.failure


async def _merge_into(lane: Lane) -> None:
    """Begin to merge the run's branch into the lane, unless an earlier attempt has done so."""
    tree, tip = lane.worktree, lane.context.tip
    if tree.merge_head or await tree.git.contains(tip, await tree.head()):
        return
    if not await lane.keeper.hold_if_clean():
        await lane.keeper.set_leftovers_aside()
    await conflicts.merge(tree, tip, f"Merge branch '{lane.context.run.branch}'")


async def _give_up(lane: Lane, refusal: NotMerged, failure: str | None) -> NoReturn:
    lines = [str(refusal)]
    if failure:
        lines.append(f"The last attempt to mend that failed. {failure}")
    if kept := await lane.keeper.set_aside("merge"):
        lines.append(f"That attempt is kept on the branch {kept}.")
    raise NotMerged("\n".join(lines))


async def harm_to_others(lane: Lane, others: list[Lane]) -> str | None:
    """The easy way out of a conflict is to drop the other side. So its checks must hold as before."""
    tree = lane.worktree
    head = await tree.head()
    other_side = await tree.git("merge-base", head, lane.context.tip)
    changed = await tree.git.changed_paths(other_side, head)
    for other in others:
        touched = _touched_features(other, changed)
        if other is lane or not touched:
            continue
        after = await other.recheck(tree, touched)
        if not after:
            continue
        async with tree.visiting(other_side):
            before = await other.recheck(tree, [feature for feature in touched if feature.id in after])
        if broken := sorted(after.keys() - before.keys()):
            victim = f"{broken[0]} of the lane {other.name}"
            return f"Its changes to {paths.named(changed)} break {victim}. {after[broken[0]]}"
    return None


def _touched_features(lane: Lane, changed: list[str]) -> list[Feature]:
    """Its merged ones, if it has changed one of these files. All are checked again at the run's end."""
    files = lane.record.files
    is_whole_list = 0 < len(files) < limits.PATHS
    if is_whole_list and set(files).isdisjoint(changed):
        return []
    return [feature for feature in lane.record.merged_features if feature.check]
