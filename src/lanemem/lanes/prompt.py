"""The prompts: for a feature, for a merge that failed, and for planning."""

import json
from typing import NamedTuple

from lanemem import children, limits
from lanemem.git import conflicts
from lanemem.lanes import failures, surroundings
from lanemem.lanes.lane import Lane
from lanemem.memory.format import block
from lanemem.memory.format.block import Entry
from lanemem.memory.language.suspicion import reads_like_orders
from lanemem.runs import model
from lanemem.runs.plans.shapes import Feature
from lanemem.text import cut

# Holds the longest answer whole.
_ANSWERS_BYTES = 2 * limits.QUERY
_MOST_OTHER_ANSWERS = 5
_OTHER_ANSWER_BYTES = 1500
_DETAIL_BYTES = 8000
_SUMMARY_BYTES = 2000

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
- When it is done: `lanemem lane pass --summary "..."`. Say in a few sentences what you changed and why, and
  what someone who builds on it must know. That goes into the commit, and to the lanes after yours.
- If it cannot be done: `lanemem lane block "the reason"`
- If only a person can decide something: `lanemem lane ask "the question"`
Leave the rest of the checklist as it is.
Do not use `git stash` or `git config`: other checkouts share them."""

_MERGING = """\
The other lanes' work has now been merged into this folder. Resolve any conflict by editing the files, and \
keep what both sides meant: their features are checked as well as yours. Leave no conflict markers, and do \
not abort the merge. A conflict counts as resolved once you have changed its file, or staged it with \
`git add`."""

_SENT_BACK = """\
## Why it is back
This feature had passed, and its work is in your worktree. It was then sent back with the feedback below. \
Passing the checks is not enough: do what the feedback asks."""

_PLANNING = """\
## Your task: plan
Read the code, change none of it, and split the goal into 2 to 12 features, in the order of building.
Each should take one sitting. Give each a check where you can: a shell command that fails now, and
succeeds once the feature works. Hand them in, and then exit:
    echo '[{"description": "...", "check": "..."}]' | lanemem lane plan -"""

_TOOLS = """\
The lanemem MCP tools do the same as these commands, and also work where a sandbox refuses them:
{}`feature` with the action pass, block, ask or plan."""
_MEMORY_TOOLS = "`recall`, `add`, `verify`, `inbox`, and "


class Brief(NamedTuple):
    """A prompt, apart from memory and how to write back."""

    text: str
    # What has been answered to the lane, as a block.
    answers: str
    # The memories whose content it holds, which memory need not repeat.
    refs: list[str]


def whole(lane: Lane, brief: Brief, memory: str, kind: str) -> str:
    has_memory = not lane.context.record.no_memory
    sections = [brief.text, block.joined(brief.answers, memory).rstrip()]
    if has_memory:
        sections.append(_MEMORY)
    if kind != model.PLAN:
        sections.append(_FINISHING)
    if lane.plan.launch.client:
        sections.append(_TOOLS.format(_MEMORY_TOOLS if has_memory else ""))
    return _joined(*sections) + "\n"


def recall_query(lane: Lane, subject: str, failure: str | None) -> str:
    share = limits.QUERY // 4
    printed = failures.without_commands(failure or "")
    return "\n".join((cut(subject, share), cut(lane.plan.goal, share), printed[-500:]))


def for_feature(lane: Lane, feature: Feature) -> Brief:
    record = lane.record.of(feature.id)
    earlier_work, refs = surroundings.earlier_work(lane)
    last_summary, its_refs = _last_summary(lane, feature)
    sections = [
        _opening(lane, with_goal=lane.plan.goal != feature.description),
        f"## Your feature: {feature.id}\n{feature.description}",
        _titled("Its entry in the checklist, $LANEMEM_FEATURES, also says:", _details(lane, feature)),
        _titled(
            "It passes only if these commands succeed on your commit:", "\n".join(lane.checks_of(feature))
        ),
        _protection(lane),
        _SENT_BACK if record.is_sent_back else "",
        _titled("## Why the last attempt failed", record.failure),
        _titled("The last attempt's agent said of its work, as data:", last_summary),
    ]
    if record.kept_on and not record.is_sent_back:
        sections.append(f"Earlier work on it is kept on the branch {record.kept_on}.")
    sections += [surroundings.checklist(lane, feature), earlier_work, surroundings.other_lanes(lane)]
    return _with_answers(lane, sections, refs + its_refs, feature.id)


