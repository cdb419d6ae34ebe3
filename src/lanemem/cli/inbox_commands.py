"""Commands for the inbox."""

from typing import Annotated

import typer

from lanemem import times
from lanemem.api.inbox import Message, needs_person
from lanemem.cli import options, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.identity import MAIN
from lanemem.text import count, indented, one_line


def post(
    who: Who,
    title: Annotated[str, typer.Argument(help="One line.")],
    body: Annotated[str | None, typer.Option(help="The details. `-` reads standard input.")] = None,
    source: Annotated[str | None, typer.Option(help="Where it comes from. Default: the agent.")] = None,
    to: Annotated[str, typer.Option(help="The agent or lane that it is for.")] = MAIN,
    significant: Annotated[bool, typer.Option("--significant", help="Mark it as worth keeping.")] = False,
    needs_person: Annotated[
        bool, typer.Option("--needs-person", help="Have `heartbeat` leave it unread.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Send a message, and print its id."""
    with options.project(who) as project:
        if body:
            body = text_or_input(body)
        sent = project.inbox.send(
            title, body, to=to, source=source, significant=significant, needs_person=needs_person
        )
    output.report(as_json, sent, sent["id"])


def list_unread(who: Who, as_json: AsJson = False) -> None:
    """List the agent's messages that are not yet acknowledged."""
    with options.project(who) as project:
        messages, behind = project.inbox.unread()
    output.warn_if_behind(behind)
    value = {"messages": messages, "behind": behind is not None}
    output.report(as_json, value, _listing(messages, "No messages."))


def acknowledge(
    who: Who, ids: Annotated[list[str], typer.Argument(help="The messages' ids.")], as_json: AsJson = False
) -> None:
    """Acknowledge messages, so that they are listed no more."""
    with options.project(who) as project:
        done = project.inbox.acknowledge(ids)
    output.report(as_json, {"acknowledged": done}, f"Acknowledged {count(done, 'message')}.")


def process(who: Who, as_json: AsJson = False) -> None:
    """Turn each message into a memory, and acknowledge it."""
    with options.project(who) as project:
        done = project.inbox.process()
    output.report(as_json, done, f"Processed {count(done['processed'], 'message')}.")


def wait(
    who: Who,
    timeout: Annotated[
        str | None, typer.Option(help="Give up after this long, such as 90s or 2h, and exit 1.")
    ] = None,
    only_new: Annotated[bool, typer.Option("--new", help="Pass over what is unread already.")] = False,
    as_json: AsJson = False,
) -> None:
    """Wait until there is an unread message, and list it. Nothing is acknowledged."""
    seconds = None
    if timeout is not None:
        seconds = times.duration("--timeout", timeout)
    with options.project(who) as project:
        messages = project.inbox.wait(seconds, only_new=only_new)
    output.report(as_json, {"messages": messages}, _listing(messages, "Nothing arrived."))
    if not messages:
        raise typer.Exit(1)


def describe(message: Message) -> str:
    parts = [message["id"], f"from {one_line(message['source'], 300)}", times.age(times.parse(message["at"]))]
    if message["significant"]:
        parts.append("significant")
    if needs_person(message):
        parts.append("needs a person")
    return " | ".join(parts) + "\n" + indented(f"{message['title']}\n{message['body']}".strip())


def _listing(messages: list[Message], otherwise: str) -> str:
    if not messages:
        return otherwise
    return "\n\n".join(describe(message) for message in messages)
