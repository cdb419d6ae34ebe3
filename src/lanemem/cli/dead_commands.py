"""Commands for dead letters."""

from typing import Annotated

import typer

from lanemem.access import retrying
from lanemem.access.pipeline import Pipeline
from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.config import Settings
from lanemem.errors import UsageError
from lanemem.queue.dead_letters import DeadLetter
from lanemem.text import count, one_line

Ids = Annotated[list[str] | None, typer.Argument(help="The letters' ids.")]
Everything = Annotated[bool, typer.Option("--all", help="Every dead letter.")]


def list_letters(who: Who, as_json: AsJson = False) -> None:
    """List the dead letters, each with its reason."""
    letters = Pipeline(Settings(None, **who)).drain.dead_letters
    found = [letter._replace(file=letter.file and letters.file_of(letter.file)) for letter in letters]
    readable = "\n\n".join(map(_describe, found)) or "No dead letters."
    output.report(as_json, {"dead_letters": [letter._asdict() for letter in found]}, readable)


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
    if line is not None and (len(ids or ()) != 1 or not line.strip()):
        raise UsageError("--line needs one id and a line that is not empty.")
    corrected = line and text_or_input(line)
    retried, failed = retrying.retry(Pipeline(Settings(None, **who)), _selection(ids, everything), corrected)
    output.report(
        as_json, {"retried": retried, "failed": len(failed)}, f"Retried {count(retried, 'letter')}."
    )
    for letter in failed:
        output.notice(f"{letter.id} is still dead: {letter.reason}")
    if failed:
        raise typer.Exit(1)


def drop(who: Who, ids: Ids = None, everything: Everything = False, as_json: AsJson = False) -> None:
    """Delete dead letters for good."""
    dropped = retrying.drop(Pipeline(Settings(None, **who)), _selection(ids, everything))
    output.report(as_json, {"dropped": dropped}, f"Dropped {count(dropped, 'letter')}.")


def _selection(ids: list[str] | None, everything: bool) -> list[str] | None:
    if bool(ids) == everything:
        raise UsageError("give either ids or --all.")
    return ids or None


def _describe(letter: DeadLetter) -> str:
    whole = f"\n    The whole line is in {letter.file}" if letter.file else ""
    return f"{letter.id} | {letter.at} | {letter.reason}\n    {one_line(letter.line, 300)}{whole}"
