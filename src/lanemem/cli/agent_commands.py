"""Commands that join lanemem to a coding agent."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lanemem.access.session import Session
from lanemem.cli import output
from lanemem.cli.options import AsJson, Who, opened
from lanemem.clients import wiring
from lanemem.config import Settings
from lanemem.context.captures import Capturer
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.home import Home
from lanemem.hooks import entry
from lanemem.learning import skills
from lanemem.redaction import redact
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.connect.project import Change, Project

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


def connect(
    who: Who,
    client: Annotated[str | None, typer.Argument(help="claude, codex or gemini.")] = None,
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
    from lanemem.connect.project import TRUST

    project = _project(who, command)
    if check or ack:
        _check(project, client, ack and not dry_run, as_json)
        return
    client = _known(client)
    changes = project.to_connect(client, force, repoint=bool(command) or any(who.values()))
    notes = [TRUST[client], *project.obstacles(client)]
    if not dry_run:
        project.note_what_is_theirs(client)
        project.note_instruction_file(client)
        project.apply(changes)
        with (
            suppress(LanememError),
            opened(who) as session,
        ):  # Connecting must work while the memory does not.
            skills.install_approved(session)
        notes += [
            f"{change.file} has your edits, and was kept. `lanemem connect --check` compares it."
            for change in project.proposals(client)
        ]
    if changes and not command and os.path.isabs(wiring.program()[0]):
        notes.append("The files name lanemem by its path here. To commit them, add `--command lanemem`.")
    _report(client, changes, dry_run, as_json, notes, "Already connected.")


def disconnect(
    who: Who,
    client: Annotated[str, typer.Argument(help="claude, codex or gemini.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Take out what `connect` put in. The memory stays."""
    project = _project(who, None)
    changes = project.to_disconnect(_known(client))
    if not dry_run:
        project.apply(changes)
        project.note_disconnected(client)
    _report(client, changes, dry_run, as_json, [], "Not connected.")


def _known(client: str | None) -> str:
    if client is None:
        raise UsageError(f"name the client: {', '.join(wiring.CLIENTS)}.")
    if client not in wiring.CLIENTS:
        raise UsageError(unknown("client", client, wiring.CLIENTS))
    return client


def _project(who: Who, command: str | None) -> "Project":
    from lanemem.connect.project import Project

    home = Settings(None, **who).home
    try:
        program = wiring.program() if command is None else shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--command cannot be read: {error}.") from None
    if "$" in (command or ""):
        raise UsageError("--command cannot hold a variable, since clients start the server without a shell.")
    if not program or os.path.basename(program[-1]) != "lanemem":
        raise UsageError("--command must end in lanemem, like `lanemem` or `uv run lanemem`.")
    flags = [part for key, value in who.items() if value for part in (f"--{key}", value)]
    return Project(Path(Home(os.devnull).checkout() or "."), home, program, flags)


def _check(project: "Project", client: str | None, ack: bool, as_json: bool) -> None:
    named = [_known(client)] if client else wiring.CLIENTS
    clients = [name for name in named if project.is_connected(name)]
    changes = [change for name in clients for change in project.proposals(name)]
    lines = [redact(change.diff) for change in changes]
    lines.append("`lanemem connect CLIENT --force` makes these changes, and `--ack` silences them.")
    if ack:
        project.acknowledge(changes)
        lines = [f"Silenced {count(len(changes), 'proposal')}."]
    elif not changes:
        lines = [
            "Up to date." if clients else f"{client or 'No client'} is {'not ' * bool(client)}connected here."
        ]
    value = {"clients": clients, "changes": _listed(changes), "acknowledged": ack}
    output.report(as_json, value, "\n".join(lines))


def _report(
    client: str, changes: list["Change"], dry_run: bool, as_json: bool, notes: list[str], unchanged: str
) -> None:
    lines = [
        f"Would {c.action} {c.file}\n{redact(c.diff)}" if dry_run else f"{c.action.capitalize()}d {c.file}"
        for c in changes
    ]
    value = {"client": client, "dry_run": dry_run, "changes": _listed(changes), "notes": notes}
    output.report(as_json, value, "\n".join([*(lines or [unchanged]), *notes]))


def _listed(changes: list["Change"]) -> list[dict[str, str]]:
    return [{"file": change.file, "action": change.action, "diff": redact(change.diff)} for change in changes]


def mcp(
    who: Who,
    tools: Annotated[
        str | None, typer.Option(help="Tools beside the default ones, with commas between them, or `all`.")
    ] = None,
) -> None:
    """Serve the Model Context Protocol on standard input and output."""
    from lanemem.mcp.server import make_server

    settings = Settings(None, **who)
    wanted = settings["mcp.tools"] if tools is None else tools.replace(",", " ").split()
    with Session(settings) as session:
        make_server(session, wanted).run()


def hook(who: Who) -> None:
    """Answer one hook of Claude Code, Codex or Gemini CLI, read from standard input. Always exits 0."""
    entry.run(who)


def capture(
    who: Who, path: Annotated[str, typer.Argument(help="The file that was edited.")], as_json: AsJson = False
) -> None:
    """Record an edit that no hook saw. Only the path is kept."""
    ref = Capturer(Settings(None, **who)).existing_file(path)
    readable = ref or "Not captured: it was a moment ago, or hooks.capture_days is 0."
    output.report(as_json, {"ref": ref, "captured": ref is not None}, readable)
