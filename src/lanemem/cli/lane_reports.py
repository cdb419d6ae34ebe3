"""What a lane's agent says of its feature, shared by typer and the fast route. Each attempt ends with one."""

from lanemem.cli import opening, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.opening import Who


def run(arguments: list[str]) -> bool:
    """Run what follows `lanemem lane` if it is a plain form of these, and say whether it was."""
    match arguments:
        case ["pass"]:
            report_done({})
        case ["pass", "--summary", summary]:
            report_done({}, summary)
        case ["block", reason] if not reason.startswith("-"):
            block({}, reason)
        case ["ask", question] if not question.startswith("-"):
            ask({}, question)
        case _:
            return False
    return True


def report_done(who: Who, summary: str | None = None, as_json: bool = False) -> None:
    with opening.project(who) as project:
        feature_id = project.lane.report_done(summary and text_or_input(summary))
    output.report(
        as_json, {"id": feature_id, "claimed": True}, f"Claimed {feature_id}. Exit, and it is checked."
    )


def block(who: Who, reason: str, as_json: bool = False) -> None:
    with opening.project(who) as project:
        feature_id = project.lane.block(reason)
    output.report(
        as_json, {"id": feature_id, "blocked": True}, f"Blocked {feature_id}. Exit, and main is told."
    )


def ask(who: Who, question: str, as_json: bool = False) -> None:
    with opening.project(who) as project:
        feature_id = project.lane.ask(question)
    output.report(
        as_json, {"id": feature_id, "parked": True}, f"Parked {feature_id}. Exit, and main is asked."
    )
