"""Commands for open loops."""

from typing import Annotated

import typer

from lanemem.api.loops import Loop
from lanemem.cli import options, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.errors import UsageError
from lanemem.memory.format import wording
from lanemem.text import indented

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
    kind = words[0] if len(words) == 2 else "task"
    with options.project(who) as project:
        text = text_or_input(words[-1])
        loop = project.loops.open(text, kind, priority=priority, due=due, visibility=visibility)
    output.report(as_json, loop, loop["id"])


def list_loops(
    who: Who,
    everything: Annotated[bool, typer.Option("--all", help="Closed ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the open loops: the due ones first, then by priority."""
    with options.project(who) as project:
        _report(project.loops.list(include_closed=everything), as_json, "No open loops.")


def surface(who: Who, as_json: AsJson = False) -> None:
    """List the loops that are due, or that have no date and were not touched for a week."""
    with options.project(who) as project:
        _report(project.loops.surface(), as_json, "Nothing is due or going cold.")


def touch(
    who: Who,
    loop_id: LoopId,
    priority: Annotated[str | None, typer.Option(help=_PRIORITY)] = None,
    due: Due = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Keep a loop warm, or change it. `--due none` takes its date away."""
    with options.project(who) as project:
        loop = project.loops.touch(loop_id, priority=priority, due=due, note=note)
    output.report(as_json, loop, describe(loop))


def close(
    who: Who,
    loop_id: LoopId,
    dropped: Annotated[bool, typer.Option("--dropped/--done", help="Whether it was given up.")] = False,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Close a loop as done or dropped."""
    with options.project(who) as project:
        loop = project.loops.close(loop_id, dropped=dropped, note=note)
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
    with options.project(who) as project:
        loop = project.loops.promote(loop_id, kind=kind, text=text, feature_of=feature_of, check=check)
    output.report(as_json, loop, f"It became {loop['became']}.")


def describe(loop: Loop) -> str:
    lines = [loop["text"]]
    for note in loop["notes"]:
        lines.append(f"note: {note}")
    if loop["became"]:
        lines.append(f"became {loop['became']}")
    return wording.loop_heading(loop) + "\n" + indented("\n".join(lines))


def _report(loops: list[Loop], as_json: bool, otherwise: str) -> None:
    readable = "\n".join(describe(loop) for loop in loops)
    output.report(as_json, {"loops": loops}, readable or otherwise)
