"""Commands for the inbox."""

from typing import Annotated

import typer

from lanemem import times
from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.identity import MAIN
from lanemem.memory.hits import Record
from lanemem.orchestrator import inbox
from lanemem.text import count, one_line


def post(
    who: Who,
    title: Annotated[str, typer.Argument(help="One line.")],
    body: Annotated[str | None, typer.Option(help="The details. `-` reads standard input.")] = None,
    source: Annotated[str | None, typer.Option(help="Where it comes from. Default: the agent.")] = None,
    to: Annotated[str, typer.Option(help="The agent that it is for.")] = MAIN,
    significant: Annotated[bool, typer.Option("--significant", help="Mark it as worth keeping.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a message, and print its id."""
    with Session(Settings(None, **who)) as session:
        message_id, state = session.post(title, body and text_or_input(body), source, to, significant)
    output.report(as_json, {"id": message_id, "state": state}, message_id)


def list_unread(who: Who, as_json: AsJson = False) -> None:
    """List the agent's messages that are not yet acknowledged."""
    with Session(Settings(None, **who)) as session:
        messages, behind = inbox.unread(session)
    output.warn_if_behind(behind)
    readable = "\n\n".join(map(_describe, messages)) or "No messages."
    output.report(as_json, {"messages": messages, "behind": behind is not None}, readable)


def acknowledge(
    who: Who, ids: Annotated[list[str], typer.Argument(help="The messages' ids.")], as_json: AsJson = False
) -> None:
    """Acknowledge messages, so that they are listed no more."""
    with Session(Settings(None, **who)) as session:
        done = inbox.acknowledge(session, ids)
    output.report(as_json, {"acknowledged": done}, f"Acknowledged {count(done, 'message')}.")


def process(who: Who, as_json: AsJson = False) -> None:
    """Turn each message into a memory, and acknowledge it."""
    with Session(Settings(None, **who)) as session:
        done, behind = inbox.process(session)
    output.warn_if_behind(behind)
    output.report(
        as_json, {"processed": done, "behind": behind is not None}, f"Processed {count(done, 'message')}."
    )


def _describe(message: Record) -> str:
    parts = [message["id"], f"from {one_line(message['source'], 300)}", times.age(times.parse(message["at"]))]
    parts += ["significant"] if message["significant"] else []
    return " | ".join(parts) + "\n" + output.indented(f"{message['title']}\n{message['body']}".strip())
