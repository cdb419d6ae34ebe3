"""A lane's record in words and as JSON, for the inbox, the end of a run and `report`."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import Any

from lanemem.runs import model
from lanemem.runs.model import AttemptRecord, LaneRecord
from lanemem.runs.plans.plan import LanePlan
from lanemem.runs.plans.shapes import Feature
from lanemem.runs.store import Run
from lanemem.text import one_line

NO_CHANGES = "no changes"


def spending(attempts: Iterable[AttemptRecord]) -> dict[str, Any]:
    """Cost and tokens are None where nothing is known of them, never 0."""
    attempts = list(attempts)
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    tokens = [attempt.tokens for attempt in attempts if attempt.tokens is not None]
    return {
        "cost": round(sum(costs), 6) if costs or not attempts else None,
        "tokens": sum(tokens) if tokens or not attempts else None,
        "unknown_cost_attempts": len(attempts) - len(costs),
    }


def summary(run: Run, plan: LanePlan, record: LaneRecord) -> dict[str, Any]:
    return {
        "name": plan.name,
        "status": record.status,
        "total": len(record.checklist.features),
        "passing": record.checklist.passing,
        "unverified": record.unverified,
        "left_out": len(record.checklist.left_out),
        "no_changes": record.changed_nothing,
        "attempts": sum(attempt.counts for attempt in record.attempts),
        **spending(record.attempts),
        "agent": plan.agent,
        "client": plan.launch.client,
        "goal": plan.goal,
        "after": plan.after,
        "worktree": record.worktree,
        "notes": [*notes(record), *(line for need in needs(run, plan, record) for line in need["lines"])],
    }


def notes(record: LaneRecord) -> list[str]:
    not_built = [
        f"Feature {feature.id} ({one_line(feature.description, 100)}) was not built: {feature.left_out}."
        for feature in record.checklist.left_out
    ]
    return [*record.notes, *not_built]


def needs(run: Run, plan: LanePlan, record: LaneRecord) -> list[dict[str, Any]]:
    """What a person should look at, each with its kind and the way on."""
    features = record.checklist.features
    found = [
        {
            "kind": "question" if record.of(feature.id).question else "blocked",
            "feature": feature.id,
            "lines": blockage(run, plan.name, record, feature),
        }
        for feature in features
        if feature.blocker
    ]
    waiting = [
        feature.id for feature in features if not (feature.passes or feature.blocker or feature.left_out)
    ]
    if waiting and record.status == model.BLOCKED:
        found.append(
            {"kind": "waiting", "lines": [f"Not tried, for want of another feature: {', '.join(waiting)}."]}
        )
    if record.problem:
        lines = [record.problem.strip()]
        if record.status == model.CONFLICT:
            lines += [
                f"Its passed work is on {run.lane_branch(plan.name)}. Merge that "
                "yourself, or have the agent try again:",
                _command(run, "unblock", plan.name),
            ]
        found.append({"kind": record.status, "lines": lines})
    if record.changed_nothing:
        lines = ["It made no changes: its goal was met already, or its checks cannot tell that it is not."]
        found.append(
            {
                "kind": NO_CHANGES,
                "lines": [*lines, "$ " + shlex.join(["lanemem", "logs", plan.name, "--run", run.id])],
            }
        )
    return [{"lane": plan.name, "feature": None} | need for need in found]


def blockage(run: Run, lane: str, record: LaneRecord, feature: Feature) -> list[str]:
    state = record.of(feature.id)
    name = f"Feature {feature.id} ({one_line(feature.description, 100)})"
    kept = [f"Its work is kept on the branch {state.kept_on}."] if state.kept_on else []
    if state.question:
        return [
            f"{name} waits for an answer: {state.question}",
            *kept,
            _command(run, "answer", lane, "...", "--feature", feature.id),
        ]
    reason = f"Feature {feature.id} is blocked ({one_line(feature.description, 100)}). {feature.blocker}"
    return [
        reason,
        *filter(None, [state.failure]),
        *kept,
        _command(run, "unblock", lane, "--feature", feature.id),
    ]


def _command(run: Run, *words: str) -> str:
    return "$ " + shlex.join(["lanemem", "lane", *words, "--run", run.id])
