"""Commands that write and read memories."""

from typing import Annotated

import typer

from lanemem.cli import adding, output, recalling
from lanemem.cli.options import AsJson, Who
from lanemem.client.overview import Export
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.identity import SCOPE_KEYS
from lanemem.memory.kinds import KINDS
from lanemem.text import count

Ref = Annotated[str, typer.Argument(help="`agent#id`, or a bare id.")]


def add(
    who: Who,
    kind: Annotated[str, typer.Argument(help=", ".join(KINDS))],
    text: Annotated[
        list[str], typer.Argument(help="The text, or a title and the text. `-` reads standard input.")
    ],
    title: Annotated[str | None, typer.Option(help="A short heading.")] = None,
    tags: Annotated[str | None, typer.Option(help="Tags, with commas between them.")] = None,
    visibility: Annotated[str | None, typer.Option(help="team (the default), personal or private.")] = None,
    origin: Annotated[
        str | None, typer.Option(help="agent (the default), or external for strangers' text.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it is in its store.")] = False,
    as_json: AsJson = False,
) -> None:
    """Record a memory, and print its ref."""
    adding.add(who, kind, text, title, tags, visibility, origin, wait, as_json)


def recall(
    who: Who,
    query: Annotated[
        list[str], typer.Argument(help="Any text. Put `--` before one that looks like an option.")
    ],
    depth: Annotated[str, typer.Option(help="simple, medium or deep: 5, 15 or 50 hits.")] = "medium",
    limit: Annotated[int | None, typer.Option(help="The most hits, in place of a depth.")] = None,
    author: Annotated[str | None, typer.Option("--from", help="Only what this agent wrote.")] = None,
    no_stale: Annotated[bool, typer.Option("--no-stale", help="Leave out stale memories.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find the memories that best match a query."""
    recalling.recall(who, query, depth, limit, author, no_stale, as_json)


def show(who: Who, ref: Ref, as_json: AsJson = False) -> None:
    """Print one memory."""
    with Session(Settings(None, **who)) as session:
        hit, behind = session.ask(session.show_request(ref))
    output.warn_if_behind(behind)
    details = [f"written {hit['at']}", *(f"{key} {hit[key]}" for key in SCOPE_KEYS if hit[key])]
    if hit["verified_at"]:
        details.append(f"verified {hit['verified_at']} by {hit['verified_by']}")
    output.report(as_json, hit, f"{recalling.describe(hit)}\n{' | '.join(details)}")


def verify(
    who: Who,
    ref: Ref,
    by: Annotated[str | None, typer.Option(help="Who checked it. Default: the agent.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that a memory still holds, which makes it fresh again."""
    with Session(Settings(None, **who)) as session:
        hit = session.verify(ref, by)
    output.report(as_json, hit.to_dict(), f"Verified {hit.ref}.")


def export(
    who: Who,
    everything: Annotated[bool, typer.Option("--all", help="Include what the caller may not see.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print all agents' memories and messages as JSON Lines."""
    with Session(Settings(None, **who)) as session:
        rows = Export(session, everything)
        for row in rows:
            output.emit(row)
    if rows.hidden:
        output.notice(f"left out {count(rows.hidden, 'row')} that you may not see. --all includes them.")
    if rows.problems:
        raise LanememError(f"the export is incomplete: {' '.join(rows.problems)}")
