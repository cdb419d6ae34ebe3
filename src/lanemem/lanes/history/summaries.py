"""A lane's record in words and as JSON, for the inbox, the end of a run and `report`."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import Any

from lanemem.lanes.history import records
from lanemem.lanes.history.records import AttemptRecord, LaneRecord
from lanemem.lanes.history.runs import Run
from lanemem.lanes.plans.plan import LanePlan
from lanemem.lanes.plans.shapes import Feature
from lanemem.text import one_line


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
        "attempts": sum(
            attempt.outcome in (records.PASSED, records.FAILED, records.BLOCKED)
            for attempt in record.attempts
        ),
        **spending(record.attempts),
        "agent": plan.agent,
        "client": plan.launch.client,
        "goal": plan.goal,
        "after": plan.after,
        "worktree": record.worktree,
        "notes": [*record.notes, *(line for need in needs(run, plan, record) for line in need["lines"])],
    }


def needs(run: Run, plan: LanePlan, record: LaneRecord) -> list[dict[str, Any]]:
    """What keeps a lane from being merged whole, each with its kind and the way on."""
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
    waiting = [feature.id for feature in features if not (feature.passes or feature.blocker)]
    if waiting and record.status == records.BLOCKED:
        found.append(
            {"kind": "waiting", "lines": [f"Not tried, for want of another feature: {', '.join(waiting)}."]}
        )
    if record.problem:
        lines = [record.problem.strip()]
        if record.status == records.CONFLICT:
            lines += [
                f"Its passed work is on {run.lane_branch(plan.name)}. Merge that "
                "yourself, or have the agent try again:",
                _command(run, "unblock", plan.name),
            ]
        found.append({"kind": record.status, "lines": lines})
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
