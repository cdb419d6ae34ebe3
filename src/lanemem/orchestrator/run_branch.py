"""The run's branch. Only the supervisor moves it, and only to a commit that has passed."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import deepcopy

from lanemem.errors import LanememError
from lanemem.git import locks
from lanemem.git.repository import read_if_there
from lanemem.lanes.run_context import RunContext
from lanemem.runs.model import DROPPED, LaneRecord


async def take_over(context: RunContext, has_crashed: bool) -> None:
    """Make the branch, or find it again. What a person has added to an ended run's branch stays."""
    run, record, repository = context.run, context.record, context.repository
    locks.remove_for(repository.common_dir, f"refs/heads/{run.branch}")
    await locks.clear_shared(repository.common_dir)
    git, ref = repository.git, f"refs/heads/{run.branch}"
    found = await git.commit_of(ref)
    if found is None:
        if any(map(_has_merged_work, context.lanes.values())):
            raise LanememError(
                f"the branch {run.branch} is gone, and with it the merged work."
                + (f" To bring it back: git branch {run.branch} {record.tip}" if record.tip else "")
            )
        record.tip = record.base
        await git("update-ref", ref, record.base, "")
    elif not (record.tip and await git.commit_of(record.tip)) or (
        not has_crashed and await git.contains(record.tip, found)
    ):
        record.tip = found
    elif has_crashed and await git.contains(found, record.tip):
        await git("update-ref", ref, record.tip, found)
    await restore(context)
    context.save()


def _has_merged_work(lane: LaneRecord) -> bool:
    """What was sent back no longer counts as merged, but it is on the branch all the same."""
    if lane.status == DROPPED:
        return False
    return bool(lane.has_changes) or any(state.is_merged for state in lane.features.values())


@asynccontextmanager
async def advancing(context: RunContext, commit: str, lanes: list[LaneRecord]) -> AsyncIterator[None]:
    """Move it, in one transaction with what is done to these lanes within.

    The records come first, so that after a crash the branch is never ahead of them by our doing.
    """
    await restore(context)
    before, context.record.tip = context.record.tip, commit
    earlier = [vars(lane) | {"features": deepcopy(lane.features)} for lane in lanes]
    try:
        with context.database.transaction():
            yield
            context.save()
    except BaseException:
        context.record.tip = before
        for lane, fields in zip(lanes, earlier, strict=True):  # Or a later save would call them merged.
            vars(lane).update(fields)
        raise
    await context.repository.git("update-ref", f"refs/heads/{context.run.branch}", commit)


async def restore(context: RunContext) -> None:
    """What someone else put on the branch is unchecked, and moves to a side branch."""
    run, git = context.run, context.repository.git
    ref = f"refs/heads/{run.branch}"
    # Reading the branch's file, where it has one, is far quicker than git.
    if read_if_there(context.repository.common_dir / ref).strip() == context.tip.encode():
        return
    found = await git.commit_of(ref)
    if found == context.tip:
        return
    if found and not await git.contains(found, context.tip):
        side = run.side_branch(f"@moved-{found[:9]}")
        await git("update-ref", f"refs/heads/{side}", found)
        context.record.warn(f"{run.branch} was moved during the run. What it held is on {side}.")
    else:
        context.record.warn(f"{run.branch} was moved back or deleted during the run, and has been restored.")
    await git("update-ref", ref, context.tip)
