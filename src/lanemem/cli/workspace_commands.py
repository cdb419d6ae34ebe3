"""Commands for the main session's workspace: its files and the heartbeat."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lanemem.access.session import Session
from lanemem.cli import inbox_commands, loop_commands, output
from lanemem.cli.options import AsJson, Who, opened
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.orchestrator import heartbeat
from lanemem.text import count
from lanemem.workspace import checks, layout, rendering


def init(
    who: Who,
    workspace: Annotated[
        bool, typer.Option("--workspace", help="Also MEMORY.md, memory/ and the instructions.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make the home and, with --workspace, the files that agents read and write."""
    home = Settings(None, **who).home
    home.make()
    made = layout.create(home) if workspace else []
    lines = [f"The home is {home.path}", *(f"Wrote {name}" for name in made)]
    lines += ["The inbox and `lanemem heartbeat` now keep these files current."] if workspace else []
    value = {"home": home.path, "workspace": home.workspace() if workspace else None, "written": made}
    output.report(as_json, value, "\n".join(lines))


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
    with Session(Settings(None, **who, audience=audience)) as session:
        done = rendering.render(
            session,
            (folder or Path(session.settings.home.workspace())).resolve(),
            allow_tracked=allow_tracked,
        )
    output.report(as_json, asdict(done), f"Wrote {count(len(done.written), 'file')}.")
    for omission in done.omissions():
        output.notice(omission)
    if done.problems:
        raise LanememError(" ".join(done.problems))


def beat(who: Who, as_json: AsJson = False) -> None:
    with opened(who) as session:
        tick = heartbeat.tick(session, output.notice)
    lines = [f"Processed {count(tick['processed'], 'message')}."]
    lines += [f"Started the jobs: {', '.join(tick['jobs'])}"] if tick["jobs"] else []
    lines += (
        [f"Took in {count(tick['imported'], 'memory', 'memories')} from the workspace."]
        if tick["imported"]
        else []
    )
    lines += [
        f"Due: {', '.join(tick['due'])}. After each, run `lanemem heartbeat done NAME`."
        if tick["due"]
        else "No check is due."
    ]
    lines += ["", "Needs you:", *map(inbox_commands.describe, tick["needs_you"])] if tick["needs_you"] else []
    lines += ["", "Open loops:", *map(loop_commands.describe, tick["loops"])] if tick["loops"] else []
    output.report(as_json, tick, "\n".join(lines))
    if tick["problems"]:
        raise LanememError(" ".join(tick["problems"]))


def done(who: Who, name: Annotated[str, typer.Argument(help="The check.")], as_json: AsJson = False) -> None:
    """Note that a check has just been done."""
    at = checks.stamp(Settings(None, **who), name)
    output.report(as_json, {"checks": {name: at}}, f"Noted {name}.")
