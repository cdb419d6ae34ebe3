"""Posts on other platforms, as the fold of their entries, and whether two are nearly the same."""

from __future__ import annotations

import re

from lanemem import times
from lanemem.errors import UsageError
from lanemem.identity import MAIN
from lanemem.memory import likeness
from lanemem.memory.hits import Record

_NEARLY_THE_SAME = 0.75


def platform_name(given: str) -> str:
    if not (name := likeness.slug(given)):
        raise UsageError("the platform needs a name, such as mastodon.")
    return name


def fold(rows: list[Record]) -> list[Record]:
    """In the order in which they were claimed."""
    posts: dict[str, Record] = {}
    for row in rows:
        first = {
            "id": row["key"],
            "ref": f"{MAIN}#{row['id']}",
            "text": "",
            "url": None,
            "expires": None,
            "file": None,
        }
        post = posts.setdefault(row["key"], first | {key: row[key] for key in ("at", "agent", "user", "app")})
        post |= row["fields"]
    for post in posts.values():
        if post["status"] == "claimed" and times.parse(post["expires"] or post["at"]) < times.now():
            post["status"] = "expired"
    return list(posts.values())


def earlier_twin(posts: list[Record], platform: str, text: str) -> Record | None:
    """The first that stands and is nearly this text. One with a link is preferred."""
    own = _terms(text)
    twins = [
        post
        for post in posts
        if post["platform"] == platform
        and post["status"] in ("claimed", "posted")
        and _is_twin(post, text, own)
    ]
    return min(twins, key=lambda post: post["url"] is None, default=None)


def _is_twin(post: Record, text: str, own: frozenset[str]) -> bool:
    # A post log gives a title and a description, either of which may be what was posted.
    wordings = [post["text"], *post["text"].split("\n", 1)] if post["file"] else [post["text"]]
    for other in map(_terms, wordings):
        is_within = min(len(own), len(other)) >= 5 and (own <= other or other <= own)
        if (is_within or likeness.overlap(own, other) >= _NEARLY_THE_SAME) and not likeness.differ_in_numbers(
            own, other
        ):
            return True
    return bool(text.casefold().split() == post["text"].casefold().split())


def _terms(text: str) -> frozenset[str]:
    """Links differ by their tracking parameters."""
    return likeness.terms(re.sub(r"(https?://[^\s?#]*)\S*", r"\1", text))
