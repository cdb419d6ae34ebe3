"""What a lane has changed, as git tells it: merged, not yet merged, and set aside."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from lanemem.git import environment
from lanemem.git.commands import Git
from lanemem.redaction import redact
from lanemem.runs import model
from lanemem.runs.database import RunDatabase
from lanemem.runs.records import Records

_SECONDS_FOR_GIT = 60


class Diff(NamedTuple):
    title: str
    # How many files and lines, in git's words.
    size: str
    # With secrets masked.
    lines: list[str]
    is_cut: bool


async def of_lane(records: Records, name: str, most_lines: int | None) -> list[Diff]:
    git = Git(Path(records.record.checkout), environment.cleaned(os.environ), _SECONDS_FOR_GIT)
    diffs = []
    for title, before, after in _merged(records, name) + await _unmerged(records, name, git):
        # Plumbing, which takes neither colours nor programs from the user's settings.
        told = await git.raw("diff-tree", "-r", "--find-renames", "--shortstat", "--patch", before, after)
        if not told:
            continue
        size, _, patch = told.decode(errors="replace").partition("\n\n")
        lines = patch.removesuffix("\n").split("\n", most_lines or -1)
        shown = redact("\n".join(lines[:most_lines])).split("\n")
        diffs.append(Diff(title, size.strip(), shown, is_cut=len(lines) > (most_lines or len(lines))))
    return diffs


def _merged(records: Records, name: str) -> list[tuple[str, str, str]]:
    run, record, lanes = records
    with RunDatabase.open(run) as database:
        merges = [merge for merge in database.merges() if merge.lane == name and not merge.is_drop]
    verb = "Merged and then dropped" if lanes[name].status == model.DROPPED else "Merged"
    steps = [(f"{verb}, at {merge.after[:9]}", merge.before, merge.after) for merge in merges]
    last_merged = lanes[name].merged
    if not steps and not record.number and last_merged:  # Release 0.1.0 recorded no merges.
        steps.append(("Merged, with the other lanes' work that it had taken in", record.base, last_merged))
    return steps


async def _unmerged(records: Records, name: str, git: Git) -> list[tuple[str, str, str]]:
    run, record, lanes = records
    lane = lanes[name]
    branches = {"Not merged": lane.kept_on or run.lane_branch(name)}
    for feature in lane.checklist.features:
        if feature.blocker and (kept_on := lane.of(feature.id).kept_on):
            branches[f"Set aside for {feature.id}"] = kept_on
    tip = await git.commit_of(f"refs/heads/{run.branch}") or record.tip or record.base
    steps = []
    for title, branch in branches.items():
        work = await git.commit_of(f"refs/heads/{branch}")
        if work and (fork := await git.ask("merge-base", tip, work)) and fork != work:
            steps.append((title, fork, work))
    return steps
