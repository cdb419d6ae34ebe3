"""Commands that run lanes and work on their checklists.

The orchestrator is imported inside the commands that need it, since it would slow all the others.
"""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from lanemem.cli import output
from lanemem.cli.options import AsJson, Who
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.lanes import current, runs
from lanemem.lanes import plan as plans
from lanemem.lanes.checklist import Checklist
from lanemem.text import count, one_line


def mega(
    who: Who,
    goals: Annotated[list[str] | None, typer.Argument(help="One lane for each goal.")] = None,
    goals_file: Annotated[Path | None, typer.Option(help="A file with one goal on each line.")] = None,
    plan: Annotated[Path | None, typer.Option(help="A TOML plan of lanes and their features.")] = None,
    command: Annotated[
        str | None, typer.Option(help="The agent: a shell command that reads a prompt.")
    ] = None,
    check: Annotated[str | None, typer.Option(help="Must pass after every feature and every merge.")] = None,
    base: Annotated[str, typer.Option(help="The commit that lanes start from.")] = "HEAD",
    max_parallel: Annotated[int | None, typer.Option(min=1, help="The most lanes at once.")] = None,
    max_attempts: Annotated[int | None, typer.Option(min=1, help="The most attempts at a feature.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the plan; start nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run lanes side by side, and merge what passes into a new branch."""
    import anyio

    from lanemem.log import make_logger
    from lanemem.orchestrator import mega as orchestrator

    if not (command or "").strip() and not dry_run:
        raise UsageError(
            "name the agent with --command, a shell command that reads its prompt on standard input."
        )
    if check is not None and not check.strip():
        raise UsageError("--check is empty. Give it a command or leave it out.")
    chosen = _choose_plan(goals or [], goals_file, plan)
    chosen.check = check or chosen.check
    options = orchestrator.Options(
        command or "", Path.cwd(), os.environ, base, max_parallel, max_attempts, dry_run
    )
    report = anyio.run(orchestrator.mega, Settings(None, **who), chosen, options, make_logger())
    output.report(as_json, report, _describe_run(report))
    if report["status"] not in ("passed", "dry-run"):
        raise typer.Exit(1)


def _choose_plan(goals: list[str], goals_file: Path | None, plan: Path | None) -> plans.Plan:
    if plan and (goals or goals_file):
        raise UsageError("give either goals or --plan, not both.")
    if not (plan or goals or goals_file):
        raise UsageError("there is nothing to do. Give goals, --goals-file or --plan.")
    if goals and goals[0].endswith((".toml", ".txt")) and os.path.isfile(goals[0]):
        raise UsageError(f"{goals[0]} is a file. Pass it with --plan or --goals-file.")
    if plan:
        return plans.read_plan(plan)
    return plans.from_goals(goals + (plans.read_goals(goals_file) if goals_file else []))


def _describe_run(report: dict[str, Any]) -> str:
    is_dry = report["status"] == "dry-run"
    lines = [
        f"Would start from {report['base'][:12]}:" if is_dry else f"Run {report['run']} {report['status']}."
    ]
    width = max(len(lane["name"]) for lane in report["lanes"])
    for lane in report["lanes"]:
        remarks = f", {lane['unverified']} unverified" if lane["unverified"] else ""
        remarks += f", after {', '.join(lane['after'])}" if is_dry and lane["after"] else ""
        lines.append(
            f"  {lane['name']:{width}}  {lane['status']:8}  {lane['passing']}/{lane['total']} pass{remarks}"
        )
        lines += [output.indented(note) for note in lane["notes"]]
    if not is_dry:
        lines.append(f"Review the merged work with: git log -p {report['base'][:12]}..{report['branch']}")
    return "\n".join(lines)


def show(
    who: Who,
    lane_or_file: Annotated[str | None, typer.Argument(help="Inside a lane, the default is its own.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a checklist, and which feature is next."""
    checklist = Checklist.read(_checklist_path(who, lane_or_file or who["lane"]))
    upcoming = checklist.next
    lines = [f"{checklist.passing} of {count(len(checklist.features), 'feature')} pass."]
    for feature in checklist.features:
        state = (
            "passes"
            if feature.passes
            else "blocked"
            if feature.blocker
            else "next"
            if feature is upcoming
            else ""
        )
        reason = f" ({one_line(feature.blocker, 200)})" if feature.blocker else ""
        lines.append(f"  {state:7}  {feature.id}: {one_line(feature.description, 200)}{reason}")
    output.report(as_json, checklist.summary(), "\n".join(lines))


def _checklist_path(who: Who, lane_or_file: str | None) -> Path:
    if lane_or_file is None:
        if not os.environ.get("LANEMEM_FEATURES"):
            raise UsageError("name a lane or a file.")
        return Path(current.own_checklist())
    try:
        # A lane wins over a file of the same name; `./name` says that the file is meant.
        return runs.find_checklist(Settings(None, **who).home, lane_or_file, who["run"])
    except LanememError:
        if os.path.exists(lane_or_file):
            return Path(lane_or_file)
        raise


def claim(who: Who, as_json: AsJson = False) -> None:
    """As a lane's agent, say that the current feature is done. The supervisor's checks still decide."""
    feature_id = current.claim()
    output.report(
        as_json, {"id": feature_id, "claimed": True}, f"Claimed {feature_id}. Exit, and it is checked."
    )


def block(
    who: Who, reason: Annotated[str, typer.Argument(help="What is in the way.")], as_json: AsJson = False
) -> None:
    """As a lane's agent, give up the current feature."""
    feature_id = current.block(reason)
    output.report(
        as_json, {"id": feature_id, "blocked": True}, f"Blocked {feature_id}. Exit, and main is told."
    )


def clean(who: Who, as_json: AsJson = False) -> None:
    """Remove the worktrees and branches of lanes whose work is merged."""
    import anyio

    from lanemem.lanes import cleaning, git

    repository = anyio.run(git.open_repository, Path.cwd(), os.environ)
    report = anyio.run(cleaning.clean, Settings(None, **who).home, repository)
    kept = [f"Kept {entry['branch']}: {entry['reason']}" for entry in report["kept"]]
    output.report(as_json, report, "\n".join([f"Removed {count(len(report['removed']), 'lane')}.", *kept]))


def demo(
    who: Who,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the scratch repository to look at.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run three lanes with a scripted agent, in a scratch repository."""
    from lanemem.demo.tour import run_demo

    report = run_demo(keep, say=output.progress if as_json else output.say_now)
    if as_json:
        output.emit(report)
