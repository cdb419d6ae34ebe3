"""Commands for posts on other platforms."""

from typing import Annotated

import typer

from lanemem import times
from lanemem.cli import output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who, opened
from lanemem.inbox import posts
from lanemem.memory.hits import Record
from lanemem.text import one_line
from lanemem.workspace import rendering

ClaimId = Annotated[str, typer.Argument(metavar="ID", help="As `post claim` printed it.")]


def claim(
    who: Who,
    platform: Annotated[str, typer.Argument(help="Where it is to be posted.")],
    text: Annotated[str, typer.Argument(help="`-` reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Claim a post, and print the claim's id. Exits 1 if nearly the same was posted or claimed there."""
    with opened(who) as session:
        answer = posts.claim(session, platform, text_or_input(text))
    output.report(
        as_json, answer, answer["id"] or f"Do not post it. There is this:\n{_describe(answer['earlier'])}"
    )
    raise typer.Exit(0 if answer["claimed"] else 1)


def posted(
    who: Who,
    claim_id: ClaimId,
    url: Annotated[str | None, typer.Argument(help="The post's link.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that a claimed post was made."""
    with opened(who) as session:
        post = posts.settle(session, claim_id, "posted", url)
        rendering.refresh(session)
    output.report(as_json, post, f"Recorded the post on {post['platform']}.")


def release(who: Who, claim_id: ClaimId, as_json: AsJson = False) -> None:
    """Give up a claim before it expires."""
    with opened(who) as session:
        output.report(as_json, posts.settle(session, claim_id, "released"), "Released.")


def list_posts(
    who: Who,
    platform: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what is posted or claimed."""
    with opened(who) as session:
        found = [post for post in posts.listed(session, platform) if post["status"] != "released"]
    output.report(as_json, {"posts": found}, "\n".join(map(_describe, found)) or "No posts.")


def _describe(post: Record) -> str:
    parts = (
        post["id"],
        post["platform"],
        f"{post['status']} by {post['agent']}",
        times.age(times.parse(post["at"])),
        post["url"],
    )
    return " | ".join(filter(None, parts)) + "\n" + output.indented(one_line(post["text"], 300))
