"""Commands for lessons, their topics, and the skills made of them."""

from typing import Annotated

import typer

from lanemem.cli import output
from lanemem.cli.options import AsJson, Who, opened
from lanemem.errors import UsageError
from lanemem.learning import catalog, changing, format, skills
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.text import count, one_line

Name = Annotated[str, typer.Argument(help="The lesson's name.")]
MinConfidence = Annotated[float, typer.Option(min=0, max=1, help="Leave out those below it.")]


def list_lessons(
    who: Who,
    placement: Annotated[
        str | None, typer.Option(help=f"Only one of: {', '.join(lessons.PLACEMENTS)}.")
    ] = None,
    retired: Annotated[bool, typer.Option("--all", help="Composted ones too.")] = False,
    min_confidence: MinConfidence = 0,
    as_json: AsJson = False,
) -> None:
    """List the lessons, crystals included."""
    with opened(who) as session:
        _print(catalog.listed(session, retired, placement, min_confidence), as_json)


def show(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Print a lesson with its evidence and its earlier wordings."""
    with opened(who) as session:
        lesson = lessons.public(catalog.find(session, name))
    cited = [
        f"  {c['ref']}{' (superseded)' * c['superseded']}: {one_line(c['why'], 300)}"
        for c in lesson["evidence"]
    ]
    earlier = [
        f"  {version['at'][:19]}Z: {one_line(version['text'], 300)}" for version in lesson["versions"][:-1]
    ]
    lines = [_describe(lesson), "Evidence:", *cited, *(["Earlier:", *earlier] if earlier else [])]
    output.report(as_json, lesson, "\n".join(lines))


def index(who: Who, as_json: AsJson = False) -> None:
    """List the crystals, a line each."""
    with opened(who) as session:
        crystals = catalog.listed(session, placement=lessons.CRYSTAL)
    lines = [f"{one['name']}: {one_line(one['text'], 100)}" for one in crystals]
    output.report(
        as_json, {"lessons": list(map(lessons.public, crystals))}, "\n".join(lines) or "No crystals."
    )


def place(
    who: Who,
    name: Name,
    placement: Annotated[str, typer.Argument(help=", ".join(lessons.PLACEMENTS))],
    timeless: Annotated[bool | None, typer.Option(help="Whether it must never be composted.")] = None,
    as_json: AsJson = False,
) -> None:
    """Move a lesson: always in context, recalled on cue, always first, or retired."""
    with opened(who) as session:
        lesson = changing.place(session, name, placement, timeless)
    output.report(as_json, lesson, format.heading(lesson))


def suggest(
    who: Who,
    domain: Annotated[str | None, typer.Option(help="Such as backend.")] = None,
    complexity: Annotated[str | None, typer.Option(help="Such as clear or complex.")] = None,
    task_type: Annotated[str | None, typer.Option("--type", help="Such as feat or fix.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most lessons.")] = 5,
    min_confidence: MinConfidence = 0.3,
    as_json: AsJson = False,
) -> None:
    """Suggest lessons for a task, with some that are fading and need another look."""
    with opened(who) as session:
        traits = {"domain": domain, "complexity": complexity, "task_type": task_type}
        _print(catalog.suggest(session, traits, limit, min_confidence), as_json)


def feedback(
    who: Who,
    name: Name,
    verdict: Annotated[str, typer.Argument(help="helpful or unhelpful.")],
    as_json: AsJson = False,
) -> None:
    """Say whether a lesson helped, which moves its confidence."""
    if verdict not in ("helpful", "unhelpful"):
        raise UsageError("the verdict must be helpful or unhelpful.")
    with opened(who) as session:
        lesson = lessons.public(catalog.feedback(session, name, verdict == "helpful"))
    output.report(as_json, lesson, format.heading(lesson))


def topics(
    who: Who,
    name: Annotated[str | None, typer.Argument(help="One topic, with its lessons.")] = None,
    workspace: Annotated[str | None, typer.Option(help="Only with evidence from this workspace.")] = None,
    chat: Annotated[str | None, typer.Option(help="Only with evidence from this chat.")] = None,
    thread: Annotated[str | None, typer.Option(help="Only with evidence from this thread.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the lessons' topics. --lane and --run also narrow it, by the evidence."""
    with opened(who) as session:
        found = catalog.topics(
            session, name, workspace=workspace, chat=chat, thread=thread, lane=who["lane"], run=who["run"]
        )
    lines = []
    for topic in found:
        measures = (
            f"{count(topic['cites'], 'citation')} on {count(topic['days'], 'day')}, "
            f"the last on {topic['last_reinforced'][:10]}"
        )
        lines += [
            f"{topic['name']} | {count(len(topic['lessons']), 'lesson')} | {measures}",
            *map(_describe, topic["lessons"] if name else []),
        ]
    shown = [topic | {"lessons": list(map(lessons.public, topic["lessons"]))} for topic in found]
    output.report(as_json, {"topics": shown}, "\n".join(lines) or "No topics.")


def list_skills(who: Who, as_json: AsJson = False) -> None:
    """List the procedures that were seen twice, and whether each is approved."""
    with opened(who) as session:
        found = skills.listed(session)
    lines = [f"{one['name']} | {one['state']}\n{output.indented(one['text'])}" for one in found]
    output.report(
        as_json,
        {"skills": list(map(lessons.public, found))},
        "\n".join(lines) or "No procedure has been seen twice.",
    )


def approve(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Write a procedure as a skill, and install it for the connected clients."""
    with opened(who) as session:
        written = skills.approve(session, name)
    output.report(as_json, {"name": name, "files": written}, "\n".join(f"Wrote {file}" for file in written))


def _describe(lesson: Record) -> str:
    return f"{format.heading(lesson)}\n{output.indented(lesson['text'])}"


def _print(found: list[Record], as_json: bool) -> None:
    output.report(
        as_json,
        {"lessons": list(map(lessons.public, found))},
        "\n".join(map(_describe, found)) or "No lessons.",
    )
