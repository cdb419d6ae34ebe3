"""When no lane is at work: all merged features are checked on the run's branch, and broken ones given back.

Doing this at every merge would take a time that grows with the square of the lanes.
"""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable

import anyio

from lanemem.errors import LanememError
from lanemem.lanes import working
from lanemem.lanes.lane import Lane
from lanemem.lanes.run_context import RunContext
from lanemem.lanes.worktrees import MERGING
from lanemem.orchestrator.checkers import Checker
from lanemem.runs import model, states
from lanemem.runs.plans.shapes import Feature

# Another worktree is made only for at least so much checking, and for twice the time that making it takes.
_LEAST_SECONDS = 1
# There even the shortest check waits for a worktree and its set-up.
_LEAST_ON_RUNNERS = 16


async def verify(context: RunContext, lanes: list[Lane], checker: Checker) -> None:
    """For the holder of the merge queue's turn."""
    ended = [lane for lane in lanes if lane.record.status in (model.MERGED, model.BLOCKED)]

    async def verify_lane(lane: Lane, own: Checker) -> None:
        if broken := await _broken(context, lane, own):
            await _give_back(lane, broken)

    await side_by_side(context, ended, checker, verify_lane)
    if context.record.is_tip_unchecked:
        await _try_corrected_check(context, ended, checker)


def checked_features(lane: Lane) -> list[Feature]:
    return [feature for feature in lane.record.merged_features if feature.check]


async def side_by_side(
    context: RunContext, lanes: list[Lane], first: Checker, work: Callable[[Lane, Checker], Awaitable[None]]
) -> None:
    """Do something for each lane that has merged checks, in as many worktrees as save time."""
    waiting = [lane for lane in lanes if checked_features(lane)]
    seconds = 0.0
    for lane in waiting:
        seconds += sum(lane.record.of(feature.id).check_seconds for feature in checked_features(lane))
    worthwhile = math.floor(seconds / max(2 * first.seconds_to_open, _LEAST_SECONDS))
    if context.record.remote:
        worthwhile = max(worthwhile, _LEAST_ON_RUNNERS)
    errors: list[Exception] = []

    async def take_lanes(checker: Checker) -> None:
        try:
            if not checker.is_open:
                await checker.open()
            while waiting and not errors:
                await work(waiting.pop(0), checker)
        except (LanememError, OSError) as error:
            errors.append(error)

    others = [
        Checker(context, f"{MERGING}-{number}")
        for number in range(1, min(worthwhile, len(waiting), context.max_parallel))
    ]
    try:
        async with anyio.create_task_group() as tasks:
            for checker in (first, *others):
                tasks.start_soon(take_lanes, checker)
    finally:
        with anyio.CancelScope(shield=True):
            for checker in others:
                await checker.close()
    if errors:
        raise errors[0]


async def _broken(context: RunContext, lane: Lane, checker: Checker) -> list[Feature]:
    """Those whose checks fail there twice."""
    await checker.hold_at(context.tip)
    merged = checked_features(lane)
    first = await lane.recheck(checker.tree, merged)
    if not first:
        return []
    is_set_up_anew = await checker.set_up_again()
    second = await lane.recheck(checker.tree, [feature for feature in merged if feature.id in first])
    for feature_id in first:
        if feature_id not in second and not is_set_up_anew:
            lane.note(f"The check of {feature_id} is flaky: on the run's branch it failed, and then passed.")
            lane.save()
    return [feature for feature in merged if feature.id in second]


async def _give_back(lane: Lane, features: list[Feature]) -> None:
    """They are tried again in the lane's own worktree, which has the files that git ignores."""
    try:
        await _open_at_tip(lane)
        failures = await lane.recheck(lane.worktree, features, may_reuse=False)
        for feature in features:
            if feature.id in failures:
                await _reopen(lane, feature, failures[feature.id])
            elif await lane.note_ignored_files():
                lane.note_need_of_ignored_files(f"The check of {feature.id}")
            else:
                lane.note(
                    f"The check of {feature.id} is flaky, or depends on its folder: on the run's "
                    "branch it fails in one worktree, and passes in another."
                )
        lane.save(lane.checklist)
    finally:
        await lane.close()


async def _try_corrected_check(context: RunContext, lanes: list[Lane], checker: Checker) -> None:
    """Nobody can tell whose work fails it, so the lane that merged last has to make it pass."""
    last_merge = {merge.lane: number for number, merge in enumerate(context.database.merges(), start=1)}
    merged = [lane for lane in lanes if lane.record.merged_features]
    merged.sort(key=lambda lane: last_merge.get(lane.name, 0), reverse=True)
    if merged and await checker.failure_of(context.tip, [], [], is_final=True):
        lane = merged[0]
        try:
            await _open_at_tip(lane)
            if failure := await checker.failure_of(context.tip, [lane], merged[1:], is_final=True):
                lane.record.of(lane.record.merged_features[-1].id).was_broken = False
                await _reopen(lane, lane.record.merged_features[-1], failure)
            lane.save(lane.checklist)
        finally:
            await lane.close()
    context.record.is_tip_unchecked = False
    context.save()


async def _open_at_tip(lane: Lane) -> None:
    tip = lane.context.tip
    await lane.open(tip)
    await lane.keeper.set_leftovers_aside()
    await lane.worktree.hold_at(tip)
    lane.record.last_pass = lane.record.merged = tip
    await lane.set_up_again()


async def _reopen(lane: Lane, feature: Feature, failure: str) -> None:
    lane.record.of(feature.id).is_merged = False
    states.take(states.GIVE_BACK, lane.record)
    await working.reopen(lane, feature.id, failure, "on the run's branch")
