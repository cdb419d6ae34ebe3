"""Commands for the main session's workspace: its files, the heartbeat, and posts."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lanemem import times
from lanemem.cli import inbox_commands, loop_commands, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who, opened
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.memory.hits import Record
from lanemem.orchestrator import heartbeat, posting
from lanemem.text import count, one_line
from lanemem.workspace import checks, layout, rendering

ClaimId = Annotated[str, typer.Argument(metavar="ID", help="As `post claim` printed it.")]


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
    to: Annotated[Path | None, typer.Option(help="Another folder than the workspace.")] = None,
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
            session, (to or Path(session.settings.home.workspace())).resolve(), allow_tracked=allow_tracked
        )
    output.report(as_json, asdict(done), f"Wrote {count(len(done.written), 'file')}.")
    for omission in done.omissions():
        output.notice(omission)
    if done.problems:
        raise LanememError(" ".join(done.problems))


def beat(who: Who, context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand:
        return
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
    output.report(as_json, {"name": name, "at": at}, f"Noted {name}.")


def claim(
    who: Who,
    platform: Annotated[str, typer.Argument(help="Where it is to be posted.")],
    text: Annotated[str, typer.Argument(help="`-` reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Claim a post, and print the claim's id. Exits 1 if nearly the same was posted or claimed there."""
    with opened(who) as session:
        answer = posting.claim(session, platform, text_or_input(text))
    output.report(
        as_json, answer, answer["id"] or f"Do not post it. There is this:\n{_describe(answer['earlier'])}"
    )
    raise typer.Exit(0 if answer["claimed"] else 1)


def posted(
    who: Who,
    claim_id: ClaimId,
    url: Annotated[str | None, typer.Argument(help="The post's link.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that a claimed post was made."""
    with opened(who) as session:
        post = posting.settle(session, claim_id, "posted", url)
        rendering.refresh(session)
    output.report(as_json, post, f"Recorded the post on {post['platform']}.")


def release(who: Who, claim_id: ClaimId, as_json: AsJson = False) -> None:
    """Give up a claim before it expires."""
    with opened(who) as session:
        output.report(as_json, posting.settle(session, claim_id, "released"), "Released.")


def list_posts(
    who: Who,
    platform: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what is posted or claimed."""
    with opened(who) as session:
        found = [post for post in posting.listed(session, platform) if post["status"] != "released"]
    output.report(as_json, {"posts": found}, "\n".join(map(_describe, found)) or "No posts.")


def _describe(post: Record) -> str:
    parts = (
        post["id"],
        post["platform"],
        f"{post['status']} by {post['agent']}",
        times.age(times.parse(post["at"])),
        post["url"],
    )
    return " | ".join(filter(None, parts)) + "\n" + output.indented(one_line(post["text"], 300))
