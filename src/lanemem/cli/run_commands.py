"""Commands that start, resume, stop and look at runs."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanemem.api.project import Project
from lanemem.api.run import RunSummary
from lanemem.api.runs import Pace, ResumeRequest, RunRequest
from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Group, Who
from lanemem.errors import UsageError
from lanemem.text import count
from lanemem.views import pull_request
from lanemem.views import runs as run_views

if TYPE_CHECKING:
    from lanemem.orchestrator.start import Display

RunId = Annotated[str | None, typer.Argument(help="A run's id, or its start or end. Default: the newest.")]

_EXIT_CODES = {"passed": 0, "dry-run": 0, "running": 0, "paused": 3}


def mega(
    who: Who,
    launch: Group,
    worktree: Group,
    pace: Group,
    goals: Annotated[list[str] | None, typer.Argument(help="One lane for each goal.")] = None,
    goals_file: Annotated[Path | None, typer.Option(help="A file with one goal on each line.")] = None,
    plan: Annotated[Path | None, typer.Option(help="A TOML plan of lanes and their features.")] = None,
    protect: Annotated[
        list[str] | None, typer.Option(help="A path that agents may not change. May be repeated.")
    ] = None,
    features_checklist: Annotated[
        bool,
        typer.Option("--features-checklist", help="Have the agent split each bare goal into features first."),
    ] = False,
    no_memory: Annotated[
        bool, typer.Option("--no-memory", help="Recall and inject nothing, to see what memory is worth.")
    ] = False,
    base: Annotated[str, typer.Option(help="The commit that lanes start from.")] = "HEAD",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the plan; start nothing.")
    ] = False,
    runners: Annotated[
        bool, typer.Option("--runners", help="Run set-up, agents and checks on the machines of `runner`.")
    ] = False,
    remote: Annotated[
        str | None, typer.Option(help="With --runners, the git remote that carries commits. Default: origin.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run lanes side by side, and merge what passes into a new branch."""
    asked = RunRequest(
        goals=goals or [],
        goals_file=str(goals_file) if goals_file else None,
        plan=str(plan) if plan else None,
        protect=protect or [],
        features_checklist=features_checklist,
        no_memory=no_memory,
        base=base,
        dry_run=dry_run,
        runners=runners,
        remote=remote,
        **launch,
        **worktree,
    )
    with options.project(who) as project:
        _finish(project.runs.start_here(asked, _pace(pace), _display(project)), as_json)


def resume(
    who: Who,
    pace: Group,
    run_id: RunId = None,
    check: Annotated[
        str | None, typer.Option(help="Replaces the run's check. What it blocked is tried again.")
    ] = None,
    setup: Annotated[str | None, typer.Option(help="Replaces the run's set-up.")] = None,
    plan: Annotated[Path | None, typer.Option(help="A corrected plan. What has passed stays.")] = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run after a crash, a pause or an answer. One that was ended on purpose has to be named.

    With --lane, only that lane goes on. A lane or a correction is also taken up by a run that is going.
    """
    asked = ResumeRequest(run_id or who["run"], who["lane"], check, setup, str(plan) if plan else None)
    with options.project(options.without_lane(who)) as project:
        _finish(project.runs.resume_here(asked, _pace(pace), _display(project)), as_json)


def stop(who: Who, run_id: RunId = None, as_json: AsJson = False) -> None:
    """End a run and its processes, or with --lane one lane. Work in progress is kept."""
    named, lane = run_id or who["run"], who["lane"]
    with options.project(options.without_lane(who)) as project:
        if lane is not None:
            run = project.runs.of_lane(lane, named)
        else:
            run = project.runs.current(named)
        summary = run.stop(lane)
    output.report(as_json, summary, run_views.run_summary(summary))


def list_runs(
    who: Who, limit: Annotated[int, typer.Option(min=1, help="The most runs.")] = 20, as_json: AsJson = False
) -> None:
    """List runs, the newest first."""
    with options.project(who) as project:
        runs = project.runs.list(limit)
    output.report(as_json, {"runs": runs}, run_views.run_list(runs))


def report(
    who: Who,
    run_id: RunId = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a pull request's description.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what needs you, what merged, what failed and why, what it cost and what was learned."""
    if markdown and as_json:
        raise UsageError("give either --markdown or --json, not both.")
    with options.project(who) as project:
        found = project.run(run_id or who["run"]).report()
    readable = pull_request.description(found) if markdown else run_views.report(found)
    output.report(as_json, found, readable)


def credit(who: Who, as_json: AsJson = False) -> None:
    """Show what runs have cost, by month, run and lane, against `lanes.monthly_cap`."""
    with options.project(who) as project:
        spent = project.runs.credit()
    output.report(as_json, spent, run_views.credit(spent))


def logs(
    who: Who,
    name: Annotated[str, typer.Argument(metavar="LANE", help="In its newest run, unless --run is given.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the lane ends.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Print a client's events as it wrote them.")] = False,
) -> None:
    """Print the output of a lane's agent and checks."""
    say = output.say_now if follow else output.say
    with options.project(who) as project:
        for line in project.runs.of_lane(name, who["run"]).logs(name, follow=follow, raw=raw):
            say(line)


def clean(who: Who, as_json: AsJson = False) -> None:
    """Remove the worktrees and branches of lanes that hold no unmerged work."""
    with options.project(who) as project:
        cleaned = project.runs.clean()
    lines = [f"Removed {count(len(cleaned['removed']), 'lane')}."]
    for lane in cleaned["kept"]:
        lines.append(f"Kept {lane['branch']}: {lane['reason']}")
    output.report(as_json, cleaned, "\n".join(lines))


def runner(
    who: Who,
    slots: Annotated[
        int | None, typer.Option(min=1, help="The most jobs at once. Default: what the machine fits.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="What runs call it. Default: its host and process.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Log as JSON Lines.")] = False,
) -> None:
    """Carry out attempts and checks for `mega --runners`, until SIGINT or SIGTERM."""
    with options.project(who) as project:
        project.maintenance.be_runner(slots, name, as_json)


def _pace(given: Group) -> Pace:
    return Pace(given["max_parallel"], given["max_attempts"], given["budgets"] or [], given["until"])


def _display(project: Project) -> "Display | None":
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return None
    from lanemem.cli.live_table import live_table

    return partial(live_table, project)


def _finish(summary: RunSummary, as_json: bool) -> None:
    output.report(as_json, summary, run_views.run_summary(summary))
    if as_json and summary["reason"]:
        output.notice(f"the run is {summary['status']}: {summary['reason']}")
    raise typer.Exit(_EXIT_CODES.get(summary["status"], 1))
