"""Commands that join lanemem to a coding agent."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.hooks import entry
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.api.connections import CheckReport, ConnectionReport
    from lanemem.api.project import Project

_CLIENTS = "claude, codex, gemini, cursor, copilot or opencode."
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


def connect(
    who: Who,
    client: Annotated[str | None, typer.Argument(help=_CLIENTS)] = None,
    command: Annotated[
        str | None, typer.Option(help="How the client starts lanemem. Default: this one.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also replace instructions that you edited.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Propose changes to what is outdated.")] = False,
    ack: Annotated[bool, typer.Option("--ack", help="Do not propose the present changes again.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Register the MCP server, hooks, instructions and skill with a client, for this project."""
    with options.project(who) as project:
        if check or ack:
            checked = project.connections.check(
                client, command=command, identity=who, ack=ack and not dry_run
            )
            output.report(as_json, checked, _check_text(checked, client))
            return
        report = project.connections.connect(
            client, command=command, identity=who, force=force, dry_run=dry_run
        )
        output.report(as_json, report, _changes_text(report, "Already connected."))
        is_watched = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
        if report.get("offers_import") and is_watched and not dry_run:
            _offer_import(project)


def _offer_import(project: "Project") -> None:
    from lanemem.api.data import NEWEST_COMMITS
    from lanemem.cli.importing import import_text, run_import

    with suppress(typer.Abort):  # The connection stands in any case.
        if typer.confirm("Import the history now?", default=True):
            output.say(import_text(run_import(project.data, None, True, NEWEST_COMMITS, False)))


def disconnect(
    who: Who,
    client: Annotated[str, typer.Argument(help=_CLIENTS)],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Take out what `connect` put in. The memory stays."""
    with options.project(who) as project:
        report = project.connections.disconnect(client, dry_run=dry_run)
    output.report(as_json, report, _changes_text(report, "Not connected."))


def _check_text(report: "CheckReport", client: str | None) -> str:
    if report["acknowledged"]:
        return f"Silenced {count(len(report['changes']), 'proposal')}."
    if report["changes"]:
        lines = [change["diff"] for change in report["changes"]]
        commands = " and ".join(f"`{command}`" for command in report["commands"])
        lines.append(f"To make these changes, run {commands}. `lanemem connect --ack` silences them.")
        return "\n".join(lines)
    if report["clients"]:
        return "Up to date."
    if client:
        return f"{client} is not connected here."
    return "No client is connected here."


def _changes_text(report: "ConnectionReport", if_unchanged: str) -> str:
    lines = []
    for change in report["changes"]:
        if report["dry_run"]:
            lines += [f"Would {change['action']} {change['file']}", change["diff"]]
        else:
            lines.append(f"{change['action'].capitalize()}d {change['file']}")
    if not lines:
        lines.append(if_unchanged)
    return "\n".join(lines + report["notes"])


def mcp(
    who: Who,
    tools: Annotated[
        str | None, typer.Option(help="Tools beside the default ones, with commas between them, or `all`.")
    ] = None,
) -> None:
    """Serve the Model Context Protocol on standard input and output."""
    from lanemem.mcp.server import make_server

    wanted = None
    if tools is not None:
        wanted = tools.replace(",", " ").split()
    with options.project(who) as project:
        make_server(project, wanted).run()


def hook(who: Who) -> None:
    """Answer one hook of a connected client, read from standard input. Always exits 0."""
    entry.run(who)


def capture(
    who: Who, path: Annotated[str, typer.Argument(help="The file that was edited.")], as_json: AsJson = False
) -> None:
    """Record an edit that no hook saw. Only the path is kept."""
    with options.project(who) as project:
        captured = project.agent_context.capture(path)
    readable = captured["ref"] or "Not captured: it was a moment ago, or hooks.capture_days is 0."
    output.report(as_json, captured, readable)
