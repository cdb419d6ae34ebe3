"""Commands for dead letters."""

from functools import partial
from typing import Annotated

import typer

from lanemem.api.maintenance import Letter, Retried
from lanemem.cli import options, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.draining import report_counts
from lanemem.cli.options import AsJson, Who
from lanemem.errors import UsageError
from lanemem.text import count, one_line

Ids = Annotated[list[str] | None, typer.Argument(help="The letters' ids.")]
Everything = Annotated[bool, typer.Option("--all", help="Every dead letter.")]


def list_letters(who: Who, as_json: AsJson = False) -> None:
    """List the dead letters, each with its reason."""
    with options.project(who) as project:
        letters = project.maintenance.dead_letters()
    readable = "\n\n".join(_describe(letter) for letter in letters)
    output.report(as_json, {"dead_letters": letters}, readable or "No dead letters.")


def retry(
    who: Who,
    ids: Ids = None,
    everything: Everything = False,
    line: Annotated[
        str | None, typer.Option(help="A corrected line for one letter. `-` reads standard input.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Queue dead letters again. Those that still fail are kept."""
    ids = ids or []
    if line is not None:
        # Refused before standard input is read, which would wait at a terminal.
        if len(ids) != 1 or not line.strip():
            raise UsageError("--line needs one id and a line that is not empty.")
        line = text_or_input(line)
    with options.project(who) as project:
        operation = partial(project.maintenance.retry_dead_letters, ids, everything=everything, line=line)
        report_counts(operation, _retried, as_json)


def drop(who: Who, ids: Ids = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """Delete dead letters for good."""
    with options.project(who) as project:
        dropped = project.maintenance.drop_dead_letters(ids or [], everything=everything)
    output.report(as_json, dropped, f"Dropped {count(dropped['dropped'], 'letter')}.")


def _retried(counts: Retried) -> str:
    return f"Retried {count(counts['retried'], 'letter')}."


def _describe(letter: Letter) -> str:
    text = f"{letter['id']} | {letter['at']} | {letter['reason']}\n    {one_line(letter['line'], 300)}"
    if letter["file"]:
        text += f"\n    The whole line is in {letter['file']}"
    return text
