"""A lane's checklist that came from a file of the repository: the run's branch shows the passes in it."""

from __future__ import annotations

from pathlib import Path

from lanemem.errors import LanememError
from lanemem.git import index
from lanemem.git.worktree import Worktree
from lanemem.lanes.lane import Lane
from lanemem.runs.plans.checklist import Checklist


def path_of(lane: Lane) -> str:
    """In the repository. Empty if it lies elsewhere."""
    source, checkout = Path(lane.plan.source or "/"), lane.context.repository.folder
    return str(source.relative_to(checkout)) if source.is_relative_to(checkout) else ""


async def update(lane: Lane, tree: Worktree, before_merge: str) -> None:
    """For a worktree that is held at the lane's merge: if git tracks that file, commit the passes in it."""
    git, path = tree.git, path_of(lane)
    before = await index.entry_in(git, before_merge, path) if path else None
    if not (before and before.is_file):
        return
    head = await tree.head()
    merged = await index.entry_in(git, head, path)
    if merged != before:
        lane.note(f"Corrected: the agent edited {path}, which now shows the checked results.")
    content = await index.as_checked_out(git, path, before)
    try:
        marked = _with_passes(Checklist(content, path), lane.checklist).data
    except LanememError as error:
        lane.note(f"{path} could not be updated on the run's branch. {error}")
        marked = content
    after = before
    if marked != content:
        after = before._replace(
            blob=await git("hash-object", "-w", "--stdin", f"--path={path}", given=marked)
        )
    if after != merged:
        await index.set_entries(git, {path: after})
        message = f"chore({lane.name}): update {Path(path).name}"
        await tree.hold_at(await git.make_commit(await git("write-tree"), [head], message))


def _with_passes(committed: Checklist, lane_checklist: Checklist) -> Checklist:
    # The committed file may differ from the copy that the lane began with, so only matches are marked.
    passed = {(feature.id, feature.description) for feature in lane_checklist.features if feature.passes}
    marked = committed
    for feature in committed.features:
        if (feature.id, feature.description) in passed and not feature.passes:
            marked = marked.passed(feature.id)
    return marked
