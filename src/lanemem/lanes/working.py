"""Working through a lane's checklist, a feature at a time."""

from __future__ import annotations

from lanemem import files
from lanemem.errors import LanememError
from lanemem.git import conflicts
from lanemem.inbox import calls
from lanemem.lanes import prompt, work_summary
from lanemem.lanes.attempt import attempt
from lanemem.lanes.executor import Task, run_agent
from lanemem.lanes.lane import Lane
from lanemem.runs import model
from lanemem.runs.current_feature import QUESTION, failure_record
from lanemem.runs.needs import blockage
from lanemem.runs.plans import plan
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.shapes import Feature
from lanemem.text import count

_MOST_PLANNED = 50


async def work(lane: Lane) -> None:
    """Try every feature that can be tried."""
    if lane.plan.is_bare and lane.context.record.plans_first and not lane.record.is_planned:
        await _plan(lane)
    while feature := lane.checklist.next or await _reopen_broken(lane):
        await _try(lane, feature)
    await note_ignored(lane)


async def _try(lane: Lane, feature: Feature) -> None:
    record, most = lane.record.of(feature.id), lane.context.record.max_attempts
    if record.question or record.takes_up_parked:  # What held it up was not the work, so that goes on.
        await _take_up(lane, record.kept_on)
        record.question, record.takes_up_parked = None, False
    while record.tries < most:
        query = prompt.recall_query(lane, feature.description, record.failure)
        brief = prompt.for_feature(lane, feature)
        task = Task(model.FEATURE, feature.id, brief, query, lane.checklist, record.failure)
        verdict = await attempt(lane, task, is_last=record.tries + 1 >= most)
        if verdict.commit:
            await work_summary.keep(lane, feature, verdict.commit)
            if record.is_sent_back and not lane.record.attempts[-1].paths:
                lane.note(f"Feature {feature.id} was sent back with feedback, and its agent changed nothing.")
            lane.record.last_pass, record.evidence = verdict.commit, lane.evidence(feature, verdict.commit)
            record.tries, record.failure, record.is_merged, record.is_sent_back = 0, None, False, False
            with lane.context.database.transaction():
                lane.save(lane.checklist.passed(feature.id))
                lane.announce("feature_passed", feature=feature.id)
            return
        if verdict.blocker:
            if verdict.blocker.startswith(QUESTION):
                record.question = verdict.blocker.removeprefix(QUESTION)
            await _block(lane, feature, verdict.blocker)
            return
        record.tries += 1
        _fail(lane, feature.id, verdict.failure or "")
        lane.announce("attempt_failed", verdict.failure, task=model.FEATURE, feature=feature.id)
    await _block(lane, feature, f"No pass in {count(record.tries, 'attempt')}.")


def _fail(lane: Lane, feature_id: str, failure: str) -> None:
    lane.record.of(feature_id).failure = failure
    lane.save()
    files.write_state(failure_record(lane.checklist_path), {"feature": feature_id, "failure": failure})


async def _block(lane: Lane, feature: Feature, reason: str) -> None:
    record = lane.record.of(feature.id)
    kept = await lane.keeper.set_aside(feature.id)
    # A crash may have come between setting the work aside and writing that down.
    was_tried_last = lane.record.attempts and lane.record.attempts[-1].feature == feature.id
    side_ref = f"refs/heads/{lane.side_branch}"
    if kept is None and was_tried_last and await lane.worktree.git.commit_of(side_ref):
        kept = lane.side_branch
    if kept:
        record.kept_on = kept
        record.parked_paths = await work_summary.changed_paths(lane, f"refs/heads/{kept}")
    with lane.context.database.transaction():
        lane.save(lane.checklist.blocked(feature.id, reason.strip() or "blocked"))
        lane.announce("question_asked" if record.question else "feature_blocked", feature=feature.id)
    if not (record.question or lane.checklist.next or lane.record.has_unmerged_passes):
        return  # The lane ends now, and its closing message says all of this.
    lines = blockage(lane.context.run, lane.name, lane.record, lane.checklist.get(feature.id))
    body = "\n".join(map(str, lines))
    lane.tell_main(
        calls.title_of_feature(lane.name, feature.id, bool(record.question)), body, needs_person=True
    )


async def _take_up(lane: Lane, branch: str | None) -> None:
    """If the parked work no longer fits, it stays on its branch, which the prompt names."""
    tree = lane.worktree
    parked = branch and await tree.git.commit_of(f"refs/heads/{branch}")
    if not parked or not await lane.keeper.hold_if_clean() or await tree.head() != lane.last_pass:
        return
    if await conflicts.merge(tree, parked, f"Merge branch '{branch}'"):
        await tree.hold_at(lane.last_pass)


async def _reopen_broken(lane: Lane) -> Feature | None:
    """Before a merge, check the passes again. One that later work broke is reopened, once."""
    if not lane.record.has_unmerged_passes or lane.record.is_mending_merge:
        return None
    await lane.keeper.set_leftovers_aside()
    failures = await lane.recheck(lane.worktree)
    for feature_id, failure in failures.items():
        await reopen(lane, feature_id, failure, "before the merge")
    return lane.checklist.next


async def reopen(lane: Lane, feature_id: str, failure: str, when: str) -> None:
    record = lane.record.of(feature_id)
    lane.record.note(f"Feature {feature_id} had passed, but its check failed {when}.")
    is_repeat, record.was_broken, record.evidence = record.was_broken, True, None
    lane.record.checklist = lane.checklist.reopened(feature_id)
    _fail(lane, feature_id, failure)
    if is_repeat:
        await _block(lane, lane.checklist.get(feature_id), "Later work broke it twice.")


async def _plan(lane: Lane) -> None:
    """Let the agent split a bare goal. If it does not, the goal stays the one feature."""
    failure, planned = None, None
    for _ in range(lane.context.record.max_attempts):
        query = prompt.recall_query(lane, "", None)
        task = Task(
            model.PLAN,
            lane.checklist.features[0].id,
            prompt.for_planning(lane, failure),
            query,
            lane.checklist,
        )
        ran = await run_agent(lane, task)
        try:
            planned, ran.record.outcome = _as_fresh(Checklist.read(lane.checklist_path)), model.PASSED
            break
        except LanememError as error:
            failure, ran.record.outcome = str(error), model.FAILED
    if planned is None or planned.features == lane.checklist.features:
        lane.record.note(f"Planning gave no features, so the goal is the only one. {failure or ''}".strip())
    lane.record.is_planned = True
    lane.save(planned or lane.checklist)


def _as_fresh(checklist: Checklist) -> Checklist:
    """A planner says what is to do, never what is done."""
    if not 0 < len(checklist.features) <= _MOST_PLANNED:
        raise LanememError(
            f"a plan needs 1 to {_MOST_PLANNED} features, and this has {len(checklist.features)}."
        )
    if checklist.left_out:
        raise LanememError(f"a plan may leave no feature out, and {checklist.left_out[0].id} is marked so.")
    plan.check_features(checklist)
    for feature in checklist.features:
        checklist = checklist.reopened(feature.id).unblocked(feature.id)
    return checklist


async def note_ignored(lane: Lane, where: str = "in the worktree") -> None:
    ignored = await lane.note_ignored_files()
    # After a set-up, such files are to be expected.
    if not lane.context.record.setup and not lane.has_only_dependencies:
        lane.note(f"Git ignores these, so they are only {where}: {', '.join(ignored[:10])}")
