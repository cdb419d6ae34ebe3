"""A lane as its agent sees it: the current feature, and what the agent may say of it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from lanemem import files, limits
from lanemem.config import Settings
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.redaction import redact
from lanemem.runs.plans.checklist import Checklist

if TYPE_CHECKING:
    from lanemem.files import StrPath

# Begins the blocker of a feature that waits for an answer.
QUESTION = "Question: "


def failure_record(checklist: StrPath) -> str:
    """Says why the last attempt in a lane failed."""
    return os.path.join(os.path.dirname(checklist), "last-failure.json")


def summary_record(checklist: StrPath) -> str:
    """Holds the agent's account of its work, until the supervisor takes it."""
    return os.path.join(os.path.dirname(checklist), "summary.json")


def checklist_path(settings: Settings) -> str | None:
    identity = settings.identity
    if os.environ.get("LANEMEM_FEATURES") and identity.lane == os.environ.get("LANEMEM_LANE"):
        return os.environ["LANEMEM_FEATURES"]
    if identity.lane is None or not os.path.isdir(settings.home.runs):
        return None
    from lanemem.runs.finding import find_lane  # Too slow an import for the hooks of a running lane.

    try:
        return str(find_lane(settings, identity.lane, identity.run).checklist(identity.lane))
    except NotFound:
        return None


def describe(path: str) -> tuple[str, str] | None:
    """The next feature's id, and all that its agent should know of it."""
    feature = Checklist.read(path).next
    if feature is None:
        return None
    last = files.read_state(failure_record(path))
    body = feature.description
    if feature.check:
        body += f"\nCheck: {feature.check}"
    if last.get("feature") == feature.id:
        body += f"\nThe last attempt failed. {last['failure']}"
    return feature.id, body


def own_checklist() -> str:
    if not os.environ.get("LANEMEM_FEATURES"):
        raise UsageError(
            "this is for the agent of a running lane. LANEMEM_FEATURES, which `mega` sets for it, is not set."
        )
    return os.environ["LANEMEM_FEATURES"]


def report_done(summary: str | None = None) -> str:
    """Say that the current feature is done, and return its id."""
    if summary:
        limits.check_size("the summary", summary, limits.QUERY)
    feature_id = _mark(Checklist.passed)
    if summary:
        files.write_state(summary_record(own_checklist()), {"summary": redact(summary)})
    return feature_id


def block(reason: str) -> str:
    if not reason.strip():
        raise UsageError("the reason is empty. Say what is in the way.")
    return _mark(lambda checklist, feature_id: checklist.blocked(feature_id, redact(reason)))


def ask(question: str) -> str:
    """Park the current feature until a person answers."""
    if not question.strip():
        raise UsageError("the question is empty. Say what you need to know.")
    return block(QUESTION + question)


def propose(entries: object) -> int:
    """In a planning attempt, give the lane its features. Return how many."""
    from lanemem.runs.plans.plan_file import features_of  # Too slow an import for hooks.

    path = own_checklist()
    if os.environ.get("LANEMEM_TASK") != "plan":
        raise UsageError("only a planning attempt may set the features. Do your feature, or block it.")
    if not entries:
        raise UsageError('give a list like [{"description": "...", "check": "a command"}].')
    checklist = features_of(os.path.basename(os.path.dirname(path)), entries)
    checklist.write(path)
    return len(checklist.features)


def _mark(change: Callable[[Checklist, str], Checklist]) -> str:
    path = own_checklist()
    checklist = Checklist.read(path)
    feature_id = os.environ.get("LANEMEM_FEATURE") or (checklist.next.id if checklist.next else None)
    if feature_id is None:
        raise LanememError(f"{path} has no feature left to work on.")
    if why := checklist.get(feature_id).left_out:
        raise LanememError(
            f"feature {feature_id} is marked as {why} in {path}, which only a person may decide. "
            "Take that mark back, then pass or block it."
        )
    change(checklist, feature_id).write(path)
    return feature_id
