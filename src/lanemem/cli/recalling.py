"""`lanemem recall`, shared by the fast route and typer, and how memories are shown to a person."""

from typing import Any

from lanemem.access.reader import Answer
from lanemem.access.session import Session
from lanemem.cli import output
from lanemem.config import Settings
from lanemem.memory.format import wording
from lanemem.memory.hits import Record
from lanemem.text import one_line


def recall(
    who: dict[str, str | None],
    words: list[str],
    depth: str = "medium",
    limit: int | None = None,
    explain: bool = False,
    as_json: bool = False,
    **filters: Any,
) -> None:
    with Session(Settings(None, **who)) as session:
        request = session.recall_request(" ".join(words), depth, limit, explain, **narrowing(who, filters))
        print_hits(session.ask(request), as_json)


def narrowing(who: dict[str, str | None], filters: dict[str, Any]) -> dict[str, Any]:
    """Only as flags do run and lane narrow a read."""
    others = {name: value for name, value in filters.items() if name != "no_stale"}
    return {"lane": who["lane"], "run": who["run"], "stale": not filters.get("no_stale"), **others}


def print_hits(answer: Answer, as_json: bool) -> None:
    output.warn_if_behind(answer.behind)
    if as_json:
        output.emit({"hits": answer.value, "behind": answer.behind is not None})
    else:
        output.say("\n\n".join(map(describe, answer.value)) or "Nothing found.")


def describe(hit: Record) -> str:
    body = f"error: {hit['signature']}\nfix: {hit['fix']}" if hit["fix"] else wording.content(hit)
    if hit["fix"] and hit["title"] not in body:
        body = f"{hit['title']}\n{body}"
    tags = f" | tags {', '.join(hit['tags'])}" if hit["tags"] else ""
    lines = [wording.heading(hit) + tags, output.indented(body)]
    lines += [
        f"  conflicts with {rival['ref']}: {one_line(rival['text'], 200)}" for rival in hit["conflicts"]
    ]
    if "explain" in hit:
        shares = sorted(hit["explain"].items(), key=lambda pair: -abs(pair[1]))
        lines.append(
            f"  score {hit['score']:.3f}: " + ", ".join(f"{name} {share:+.3f}" for name, share in shares)
        )
    return "\n".join(lines)
