"""`lanemem recall`, shared by the fast route and typer, and how a memory is shown to a person."""

from lanemem.cli import output
from lanemem.client.session import Session
from lanemem.config import Settings
from lanemem.memory import block
from lanemem.memory.hits import Record


def recall(
    who: dict[str, str | None],
    words: list[str],
    depth: str = "medium",
    limit: int | None = None,
    author: str | None = None,
    no_stale: bool = False,
    as_json: bool = False,
) -> None:
    with Session(Settings(None, **who)) as session:
        request = session.recall_request(
            " ".join(words), depth, limit, who["lane"], who["run"], author, not no_stale
        )
        hits, behind = session.ask(request)
    output.warn_if_behind(behind)
    if as_json:
        output.emit({"hits": hits, "behind": behind is not None})
    else:
        output.say("\n\n".join(map(describe, hits)) or "Nothing found.")


def describe(hit: Record) -> str:
    body = f"error: {hit['signature']}\nfix: {hit['fix']}" if hit["fix"] else block.content(hit)
    if hit["fix"] and hit["title"] not in body:
        body = f"{hit['title']}\n{body}"
    tags = f" | tags {', '.join(hit['tags'])}" if hit["tags"] else ""
    return f"{block.heading(hit)}{tags}\n{output.indented(body)}"
