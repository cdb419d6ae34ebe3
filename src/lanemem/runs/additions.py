"""Features that a person adds to a lane's checklist, or to the file that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lanemem.errors import LanememError
from lanemem.redaction import redact
from lanemem.runs import model, states
from lanemem.runs.model import LaneRecord
from lanemem.runs.plans import plan
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run
from lanemem.text import headline


class Found(NamedTuple):
    # The ids that the new features have got.
    added: list[str]
    refusals: list[str]


def files_of(run: Run, lane: LanePlan) -> Iterator[Path]:
    yield run.checklist(lane.name)
    if lane.source:
        yield Path(lane.source)


def give_work(lane: LaneRecord) -> None:
    """For a lane that is not at work. One that was stopped on purpose stays so."""
    lane.merge_tries = 0
    if not lane.is_stopped_alone:
        states.take(states.GIVE_WORK, lane)
        lane.problem = None


def new_in(edited: Checklist, known: Checklist) -> list[Feature]:
    """By their descriptions, since a file without ids numbers its features anew when one is put between."""
    descriptions = {feature.description for feature in known.features}
    remaining = {feature.description for feature in edited.features}
    reworded = {feature.id for feature in known.features if feature.description not in remaining}
    new = []
    for feature in edited.features:
        if not (feature.description in descriptions or feature.id in reworded or feature.left_out):
            new.append(feature)
    return new


def take_up(lane: LaneRecord, path: Path, is_source: bool) -> Found:
    """Add what is new in the file to the supervisor's copy. Other edits are refused, each once."""
    was_planning = lane.attempts and lane.attempts[-1].task == model.PLAN and not lane.is_planned
    if was_planning or not path.exists():
        return Found([], [])
    try:
        found = _take_up(lane, Checklist.read(path), path, is_source)
    except LanememError as error:
        found = Found([], [f"The changes to {path} were not taken up: {error}"])
    refusals = [redact(refusal) for refusal in found.refusals if redact(refusal) not in lane.notes]
    lane.notes += refusals
    if found.added:
        lane.note(f"Added to its checklist by hand: {', '.join(found.added)}.")
    return Found(found.added, refusals)


def _take_up(lane: LaneRecord, edited: Checklist, path: Path, is_source: bool) -> Found:
    new, refusals = new_in(edited, lane.checklist), []
    if changed := _changed(edited, lane.checklist, new):
        refusals.append(
            f"In {path}, {', '.join(changed)} got another description or check, which was not taken up. "
            "`lanemem resume --plan FILE` corrects a feature."
        )
    if is_source:  # That file also changes when its owner switches branches.
        if wanted := [feature.id for feature in new if not feature.passes]:
            refusals.append(
                f"{path} has new features, which were not taken up: {', '.join(wanted)}. "
                "`lanemem resume --plan FILE` takes them up."
            )
        return Found([], refusals)
    if new and lane.status == model.DROPPED:
        raise LanememError("the lane was dropped. `lanemem lane add` adds a new one.")
    longer, added = lane.checklist, []
    for feature in new:
        added.append(_free_id(longer, feature.id))
        longer = longer.added(_entry(edited, feature, added[-1]))
    if added:
        plan.check_features(longer)
    lane.checklist = longer
    return Found(added, refusals)


def refusal_during_attempt(new: list[Feature]) -> str:
    named = ", ".join(f"{feature.id} ({headline(feature.description, 100)})" for feature in new[:10])
    return (
        f"Not taken up: {named}, added to the checklist while the lane's agent was at work, since the agent "
        "may have done that. Add it again when the lane has ended, or use `lanemem lane add`."
    )


def _changed(edited: Checklist, known: Checklist, new: list[Feature]) -> list[str]:
    wanted = {(feature.description, feature.check) for feature in known.features}
    ids = {feature.id for feature in known.features}
    changed = []
    for feature in edited.features:
        is_other = (feature.description, feature.check) not in wanted
        if is_other and feature.id in ids and feature not in new and not feature.left_out:
            changed.append(feature.id)
    return changed


def _free_id(checklist: Checklist, wanted: str) -> str:
    taken = {feature.id for feature in checklist.features}
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}-{number}"
    return name


def _entry(edited: Checklist, feature: Feature, feature_id: str) -> dict[str, object]:
    entry: dict[str, object] = {
        "id": feature_id,
        "description": feature.description,
        "check": feature.check,
        "passes": False,
    }
    for key, value in edited.details(feature.id).items():
        entry.setdefault(key, value)
    return entry
