"""Commands for wraps and dreams."""

import json
import sys
from typing import Annotated

import typer

from lanemem import files, limits, text, times
from lanemem.cli import output
from lanemem.cli.options import AsJson, Who, opened
from lanemem.config import Settings
from lanemem.errors import LanememError, UsageError
from lanemem.learning import catalog, changing, continuity, format, proposals
from lanemem.learning.dreams import dreaming
from lanemem.learning.wraps import PAGE, Wraps
from lanemem.memory.entries import tasks
from lanemem.memory.hits import Record
from lanemem.text import count, one_line


def prepare(
    who: Who,
    everyone: Annotated[bool, typer.Option("--all", help="Every agent's memories that you may see.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="The most memories in this wrap.")] = PAGE,
    as_json: AsJson = False,
) -> None:
    """Open a wrap: print its token, the unwrapped memories, the lessons and the instructions."""
    with opened(who) as session:
        prepared = Wraps(session).prepare(everyone, limit)
    output.report(as_json, prepared, "" if as_json else format.package(prepared, 4 * limits.MIB))


def save(
    who: Who,
    file: Annotated[
        str, typer.Argument(help="Edits as JSON, or a continuity document. `-` reads standard input.")
    ],
    token: Annotated[
        str | None, typer.Option(help="For a document. Default: that of the newest open wrap.")
    ] = None,
    affect: Annotated[str | None, typer.Option(help="A word for how the session felt.")] = None,
    intensity: Annotated[float | None, typer.Option(min=0, max=1, help="How strongly, from 0 to 1.")] = None,
    as_json: AsJson = False,
) -> None:
    """Judge the edits by their evidence, and commit them."""
    name = "standard input" if file == "-" else file
    data = sys.stdin.buffer.read(limits.LINE + 1) if file == "-" else files.read_bytes(file, limits.LINE)
    if len(data) > limits.LINE:
        raise limits.too_long(name, limits.LINE)
    try:
        proposal = continuity.read(text.decode(data, name), name)
    except UsageError as error:  # The file is at fault, and not the command line.
        raise LanememError(f"{error} The wrap stays open.") from None
    proposal.token = token or proposal.token
    if flags := {
        key: value for key, value in (("tag", affect), ("intensity", intensity)) if value is not None
    }:
        proposal.affect = proposals.affect((proposal.affect or {}) | flags)
    with opened(who) as session:
        saved = changing.save_wrap(session, proposal)
    output.report(as_json, saved, "\n".join(["Saved.", *format.results(saved["lessons"])]))


def status(who: Who, as_json: AsJson = False) -> None:
    """Say whether a wrap is open, and how many memories wait."""
    with opened(who) as session:
        state = Wraps(session).status()
    lines = [
        f"Open since {one['at']}, with {count(one['memories'], 'memory', 'memories')}: {one['token']}"
        for one in state["open"]
    ]
    waiting = f"Unwrapped: {state['unwrapped']:,} of your own, {state['unwrapped_of_all']:,} in all."
    output.report(
        as_json,
        state,
        "\n".join([*(lines or ["No wrap is open."]), waiting, f"Last saved: {state['last'] or 'never'}"]),
    )


def cancel(who: Who, as_json: AsJson = False) -> None:
    """Drop the open wrap. Its memories wait for the next."""
    with opened(who) as session:
        cancelled = Wraps(session).cancel()
    output.report(as_json, {"cancelled": cancelled}, "Cancelled." if cancelled else "No wrap was open.")


def history(
    who: Who, limit: Annotated[int, typer.Option(min=1, help="The most wraps.")] = 20, as_json: AsJson = False
) -> None:
    """List the saved wraps, and the dreams that changed something."""
    with opened(who) as session:
        wraps = catalog.history(session, limit)
    output.report(as_json, {"wraps": wraps}, "\n".join(map(_summary, wraps)) or "No wraps yet.")


def diff(
    who: Who,
    wraps: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Show how the latest wraps changed each lesson."""
    with opened(who) as session:
        found = catalog.history(session, wraps)
    lines = []
    for wrap in found:
        lines.append(_summary(wrap))
        for change in wrap["changes"]:
            states = (("-", change["before"]), ("+", change["after"]))
            lines += [
                (
                    f"{sign} {change['name']} | {s['level']}x | {s['placement']} | "
                    f"{s['cites']} cited | {one_line(s['text'], 300)}"
                )
                for sign, s in states
                if s
            ]
    output.report(as_json, {"wraps": found}, "\n".join(lines) or "No wraps yet.")


def _summary(wrap: Record) -> str:
    parts = [
        f"{wrap['at'][:19]}Z",
        wrap["series"],
        wrap["agent"],
        f"{count(len(wrap['changes']), 'lesson')} changed",
    ]
    return " | ".join(parts + ([", ".join(dict.fromkeys(wrap["problems"]))] if wrap["problems"] else []))


def show_continuity(who: Who, as_json: AsJson = False) -> None:
    """Print the state, patterns, decisions and context. Exits 1 if there is none yet."""
    with opened(who) as session:
        found = format.current(session)
    output.report(as_json, found, found["document"].rstrip())


def dream(who: Who, as_json: AsJson = False) -> None:
    result = dreaming.dream(Settings(None, **who))
    lines = format.results(result["lessons"]) or ["No lesson changed."]
    lines += (
        [f"Made {count(made, 'memory', 'memories')} of transcripts."]
        if (made := result["transcript_memories"])
        else []
    )
    output.report(as_json, result, "\n".join(lines))
    if result["error"]:
        raise LanememError(f"{result['error']} Its memories wait for the next dream.")


def dream_status(who: Who, as_json: AsJson = False) -> None:
    """Show the last dream's result, and when the next is due."""
    state = dreaming.status(Settings(None, **who))
    last = state["last"]
    outcome = last and (
        f"failed: {last['error']}" if last["error"] else f"{count(last['lessons_changed'], 'lesson')} changed"
    )
    upcoming = (
        f"{state['next']}, if a worker runs"
        if state["next"]
        else "once a worker has run for a while"
        if state["every"]
        else "never by itself"
    )
    lines = [
        f"Last: {times.age(times.parse(last['at']))}, {outcome}" if last else "Last: never",
        f"Next: {upcoming}. There is {'something' if state['something_new'] else 'nothing'} new.",
        f"Proposer: {state['proposer'] or 'none, so only the rules'}",
    ]
    output.report(as_json, state, "\n".join(lines))


def outcome(
    who: Who,
    result: Annotated[str, typer.Argument(help=", ".join(tasks.RESULTS))],
    task: Annotated[str, typer.Argument(help="What was done.")],
    domain: Annotated[
        str | None, typer.Option(help="Such as backend. Default: guessed from the task.")
    ] = None,
    complexity: Annotated[
        str | None, typer.Option(help="As it was judged beforehand, such as clear or complex.")
    ] = None,
    task_type: Annotated[str | None, typer.Option("--type", help="Such as feat or fix.")] = None,
    skills: Annotated[
        str | None, typer.Option(help="Those that were used, with commas between them.")
    ] = None,
    attempts: Annotated[int | None, typer.Option(min=1, help="How many it took.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record how a task outside the lanes turned out, for dreams to learn from."""
    traits = {"domain": domain, "complexity": complexity, "type": task_type, "skills": skills}
    with opened(who) as session:
        ref = catalog.record_outcome(session, task, result, traits, attempts)
    output.report(as_json, {"ref": ref}, ref)


def graph(
    who: Who,
    form: Annotated[str, typer.Option("--format", help="dot or json.")] = "dot",
    min_strength: Annotated[float, typer.Option(min=0, help="Leave out weaker links.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Print the associations between memories that were cited together."""
    if form not in ("dot", "json"):
        raise UsageError("--format must be dot or json.")
    with opened(who) as session:
        found = catalog.graph(session, min_strength)
    lines = [
        f"  {_quoted(node['ref'])} [label={_quoted(one_line(node['text'], 60))}];" for node in found["nodes"]
    ]
    lines += [
        f'  {_quoted(link["a"])} -- {_quoted(link["b"])} [label="{link["strength"]:.1f}"];'
        for link in found["links"]
    ]
    output.report(
        as_json or form == "json",
        found,
        "\n".join(["graph associations {", "  node [shape=box];", *lines, "}"]),
    )


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
