"""Claiming a post before it is made, so that no two agents post the same thing in one place."""

from __future__ import annotations

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.memory.entries import posts
from lanemem.memory.hits import Record
from lanemem.memory.index import entries
from lanemem.redaction import redact
from lanemem.workspace import importing

Post = Reservation = Record


def listed(session: Session, platform: str | None = None) -> list[Record]:
    importing.take_in_changed(session, lambda name: name.lower().endswith("-posts.md"))
    found = _stored(session)
    return [post for post in found if platform is None or post["platform"] == posts.platform_name(platform)]


def reserve(session: Session, platform: str, text: str) -> Record:
    """Of those who race, all record a claim, and the store's order says whose came first."""
    if not text.strip():
        raise UsageError("the text is empty. Give what you mean to post.")
    limits.check_size("the text", text, limits.QUERY)
    platform, text, key = posts.platform_name(platform), redact(text), times.new_id()
    earlier = posts.earlier_twin(listed(session), platform, text)
    if earlier is None:
        expires = times.to_iso(times.now() + round(session.settings["posts.claim_seconds"] * times.SECOND))
        _enter(session, key, platform=platform, status="claimed", text=text, expires=expires)
        found = _stored(session)
        place = [post["id"] for post in found].index(key)
        earlier = posts.earlier_twin(found[:place], platform, text)
        if earlier is None:
            return {"claimed": True, "id": key, "expires": expires, "earlier": None, "url": None}
        _enter(session, key, platform=platform, status="released")
    return {"claimed": False, "id": None, "expires": None, "earlier": earlier, "url": earlier["url"]}


claim = reserve


def settle(session: Session, key: str, status: str, url: str | None = None) -> Record:
    """A post that was made after its claim expired is still recorded."""
    found = _stored(session, [key])
    if not found:
        raise NotFound(f"there is no claim {key!r}. `lanemem post list` shows the ids.")
    if found[0]["status"] == "posted" and status != "posted":
        raise LanememError(f"{key} has been posted, so it cannot be released.")
    _enter(
        session,
        key,
        {name: found[0][name] for name in ("user", "app")},
        platform=found[0]["platform"],
        status=status,
        url=url,
    )
    return _stored(session, [key])[0]


def _stored(session: Session, keys: list[str] | None = None) -> list[Record]:
    return posts.fold(session.read("entries", kind="post", keys=keys))


def _enter(session: Session, key: str, walls: Record | None = None, **fields: object) -> None:
    session.enter(entries.entry("post", key, session.settings.identity, "team", **fields) | (walls or {}))
