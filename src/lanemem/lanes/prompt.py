"""The prompt for one attempt at one feature."""

import json

from lanemem import limits
from lanemem.lanes.plan import LanePlan
from lanemem.lanes.shapes import Feature
from lanemem.memory import block
from lanemem.memory.hits import Record
from lanemem.text import cut

_MEMORY_BYTES = 8000

_WRITING_BACK = """\
## Memory
Other lanes work beside you, and see what you record at once.
- Before you decide something or dig into an error, ask: `lanemem recall "words or the error text"`
- Record a fix that was not obvious: `lanemem add error-solution "the error :: what fixed it"`
- Record a choice and its reason: `lanemem add decision "..."` (other kinds: pattern, discovery, episode)
- If a recalled memory proved right: `lanemem verify REF`
- Tell the main session something that cannot wait: `lanemem inbox post "title" --body "..."`

## Finishing
Do this one feature, in this folder, and then exit. What you leave uncommitted is committed for you.
- When it is done: `lanemem lane pass`
- If it cannot be done: `lanemem lane block "the reason"`
Leave the rest of the checklist as it is.
Do not use `git stash` or `git config`: other checkouts share them."""


def recall_query(lane: LanePlan, feature: Feature, failure: str | None) -> str:
    share = limits.QUERY // 4
    return "\n".join((cut(feature.description, share), cut(lane.goal, share), (failure or "")[-500:]))


def build(
    lane: LanePlan, feature: Feature, checks: list[str], failure: str | None, hits: list[Record]
) -> str:
    sections = [
        f"You are the lane `{lane.name}`, working in a git worktree of your own.",
        f"## Goal\n{lane.goal}",
        f"## Your feature: {feature.id}\n{feature.description}",
    ]
    if details := lane.checklist.details(feature.id):
        entry = cut(json.dumps(details, indent=2, ensure_ascii=False), _MEMORY_BYTES)
        sections.append(f"Its entry in the checklist, $LANEMEM_FEATURES, also says:\n{_indented(entry)}")
    if checks:
        sections.append(
            "It passes only if these commands succeed on your commit:\n" + _indented("\n".join(checks))
        )
    if failure:
        sections.append(f"## Why the last attempt failed\nIts work is still here.\n{_indented(failure)}")
    recalled = block.build(
        [block.memory_entry("Recalled for this feature", hit) for hit in hits], _MEMORY_BYTES
    )
    if recalled.text:
        sections.append(recalled.text.rstrip())
    return "\n\n".join([*sections, _WRITING_BACK]) + "\n"


def _indented(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())
