"""Commands for one lane: for its agent, and for the person who answers it."""

from typing import Annotated

import typer

from lanemem import json_text
from lanemem.api.lane import FeatureView
from lanemem.api.run import Reopened, Unblocked
from lanemem.authority import PERSON
from lanemem.cli import lane_reports, options, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.text import count, one_line
from lanemem.views import steering

LaneName = Annotated[str, typer.Argument(metavar="LANE", help="In its newest run, unless --run is given.")]
FeatureId = Annotated[str | None, typer.Option("--feature", help="Which one, if several are blocked.")]


def show(
    who: Who,
    lane_or_file: Annotated[str | None, typer.Argument(help="Inside a lane, the default is its own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a checklist, and which feature is next."""
    with options.project(who) as project:
        checklist = project.lane.show(lane_or_file or who["lane"], who["run"])
    lines = [f"{checklist['passing']} of {count(checklist['total'], 'feature')} pass."]
    if checklist["left_out"]:
        lines[0] += f" {checklist['left_out']} left out."
    upcoming = checklist["next"] and checklist["next"]["id"]
    for feature in checklist["features"]:
        lines.append(_feature_line(feature, is_next=feature["id"] == upcoming))
    output.report(as_json, checklist, "\n".join(lines))


def _feature_line(feature: FeatureView, is_next: bool) -> str:
    state, remark = "", None
    if feature["left_out"]:
        state, remark = "omitted", feature["left_out"]
    elif feature["blocker"]:
        state, remark = "blocked", feature["blocker"]
    elif feature["passes"]:
        state = "passes"
    elif is_next:
        state = "next"
    if feature["evidence"] and not remark:
        remark = f"at {feature['evidence']['commit'][:9]}"
    line = f"  {state:7}  {feature['id']}: {one_line(feature['description'], 200)}"
    if remark:
        line += f" ({one_line(remark, 200)})"
    if feature["summary"]:
        line += f"\n{' ' * 11}{one_line(feature['summary'], 400)}"
    return line


def report_done(
    who: Who,
    summary: Annotated[
        str | None,
        typer.Option(help="What you did, for the commit and for later lanes. `-` reads standard input."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """As a lane's agent, say that the current feature is done. The supervisor's checks still decide."""
    lane_reports.report_done(who, summary, as_json)


def block(
    who: Who, reason: Annotated[str, typer.Argument(help="What is in the way.")], as_json: AsJson = False
) -> None:
    """As a lane's agent, give up the current feature."""
    lane_reports.block(who, reason, as_json)


def ask(
    who: Who,
    question: Annotated[str, typer.Argument(help="What only a person can say.")],
    as_json: AsJson = False,
) -> None:
    """As a lane's agent, park the current feature until a person answers."""
    lane_reports.ask(who, question, as_json)


def plan(
    who: Who,
    features: Annotated[
        str, typer.Argument(help="A JSON list of descriptions and checks. `-` reads standard input.")
    ],
    as_json: AsJson = False,
) -> None:
    """As the agent of a planning attempt, give the lane its features."""
    given = json_text.parse(text_or_input(features), "the list of features")
    with options.project(who) as project:
        total = project.lane.plan(given)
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
    """Answer a lane's question, or give a blocked feature a hint. It is kept as a decision."""
    _unblock(who, name, feature, text_or_input(text), as_json)


def unblock(who: Who, name: LaneName, feature: FeatureId = None, as_json: AsJson = False) -> None:
    """Give blocked features, or a merge that failed, new attempts."""
    _unblock(who, name, feature, None, as_json)


def _unblock(who: Who, lane: str, feature: str | None, text: str | None, as_json: bool) -> None:
    with options.project(who) as project:
        done = project.runs.of_lane(lane, who["run"]).answer(lane, text, feature=feature)
    lines = [
        f"Unblocked {', '.join(done['unblocked']) or 'the merge'}. {steering.way_on(done)}",
        *_kept(done),
    ]
    output.report(as_json, done, "\n".join(lines))


def _kept(said: Unblocked | Reopened) -> list[str]:
    if not said["ref"]:
        return []
    if said["origin"] == PERSON:
        return [f"Kept as your decision {said['ref']}, which later runs get where it applies."]
    return [f"Kept as {said['ref']}, a decision of the agent {said['agent']}."]


def add(
    who: Who,
    name: Annotated[str, typer.Argument(help="The new lane's name.")],
    goal: Annotated[str, typer.Argument(help="What it is to do. `-` reads standard input.")],
    check: Annotated[
        str | None, typer.Option(help="Must pass for this lane, beside the run's check.")
    ] = None,
    after: Annotated[list[str] | None, typer.Option(help="A lane to wait for. May be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a lane to the newest run, or to --run. It has the run's agent."""
    with options.project(who) as project:
        added = project.run(who["run"]).add_lane(name, text_or_input(goal), check=check, after=after)
    output.report(as_json, added, f"Added the lane {added['lane']}. {steering.way_on(added)}")


def reopen(
    who: Who,
    name: LaneName,
    feedback: Annotated[str, typer.Argument(help="What should be different. `-` reads standard input.")],
    feature: Annotated[str | None, typer.Option(help="Which one. Default: the last that passed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send merged work back to its agent, with feedback. That is kept as a decision."""
    with options.project(who) as project:
        sent = project.runs.of_lane(name, who["run"]).reopen(name, text_or_input(feedback), feature=feature)
    output.report(
        as_json, sent, "\n".join([f"Sent {sent['feature']} back. {steering.way_on(sent)}", *_kept(sent)])
    )


def drop(
    who: Who,
    name: LaneName,
    force: Annotated[bool, typer.Option("--force", help="Even if the checks fail without its work.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take a lane's work out of the run's branch with a new commit, and keep it on a branch."""
    with options.project(who) as project:
        dropped = project.runs.of_lane(name, who["run"]).drop(name, force=force)
    output.report(as_json, dropped, steering.dropped(dropped))


def done(
    who: Who,
    name: LaneName,
    features: Annotated[
        list[str] | None, typer.Option("--feature", help="Only this one is done. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Commit, check and merge work that you have finished by hand in the lane's worktree."""
    with options.project(who) as project:
        finished = project.runs.of_lane(name, who["run"]).done(name, features=features)
    output.report(as_json, finished, steering.finished(finished))


def tell(
    who: Who,
    name: LaneName,
    text: Annotated[str, typer.Argument(help="`-` reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Send a lane a message. Hooks deliver it after the next tool, and later prompts hold it."""
    with options.project(who) as project:
        sent = project.runs.of_lane(name, who["run"]).tell(name, text_or_input(text))
    output.report(as_json, sent, sent["id"])
