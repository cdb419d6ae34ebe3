"""Commands for the main session's workspace: its files and the heartbeat."""

from pathlib import Path
from typing import Annotated

import typer

from lanemem.api.workspace import Tick
from lanemem.cli import inbox_commands, loop_commands, options, output
from lanemem.cli.options import AsJson, Who
from lanemem.errors import LanememError
from lanemem.text import count


def init(
    who: Who,
    workspace: Annotated[
        bool, typer.Option("--workspace", help="Also MEMORY.md, memory/ and the instructions.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make the home and, with --workspace, the files that agents read and write."""
    with options.project(who) as project:
        made = project.workspace.init(files=workspace)
    lines = [f"The home is {made['home']}"]
    for name in made["written"]:
        lines.append(f"Wrote {name}")
    if workspace:
        lines.append("The inbox and `lanemem heartbeat` now keep these files current.")
    output.report(as_json, made, "\n".join(lines))


def render(
    who: Who,
    audience: Annotated[
        str | None, typer.Option(help="direct, or shared to leave out what is personal or private.")
    ] = None,
    folder: Annotated[Path | None, typer.Option(help="Another folder than the workspace.")] = None,
    allow_tracked: Annotated[
        bool,
        typer.Option(
            "--allow-tracked", help="Write personal and private text even where git would commit it."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write the daily logs, MEMORY.md, topics and the other workspace files.

    What people wrote there stays.
    """
    with options.project(who, audience=audience) as project:
        rendered = project.workspace.render(folder, allow_tracked=allow_tracked)
    output.report(as_json, rendered, f"Wrote {count(len(rendered['written']), 'file')}.")
    if rendered["problems"]:
        raise LanememError(" ".join(rendered["problems"]))


def beat(who: Who, as_json: AsJson = False) -> None:
    with options.project(who) as project:
        tick = project.workspace.heartbeat()
    output.report(as_json, tick, _describe(tick))
    if tick["problems"]:
        raise LanememError(" ".join(tick["problems"]))


def done(who: Who, name: Annotated[str, typer.Argument(help="The check.")], as_json: AsJson = False) -> None:
    """Note that a check has just been done."""
    with options.project(who) as project:
        output.report(as_json, project.workspace.note_check(name), f"Noted {name}.")


def _describe(tick: Tick) -> str:
    lines = [f"Processed {count(tick['processed'], 'message')}."]
    if tick["jobs"]:
        lines.append(f"Started the jobs: {', '.join(tick['jobs'])}")
    if tick["imported"]:
        lines.append(f"Took in {count(tick['imported'], 'memory', 'memories')} from the workspace.")
    if tick["due"]:
        lines.append(f"Due: {', '.join(tick['due'])}. After each, run `lanemem heartbeat done NAME`.")
    else:
        lines.append("No check is due.")
    if tick["needs_you"]:
        lines += ["", "Needs you:"]
        for message in tick["needs_you"]:
            lines.append(inbox_commands.describe(message))
    if tick["loops"]:
        lines += ["", "Open loops:"]
        for loop in tick["loops"]:
            lines.append(loop_commands.describe(loop))
    return "\n".join(lines)
