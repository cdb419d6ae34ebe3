"""Commands for the inbox."""

from typing import Annotated

import typer

from lanemem import times
from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who, opened
from lanemem.identity import MAIN
from lanemem.inbox import messages as inbox
from lanemem.memory.hits import Record
from lanemem.text import count, one_line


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
    with opened(who) as session:
        fields = {"source": source, "significant": significant, "needs_person": needs_person}
        inbox.collect(session, output.notice)
        message_id, state = inbox.post(session, title, body and text_or_input(body), to, **fields)
        inbox.notify(session, output.notice)
    output.report(as_json, {"id": message_id, "state": state}, message_id)


def list_unread(who: Who, as_json: AsJson = False) -> None:
    """List the agent's messages that are not yet acknowledged."""
    with opened(who) as session:
        inbox.collect(session, output.notice)
        messages, behind = inbox.unread(session)
    output.warn_if_behind(behind)
    readable = "\n\n".join(map(describe, messages)) or "No messages."
    output.report(as_json, {"messages": messages, "behind": behind is not None}, readable)


def acknowledge(
    who: Who, ids: Annotated[list[str], typer.Argument(help="The messages' ids.")], as_json: AsJson = False
) -> None:
    """Acknowledge messages, so that they are listed no more."""
    with opened(who) as session:
        inbox.collect(session, output.notice)
        done = inbox.acknowledge(session, ids)
    output.report(as_json, {"acknowledged": done}, f"Acknowledged {count(done, 'message')}.")


def process(who: Who, as_json: AsJson = False) -> None:
    """Turn each message into a memory, and acknowledge it."""
    with opened(who) as session:
        inbox.collect(session, output.notice)
        messages, behind = inbox.unread(session)
        done = inbox.process(session, messages, output.notice)
    output.warn_if_behind(behind)
    output.report(
        as_json, {"processed": done, "behind": behind is not None}, f"Processed {count(done, 'message')}."
    )


def wait(
    who: Who,
    timeout: Annotated[
        str | None, typer.Option(help="Give up after this long, such as 90s or 2h, and exit 1.")
    ] = None,
    only_new: Annotated[bool, typer.Option("--new", help="Pass over what is unread already.")] = False,
    as_json: AsJson = False,
) -> None:
    """Wait until there is an unread message, and list it. Nothing is acknowledged."""
    seconds = None if timeout is None else times.duration("--timeout", timeout)
    with opened(who) as session:
        messages = inbox.wait(session, seconds, only_new, output.notice)
    output.report(as_json, {"messages": messages}, "\n\n".join(map(describe, messages)) or "Nothing arrived.")
    raise typer.Exit(0 if messages else 1)


def describe(message: Record) -> str:
    parts = [message["id"], f"from {one_line(message['source'], 300)}", times.age(times.parse(message["at"]))]
    parts += ["significant"] if message["significant"] else []
    parts += ["needs a person"] if inbox.needs_person(message) else []
    return " | ".join(parts) + "\n" + output.indented(f"{message['title']}\n{message['body']}".strip())
