"""Commands for wraps and dreams."""

import json
import sys
from typing import Annotated

import typer

from lanemem import files, limits, times
from lanemem.api.learning import PAGE, RESULTS, DreamStatus, Graph, LessonState, PastWrap
from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.errors import LanememError, UsageError
from lanemem.learning import format
from lanemem.text import count, one_line


def prepare(
    who: Who,
    everyone: Annotated[bool, typer.Option("--all", help="Every agent's memories that you may see.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="The most memories in this wrap.")] = PAGE,
    as_json: AsJson = False,
) -> None:
    """Open a wrap: print its token, the unwrapped memories, the lessons and the instructions."""
    with options.project(who) as project:
        prepared = project.learning.prepare_wrap(everyone=everyone, limit=limit)
    if as_json:
        output.emit(prepared)
    else:
        output.say(format.package(prepared, 4 * limits.MIB))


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
    if file == "-":
        name = "standard input"
        content = sys.stdin.buffer.read(limits.LINE + 1)
    else:
        name = file
        content = files.read_bytes(file, limits.LINE)
    with options.project(who) as project:
        saved = project.learning.save_wrap_file(
            content, name, token=token, affect=affect, intensity=intensity
        )
    output.report(as_json, saved, "\n".join(["Saved.", *format.results(saved["lessons"])]))


def status(who: Who, as_json: AsJson = False) -> None:
    """Say whether a wrap is open, and how many memories wait."""
    with options.project(who) as project:
        state = project.learning.wrap_status()
    lines = []
    for wrap in state["open"]:
        memories = count(wrap["memories"], "memory", "memories")
        lines.append(f"Open since {wrap['at']}, with {memories}: {wrap['token']}")
    if not lines:
        lines.append("No wrap is open.")
    lines.append(f"Unwrapped: {state['unwrapped']:,} of your own, {state['unwrapped_of_all']:,} in all.")
    lines.append(f"Last saved: {state['last'] or 'never'}")
    output.report(as_json, state, "\n".join(lines))


def cancel(who: Who, as_json: AsJson = False) -> None:
    """Drop the open wrap. Its memories wait for the next."""
    with options.project(who) as project:
        cancelled = project.learning.cancel_wrap()
    output.report(as_json, {"cancelled": cancelled}, "Cancelled." if cancelled else "No wrap was open.")


def history(
    who: Who, limit: Annotated[int, typer.Option(min=1, help="The most wraps.")] = 20, as_json: AsJson = False
) -> None:
    """List the saved wraps, and the dreams that changed something."""
    with options.project(who) as project:
        wraps = project.learning.wrap_history(limit)
    lines = [_summary(wrap) for wrap in wraps]
    output.report(as_json, {"wraps": wraps}, "\n".join(lines) or "No wraps yet.")


def diff(
    who: Who,
    wraps: Annotated[int, typer.Option(min=1, help="How many of the latest.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Show how the latest wraps changed each lesson."""
    with options.project(who) as project:
        found = project.learning.wrap_history(wraps)
    lines = []
    for wrap in found:
        lines.append(_summary(wrap))
        for change in wrap["changes"]:
            if change["before"]:
                lines.append(f"- {change['name']} | {_state(change['before'])}")
            lines.append(f"+ {change['name']} | {_state(change['after'])}")
    output.report(as_json, {"wraps": found}, "\n".join(lines) or "No wraps yet.")


def _summary(wrap: PastWrap) -> str:
    changed = count(len(wrap["changes"]), "lesson")
    parts = [f"{wrap['at'][:19]}Z", wrap["series"], wrap["agent"], f"{changed} changed"]
    if wrap["problems"]:
        parts.append(", ".join(dict.fromkeys(wrap["problems"])))
    return " | ".join(parts)


def _state(lesson: LessonState) -> str:
    text = one_line(lesson["text"], 300)
    return f"{lesson['level']}x | {lesson['placement']} | {lesson['cites']} cited | {text}"


def show_continuity(who: Who, as_json: AsJson = False) -> None:
    """Print the state, patterns, decisions and context. Exits 1 if there is none yet."""
    with options.project(who) as project:
        continuity = project.learning.continuity()
    output.report(as_json, continuity, continuity["document"].rstrip())


def dream(who: Who, as_json: AsJson = False) -> None:
    with options.project(who) as project:
        result = project.learning.dream()
    lines = format.results(result["lessons"]) or ["No lesson changed."]
    if result["transcript_memories"]:
        lines.append(f"Made {count(result['transcript_memories'], 'memory', 'memories')} of transcripts.")
    output.report(as_json, result, "\n".join(lines))
    if result["error"]:
        raise LanememError(f"{result['error']} Its memories wait for the next dream.")


def dream_status(who: Who, as_json: AsJson = False) -> None:
    """Show the last dream's result, and when the next is due."""
    with options.project(who) as project:
        state = project.learning.dream_status()
    news = "something" if state["something_new"] else "nothing"
    lines = [
        f"Last: {_last_dream(state)}",
        f"Next: {_next_dream(state)}. There is {news} new.",
        f"Proposer: {state['proposer'] or 'none, so only the rules'}",
    ]
    output.report(as_json, state, "\n".join(lines))


def _last_dream(state: DreamStatus) -> str:
    last = state["last"]
    if not last:
        return "never"
    age = times.age(times.parse(last["at"]))
    if last["error"]:
        return f"{age}, failed: {last['error']}"
    return f"{age}, {count(last['lessons_changed'], 'lesson')} changed"


def _next_dream(state: DreamStatus) -> str:
    if state["next"]:
        return f"{state['next']}, if a worker runs"
    if state["every"]:
        return "once a worker has run for a while"
    return "never by itself"


def outcome(
    who: Who,
    result: Annotated[str, typer.Argument(help=", ".join(RESULTS))],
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
    with options.project(who) as project:
        ref = project.learning.record_outcome(
            task,
            result,
            domain=domain,
            complexity=complexity,
            task_type=task_type,
            skills=skills or (),
            attempts=attempts,
        )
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
    with options.project(who) as project:
        found = project.learning.graph(min_strength)
    output.report(as_json or form == "json", found, _dot(found))


def _dot(graph: Graph) -> str:
    lines = ["graph associations {", "  node [shape=box];"]
    for node in graph["nodes"]:
        lines.append(f"  {_quoted(node['ref'])} [label={_quoted(one_line(node['text'], 60))}];")
    for link in graph["links"]:
        lines.append(f'  {_quoted(link["a"])} -- {_quoted(link["b"])} [label="{link["strength"]:.1f}"];')
    lines.append("}")
    return "\n".join(lines)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
