"""Posts on other platforms, as the fold of their entries, and whether two are nearly the same."""

from __future__ import annotations

import re

from lanemem import times
from lanemem.errors import UsageError
from lanemem.identity import MAIN
from lanemem.memory.hits import Record
from lanemem.memory.language import likeness

_NEARLY_THE_SAME = 0.75
_CLOCKS_MAY_DIFFER = 120 * times.SECOND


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
        if post["status"] == "claimed" and _has_expired(post):
            post["status"] = "expired"
    return list(posts.values())


def _has_expired(claim: Record) -> bool:
    """One that is dated further ahead than it lasts was made by a wrong clock, and would block for ages."""
    made, expires, now = times.parse(claim["at"]), times.parse(claim["expires"] or claim["at"]), times.now()
    return expires < now or made - now > max(expires - made, _CLOCKS_MAY_DIFFER)


def earlier_twin(posts: list[Record], platform: str, text: str) -> Record | None:
    """The first that stands and is nearly this text. One with a link is preferred."""
    own = _parts(text)
    standing = (
        post for post in posts if post["platform"] == platform and post["status"] in ("claimed", "posted")
    )
    twins = [post for post in standing if text.split() == post["text"].split() or _is_twin(post, *own)]
    return min(twins, key=lambda post: post["url"] is None, default=None)


def _is_twin(post: Record, words: frozenset[str], particulars: set[str]) -> bool:
    # A post log gives a title and a description, either of which may be what was posted.
    wordings = [post["text"], *post["text"].split("\n", 1)] if post["file"] else [post["text"]]
    for other_words, others in map(_parts, wordings):
        is_within = min(len(words), len(other_words)) >= 5 and (words <= other_words or other_words <= words)
        is_alike = is_within or likeness.overlap(words, other_words) >= _NEARLY_THE_SAME
        if is_alike and (particulars <= others or others <= particulars):
            return True
    return False


def _parts(text: str) -> tuple[frozenset[str], set[str]]:
    """Its words, and its links and numbers. Two texts that each have their own of those are different."""
    text = re.sub(r"[?&](?:utm_\w+|ref|si|fbclid)=[^\s&]*", "", text)
    particulars = re.findall(r"https?://\S*[^\s.,!?)/]|\d+(?:\.\d+)*", text)
    return likeness.terms(re.sub(r"https?://\S+", "", text)), set(particulars)
