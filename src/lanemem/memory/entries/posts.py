"""Posts on other platforms, as their entries leave them, and whether two are nearly the same."""

import re
from collections.abc import Iterable
from typing import TypedDict

from lanemem import times
from lanemem.errors import UsageError
from lanemem.identity import MAIN
from lanemem.memory.index.entries import PostEntry
from lanemem.memory.language import likeness

_NEARLY_THE_SAME = 0.75
_CLOCKS_MAY_DIFFER = 120 * times.SECOND


class Post(TypedDict):
    """A post on another platform. Its status is claimed (reserved), posted, released or expired."""

    id: str
    ref: str
    text: str
    url: str | None
    expires: str | None
    # The post log that it was taken in from.
    file: str | None
    at: str
    agent: str
    user: str | None
    app: str | None
    platform: str
    status: str


def platform_name(given: str) -> str:
    if not (name := likeness.slug(given)):
        raise UsageError("the platform needs a name, such as mastodon.")
    return name


def fold(rows: Iterable[PostEntry]) -> list[Post]:
    """In the order in which they were reserved."""
    posts: dict[str, Post] = {}
    for row in rows:
        if row["key"] not in posts:
            posts[row["key"]] = _begun(row)
        post = posts[row["key"]]
        fields = row["fields"]
        post["platform"] = fields["platform"]
        post["status"] = fields["status"]
        post["text"] = fields.get("text", post["text"]) or ""
        post["url"] = fields.get("url", post["url"])
        post["expires"] = fields.get("expires", post["expires"])
        post["file"] = fields.get("file", post["file"])
    for post in posts.values():
        if post["status"] == "claimed" and _has_expired(post):
            post["status"] = "expired"
    return list(posts.values())


def _begun(row: PostEntry) -> Post:
    return {
        "id": row["key"],
        "ref": f"{MAIN}#{row['id']}",
        "text": "",
        "url": None,
        "expires": None,
        "file": None,
        "at": row["at"],
        "agent": row["agent"],
        "user": row["user"],
        "app": row["app"],
        "platform": row["fields"]["platform"],
        "status": row["fields"]["status"],
    }


def _has_expired(reserved: Post) -> bool:
    """One that is dated further ahead than it lasts was made by a wrong clock, and would block for ages."""
    now = times.now()
    made = times.parse(reserved["at"])
    expires = times.parse(reserved["expires"] or reserved["at"])
    return expires < now or made - now > max(expires - made, _CLOCKS_MAY_DIFFER)


def earlier_twin(posts: list[Post], platform: str, text: str) -> Post | None:
    """The first that stands and is nearly this text. One with a link is preferred."""
    words, particulars = _parts(text)
    twins = []
    for post in posts:
        if post["platform"] != platform or post["status"] not in ("claimed", "posted"):
            continue
        if text.split() == post["text"].split() or _is_twin(post, words, particulars):
            twins.append(post)
    return min(twins, key=lambda post: post["url"] is None, default=None)


def _is_twin(post: Post, words: frozenset[str], particulars: set[str]) -> bool:
    wordings = [post["text"]]
    if post["file"]:
        # A post log gives a title and a description, either of which may be what was posted.
        wordings += post["text"].split("\n", 1)
    for wording in wordings:
        other_words, others = _parts(wording)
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
