"""`project.posts`: what agents post on other platforms, so that nothing is posted twice."""

from __future__ import annotations

from lanemem.api.part import Part
from lanemem.inbox import posts
from lanemem.inbox.posts import Reservation
from lanemem.memory.entries.posts import Post
from lanemem.workspace import rendering

__all__ = ["Post", "Posts", "Reservation"]


class Posts(Part):
    def reserve(self, platform: str, text: str) -> Reservation:
        """Reserve a text before posting it. `claimed` is false if nearly the same is there already."""
        return posts.reserve(self._session, platform, text)

    def record(self, id: str, url: str | None = None) -> Post:
        """Record that a reserved post was made, and bring the platform's post log up to date."""
        post = posts.settle(self._session, id, "posted", url)
        rendering.refresh(self._session)
        return post

    def release(self, id: str) -> Post:
        """Give up a reservation before it expires."""
        return posts.settle(self._session, id, "released")

    def list(self, platform: str | None = None) -> list[Post]:
        """What is posted or reserved, on one platform or on all."""
        return [post for post in posts.listed(self._session, platform) if post["status"] != "released"]
