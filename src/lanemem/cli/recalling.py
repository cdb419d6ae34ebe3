"""`lanemem recall`, shared by the fast route and typer, and how memories are shown to a person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lanemem.access.session import Session
from lanemem.cli import output
from lanemem.config import Settings
from lanemem.errors import UsageError
from lanemem.memory.format import fixes, wording
from lanemem.text import indented, one_line

if TYPE_CHECKING:
    from lanemem.api.memory import Answer, HitFields


def recall(
    who: dict[str, str | None],
    words: list[str],
    depth: str = "medium",
    limit: int | None = None,
    explain: bool = False,
    as_json: bool = False,
    paths: list[str] | None = None,
    **filters: Any,
) -> None:
    if not words and not paths:
        raise UsageError("give a query, or a file with --path.")
    with Session(Settings(None, **who)) as session:
        answer = session.recall(" ".join(words), depth, limit, explain, paths, **read_filters(who, filters))
    print_hits(answer, as_json)


def read_filters(who: dict[str, str | None], filters: dict[str, Any]) -> dict[str, Any]:
    """Only as flags do run and lane narrow a read."""
    chosen = dict(filters)
    chosen["stale"] = not chosen.pop("no_stale", False)
    chosen["lane"] = who["lane"]
    chosen["run"] = who["run"]
    return chosen


def print_hits(answer: Answer[list[HitFields]], as_json: bool) -> None:
    output.warn_if_behind(answer.behind)
    if as_json:
        output.emit({"hits": answer.value, "behind": answer.behind is not None})
    elif answer.value:
        output.say("\n\n".join(describe(hit) for hit in answer.value))
    else:
        output.say("Nothing found.")


def describe(hit: HitFields) -> str:
    heading = wording.heading(hit)
    if hit["tags"]:
        heading += f" | tags {', '.join(hit['tags'])}"
    lines = [heading, indented("\n".join([_body(hit), *fixes.in_full(hit)]))]
    if paths := hit.get("paths"):
        lines.append(f"  files: {one_line(', '.join(paths), 200)}")
    for rival in hit["conflicts"]:
        lines.append(f"  conflicts with {rival['ref']}: {one_line(rival['text'], 200)}")
    if "explain" in hit:
        largest_first = sorted(hit["explain"].items(), key=lambda pair: -abs(pair[1]))
        shares = ", ".join(f"{name} {share:+.3f}" for name, share in largest_first)
        lines.append(f"  score {hit['score']:.3f}: {shares}")
    return "\n".join(lines)


def _body(hit: HitFields) -> str:
    if not hit["fix"]:
        return wording.content(hit)
    body = f"error: {hit['signature']}\nfix: {hit['fix']}"
    if hit["title"] in body:
        return body
    return f"{hit['title']}\n{body}"