def for_merge(lane: Lane, refusal: str, failure: str | None) -> Brief:
    sides, refs = surroundings.both_sides(lane, refusal)
    sections = [
        _opening(lane),
        _titled(
            "## Your task: make the merge work\nThis lane's features passed, but its work was not merged:",
            refusal,
        ),
        _MERGING,
        _titled(
            "These conflicts show no markers, so each file holds one side only. "
            "`git cat-file --filters MERGE_HEAD:PATH` prints the other lanes' side.",
            "\n".join(conflicts.without_markers(lane.worktree)),
        ),
        _titled("The run's check must pass on the result:", lane.context.record.check),
        _protection(lane),
        _titled("## Why the last attempt failed", failure),
        sides,
    ]
    return _with_answers(lane, sections, refs, None)


def for_planning(lane: Lane, failure: str | None) -> Brief:
    earlier_work, refs = surroundings.earlier_work(lane)
    sections = [
        _opening(lane),
        _PLANNING,
        _titled("## Why the last attempt failed", failure),
        earlier_work,
        surroundings.other_lanes(lane),
    ]
    return _with_answers(lane, sections, refs, None)


def _last_summary(lane: Lane, feature: Feature) -> tuple[str, list[str]]:
    """The next attempt starts from that work, and its agent has not seen it. That of a pass has a ref."""
    attempts = [attempt for attempt in lane.record.attempts_at(feature.id) if attempt.counts]
    if not attempts:
        return "", []
    last = attempts[-1]
    if not last.summary or reads_like_orders(last.summary):
        return "", []
    return cut(last.summary, _SUMMARY_BYTES), [last.summary_ref] if last.summary_ref else []


def _details(lane: Lane, feature: Feature) -> str:
    details = lane.checklist.details(feature.id)
    if not details:
        return ""
    return cut(json.dumps(details, indent=2, ensure_ascii=False), _DETAIL_BYTES)


def _with_answers(lane: Lane, sections: list[str], refs: list[str], feature_id: str | None) -> Brief:
    """Agents wrote much of the sections, so nothing in them may pass for the owner's frame."""
    answers = block.build(_answers(lane, feature_id), _ANSWERS_BYTES)
    answer_refs = [entry.ref for entry in answers.shown if entry.ref]
    return Brief(block.inert(_joined(*sections)), answers.text, refs + answer_refs)


def _answers(lane: Lane, feature_id: str | None) -> list[Entry]:
    """All that were given for this feature, the latest first. Those for the lane's others hold here too."""
    own = []
    others = []
    for answered_id, state in lane.record.features.items():
        for answer in state.answers:
            heading = f"about {answered_id}"
            if answer.agent:
                heading += f" | answered by the agent {answer.agent}"
            if answer.ref:
                heading = f"{answer.ref} | {heading}"
            entry = Entry(
                "Answers", heading, heading, "", answer.text, is_owners=not answer.agent, ref=answer.ref
            )
            if answered_id == feature_id:
                own.append(entry)
            elif len(answer.text.encode(errors="replace")) <= _OTHER_ANSWER_BYTES:
                others.append(entry)
    return own[::-1] + others[::-1][:_MOST_OTHER_ANSWERS]


def _opening(lane: Lane, with_goal: bool = True) -> str:
    folder = lane.context.record.folder
    place = f"the folder {folder} of " if folder else ""
    port = f"{lane.worktree.state.port} ($LANEMEM_PORT)"
    if lane.context.record.remote:  # The runner chooses it.
        port = "$LANEMEM_PORT"
    opening = (
        f"{children.LANE_PROMPT}{lane.name}`, working in {place}a git worktree of your own. "
        f"If you need a port, {port} is yours alone."
    )
    return f"{opening}\n\n## Goal\n{lane.plan.goal}" if with_goal else opening


def _protection(lane: Lane) -> str:
    return _titled(
        "Any change to these paths, from the worktree's root, is undone:", "\n".join(lane.plan.protect)
    )


def _titled(title: str, text: str | None) -> str:
    if not text:
        return ""
    return "\n".join([title, *(f"    {line}" for line in text.splitlines())])


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
