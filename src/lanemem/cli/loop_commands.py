"""Commands for open loops."""

from typing import Annotated

import typer

from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who, opened
from lanemem.errors import UsageError
from lanemem.inbox import loops
from lanemem.memory.entries.loops import KINDS
from lanemem.memory.format import wording
from lanemem.memory.hits import Record

LoopId = Annotated[str, typer.Argument(metavar="ID", help="The loop's id.")]
Due = Annotated[str | None, typer.Option(help="A day or a local time, tomorrow, or a wait such as 3d.")]
Note = Annotated[str | None, typer.Option(help="A remark to keep with it.")]
_PRIORITY = "high, normal, low or parked."


def open_loop(
    who: Who,
    words: Annotated[
        list[str],
        typer.Argument(metavar="[KIND] TEXT", help="The kind is task (the default), question or thought."),
    ],
    priority: Annotated[str, typer.Option(help=_PRIORITY)] = "normal",
    due: Due = None,
    visibility: Annotated[str, typer.Option(help="team, personal or private.")] = "team",
    as_json: AsJson = False,
) -> None:
    """Open a task, question or thought that must be closed, and print its id."""
    if len(words) > 2:
        raise UsageError('too many arguments. Put the text in quotes: lanemem loop open task "the text"')
    with opened(who) as session:
        kind = words[0] if len(words) == 2 else KINDS[0]
        loop = loops.open_loop(session, text_or_input(words[-1]), kind, priority, due, visibility)
    output.report(as_json, loop, loop["id"])


def list_loops(
    who: Who,
    everything: Annotated[bool, typer.Option("--all", help="Closed ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the open loops: the due ones first, then by priority."""
    with opened(who) as session:
        _print(loops.listed(session, everything), as_json, "No open loops.")


def surface(who: Who, as_json: AsJson = False) -> None:
    """List the loops that are due, or that have no date and were not touched for a week."""
    with opened(who) as session:
        _print(loops.surface(session), as_json, "Nothing is due or going cold.")


def touch(
    who: Who,
    loop_id: LoopId,
    priority: Annotated[str | None, typer.Option(help=_PRIORITY)] = None,
    due: Due = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Keep a loop warm, or change it. `--due none` takes its date away."""
    with opened(who) as session:
        loop = loops.touch(session, loop_id, priority, due, note)
    output.report(as_json, loop, describe(loop))


def close(
    who: Who,
    loop_id: LoopId,
    dropped: Annotated[bool, typer.Option("--dropped/--done", help="Whether it was given up.")] = False,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Close a loop as done or dropped."""
    with opened(who) as session:
        loop = loops.close(session, loop_id, dropped, note)
    output.report(as_json, loop, f"Closed as {loop['status']}.")


def promote(
    who: Who,
    loop_id: LoopId,
    kind: Annotated[str, typer.Option(help="The memory's kind.")] = "episode",
    text: Annotated[str | None, typer.Option(help="What came of it. Default: the loop's text.")] = None,
    feature_of: Annotated[
        str | None, typer.Option(help="Make it a feature of this lane or checklist file.")
    ] = None,
    check: Annotated[str | None, typer.Option(help="The feature's check.")] = None,
    as_json: AsJson = False,
) -> None:
    """Close a loop by making a memory of it, or a feature."""
    if (check and not feature_of) or (text and feature_of):
        raise UsageError("--check goes with --feature-of, and --text with a memory.")
    with opened(who) as session:
        loop = (
            loops.to_feature(session, loop_id, feature_of, check)
            if feature_of
            else loops.to_memory(session, loop_id, kind, text)
        )
    output.report(as_json, loop, f"It became {loop['became']}.")


def describe(loop: Record) -> str:
    lines = [
        loop["text"],
        *(f"note: {note}" for note in loop["notes"]),
        *([f"became {loop['became']}"] if loop["became"] else []),
    ]
    return wording.loop_heading(loop) + "\n" + output.indented("\n".join(lines))


def _print(found: list[Record], as_json: bool, otherwise: str) -> None:
    output.report(as_json, {"loops": found}, "\n".join(map(describe, found)) or otherwise)
