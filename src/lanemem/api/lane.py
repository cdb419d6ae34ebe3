"""A lane's checklist, and what its agent may say of the current feature."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypedDict

from lanemem.api.part import Part
from lanemem.errors import LanememError, UsageError
from lanemem.runs import current_feature
from lanemem.runs.plans.checklist import Checklist, FeatureSummary, NextFeature

if TYPE_CHECKING:
    from lanemem.runs.model import Evidence, LaneRecord


class FeatureView(FeatureSummary):
    evidence: Evidence | None
    # The agent's account of the work that passed.
    summary: str | None


class ChecklistView(TypedDict):
    total: int
    passing: int
    left_out: int
    next: NextFeature | None
    features: list[FeatureView]


class Lane(Part):
    """All but `show` are for the agent of a running lane, and return the feature's id."""

    def show(self, lane_or_file: str | None = None, run_id: str | None = None) -> ChecklistView:
        """A lane wins over a file of the same name. Inside a lane, the default is its own."""
        if lane_or_file is None:
            if not os.environ.get("LANEMEM_FEATURES"):
                raise UsageError("name a lane or a file.")
            return _view(Checklist.read(current_feature.own_checklist()), None)
        from lanemem.runs import finding, records

        try:
            run = finding.find_lane(self._settings, lane_or_file, run_id, "lane or file")
        except LanememError:
            if os.path.exists(lane_or_file):
                checklist = Checklist.read(lane_or_file)
                checklist.check_tags()
                return _view(checklist, None)
            raise
        record = records.read_lane(run, lane_or_file)
        return _view(record.checklist, record)

    def current(self) -> tuple[str, str] | None:
        """The next feature's id, and all that its agent should know of it. None if no feature is left."""
        path = current_feature.checklist_path(self._settings)
        if path is None:
            raise LanememError("this session is not a lane, so it has no feature.")
        return current_feature.describe(path)

    def report_done(self, summary: str | None = None) -> str:
        """The supervisor's checks still decide. `summary` tells people and later lanes what was done."""
        return current_feature.report_done(summary)

    def block(self, reason: str) -> str:
        return current_feature.block(reason)

    def ask(self, question: str) -> str:
        """Park the feature until a person answers."""
        return current_feature.ask(question)

    def plan(self, features: object) -> int:
        """In a planning attempt, give the lane its features, each with a description and a check.

        Return how many.
        """
        if isinstance(features, dict):
            features = features.get("features")
        return current_feature.propose(features)


def _view(checklist: Checklist, record: LaneRecord | None) -> ChecklistView:
    summary = checklist.summary()
    passes = record.passes() if record else {}
    features = []
    for feature in summary["features"]:
        view = FeatureView(**feature, evidence=None, summary=None)
        if record:
            view["evidence"] = record.of(feature["id"]).evidence
            view["summary"] = passes[feature["id"]].summary
        features.append(view)
    return ChecklistView(
        total=summary["total"],
        passing=summary["passing"],
        left_out=summary["left_out"],
        next=summary["next"],
        features=features,
    )
