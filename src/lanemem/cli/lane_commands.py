"""Commands for one lane: for its agent, and for the person who answers it."""

import os
from contextlib import suppress
from typing import Annotated, Any

import typer

from lanemem import json_text
from lanemem.access.session import Session
from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who, opened
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.redaction import redact
from lanemem.runs import commands, current_feature, store
from lanemem.runs.model import LaneRecord, RunRecord
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.shapes import Feature
from lanemem.text import count, one_line

LaneName = Annotated[str, typer.Argument(metavar="LANE", help="In its newest run, unless --run is given.")]
FeatureId = Annotated[str | None, typer.Option("--feature", help="Which one, if several are blocked.")]


def show(
    who: Who,
    lane_or_file: Annotated[str | None, typer.Argument(help="Inside a lane, the default is its own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a checklist, and which feature is next."""
    checklist, evidence = _find(who, lane_or_file or who["lane"])
    upcoming, summary = checklist.next, checklist.summary()
    headline = f"{checklist.passing} of {count(len(checklist.features), 'feature')} pass."
    if checklist.left_out:
        headline += f" {len(checklist.left_out)} left out."
    lines = [headline]
    for feature, fields in zip(checklist.features, summary["features"], strict=True):
        fields["evidence"] = evidence.get(feature.id)
        lines.append(_feature_line(feature, feature is upcoming, fields["evidence"]))
    output.report(as_json, summary, "\n".join(lines))


def _feature_line(feature: Feature, is_next: bool, evidence: dict[str, Any] | None) -> str:
    state, remark = "", None
    if feature.left_out:
        state, remark = "omitted", feature.left_out
    elif feature.blocker:
        state, remark = "blocked", feature.blocker
    elif feature.passes:
        state = "passes"
    elif is_next:
        state = "next"
    if evidence and not remark:
        remark = f"at {evidence['commit'][:9]}"
    line = f"  {state:7}  {feature.id}: {one_line(feature.description, 200)}"
    if remark:
        line += f" ({one_line(remark, 200)})"
    return line


def _find(who: Who, lane_or_file: str | None) -> tuple[Checklist, dict[str, Any]]:
    """A checklist and, for a lane, the evidence of its passes."""
    if lane_or_file is None:
        if not os.environ.get("LANEMEM_FEATURES"):
            raise UsageError("name a lane or a file.")
        return Checklist.read(current_feature.own_checklist()), {}
    try:
        # A lane wins over a file of the same name; `./name` says that the file is meant.
        run = store.find_lane(Settings(None, **who), lane_or_file, who["run"])
    except LanememError:
        if os.path.exists(lane_or_file):
            checklist = Checklist.read(lane_or_file)
            checklist.check_tags()
            return checklist, {}
        raise
    record = LaneRecord.read(run, lane_or_file)
    return record.checklist, {name: state.evidence for name, state in record.features.items()}


def claim(who: Who, as_json: AsJson = False) -> None:
    """As a lane's agent, say that the current feature is done. The supervisor's checks still decide."""
    feature_id = current_feature.claim()
    output.report(
        as_json, {"id": feature_id, "claimed": True}, f"Claimed {feature_id}. Exit, and it is checked."
    )


def block(
    who: Who, reason: Annotated[str, typer.Argument(help="What is in the way.")], as_json: AsJson = False
) -> None:
    """As a lane's agent, give up the current feature."""
    feature_id = current_feature.block(reason)
    output.report(
        as_json, {"id": feature_id, "blocked": True}, f"Blocked {feature_id}. Exit, and main is told."
    )


def ask(
    who: Who,
    question: Annotated[str, typer.Argument(help="What only a person can say.")],
    as_json: AsJson = False,
) -> None:
    """As a lane's agent, park the current feature until a person answers."""
    feature_id = current_feature.ask(question)
    output.report(
        as_json, {"id": feature_id, "parked": True}, f"Parked {feature_id}. Exit, and main is asked."
    )


def plan(
    who: Who,
    features: Annotated[
        str, typer.Argument(help="A JSON list of descriptions and checks. `-` reads standard input.")
    ],
    as_json: AsJson = False,
) -> None:
    """As the agent of a planning attempt, give the lane its features."""
    given = json_text.parse(text_or_input(features), "the list of features")
    total = current_feature.propose(given.get("features") if isinstance(given, dict) else given)
    output.report(
        as_json, {"total": total}, f"Planned {count(total, 'feature')}. Exit, and the first begins."
    )


def answer(
    who: Who,
    name: LaneName,
    text: Annotated[str, typer.Argument(help="It goes into the next prompt. `-` reads standard input.")],
    feature: FeatureId = None,
    as_json: AsJson = False,
) -> None:
    """Answer a lane's question, or give a blocked feature a hint. That unblocks it."""
    _unblock(who, name, feature, text_or_input(text), as_json)


def unblock(who: Who, name: LaneName, feature: FeatureId = None, as_json: AsJson = False) -> None:
    """Give blocked features, or a merge that failed, new attempts."""
    _unblock(who, name, feature, None, as_json)


def _unblock(who: Who, lane: str, feature: str | None, text: str | None, as_json: bool) -> None:
    from lanemem.inbox import messages

    run = store.find_lane(Settings(None, **who), lane, who["run"])
    blocked = {one.id for one in LaneRecord.read(run, lane).checklist.features if one.blocker}
    unblocked, is_live = commands.give(run, lane, feature, text), run.is_live
    if blocked <= set(unblocked):
        with suppress(LanememError), opened(who) as session:  # The answer is given, whatever the inbox does.
            messages.settle_lane(session, run.id, lane)
    way_on = "The run takes it up." if is_live else f"Go on with: lanemem resume {run.id}"
    value = {"run": run.id, "lane": lane, "unblocked": unblocked, "live": is_live}
    output.report(as_json, value, f"Unblocked {', '.join(unblocked) or 'the merge'}. {way_on}")


def tell(
    who: Who,
    name: LaneName,
    text: Annotated[str, typer.Argument(help="`-` reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Send a lane a message. Hooks deliver it after the next tool, and later prompts hold it."""
    run = store.find_lane(Settings(None, **who), name, who["run"])
    agent = RunRecord.read(run).lane(name).agent
    said = text_or_input(text)
    title = one_line(redact(said), 200)
    with Session(Settings(None, **who | {"run": run.id, "lane": name})) as session:
        message_id, state = session.send_message(title, None if title == said else said, to=agent)
    output.report(as_json, {"id": message_id, "state": state}, message_id)
