"""Commands that start, resume, stop and look at runs.

The orchestrator is imported inside the commands, since it would slow all the others.
"""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lanemem.cli import output, run_views
from lanemem.cli.options import AsJson, Who, opened
from lanemem.config import Settings
from lanemem.errors import UsageError
from lanemem.runs import store
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.orchestrator.start import Options
    from lanemem.runs.plans.plan import Plan

RunId = Annotated[str | None, typer.Argument(help="A run's id, or its start or end. Default: the newest.")]
MaxParallel = Annotated[
    int | None, typer.Option(min=1, help="The most lanes at once. Default: what the machine fits.")
]
MaxAttempts = Annotated[int | None, typer.Option(min=1, help="The most attempts at a feature.")]
Budgets = Annotated[
    list[str] | None, typer.Option("--budget", help="Such as 20usd, '2M tokens' or 8h. May be repeated.")
]
Until = Annotated[str | None, typer.Option(help="End at this local time, such as 07:00.")]

_EXIT_CODES = {"passed": 0, "dry-run": 0, "paused": 3}


def mega(
    who: Who,
    goals: Annotated[list[str] | None, typer.Argument(help="One lane for each goal.")] = None,
    goals_file: Annotated[Path | None, typer.Option(help="A file with one goal on each line.")] = None,
    plan: Annotated[Path | None, typer.Option(help="A TOML plan of lanes and their features.")] = None,
    client: Annotated[str | None, typer.Option(help="The agent: claude, codex or gemini.")] = None,
    model: Annotated[str | None, typer.Option(help="The client's model.")] = None,
    client_args: Annotated[
        str | None, typer.Option(help="More arguments for the client, in one string.")
    ] = None,
    command: Annotated[str | None, typer.Option(help="Or any shell command that reads a prompt.")] = None,
    check: Annotated[str | None, typer.Option(help="Must pass after every feature and every merge.")] = None,
    setup: Annotated[str | None, typer.Option(help="A command that prepares each worktree.")] = None,
    teardown: Annotated[str | None, typer.Option(help="A command that undoes the set-up.")] = None,
    folder: Annotated[
        str | None, typer.Option(help="Run agents and checks in this folder of the repository.")
    ] = None,
    protect: Annotated[
        list[str] | None, typer.Option(help="A path that agents may not change. May be repeated.")
    ] = None,
    features_checklist: Annotated[
        bool,
        typer.Option("--features-checklist", help="Have the agent split each bare goal into features first."),
    ] = False,
    base: Annotated[str, typer.Option(help="The commit that lanes start from.")] = "HEAD",
    max_parallel: MaxParallel = None,
    max_attempts: MaxAttempts = None,
    budgets: Budgets = None,
    until: Until = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the plan; start nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run lanes side by side, and merge what passes into a new branch."""
    import anyio

    from lanemem.clients.base import Launch
    from lanemem.orchestrator import start as orchestrator
    from lanemem.runs.plans import plan as plans

    for name, value in {
        "client": client,
        "command": command,
        "check": check,
        "setup": setup,
        "teardown": teardown,
        "folder": folder,
        "model": model,
    }.items():
        if value is not None and not value.strip():
            raise UsageError(f"--{name} is empty. Give it a value or leave it out.")
    flags = plans.check_launch(Launch(client, command, model, _words(client_args or "")))
    chosen = _choose_plan(goals or [], goals_file, plan)
    chosen.check, chosen.setup = check or chosen.check, setup or chosen.setup
    chosen.teardown = teardown or chosen.teardown
    chosen.protect += map(plans.check_protected, protect or ())
    for lane in chosen.lanes:
        lane.launch = plans.launch_of(lane.launch, chosen.launch, flags)
    options = _options(max_parallel, max_attempts, budgets, until)
    settings = Settings(None, **who)
    start = orchestrator.Start(Path.cwd(), base, folder, features_checklist, dry_run)
    _finish(anyio.run(orchestrator.mega, settings, chosen, options, start), as_json)


def resume(
    who: Who,
    run_id: RunId = None,
    max_parallel: MaxParallel = None,
    max_attempts: MaxAttempts = None,
    budgets: Budgets = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a run after a crash, a pause or an answer. One that was ended on purpose has to be named."""
    import anyio

    from lanemem.orchestrator import start as orchestrator

    options = _options(max_parallel, max_attempts, budgets, until)
    _finish(anyio.run(orchestrator.resume, Settings(None, **who), run_id or who["run"], options), as_json)


def stop(who: Who, run_id: RunId = None, as_json: AsJson = False) -> None:
    """End a run and its processes. Work in progress is kept."""
    import anyio

    from lanemem.orchestrator import start as orchestrator

    state = anyio.run(orchestrator.stop, Settings(None, **who), run_id or who["run"], os.environ)
    if state["status"] != "stopped":
        output.notice("it had ended already.")
    output.report(as_json, state, run_views.run_summary(state))


def list_runs(
    who: Who, limit: Annotated[int, typer.Option(min=1, help="The most runs.")] = 20, as_json: AsJson = False
) -> None:
    """List runs, the newest first."""
    from itertools import islice

    from lanemem.orchestrator import reports

    states = []
    for found in islice(reports.all_readable(Settings(None, **who)), limit):
        if isinstance(found, str):
            output.notice(found)
        else:
            states.append(reports.summary(*found))
    output.report(as_json, {"runs": states}, run_views.run_list(states))


def report(who: Who, run_id: RunId = None, as_json: AsJson = False) -> None:
    """Say what needs you, what merged, what failed and why, what it cost and what was learned."""
    from lanemem.orchestrator import reports

    with opened(who) as session:
        told = reports.report(session, store.find_run(session.settings, run_id or who["run"]))
    output.report(as_json, told, run_views.report(told))


def credit(who: Who, as_json: AsJson = False) -> None:
    """Show what runs have cost, by month, run and lane, against `lanes.monthly_cap`."""
    from lanemem.orchestrator import spending

    spent = spending.credit(Settings(None, **who))
    for problem in spent["problems"]:
        output.notice(problem)
    output.report(as_json, spent, run_views.credit(spent))


def logs(
    who: Who,
    name: Annotated[str, typer.Argument(metavar="LANE", help="In its newest run, unless --run is given.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the lane ends.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Print a client's events as it wrote them.")] = False,
) -> None:
    """Print the output of a lane's agent and checks."""
    from lanemem.runs.logs import lines

    for line in lines(store.find_lane(Settings(None, **who), name, who["run"]), name, follow, raw):
        (output.say_now if follow else output.say)(line)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise UsageError(f"--client-args cannot be read: {error}.") from None


def _choose_plan(goals: list[str], goals_file: Path | None, plan: Path | None) -> "Plan":
    from lanemem.runs.plans import plan as plans
    from lanemem.runs.plans.goals import read_goals

    if plan and (goals or goals_file):
        raise UsageError("give either goals or --plan, not both.")
    if not (plan or goals or goals_file):
        raise UsageError("there is nothing to do. Give goals, --goals-file or --plan.")
    if goals and goals[0].endswith((".toml", ".txt")) and os.path.isfile(goals[0]):
        raise UsageError(f"{goals[0]} is a file. Pass it with --plan or --goals-file.")
    if plan:
        return plans.read_plan(plan)
    return plans.from_goals(goals + (read_goals(goals_file) if goals_file else []))


def _options(
    parallel: int | None, attempts: int | None, budgets: list[str] | None, until: str | None
) -> "Options":
    import logging

    from lanemem.log import make_logger
    from lanemem.orchestrator.start import Options

    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        from lanemem.cli.live_table import live_table

        return Options(
            os.environ,
            make_logger(level=logging.WARNING),
            parallel,
            attempts,
            budgets or [],
            until,
            live_table,
        )
    return Options(os.environ, make_logger(), parallel, attempts, budgets or [], until)


def _finish(state: dict[str, Any], as_json: bool) -> None:
    output.report(as_json, state, run_views.run_summary(state))
    if as_json and state["reason"]:
        output.notice(f"the run is {state['status']}: {state['reason']}")
    raise typer.Exit(_EXIT_CODES.get(state["status"], 1))


def clean(who: Who, as_json: AsJson = False) -> None:
    """Remove the worktrees and branches of lanes that hold no unmerged work."""
    import anyio

    from lanemem.git.repository import open_repository
    from lanemem.orchestrator import cleaning

    repository = anyio.run(open_repository, Path.cwd(), os.environ)
    report = anyio.run(cleaning.clean, Settings(None, **who), repository)
    kept = [f"Kept {entry['branch']}: {entry['reason']}" for entry in report["kept"]]
    output.report(as_json, report, "\n".join([f"Removed {count(len(report['removed']), 'lane')}.", *kept]))
