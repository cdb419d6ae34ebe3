"""Commands for posts on other platforms."""

from typing import Annotated

import typer

from lanemem import times
from lanemem.api.posts import Post
from lanemem.cli import options, output
from lanemem.cli.adding import text_or_input
from lanemem.cli.options import AsJson, Who
from lanemem.text import indented, one_line

ReservationId = Annotated[str, typer.Argument(metavar="ID", help="As `post claim` printed it.")]


def claim(
    who: Who,
    platform: Annotated[str, typer.Argument(help="Where it is to be posted.")],
    text: Annotated[str, typer.Argument(help="`-` reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Claim a post, and print the claim's id. Exits 1 if nearly the same was posted or claimed there."""
    with options.project(who) as project:
        reservation = project.posts.reserve(platform, text_or_input(text))
    if reservation["earlier"]:
        readable = f"Do not post it. There is this:\n{_describe(reservation['earlier'])}"
        output.report(as_json, reservation, readable)
        raise typer.Exit(1)
    output.report(as_json, reservation, str(reservation["id"]))


def posted(
    who: Who,
    claim_id: ReservationId,
    url: Annotated[str | None, typer.Argument(help="The post's link.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record that a claimed post was made."""
    with options.project(who) as project:
        post = project.posts.record(claim_id, url)
    output.report(as_json, post, f"Recorded the post on {post['platform']}.")


def release(who: Who, claim_id: ReservationId, as_json: AsJson = False) -> None:
    """Give up a claim before it expires."""
    with options.project(who) as project:
        output.report(as_json, project.posts.release(claim_id), "Released.")


def list_posts(
    who: Who,
    platform: Annotated[str | None, typer.Argument(help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what is posted or claimed."""
    with options.project(who) as project:
        posts = project.posts.list(platform)
    readable = "\n".join(_describe(post) for post in posts)
    output.report(as_json, {"posts": posts}, readable or "No posts.")


def _describe(post: Post) -> str:
    age = times.age(times.parse(post["at"]))
    parts = [post["id"], post["platform"], f"{post['status']} by {post['agent']}", age]
    if post["url"]:
        parts.append(post["url"])
    return " | ".join(parts) + "\n" + indented(one_line(post["text"], 300))
