"""Reserving a post before it is made, so that no two agents post the same thing in one place."""

from __future__ import annotations

from typing import TypedDict

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.memory.entries import posts
from lanemem.memory.entries.posts import Post
from lanemem.memory.index import entries
from lanemem.redaction import redact
from lanemem.workspace import importing


class Reservation(TypedDict):
    """If it was granted, it has an id and expires. If not, it has the earlier post, and that one's link."""

    claimed: bool
    id: str | None
    expires: str | None
    earlier: Post | None
    url: str | None


def listed(session: Session, platform: str | None = None) -> list[Post]:
    """With what has been added to the workspace's post logs."""
    importing.take_in_changed(session, lambda name: name.lower().endswith("-posts.md"))
    found = _stored(session)
    if platform is None:
        return found
    return [post for post in found if post["platform"] == posts.platform_name(platform)]


def reserve(session: Session, platform: str, text: str) -> Reservation:
    """Of those who race, all record a reservation, and the store's order says whose came first."""
    if not text.strip():
        raise UsageError("the text is empty. Give what you mean to post.")
    limits.check_size("the text", text, limits.QUERY)
    platform = posts.platform_name(platform)
    text = redact(text)
    if earlier := posts.earlier_twin(listed(session), platform, text):
        return _refusal(earlier)

    me = session.settings.identity
    key = times.new_id()
    expires = times.to_iso(times.now() + round(session.settings["posts.claim_seconds"] * times.SECOND))
    reserving = entries.entry(
        "post", key, me, platform=platform, status="claimed", text=text, expires=expires
    )
    session.enter(reserving)
    found = _stored(session)
    place = [post["id"] for post in found].index(key)
    if earlier := posts.earlier_twin(found[:place], platform, text):
        session.enter(entries.entry("post", key, me, platform=platform, status="released"))
        return _refusal(earlier)
    return {"claimed": True, "id": key, "expires": expires, "earlier": None, "url": None}


def _refusal(earlier: Post) -> Reservation:
    return {"claimed": False, "id": None, "expires": None, "earlier": earlier, "url": earlier["url"]}


def settle(session: Session, key: str, status: str, url: str | None = None) -> Post:
    """A post that was made after its reservation expired is still recorded."""
    post = _find(session, key)
    if post["status"] == "posted" and status != "posted":
        raise LanememError(f"{key} has been posted, so it cannot be released.")
    me = session.settings.identity
    entry = entries.entry("post", key, me, platform=post["platform"], status=status, url=url)
    # In the post's owner scope, so that whoever sees the post sees this too.
    entry["user"] = post["user"]
    entry["app"] = post["app"]
    session.enter(entry)
    return _find(session, key)


def _find(session: Session, key: str) -> Post:
    found = _stored(session, [key])
    if not found:
        raise NotFound(f"there is no claim {key!r}. `lanemem post list` shows the ids.")
    return found[0]


def _stored(session: Session, keys: list[str] | None = None) -> list[Post]:
    return posts.fold(session.entries("post", keys))
