"""The prompts: for a feature, for a merge that failed, and for planning."""

import json

from lanemem import children, limits
from lanemem.git import conflicts
from lanemem.lanes.lane import Lane
from lanemem.runs import model
from lanemem.runs.plans.shapes import Feature
from lanemem.text import cut

_DETAIL_BYTES = 8000

_MEMORY = """\
## Memory
Other lanes work beside you, and see what you record at once.
- Before you decide something or dig into an error, ask: `lanemem recall "words or the error text"`
- Record a fix that was not obvious: `lanemem add error-solution "the error :: what fixed it"`
- Record a choice and its reason: `lanemem add decision "..."` (other kinds: pattern, discovery, episode)
- If a recalled memory proved right: `lanemem verify REF`
- If a lesson helped: `lanemem lesson feedback NAME helpful`
- Tell the main session something that cannot wait: `lanemem inbox post "title" --body "..."`"""

_FINISHING = """\
## Finishing
Do this one task, in this folder, and then exit. What you leave uncommitted is committed for you.
- When it is done: `lanemem lane pass`
- If it cannot be done: `lanemem lane block "the reason"`
- If only a person can decide something: `lanemem lane ask "the question"`
Leave the rest of the checklist as it is.
Do not use `git stash` or `git config`: other checkouts share them."""

_PLANNING = """\
## Your task: plan
Read the code, change none of it, and split the goal into 2 to 12 features, in the order of building.
Each should take one sitting. Give each a check where you can: a shell command that fails now, and
succeeds once the feature works. Hand them in, and then exit:
    echo '[{"description": "...", "check": "..."}]' | lanemem lane plan -"""

_TOOLS = """\
The lanemem MCP tools do the same as these commands, and also work where a sandbox refuses them:
`recall`, `add`, `verify`, `inbox`, and `feature` with the action pass, block, ask or plan."""


def whole(task: str, memory: str, kind: str, has_tools: bool) -> str:
    closing = [] if kind == model.PLAN else [_FINISHING]
    return _joined(task, memory.rstrip(), _MEMORY, *closing, _TOOLS if has_tools else "") + "\n"


def recall_query(lane: Lane, subject: str, failure: str | None) -> str:
    share = limits.QUERY // 4
    return "\n".join((cut(subject, share), cut(lane.plan.goal, share), (failure or "")[-500:]))


def for_feature(lane: Lane, feature: Feature) -> str:
    record, details = lane.record.of(feature.id), lane.checklist.details(feature.id)
    entry = cut(json.dumps(details, indent=2, ensure_ascii=False), _DETAIL_BYTES) if details else ""
    return _joined(
        _opening(lane),
        f"## Your feature: {feature.id}\n{feature.description}",
        _titled("Its entry in the checklist, $LANEMEM_FEATURES, also says:", entry),
        _titled(
            "It passes only if these commands succeed on your commit:", "\n".join(lane.checks_of(feature))
        ),
        _protection(lane),
        _titled("## What a person has said of this feature", "\n".join(record.answers)),
        _titled("## Why the last attempt failed", record.failure),
        f"Earlier work on it is kept on the branch {record.kept_on}." if record.kept_on else "",
    )


def for_merge(lane: Lane, refusal: str, failure: str | None) -> str:
    return _joined(
        _opening(lane),
        _titled(
            "## Your task: make the merge work\nThis lane's features passed, but its work was not merged:",
            refusal,
        ),
        "The other lanes' work has now been merged into this folder. Resolve "
        "any conflict by editing the files, and "
        "keep what both sides meant: their features are checked as well "
        "as yours. Leave no conflict markers, and "
        "do not abort the merge. A conflict counts as resolved once you have changed its file, "
        "or staged it with `git add`.",
        _titled(
            "These conflicts show no markers, so each file holds one side only. "
            "`git cat-file --filters MERGE_HEAD:PATH` prints the other lanes' side.",
            "\n".join(conflicts.without_markers(lane.worktree)),
        ),
        _protection(lane),
        _titled("## Why the last attempt failed", failure),
    )


def for_planning(lane: Lane, failure: str | None) -> str:
    return _joined(_opening(lane), _PLANNING, _titled("## Why the last attempt failed", failure))


def _opening(lane: Lane) -> str:
    folder = lane.context.record.folder
    place = f"the folder {folder} of " if folder else ""
    return (
        f"{children.LANE_PROMPT}{lane.name}`, working in {place}a git worktree of your own. "
        f"If you need a port, {lane.worktree.state.port} ($LANEMEM_PORT) is yours alone."
        f"\n\n## Goal\n{lane.plan.goal}"
    )


def _protection(lane: Lane) -> str:
    return _titled(
        "Any change to these paths, from the worktree's root, is undone:", "\n".join(lane.plan.protect)
    )


def _titled(title: str, text: str | None) -> str:
    return "\n".join([title, *(f"    {line}" for line in text.splitlines())]) if text else ""


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
