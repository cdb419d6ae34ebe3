"""Commands that write and read memories."""

from typing import Annotated

import typer

from lanemem.api.memory import KINDS
from lanemem.cli import adding, options, output, recalling
from lanemem.cli.options import AsJson, Filters, Place, Who
from lanemem.text import one_line

Ref = Annotated[str, typer.Argument(help="`agent#id`, or a bare id.")]


def add(
    who: Who,
    place: Place,
    kind: Annotated[str, typer.Argument(help=", ".join(KINDS))],
    text: Annotated[
        list[str], typer.Argument(help="The text, or a title and the text. `-` reads standard input.")
    ],
    title: Annotated[str | None, typer.Option(help="A short heading.")] = None,
    tags: Annotated[str | None, typer.Option(help="Tags, with commas between them.")] = None,
    visibility: Annotated[str | None, typer.Option(help="team (the default), personal or private.")] = None,
    origin: Annotated[
        str | None,
        typer.Option(help="agent (the default), external (strangers' text) or person (your own)."),
    ] = None,
    replaces: Annotated[
        str | None, typer.Option(help="The ref that it replaces, or several with commas.")
    ] = None,
    paths: Annotated[
        list[str] | None, typer.Option("--path", help="A file that it is about. May be repeated.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it is in its store.")] = False,
    is_global: Annotated[
        bool, typer.Option("--global", help="Keep it for yourself, in all of your projects.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Record a memory, and print its ref."""
    adding.add(
        who, kind, text, title, tags, visibility, origin, replaces, wait, as_json, paths, is_global, **place
    )


def recall(
    who: Who,
    filters: Filters,
    query: Annotated[
        list[str] | None, typer.Argument(help="Any text. Put `--` before one that looks like an option.")
    ] = None,
    paths: Annotated[
        list[str] | None, typer.Option("--path", help="Favour this file's memories. May be repeated.")
    ] = None,
    depth: Annotated[str, typer.Option(help="simple, medium or deep: 5, 15 or 50 hits.")] = "medium",
    limit: Annotated[int | None, typer.Option(help="The most hits, in place of a depth.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each signal's share of the score.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find the memories that best match a query."""
    recalling.recall(who, query or [], depth, limit, explain, as_json, paths, **filters)


def search(
    who: Who,
    filters: Filters,
    query: Annotated[
        list[str], typer.Argument(help="A phrase. If nothing has it, its words are searched for.")
    ],
    regex: Annotated[bool, typer.Option("--regex", help="Read the query as a regular expression.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Print whole memories, not excerpts.")] = False,
    limit: Annotated[int, typer.Option(help="The most hits.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Find literal text, whatever its case."""
    with options.project(who) as project:
        answer = project.memory.detailed.search(
            " ".join(query), limit=limit, regex=regex, full=full, **recalling.read_filters(who, filters)
        )
    recalling.print_hits(answer, as_json)


def timeline(
    who: Who,
    filters: Filters,
    limit: Annotated[int, typer.Option(help="The most memories.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List memories, the newest first."""
    with options.project(who) as project:
        answer = project.memory.detailed.timeline(limit=limit, **recalling.read_filters(who, filters))
    recalling.print_hits(answer, as_json)


def context(
    who: Who,
    query: Annotated[
        list[str] | None, typer.Argument(help="What the agent is about to do. Default: its feature.")
    ] = None,
    budget: Annotated[int | None, typer.Option(min=0, help="The most bytes. Default: 8000.")] = None,
    session_id: Annotated[
        str | None, typer.Option("--session", help="Within one, nothing is repeated.")
    ] = None,
    only_relevant: Annotated[
        bool, typer.Option("--only-relevant", help="Give what a hook would, which is often nothing.")
    ] = False,
    paths: Annotated[
        list[str] | None, typer.Option("--path", help="A file in play. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the block for an agent's prompt: its feature, messages, news and related memories."""
    with options.project(who, session=session_id) as project:
        block = project.agent_context.block(
            " ".join(query) if query else None, budget, only_relevant=only_relevant, paths=paths or ()
        )
    if as_json:
        output.emit(block)
    elif block["context"]:
        output.say(block["context"].removesuffix("\n"))


def show(who: Who, ref: Ref, as_json: AsJson = False) -> None:
    """Print one memory, with its history."""
    with options.project(who) as project:
        hit, behind = project.memory.detailed.show(ref)
    output.warn_if_behind(behind)
    details = [f"written {hit['at']}"]
    scope = {"run": hit["run"], "lane": hit["lane"], "user": hit["user"], "app": hit["app"]}
    for key, value in scope.items():
        if value:
            details.append(f"{key} {value}")
    if hit["verified_at"]:
        details.append(f"verified {hit['verified_at']} by {hit['verified_by']}")
    lines = [recalling.describe(hit), " | ".join(details)]
    if hit["history"]:
        lines.append("History:")
    for version in hit["history"]:
        state = "current" if version["current"] else "replaced"
        text = one_line(version["text"], 200)
        lines.append(f"  {version['at'][:19]}Z  {state:8}  {version['ref']}: {text}")
    output.report(as_json, hit, "\n".join(lines))


def verify(
    who: Who,
    ref: Ref,
    by: Annotated[str | None, typer.Option(help="Who checked it. Default: the agent.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that a memory still holds, which makes it fresh again."""
    with options.project(who) as project:
        hit = project.memory.verify(ref, by=by)
    output.report(as_json, hit.to_dict(), f"Verified {hit.ref}.")
