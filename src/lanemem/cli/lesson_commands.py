"""Commands for lessons, their topics, and the skills made of them."""

from typing import Annotated

import typer

from lanemem.api.learning import CRYSTAL, PLACEMENTS, PublicLesson
from lanemem.cli import options, output
from lanemem.cli.options import AsJson, Who
from lanemem.errors import UsageError
from lanemem.learning import format
from lanemem.text import count, indented, one_line

Name = Annotated[str, typer.Argument(help="The lesson's name.")]
MinConfidence = Annotated[float, typer.Option(min=0, max=1, help="Leave out those below it.")]


def list_lessons(
    who: Who,
    placement: Annotated[str | None, typer.Option(help=f"Only one of: {', '.join(PLACEMENTS)}.")] = None,
    retired: Annotated[bool, typer.Option("--all", help="Composted ones too.")] = False,
    min_confidence: MinConfidence = 0,
    as_json: AsJson = False,
) -> None:
    """List the lessons, crystals included."""
    with options.project(who) as project:
        found = project.learning.lessons(placement=placement, retired=retired, min_confidence=min_confidence)
    _print(found, as_json)


def show(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Print a lesson with its evidence and its earlier wordings."""
    with options.project(who) as project:
        lesson = project.learning.lesson(name)
    lines = [_describe(lesson), "Evidence:"]
    for citation in lesson["evidence"]:
        label = citation["ref"]
        if citation["superseded"]:
            label += " (superseded)"
        lines.append(f"  {label}: {one_line(citation['why'], 300)}")
    earlier = lesson["versions"][:-1]
    if earlier:
        lines.append("Earlier:")
    for version in earlier:
        lines.append(f"  {version['at'][:19]}Z: {one_line(version['text'], 300)}")
    output.report(as_json, lesson, "\n".join(lines))


def index(who: Who, as_json: AsJson = False) -> None:
    """List the crystals, a line each."""
    with options.project(who) as project:
        crystals = project.learning.lessons(placement=CRYSTAL)
    lines = [f"{crystal['name']}: {one_line(crystal['text'], 100)}" for crystal in crystals]
    output.report(as_json, {"lessons": crystals}, "\n".join(lines) or "No crystals.")


def place(
    who: Who,
    name: Name,
    placement: Annotated[str, typer.Argument(help=", ".join(PLACEMENTS))],
    timeless: Annotated[bool | None, typer.Option(help="Whether it must never be composted.")] = None,
    as_json: AsJson = False,
) -> None:
    """Move a lesson: always in context, recalled on cue, always first, or retired."""
    with options.project(who) as project:
        lesson = project.learning.place(name, placement, timeless=timeless)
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
    with options.project(who) as project:
        found = project.learning.suggest(
            domain=domain,
            complexity=complexity,
            task_type=task_type,
            limit=limit,
            min_confidence=min_confidence,
        )
    _print(found, as_json)


def feedback(
    who: Who,
    name: Name,
    verdict: Annotated[str, typer.Argument(help="helpful or unhelpful.")],
    as_json: AsJson = False,
) -> None:
    """Say whether a lesson helped, which moves its confidence."""
    if verdict not in ("helpful", "unhelpful"):
        raise UsageError("the verdict must be helpful or unhelpful.")
    with options.project(who) as project:
        lesson = project.learning.rate(name, helpful=verdict == "helpful")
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
    with options.project(who) as project:
        found = project.learning.topics(
            name, workspace=workspace, chat=chat, thread=thread, lane=who["lane"], run=who["run"]
        )
    lines = []
    for topic in found:
        measures = (
            f"{count(topic['cites'], 'citation')} on {count(topic['days'], 'day')}, "
            f"the last on {topic['last_reinforced'][:10]}"
        )
        lines.append(f"{topic['name']} | {count(len(topic['lessons']), 'lesson')} | {measures}")
        if name:
            lines += [_describe(lesson) for lesson in topic["lessons"]]
    output.report(as_json, {"topics": found}, "\n".join(lines) or "No topics.")


def list_skills(who: Who, as_json: AsJson = False) -> None:
    """List the procedures that were seen twice, and whether each is approved."""
    with options.project(who) as project:
        skills = project.learning.skills()
    lines = []
    for skill in skills:
        lines.append(f"{skill['name']} | {skill['state']}")
        lines.append(indented(skill["text"]))
    output.report(as_json, {"skills": skills}, "\n".join(lines) or "No procedure has been seen twice.")


def approve(who: Who, name: Name, as_json: AsJson = False) -> None:
    """Write a procedure as a skill, and install it for the connected clients."""
    with options.project(who) as project:
        approved = project.learning.approve_skill(name)
    output.report(as_json, approved, "\n".join(f"Wrote {file}" for file in approved["files"]))


def _describe(lesson: PublicLesson) -> str:
    return f"{format.heading(lesson)}\n{indented(lesson['text'])}"


def _print(lessons: list[PublicLesson], as_json: bool) -> None:
    described = [_describe(lesson) for lesson in lessons]
    output.report(as_json, {"lessons": lessons}, "\n".join(described) or "No lessons.")
